"""Scans and differences."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import FLOATS, NAMES, NUMBERS, Array, DType, float32, float64

from .compare import by_element, by_terms, same_values, widened
from .draw import Draw
from .entry import Arguments, Samples
from .reduce import axes, factors, summed_dtype
from .values import Values, among, finite, masked, special


def _running(function: Any, input: Array, dim: int, dtype: str | None = None) -> Any:
    return function(input, axes(input, dim), summed_dtype(input, dtype)).reshape(input.shape)


def _logcumsumexp(input: Array, dim: int) -> Any:
    return np.logaddexp.accumulate(np.atleast_1d(input), dim).reshape(input.shape)


def _running_extreme(function: Any, input: Array, dim: int) -> Any:
    rows = np.moveaxis(np.atleast_1d(widened(input)), dim, -1)
    values = function.accumulate(rows, -1)
    places = np.where((rows == values) | (rows != rows), np.arange(rows.shape[-1]), 0)
    results = values.astype(input.dtype), np.maximum.accumulate(places, -1)
    return tuple(np.moveaxis(each, -1, dim).reshape(input.shape) for each in results)


def _diff(input: Array, n: int, dim: int, append: Array | None = None) -> Any:
    """Each difference is rounded, since each is an op."""
    x = input if append is None else np.concatenate([input, append], dim)
    return np.diff(x, n, dim)


def _terms(rng: Generator, dtype: DType, count: int) -> Array:
    """With all of float64's bits, the reference's own running sum of equal terms would drift."""
    return finite(rng, float32 if dtype == float64 else dtype, count).astype(dtype)


def _draw_scan(draw: Draw, *values: Values) -> Arguments:
    shape = draw.shape()
    return {"input": draw.tensor(shape, draw.pick(*values)), "dim": draw.dim(len(shape))}


def _draw_with_dtype(draw: Draw, values: Values = _terms) -> Arguments:
    dtype = draw.maybe(NAMES[draw.dtype]) if draw.dtype in NUMBERS else None
    return _draw_scan(draw, values) | {"dtype": dtype}


def _draw_diff(draw: Draw) -> Arguments:
    shape = draw.shape(1)
    n, dim = draw.integer(0, 2), draw.dim(len(shape))
    append = draw.maybe(draw.tensor(shape)) if n else None
    return {"input": draw.tensor(shape), "n": n, "dim": dim, "append": append}


def _extremes(function: Any) -> Samples:
    draws = [lambda draw: _draw_scan(draw, finite, special, among(0, 1, 2))]
    reference = partial(_running_extreme, function)
    return Samples(reference, draws, same_values, count=4, views=("transposed",))


SAMPLES = {
    "cumsum": Samples(
        partial(_running, np.cumsum), [_draw_with_dtype], by_terms, count=16, shape=(2, 40, 70)
    ),
    "cumprod": Samples(
        partial(_running, np.cumprod),
        [partial(_draw_with_dtype, values=factors)],
        by_element,
        count=2,
        gradient_values=among(0, -1.5, 0.5, 2),
        views=("transposed",),
    ),
    "logcumsumexp": Samples(
        _logcumsumexp,
        [lambda draw: _draw_scan(draw, finite, masked)],
        dtypes=FLOATS,
        count=4,
        pytorch_dtypes=FLOATS,
        views=("transposed",),
    ),
    "cummax": _extremes(np.maximum),
    "cummin": _extremes(np.minimum),
    "diff": Samples(_diff, [_draw_diff], same_values, count=2, views=("transposed",)),
}
