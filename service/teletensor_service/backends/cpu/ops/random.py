"""Random numbers. A task draws its bits into its scratch memory, and then converts them.

The loops are scalar and have no branches, so LLVM vectorises them across counters.
"""

from typing import Annotated

import numpy as np

from teletensor.spec.dtypes import float64, int64, uint32, uint64
from teletensor.spec.ops.random import Sampling

from ...builder import Builder
from ...dims import ceil_div
from ...launches import ErrorSlot, Tensor
from ...ops.random import (
    ALL_ZERO,
    NEGATIVE,
    NOT_FINITE,
    TOO_FEW,
    RandomFunctions,
    Shuffle,
    register_random,
)
from ..native.compiler import inlined, native
from ..native.pointers import Pointer, Words, address_of, item_size, pointer_to
from ..native.tasks import task_function
from .indexing.checks import report
from .registry import KERNELS

Bits = Annotated[Pointer, uint64]
Doubles = Annotated[Pointer, float64]

# It is a multiple of four, so that each task starts with a counter's first word.
_PER_TASK = 2**14
_SEARCHES_PER_TASK = 2**10
_SHUFFLE_ROUNDS = 12
_LOW, _HALF = np.uint64(2**32 - 1), np.uint64(32)


@native
def _draw_bits(bits: Bits, seed: np.uint64, first: int, counters: int) -> None:
    """Philox4x32-10: two 64-bit words for each counter from `first` on."""
    for i in range(counters):
        counter = np.uint64(first + i)
        a, b, c, d = counter & _LOW, counter >> _HALF, np.uint64(0), np.uint64(0)
        key_a, key_c = seed & _LOW, seed >> _HALF
        for _ in range(10):
            # Only the low half of each word counts, and the high half is masked where it is read.
            from_a, from_c = (a & _LOW) * np.uint64(0xD2511F53), (c & _LOW) * np.uint64(0xCD9E8D57)
            a, b, c, d = (
                (from_c >> _HALF) ^ b ^ key_a,
                from_c,
                (from_a >> _HALF) ^ d ^ key_c,
                from_a,
            )
            key_a, key_c = key_a + np.uint64(0x9E3779B9), key_c + np.uint64(0xBB67AE85)
        bits[2 * i], bits[2 * i + 1] = a & _LOW | b << _HALF, c & _LOW | d << _HALF


