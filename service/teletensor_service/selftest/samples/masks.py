"""Keeping or replacing elements by a mask or by their place."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, bool_, int64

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


def _draw_one_hot(draw: Draw) -> Arguments:
    classes = draw.size(20)
    return {"input": draw.indices(draw.shape(most=300), classes), "num_classes": classes}


SAMPLES = {
    "masked_fill": Samples(_masked_fill, [_draw_masked_fill], same_values, count=3),
    "tril": Samples(
        lambda input, diagonal=0: np.tril(input, diagonal), [_draw_triangle], same_values, count=3
    ),
    "triu": Samples(
        lambda input, diagonal=0: np.triu(input, diagonal), [_draw_triangle], same_values, count=3
    ),
    "one_hot": Samples(
        lambda input, num_classes: np.eye(num_classes, dtype=int64)[input],
        [_draw_one_hot],
        count=2,
        pytorch=lambda torch, input, **rest: torch.nn.functional.one_hot(input.long(), **rest),
    ),
}
