"""Seeded random values and views."""

import math
from typing import NamedTuple

import numpy as np

from teletensor_service.selftest.samples import values as fills
from teletensor_service.selftest.samples.draw import random_size as size
from teletensor_service.selftest.samples.entry import map_tensors

from .guarded import guarded_bytes

_ROOMY_ELEMENTS = 2**18


class Strided(NamedTuple):
    buffer: np.ndarray
    shape: tuple
    strides: tuple
    offset: int

    def indices(self):
        index = np.full(self.shape, self.offset)
        for place, stride in zip(np.indices(self.shape, sparse=True), self.strides, strict=True):
            index += place * stride
        return index

    def logical(self):
        return np.asarray(self.buffer[self.indices()])


def logical(arguments):
    """The arguments, with each view replaced by an array of its elements."""
    return map_tensors(Strided.logical, arguments, Strided)


def values(rng, dtype, count, special=False):
    """Normal floats, or integers from the whole range. `special` adds NaN, infinities and zeros."""
    return (fills.special if special else fills.finite)(rng, dtype, count)


def view(rng, dtype, shape, *, writable=False, special=False, fill=None):
    """Row-major, or any mix of permuted, stepped, reversed, narrowed and broadcast.

    The buffer may be misaligned, and one of its ends touches memory that faults. `fill` is
    called in place of `values`.
    """
    shape = tuple(int(size) for size in shape)
    plain = rng.random() < 0.3
    order = range(len(shape)) if plain or rng.random() < 0.5 else rng.permutation(len(shape))
    strides, step = [0] * len(shape), 1
    # Gaps multiply from one dimension to the next, and filling them would take most of a test.
    room = max(_ROOMY_ELEMENTS / max(math.prod(shape), 1), 4)
    for dim in reversed(order):
        if not plain and not writable and rng.random() < 0.1:
            continue
        size = max(shape[dim], 1)
        every = 1 if plain else int(rng.choice([1, 1, 1, 1, 2, 3]))
        sign = -1 if not plain and rng.random() < 0.2 else 1
        padded = size + (0 if plain else int(rng.choice([0, 0, 1, 5])))
        if every * padded / size > room:
            every, padded = 1, size
        room /= every * padded / size
        strides[dim] = step * every * sign
        step *= every * padded
    reach = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    if 0 in shape:
        reach = []
    offset = -sum(min(each, 0) for each in reach) + (0 if plain else int(rng.choice([0, 0, 3])))
    count = offset + sum(max(each, 0) for each in reach) + 1
    slack = int(rng.choice([0, 0, 0, 1]))
    size = count * dtype.itemsize + slack
    buffer = guarded_bytes(size, at_end=rng.random() < 0.6)[slack:].view(dtype)
    buffer[:] = fill(rng, dtype, count) if fill else values(rng, dtype, count, special)
    return Strided(buffer, shape, tuple(strides), offset)


def row_major(array):
    array = np.array(array, order="C")
    strides = tuple(math.prod(array.shape[dim + 1 :]) for dim in range(array.ndim))
    return Strided(array.reshape(-1), array.shape, strides, 0)


def shape(rng, most_elements):
    """Of rank 0 to 5, and now and then empty."""
    sizes = []
    for _ in range(rng.integers(6)):
        sizes.append(size(rng, max(min(most_elements // math.prod(sizes), 3000), 1)))
    if sizes and rng.random() < 0.05:
        sizes[0] = 0
    return tuple(int(each) for each in rng.permutation(sizes))


def broadcastable(rng, full):
    kept = full[rng.integers(len(full) + 1) :]
    return tuple(1 if rng.random() < 0.3 else each for each in kept)
