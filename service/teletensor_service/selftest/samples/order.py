"""Sorting, and picking elements by their rank."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import NUMBERS, Array, DType, float32, float64, is_float
from teletensor.spec.errors import ArgumentError, ShapeError

from .compare import by_element, same_values, widened
from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import among, finite, special

# The emulator is slow at ranking, and test_order.py has the long rows.
_MOST_ELEMENTS = 1500


def _argsort(input: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    rows = np.atleast_1d(widened(input))
    if not descending:
        return np.argsort(rows, dim, stable=True).reshape(input.shape)
    from_the_end = np.flip(np.argsort(np.flip(rows, dim), dim, stable=True), dim)
    return (rows.shape[dim] - 1 - from_the_end).reshape(input.shape)


def _sort(input: Array, dim: int = -1, **options: bool) -> Any:
    indices = _argsort(input, dim, **options)
    values = np.take_along_axis(np.atleast_1d(input), np.atleast_1d(indices), dim)
    return values.reshape(input.shape), indices


def _ranks(sorting: tuple[Array, Array], dim: int, ranks: Any) -> Any:
    """Of the values and of the indices. One rank leaves the dimension out, and a list keeps it."""
    return tuple(np.take(each, ranks, dim) if each.ndim else each for each in sorting)


def _topk(input: Array, k: int, dim: int = -1, largest: bool = True) -> Any:
    return _ranks(_sort(input, dim, descending=largest), dim, np.arange(k))


def _kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    if not np.atleast_1d(input).shape[dim]:
        raise ArgumentError("k must be")
    return _ranks(_sort(input, dim), dim, [k - 1] if keepdim else k - 1)


def _median(skips_nan: bool, input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None and not input.size and is_float(input.dtype):
        return np.array(np.nan, input.dtype)
    if dim is None:
        return _median(skips_nan, input.ravel(), 0)[0]
    rows = np.atleast_1d(input)
    if not rows.shape[dim]:
        raise ShapeError("empty")
    numbers = (widened(rows) == widened(rows)).sum(dim, keepdims=True)
    rank = np.maximum(numbers - 1, 0) // 2
    if not skips_nan:
        rank = np.where(numbers < rows.shape[dim], numbers, rank)
    found = (np.take_along_axis(each, rank, dim) for each in _sort(rows, dim))
    return tuple(each if keepdim and input.ndim else each.squeeze(dim) for each in found)


def _quantile(
    function: Any, input: Array, q: Any, dim: int | None = None, keepdim: bool = False, **how: str
) -> Any:
    if not input.size:
        raise ShapeError("needs elements")
    axis, method = dim if input.ndim else None, how.get("interpolation", "linear")
    return function(input, q, axis, method=method, keepdims=keepdim)


def _distinct(rng: Generator, dtype: DType, count: int) -> Array:
    """Of elements that tie, PyTorch's selections may name any."""
    return rng.permutation(count).astype(dtype)


def _draw_selection(draw: Draw, option: str) -> Arguments:
    shape = draw.shape(most=_MOST_ELEMENTS)
    dim = draw.dim(len(shape))
    size = (shape or (1,))[dim]
    k = min(draw.size(max(size, 1)), size if option == "largest" else max(size, 1))
    return {"input": draw.tensor(shape, _distinct), "k": k, "dim": dim, option: draw.chance(0.5)}


def _draw_median(draw: Draw) -> Arguments:
    arguments = _draw_rows(draw) | {"keepdim": draw.chance(0.5)}
    return arguments if draw.chance(0.7) else {"input": arguments["input"]}


def _draw_quantile(draw: Draw) -> Arguments:
    """Its fractions are exact, so that no rank is rounded to another element."""
    shape = draw.shape(most=_MOST_ELEMENTS)
    return {
        "input": draw.tensor(shape),
        "q": draw.pick(0, 0.25, 0.625, 1),
        "dim": draw.maybe(draw.dim(len(shape))),
        "keepdim": draw.chance(0.5),
        "interpolation": draw.pick("linear", "lower", "higher", "midpoint", "nearest"),
    }


def _selecting(reference: Any, option: str) -> Samples:
    draws, exact = [partial(_draw_selection, option=option)], (float32, float64)
    return Samples(
        reference, draws, same_values, NUMBERS, count=3, pytorch_dtypes=exact, views=("transposed",)
    )


def _medians(*, skips_nan: bool) -> Samples:
    return Samples(
        partial(_median, skips_nan),
        [_draw_median],
        same_values,
        NUMBERS,
        count=2,
        float32_count=8,
        # Among several NaNs, PyTorch's nanmedian may name any.
        pytorch_dtypes=[e for e in PYTORCH_NUMBERS if not (skips_nan and is_float(e))],
        views=("transposed",),
    )


def _quantiles(function: Any) -> Samples:
    dtypes = float32, float64
    return Samples(
        partial(_quantile, function),
        [_draw_quantile],
        by_element,
        dtypes,
        count=4,
        pytorch_dtypes=dtypes,
    )


def _draw_rows(draw: Draw) -> Arguments:
    shape = draw.shape(most=_MOST_ELEMENTS)
    values = draw.pick(finite, special, among(0, 1, 2))
    return {"input": draw.tensor(shape, values), "dim": draw.dim(len(shape))}


def _draw_sort(draw: Draw) -> Arguments:
    return _draw_rows(draw) | {"descending": draw.chance(0.5), "stable": True}


def _sort_cases(draw: Draw) -> dict[str, Arguments]:
    x = draw.tensor((3, 300), special)
    return {"short rows": {"input": x[:, :40], "dim": 0}, "long rows": {"input": x[:2]}}


SAMPLES = {
    "argsort": Samples(_argsort, [_draw_sort], same_values, cases=_sort_cases),
    "sort": Samples(_sort, [_draw_sort], same_values, count=2, views=("transposed",)),
    "topk": _selecting(_topk, "largest"),
    "kthvalue": _selecting(_kthvalue, "keepdim"),
    "median": _medians(skips_nan=False),
    "nanmedian": _medians(skips_nan=True),
    "quantile": _quantiles(np.quantile),
    "nanquantile": _quantiles(np.nanquantile),
    "msort": Samples(
        lambda input: _sort(input, 0)[0],
        [lambda draw: {"input": _draw_rows(draw)["input"]}],
        same_values,
        count=1,
        views=("transposed",),
        shape=(5, 3),
    ),
}
