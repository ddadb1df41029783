"""Arguments as the kernels' structs lay them out: 64-bit words, in the order of their fields."""

import array
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import ALL, Array, DType

from ..launches import Tensor

# These are the values of the enum `DType` in types.cuh.
DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(ALL)}
WORD_BYTES = 8
# The most elements for a kernel that counts in 32 bits. A tile past the end still lies below 2**31.
MOST_32_BIT_COUNT = 2**31 - 2**12


class Divisor(NamedTuple):
    """Division by a multiplication, as in PyTorch's IntDivider.

    For each n below 2**31, n // value is (n * multiplier // 2**32 + n) >> shift.
    """

    value: int
    multiplier: int
    shift: int


def divisor(value: int) -> Divisor:
    if value >= 2**31:
        return Divisor(value, 0, 31)
    shift = (value - 1).bit_length()
    return Divisor(value, 2**32 * (2**shift - value) // value + 1, shift)


class ByValue(NamedTuple):
    """Stands for an op's numbers, cast to a dtype. Passing them by value saves a transfer."""

    numbers: Tensor
    dtype: DType


def struct(*fields: Any) -> Array:
    """A struct to pass by value. Each field is an integer, raw bytes, or an iterable of fields."""
    words = array.array("q")
    _append(words, fields)
    return np.frombuffer(words, f"V{len(words) * WORD_BYTES}")


def _append(words: "array.array[int]", fields: Iterable[Any]) -> None:
    for field in fields:
        if isinstance(field, int):
            words.append(field)
        elif type(field) is bytes:
            words.frombytes(field)
        else:
            _append(words, field)
