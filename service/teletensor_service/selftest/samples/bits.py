"""Elementwise ops on the bits of integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import INTEGERS, Array, bool_

from .compare import same_values
from .draw import Draw
from .elementwise_entries import exact_binary, exact_unary, two_shapes
from .entry import Arguments, Samples
from .values import among

_WITH_BITS = bool_, *INTEGERS


def _draw_shift(draw: Draw) -> Arguments:
    """The shifts lie on both sides of each dtype's width."""
    shape, other_shape = two_shapes(draw)
    shifts = among(-1, 0, 1, 3, 7, 8, 15, 16, 31, 32, 63, 64)
    return {"input": draw.tensor(shape), "other": draw.tensor(other_shape, shifts)}


def _shift(function: Callable[[Array, Array], Any]) -> Samples:
    return Samples(
        lambda input, other: function(input, other), [_draw_shift], same_values, INTEGERS, count=2
    )


SAMPLES = {
    "bitwise_and": exact_binary(np.bitwise_and, _WITH_BITS),
    "bitwise_or": exact_binary(np.bitwise_or, _WITH_BITS),
    "bitwise_xor": exact_binary(np.bitwise_xor, _WITH_BITS),
    "bitwise_not": exact_unary(np.invert, _WITH_BITS),
    "bitwise_left_shift": _shift(np.left_shift),
    "bitwise_right_shift": _shift(np.right_shift),
}
