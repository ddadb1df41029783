"""Sorting, and picking elements by their rank."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array

from .compare import same_values, widened
from .draw import Draw
from .entry import Arguments, Samples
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
    "msort": Samples(
        lambda input: _sort(input, 0)[0],
        [lambda draw: {"input": _draw_rows(draw)["input"]}],
        same_values,
        count=1,
        views=("transposed",),
        shape=(5, 3),
    ),
}
