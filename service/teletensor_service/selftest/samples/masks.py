"""Keeping or replacing elements by a mask or by their place."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, bool_

from .compare import same_values
from .draw import Draw
from .entry import Arguments, Samples
from .values import special


def _masked_fill(input: Array, mask: Array, value: Any) -> Array:
    return np.where(mask, np.asarray(value, input.dtype), input)


def _draw_masked_fill(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {
        "input": draw.tensor(shape, special),
        "mask": draw.tensor(draw.broadcastable(shape), dtype=bool_),
        "value": draw.element() if draw.chance(0.5) else draw.tensor(()),
    }


def _draw_triangle(draw: Draw) -> Arguments:
    diagonal = draw.maybe(draw.pick(-1, 1) * draw.size(40))
    return {"input": draw.tensor(draw.shape(2), special), "diagonal": diagonal}


def _masked_scatter(input: Array, mask: Array, source: Array) -> Array:
    result, chosen = input.copy(), np.broadcast_to(mask, input.shape)
    result[chosen] = source.ravel()[: chosen.sum()]
    return result


def _draw_masked_scatter(draw: Draw) -> Arguments:
    shape = draw.shape(most=3000)
    mask = draw.tensor(draw.broadcastable(shape), dtype=bool_)
    return {"input": draw.tensor(shape), "mask": mask, "source": draw.tensor(shape[::-1])}


SAMPLES = {
    "masked_fill": Samples(_masked_fill, [_draw_masked_fill], same_values, count=3),
    "tril": Samples(
        lambda input, diagonal=0: np.tril(input, diagonal), [_draw_triangle], same_values, count=3
    ),
    "triu": Samples(
        lambda input, diagonal=0: np.triu(input, diagonal), [_draw_triangle], same_values, count=3
    ),
    "masked_scatter": Samples(_masked_scatter, [_draw_masked_scatter], same_values, count=2),
}