@task_function()
def draw_uniform(task: int, bits: Bits, out: Pointer, seed: Bits, total: int, kept: int) -> None:
    first, per_counter = task * _PER_TASK, 16 // item_size(out)
    count, to = min(_PER_TASK, total - first), out + first
    _draw_bits(bits, seed[0], first // per_counter, (count + per_counter - 1) // per_counter)
    if item_size(out) == 4:
        words, unit = pointer_to("uint32", address_of(bits)), np.float32(1 / (1 << kept))
        for i in range(count):
            to[i] = np.float32(np.int32(words[i] >> (32 - kept & 31))) * unit
    else:
        for i in range(count):
            to[i] = np.int64(bits[i] >> np.uint64(11)) * 2.0**-53


@task_function()
def draw_integers(task: int, bits: Bits, out: Bits, seed: Bits, numbers: Bits, total: int) -> None:
    first, least, steps = task * _PER_TASK, numbers[0], numbers[1]
    count, to = min(_PER_TASK, total - first), out + first
    _draw_bits(bits, seed[0], first // 2, (count + 1) // 2)
    for i in range(count):
        to[i] = least + _scaled(bits[i], steps)


@inlined
def _scaled(bits: np.uint64, steps: np.uint64) -> np.uint64:
    """The high half of `bits * (steps + 1)`, whose second factor may need 65 bits."""
    low = (bits & _LOW) * (steps & _LOW) + (bits & _LOW)
    middle = (bits >> _HALF) * (steps & _LOW) + (bits >> _HALF) + (low >> _HALF)
    crossed = (bits & _LOW) * (steps >> _HALF) + (middle & _LOW)
    return (bits >> _HALF) * (steps >> _HALF) + (middle >> _HALF) + (crossed >> _HALF)


@task_function()
def draw_permutation(
    task: int, keys: Annotated[Pointer, uint32], out: Words, seed: Bits, shuffle: Shuffle
) -> None:
    first, columns = task * _PER_TASK, shuffle.columns
    count = min(_PER_TASK, shuffle.length - first)
    _draw_bits(pointer_to("uint64", address_of(keys)), seed[0], 0, _SHUFFLE_ROUNDS // 4)
    row_of, column_of = keys + 16, keys + (16 + _PER_TASK)
    row, column = first // columns, first % columns
    for i in range(count):
        row_of[i], column_of[i] = row, column
        row, column = (row + 1, 0) if column + 1 == columns else (row, column + 1)
    _move_cells(row_of, column_of, count, keys, shuffle)
    for i in range(count):
        while np.int64(row_of[i]) * columns + column_of[i] >= shuffle.length:
            _move_cells(row_of + i, column_of + i, 1, keys, shuffle)
        out[first + i] = np.int64(row_of[i]) * columns + column_of[i]


@native
def _move_cells(
    row_of: Pointer, column_of: Pointer, count: int, keys: Pointer, shuffle: Shuffle
) -> None:
    moved, fixed, size, other_size = row_of, column_of, shuffle.rows, shuffle.columns
    for number in range(_SHUFFLE_ROUNDS):
        key, side = keys[number], np.uint32(size)
        for i in range(count):
            mixed = np.uint32(fixed[i] + key)
            mixed = np.uint32(np.uint32(mixed ^ mixed >> 16) * np.uint32(0x85EBCA6B))
            mixed = np.uint32(np.uint32(mixed ^ mixed >> 13) * np.uint32(0xC2B2AE35))
            place = np.uint32(moved[i] + np.uint32(np.uint64(mixed) * np.uint64(side) >> _HALF))
            moved[i] = min(place, np.uint32(place - side))
        moved, fixed, size, other_size = fixed, moved, other_size, size


@task_function()
def add_up_rows(
    task: int,
    scratch: Pointer,
    totals: Doubles,
    weights: Pointer,
    errors: Words,
    per_task: int,
    sampling: Sampling,
) -> None:
    for row in range(task * per_task, min((task + 1) * per_task, sampling.rows)):
        source, target = weights + row * sampling.categories, totals + row * sampling.categories
        total, negatives, positives = 0.0, 0, 0
        for i in range(sampling.categories):
            weight = source[i]
            target[i] = total = total + weight
            negatives, positives = negatives + (weight < 0), positives + (weight > 0)
        if negatives:
            fault = NEGATIVE
        elif not total < np.inf:
            fault = NOT_FINITE
        elif not positives:
            fault = ALL_ZERO
        elif sampling.is_distinct and positives < sampling.samples:
            fault = TOO_FEW
        else:
            continue
        report(errors, row, fault)
        return


@task_function()
def search_rows(
    task: int, shares: Doubles, out: Words, totals: Doubles, uniform: Doubles, sampling: Sampling
) -> None:
    """All the task's searches halve their ranges together, so that none waits for its last load."""
    first, left = task * _SEARCHES_PER_TASK, sampling.categories
    count = min(_SEARCHES_PER_TASK, sampling.rows * sampling.samples - first)
    found, starts = out + first, pointer_to("int64", address_of(shares + count))
    start, sample = first // sampling.samples * left, first % sampling.samples
    for i in range(count):
        total = totals[start + left - 1]
        # A subnormal product may round up to the total, which no running total is past.
        share = uniform[first + i] * total
        shares[i], starts[i], found[i] = share if share < total else 0.0, start, 0
        start, sample = (start + left, 0) if sample + 1 == sampling.samples else (start, sample + 1)
    while left > 1:
        half = left >> 1
        for i in range(count):
            # The difference's sign bit takes the place of a branch, which could not be predicted.
            gap = shares[i] - totals[starts[i] + found[i] + half - 1]
            found[i] += half & ~(np.float64(gap).view(np.int64) >> 63)
        left -= half


def uniform(b: Builder, out: Tensor, seed: Tensor, bits: int) -> None:
    count = out.layout.numel()
    b.launch(draw_uniform[out.dtype], ceil_div(count, _PER_TASK), (out, seed), count, bits)


def integers(b: Builder, out: Tensor, seed: Tensor, numbers: Tensor) -> None:
    count = out.layout.numel()
    b.launch(draw_integers[int64], ceil_div(count, _PER_TASK), (out, seed, numbers), count)


def permutation(b: Builder, out: Tensor, seed: Tensor, shuffle: Shuffle) -> None:
    b.launch(draw_permutation[int64], ceil_div(shuffle.length, _PER_TASK), (out, seed), *shuffle)


def checked_totals(b: Builder, weights: Tensor, sampling: Sampling, errors: ErrorSlot) -> Tensor:
    totals, per_task = b.temporary(float64, weights.shape), ceil_div(_PER_TASK, sampling.categories)
    tasks, pointers = ceil_div(sampling.rows, per_task), (totals, weights, errors)
    b.launch(add_up_rows[weights.dtype], tasks, pointers, per_task, *sampling)
    return totals


def search_totals(
    b: Builder, out: Tensor, totals: Tensor, shares: Tensor, sampling: Sampling
) -> None:
    tasks = ceil_div(out.layout.numel(), _SEARCHES_PER_TASK)
    b.launch(search_rows[float64], tasks, (out, totals, shares), *sampling)


register_random(
    KERNELS, RandomFunctions(uniform, integers, permutation, checked_totals, search_totals)
)
