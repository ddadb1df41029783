"""Reductions of truth values."""

from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, uint8

from .compare import same_values, widened
from .draw import Draw
from .entry import Arguments, Samples
from .reduce import Dims, axes
from .values import among


def _any_or_all(function: Any, input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    found = function(widened(input) != 0, axes(input, dim), keepdims=keepdim)
    return found.astype(uint8) if input.dtype == uint8 else found


def _count_nonzero(input: Array, dim: Dims = None) -> Any:
    return (widened(input) != 0).sum(axes(input, dim))


def _draw_count(draw: Draw) -> Arguments:
    shape = draw.shape()
    values = among(0, 1, *[draw.pick(0, 2)] * draw.pick(1, 100))
    return {"input": draw.tensor(shape, values), "dim": draw.maybe(draw.dims(len(shape)))}


def _draw_any_or_all(draw: Draw) -> Arguments:
    arguments = _draw_count(draw)
    return arguments | {"keepdim": draw.chance(0.5) if arguments["dim"] else None}


def _draw_pair(draw: Draw) -> Arguments:
    input = draw.tensor(shape := draw.shape())
    return {"input": input, "other": input if draw.chance(0.5) else draw.tensor(shape)}


def _thin(reference: Any, form: Any) -> Samples:
    return Samples(reference, [form], same_values, count=2, float32_count=6, views=("transposed",))


def _comparing(name: str, function: Any) -> Samples:
    return Samples(
        lambda input, other: np.array(function(widened(input), widened(other))),
        [_draw_pair],
        same_values,
        count=2,
        pytorch=lambda torch, input, other: torch.tensor(getattr(torch, name)(input, other)),
        views=("transposed",),
    )


SAMPLES = {
    "any": _thin(partial(_any_or_all, np.any), _draw_any_or_all),
    "all": _thin(partial(_any_or_all, np.all), _draw_any_or_all),
    "count_nonzero": _thin(_count_nonzero, _draw_count),
    "equal": _comparing("equal", np.array_equal),
    "allclose": _comparing("allclose", np.allclose),
}
