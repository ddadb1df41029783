"""The random ops, by the few functions that each device writes for them."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from teletensor.spec.dtypes import HALVES, DType, float32, float64, int64
from teletensor.spec.errors import ArgumentError, Error
from teletensor.spec.ops import random as ops
from teletensor.spec.ops.order import Ranks, topk

from ..builder import Builder, Kernels
from ..launches import ErrorSlot, Tensor

# What can be wrong with a row of multinomial's weights. random.cu has the same numbers.
NEGATIVE, NOT_FINITE, ALL_ZERO, TOO_FEW = range(1, 5)
# With fewer rows or columns, a shuffle would need more rounds.
_LEAST_SIDE = 16


class Shuffle(NamedTuple):
    """A permutation of a grid's cells, by a Feistel network, which needs no memory and no sort.

    The rounds take turns: one rotates each column by a hash of the column's number and a key, and
    the next each row. Cell `row * columns + column` stands for that integer. One that lands at or
    past `length` is moved again until it does not, which leaves a permutation of the rest.
    """

    length: int
    rows: int
    columns: int


class RandomFunctions(NamedTuple):
    """A device's functions. Each takes the builder first, and only row-major tensors."""

    # (out, seed, bits): multiples of 2 ** -bits below 1, in float32 or float64.
    uniform: Callable[[Builder, Tensor, Tensor, int], None]
    # (out, seed, randint's numbers), in int64.
    integers: Callable[[Builder, Tensor, Tensor, Tensor], None]
    # (out, seed, shuffle), in int64.
    permutation: Callable[[Builder, Tensor, Tensor, Shuffle], None]
    # (weights, sampling, errors): their running totals in float64. It reports the first bad row.
    checked_totals: Callable[[Builder, Tensor, ops.Sampling, ErrorSlot], Tensor]
    # (out, totals, uniform, sampling): the first running total past each share of a row's sum.
    search_totals: Callable[[Builder, Tensor, Tensor, Tensor, ops.Sampling], None]


def register_random(kernels: Kernels, draws: RandomFunctions) -> None:
    @kernels.register(ops.rand)
    def rand(b: Builder, out: Tensor, seed: Tensor, params: None) -> None:
        # A 16-bit float gets only the bits that it holds, since rounding might give 1.
        bits, dtype = ops.SIGNIFICANT_BITS[out.dtype], float32 if out.dtype in HALVES else out.dtype
        _through(b, out, dtype, lambda wide: draws.uniform(b, wide, seed, bits))

    @kernels.register(ops.randint)
    def randint(b: Builder, out: Tensor, seed: Tensor, numbers: Tensor, params: None) -> None:
        _through(b, out, int64, lambda wide: draws.integers(b, wide, seed, numbers))

    @kernels.register(ops.randperm)
    def randperm(b: Builder, out: Tensor, seed: Tensor, params: None) -> None:
        (count,) = out.shape
        side = max(math.isqrt(count - 1) + 1, _LEAST_SIDE)
        shuffle = Shuffle(count, max(-(-count // side), _LEAST_SIDE), side)
        _through(b, out, int64, lambda wide: draws.permutation(b, wide, seed, shuffle))

    kernels.register(ops.multinomial)(functools.partial(_multinomial, draws))


def _through(b: Builder, out: Tensor, dtype: DType, fill: Callable[[Tensor], None]) -> None:
    wide = out if out.dtype == dtype else b.temporary(dtype, out.shape)
    fill(wide)
    if wide is not out:
        b.copy(out, wide)


def _multinomial(
    draws: RandomFunctions,
    b: Builder,
    out: Tensor,
    input: Tensor,
    seed: Tensor,
    sampling: ops.Sampling,
) -> None:
    weights = b.row_major(b.cast(input, float32) if input.dtype in HALVES else input)
    errors = ErrorSlot(functools.partial(_bad_weights, sampling))
    totals = draws.checked_totals(b, weights, sampling, errors)
    drawn = input.shape if sampling.is_distinct else out.shape
    uniform = b.call("rand", size=[*drawn], dtype="float64", seed=seed)
    if not sampling.is_distinct:
        draws.search_totals(b, out, totals, uniform, sampling)
        return
    # Each category waits for an exponential time, at the rate of its weight. The order in which
    # they arrive is that of drawing one after another. A key is -1 over that time.
    keys = b.call("div", input=weights, other=b.call("log", input=uniform))
    ranks = Ranks(input.ndim - 1, False, 0, sampling.samples)
    b.run_kernel(topk, (b.temporary(float64, out.shape), out), (keys,), ranks)


def _bad_weights(sampling: ops.Sampling, row: int, fault: int) -> Error:
    cause = {
        NEGATIVE: "a negative weight",
        NOT_FINITE: "a NaN, an infinity, or weights whose sum overflows",
        ALL_ZERO: "only zeros",
        TOO_FEW: f"fewer than {sampling.samples} weights above zero, so it needs replacement",
    }[fault]
    return ArgumentError(f"{f'row {row} of ' * (sampling.rows > 1)}input has {cause}")
