"""Finding one rank in rows of many chunks, without sorting: a radix select.

Each round counts the keys of a range by their next digit, and narrows the range to the digit that
holds the rank. A row's *state* is the range's ends, and the rank within it.
"""

from typing import Annotated

import numpy as np

from teletensor.spec.dtypes import int32, int64

from ....builder import Builder, constant
from ....dims import ceil_div
from ....launches import Tensor
from ...native.arithmetic import filled
from ...native.comparisons import lanes_between, lowest_bit
from ...native.pointers import Pointer, Words, lane_count
from ...native.tasks import task_function
from ...native.vectors import load
from .keys import CHUNK, Ranking, load_chunk

_DIGIT_BITS, _DIGITS = 11, 2048
_LOW, _HIGH, _RANK, _STATE_WORDS = range(4)

Counts = Annotated[Pointer, int32]


def select_one(b: Builder, out: Tensor, bits: Tensor, r: Ranking) -> None:
    chunks, limits = ceil_div(r.length, CHUNK), np.iinfo(bits.dtype)
    counts = b.temporary(int32, (r.rows, chunks, _DIGITS))
    states = b.temporary(int64, (r.rows, _STATE_WORDS))
    b.copy(states, constant(np.array([limits.min, limits.max, r.first], int64)))
    for shift in reversed(range(0, limits.bits, _DIGIT_BITS)):
        b.launch(count_digits[bits.dtype], r.rows * chunks, (counts, states, bits), shift, *r)
        b.launch(narrow_range[bits.dtype], r.rows, (out, counts, states, bits), shift, *r)


@task_function()
def count_digits(
    task: int, keys: Pointer, counts: Counts, states: Words, input: Pointer, shift: int, r: Ranking
) -> None:
    chunks, own = (r.length + CHUNK - 1) // CHUNK, counts + task * _DIGITS
    state, count = states + task // chunks * _STATE_WORDS, load_chunk(keys, input, task, r)
    low, lows, highs = state[_LOW], filled(keys, state[_LOW]), filled(keys, state[_HIGH])
    for digit in range(_DIGITS):
        own[digit] = 0
    for start in range(0, count, lane_count(keys)):
        found = lanes_between(load(keys + start), lows, highs)
        while found:
            i = start + lowest_bit(found)
            own[(keys[i] - low) >> shift & (_DIGITS - 1)] += i < count
            found &= found - 1


@task_function()
def narrow_range(
    row: int,
    keys: Pointer,
    out: Words,
    counts: Counts,
    states: Words,
    input: Pointer,
    shift: int,
    r: Ranking,
) -> None:
    """After the last digit the range is one key, and the rank says which place of it is wanted."""
    chunks, state = (r.length + CHUNK - 1) // CHUNK, states + row * _STATE_WORDS
    own, rank = counts + row * chunks * _DIGITS, state[_RANK]
    # In the order of the sorted keys: by digit, and equal ones by chunk.
    digit = chunk = before = 0
    while rank >= own[chunk * _DIGITS + digit]:
        rank, chunk = rank - own[chunk * _DIGITS + digit], chunk + 1
        if chunk == chunks:
            digit, chunk, before = digit + 1, 0, state[_RANK] - rank
    state[_LOW] += digit << shift
    state[_HIGH], state[_RANK] = state[_LOW] + (1 << shift) - 1, state[_RANK] - before
    if not shift:
        for i in range(load_chunk(keys, input, row * chunks + chunk, r)):
            if keys[i] == state[_LOW]:
                if not rank:
                    out[row] = chunk * CHUNK + i
                rank -= 1
