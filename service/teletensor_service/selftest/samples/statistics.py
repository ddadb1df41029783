"""Variances, norms and other reductions that are sums of something."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import ALL, FLOATS, Array, DType, float64
from teletensor.spec.errors import ShapeError

from .compare import Comparison, by_element, by_norm, by_terms
from .draw import Draw
from .entry import PYTORCH_DTYPES, Arguments, Samples
from .reduce import Dims, axes, summed_dtype
from .values import Values, among, finite, masked, special


def _moments(input: Array, dim: Dims = None, keepdim: bool = False, correction: float = 1) -> Any:
    total = partial(np.sum, axis=axes(input, dim), keepdims=True)
    count = total(np.ones_like(input))
    mean = total(input) / count
    variance = total((input - mean) ** 2) / np.maximum(count - correction, 0)
    shape = input.sum(axes(input, dim), keepdims=keepdim).shape
    return variance.reshape(shape), mean.reshape(shape)


def _std_mean(**arguments: Any) -> Any:
    variance, mean = _moments(**arguments)
    return np.sqrt(variance), mean


def _norm(input: Array, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Any:
    sizes, over = np.abs(input), {"axis": axes(input, dim), "keepdims": keepdim}
    p = float(p)
    if not math.isinf(p):
        return np.sum(sizes**p, **over) ** (1 / p)
    try:
        return (np.max if p > 0 else np.min)(sizes, **over)
    except ValueError:
        raise ShapeError("empty") from None


def _logsumexp(input: Array, dim: Dims, keepdim: bool = False) -> Any:
    return np.log(np.exp(input.astype(float64)).sum(axes(input, dim), keepdims=keepdim))


def _nansum(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return np.nansum(input, axes(input, dim), summed_dtype(input, None), keepdims=keepdim)


def _nanmean(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return _nansum(input, dim, keepdim) / _nansum(input == input, dim, keepdim)


def _draw(draw: Draw, values: Values = finite) -> Arguments:
    shape = draw.shape(most=3000)
    dims = draw.dims(len(shape))
    return {"input": draw.tensor(shape, values), "dim": dims, "keepdim": draw.chance(0.5)}


def _draw_variance(draw: Draw) -> Arguments:
    return _draw(draw) | {"correction": draw.pick(0, 0.5)}


def _draw_norm(draw: Draw) -> Arguments:
    return _draw(draw) | {"p": draw.pick(2, 2, 1, 3, 1.5, -1, "inf", "-inf")}


def _draw_dist(draw: Draw) -> Arguments:
    shape = draw.shape(most=3000)
    other = draw.tensor(draw.broadcastable(shape))
    return {"input": draw.tensor(shape), "other": other, "p": draw.pick(1, 2)}


def _draw_logsumexp(draw: Draw) -> Arguments:
    return _draw(draw, draw.pick(finite, masked) if draw.dtype in FLOATS else among(0, 1, 5))


def _entry(
    reference: Callable[..., Any],
    form: Callable[[Draw], Arguments],
    compare: Comparison = by_norm,
    dtypes: Sequence[DType] = FLOATS,
) -> Samples:
    return Samples(
        reference,
        [form],
        compare,
        dtypes,
        count=2,
        float32_count=8,
        pytorch_dtypes=[each for each in PYTORCH_DTYPES if each in dtypes],
        views=("transposed",),
    )


SAMPLES = {
    "var": _entry(lambda **arguments: _moments(**arguments)[0], _draw_variance),
    "std": _entry(lambda **arguments: _std_mean(**arguments)[0], _draw_variance),
    "var_mean": _entry(_moments, _draw_variance, by_element),
    "std_mean": _entry(_std_mean, _draw_variance, by_element),
    "norm": replace(
        _entry(_norm, _draw_norm),
        pytorch=lambda torch, input, p, **options: torch.norm(input, float(p), **options),
    ),
    "dist": _entry(lambda input, other, p: _norm(input - other, p), _draw_dist, by_element),
    "logsumexp": _entry(_logsumexp, _draw_logsumexp, by_element, ALL),
    "nansum": _entry(_nansum, partial(_draw, values=special), by_terms, ALL),
    "nanmean": _entry(_nanmean, partial(_draw, values=special), by_terms),
}
