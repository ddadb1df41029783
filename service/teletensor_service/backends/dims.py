"""Arithmetic on sizes and strides, which every backend's plans need."""

import math

from teletensor.spec.dtypes import uint8, uint16, uint32, uint64
from teletensor.spec.layout import Shape

# Moving bits needs only their number, and keeps each NaN's payload.
BITS = {each.itemsize: each for each in (uint8, uint16, uint32, uint64)}


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def around(shape: Shape, dim: int) -> tuple[int, int, int]:
    """The elements before a dimension, along it and after it, as a row-major tensor has them."""
    return math.prod(shape[:dim]), math.prod(shape[dim : dim + 1]), math.prod(shape[dim + 1 :])


def merged_dims(shape: Shape, *strides: Shape) -> list[Shape]:
    """A row (size, stride in each view) for each dimension; at least one.

    They are ordered by the first view's strides, smallest first, and those that continue one
    another in every view are merged.
    """
    dims: list[Shape] = []
    for size, *steps in sorted(zip(shape, *strides, strict=True), key=lambda dim: abs(dim[1])):
        if size == 1:
            continue
        if dims and steps == [step * dims[-1][0] for step in dims[-1][1:]]:
            dims[-1] = (dims[-1][0] * size, *dims[-1][1:])
        else:
            dims.append((size, *steps))
    return dims or [(1,) + (1,) * len(strides)]
