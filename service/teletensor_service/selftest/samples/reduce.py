"""Reducing some dimensions to one value."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import ALL, FLOATS, NAMES, NUMBERS, Array, DType, is_float, parse_dtype
from teletensor.spec.errors import ShapeError

from .compare import by_element, by_terms, same_values, widened
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import among, finite, special

Dims = int | list[int] | None


def axes(input: Array, dim: Dims) -> Any:
    """`dim` as NumPy takes it. NumPy gives rank 0 no dimension to name."""
    return None if not input.ndim else tuple(dim) if isinstance(dim, list) else dim


def summed_dtype(input: Array, dtype: str | None) -> Any:
    """Floats stay in float64. Integers are added in `dtype`, which is int64 by default."""
    return None if is_float(input.dtype) else parse_dtype(dtype or "int64")


def _sum(input: Array, dim: Dims = None, keepdim: bool = False, dtype: str | None = None) -> Any:
    return input.sum(axes(input, dim), summed_dtype(input, dtype), keepdims=keepdim)


def _mean(input: Array, dim: Dims = None, keepdim: bool = False, dtype: str | None = None) -> Any:
    return _sum(input, dim, keepdim) / _sum(np.ones_like(input), dim, keepdim)


def _prod(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return input.prod(axes(input, dim), summed_dtype(input, None), keepdims=keepdim)


def factors(rng: Generator, dtype: DType, count: int) -> Array:
    """Floats whose products are exact and stay in range, or odd integers, which never wrap to 0."""
    if not is_float(dtype):
        return np.asarray(finite(rng, dtype, count) | np.array(dtype.kind != "b", dtype))
    numbers = rng.choice([-1.0, 1.0], count)
    if count:
        numbers[rng.integers(count, size=6)] = rng.choice([0.5, 2, -3, 1.5], 6)
    return numbers.astype(dtype)


def _draw_prod(draw: Draw) -> Arguments:
    shape = draw.shape()
    arguments = {"input": draw.tensor(shape, factors)}
    along = {"dim": draw.dim(len(shape)), "keepdim": draw.chance(0.5)}
    return arguments | along if draw.chance(0.75) else arguments


def _extreme(function: Any, input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    try:
        found = function(widened(input), axes(input, dim), keepdims=keepdim)
    except ValueError:
        raise ShapeError("empty") from None
    return found if function in (np.argmax, np.argmin) else found.astype(input.dtype)


def _aminmax(**arguments: Any) -> Any:
    return _extreme(np.min, **arguments), _extreme(np.max, **arguments)


def _max_or_min(
    is_max: bool, input: Array, dim: int | None = None, keepdim: bool = False, other: Any = None
) -> Any:
    if other is not None:
        chosen = (np.maximum if is_max else np.minimum)(widened(input), widened(other))
        return chosen.astype(input.dtype)
    functions = (np.max, np.argmax) if is_max else (np.min, np.argmin)
    values, indices = (_extreme(each, input, dim, keepdim) for each in functions)
    return values if dim is None else (values, indices)


def _draw_max_or_min(draw: Draw) -> Arguments:
    arguments = draw_reduction(draw, one_dim=True)
    return {"input": arguments["input"]} if arguments["dim"] is None else arguments


def _draw_pair(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"input": draw.tensor(shape), "other": draw.tensor(draw.broadcastable(shape), special)}


def draw_reduction(draw: Draw, one_dim: bool = False) -> Arguments:
    shape = draw.shape()
    values = draw.pick(finite, special, among(0, 1, 2) if one_dim else finite)
    dim = draw.dim(len(shape)) if one_dim else draw.dims(len(shape))
    return {
        "input": draw.tensor(shape, values),
        "dim": dim if draw.chance(0.75) else None,
        "keepdim": draw.chance(0.5),
    }


def _reduction_cases(draw: Draw, **options: Any) -> dict[str, Arguments]:
    x = draw.tensor((3, 40, 100))
    return {
        "rows": {"input": x[:1, :9], "dim": 2, **options},
        "columns": {"input": x[::-1, :, :33], "dim": 1, **options},
        "all, transposed": {"input": np.abs(x).transpose(2, 0, 1), **options},
    }


def _adding(reference: Callable[..., Any], name: str, dtypes: Sequence[DType] = ALL) -> Samples:
    return Samples(
        reference,
        [draw_reduction],
        by_terms,
        dtypes,
        count=16,
        pytorch=lambda torch, input, dim=(), **rest: getattr(torch, name)(input, dim, **rest),
        # Without `dtype`, all integers would reach the kernel for int64.
        cases=lambda draw: _reduction_cases(draw, dtype=NAMES[draw.dtype]),
    )


def _choosing(function: Any, dtypes: Sequence[DType] = ALL, *, one_dim: bool = False) -> Samples:
    return Samples(
        partial(_extreme, function),
        [partial(draw_reduction, one_dim=one_dim)],
        same_values,
        dtypes,
        count=16,
        cases=_reduction_cases,
    )


SAMPLES = {
    "sum": _adding(_sum, "sum"),
    "mean": _adding(_mean, "mean", FLOATS),
    "amax": _choosing(np.max),
    "amin": _choosing(np.min),
    "aminmax": Samples(_aminmax, [partial(draw_reduction, one_dim=True)], same_values),
    "max": Samples(
        partial(_max_or_min, True), [_draw_max_or_min, _draw_pair], same_values, count=3
    ),
    "min": Samples(
        partial(_max_or_min, False), [_draw_max_or_min, _draw_pair], same_values, count=3
    ),
    "argmax": _choosing(np.argmax, NUMBERS, one_dim=True),
    "argmin": _choosing(np.argmin, NUMBERS, one_dim=True),
    "prod": Samples(
        _prod,
        [_draw_prod],
        by_element,
        count=4,
        pytorch_dtypes=PYTORCH_NUMBERS,
        gradient_values=among(0, -1.5, 0.5, 2, 1),
        views=("transposed",),
    ),
}
