"""Scans: running sums, products, logarithms of sums, and extremes. Totals are kept in 64 bits.

The tensors are `[outer, length, inner]`, and a *tile* is some columns of one `[length, inner]`.
A very long scan takes several launches, each of which goes on from the last one's results.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from teletensor.spec.dtypes import float32, int64, is_float
from teletensor.spec.ops import scans as ops

from ...builder import Builder
from ...dims import around, ceil_div
from ...launches import Tensor
from ...widening import wide_dtype
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words
from ..native.tasks import Specialization, TaskFunction, task_function
from .reduce.sums import Totals
from .registry import KERNELS

# The running totals of this many columns fit the fastest cache.
_TILE_COLUMNS = 1024
# Fewer columns are scanned one by one, with the total in a register.
_LEAST_VECTOR_COLUMNS = 8
# The processor overlaps the scans of several rows of this length by itself.
_LONGEST_SHORT_ROW = 32
# Extremes are found a column at a time, in blocks that stay cached for the next column.
_BLOCK_ELEMENTS = 8192
_TASK_ELEMENTS, _MOST_TILE_ELEMENTS = 2**16, 2**21
# A job pauses only between tasks, and logarithms and exponentials take far longer than sums.
_MOST_LOG_TILE_ELEMENTS = 2**18


class Scan(NamedTuple):
    outer: int
    length: int
    inner: int
    # A task has one tile in each of so many of the outer matrices.
    per_task: int
    # The range of `length` that this launch does.
    begin: int
    end: int


def _launch(
    b: Builder,
    function: Specialization,
    tensors: tuple[Tensor, ...],
    dim: int,
    *values: int,
    most: int = _MOST_TILE_ELEMENTS,
) -> None:
    outer, length, inner = around(tensors[0].shape, dim)
    columns = min(inner, _TILE_COLUMNS)
    rows = min(length, most // columns)
    per_task = ceil_div(_TASK_ELEMENTS, rows * columns)
    tasks = ceil_div(outer, per_task) * ceil_div(inner, columns)
    for begin in range(0, length, rows):
        scan = Scan(outer, length, inner, per_task, begin, min(begin + rows, length))
        b.launch(function, tasks, tensors, *values, *scan)


@inlined
def _tiles(task: int, s: Scan) -> tuple[range, int]:
    """The offset of each of the task's tiles at the start of `length`, and their columns."""
    across, size = (s.inner + _TILE_COLUMNS - 1) // _TILE_COLUMNS, s.length * s.inner
    first, column = task // across * s.per_task, task % across * _TILE_COLUMNS
    end = min(first + s.per_task, s.outer)
    return range(first * size + column, end * size, size), min(_TILE_COLUMNS, s.inner - column)


def _scan_function(combine: Callable[[float, float], float], start: float) -> Callable[..., None]:
    """A task function for totals that begin as `start`. `out` may be `input`."""

    def scan_tiles(task: int, totals: Totals, out: Pointer, input: Pointer, s: Scan) -> None:
        (tiles, columns), inner = _tiles(task, s), s.inner
        # Passing through `totals` gives these its dtype.
        totals[0], totals[1] = start, 0
        nothing, zero = totals[0], totals[1]
        if inner == 1 and s.length <= _LONGEST_SHORT_ROW:
            for tile in tiles:
                out[tile] = total = combine(nothing, input[tile])
                for at in range(tile + 1, tile + s.length):
                    out[at] = total = combine(total, input[at])
            return
        for tile in tiles:
            first, end = tile + s.begin * inner, tile + s.end * inner
            if columns < _LEAST_VECTOR_COLUMNS:
                for at in range(first, first + columns):
                    total = combine(nothing, out[at - inner]) if s.begin else nothing
                    # With the terms in pairs, only every other step waits for the one before.
                    while at + inner < end:
                        one, two = zero + input[at], input[at + inner]
                        out[at] = combine(total, one)
                        out[at + inner] = total = combine(total, combine(one, two))
                        at += 2 * inner
                    if at < end:
                        out[at] = combine(total, input[at])
                continue
            for i in range(columns):
                totals[i] = out[first - inner + i] if s.begin else nothing
            while first < end:
                for i in range(columns):
                    out[first + i] = totals[i] = combine(totals[i], input[first + i])
                first += inner

    return scan_tiles


@inlined
def _add(total: float, term: float) -> float:
    return total + term


@inlined
def _multiply(total: float, term: float) -> float:
    return total * term


@inlined
def _add_exponentials(total: float, term: float) -> float:
    """Of two equal infinities, the difference would be NaN."""
    gap = 0.0 if total == term else abs(total - term)
    return max(total, term) + math.log1p(math.exp(-gap))


def _scan(
    function: TaskFunction,
    b: Builder,
    out: Tensor,
    input: Tensor,
    dim: int,
    most: int = _MOST_TILE_ELEMENTS,
) -> None:
    # Integers wrap to the same bits whether each total or only the result is cast.
    dtype = wide_dtype(out.dtype) if is_float(out.dtype) else int64
    result = out if out.dtype == dtype else b.temporary(dtype, out.shape)
    if result is not out:
        input = b.cast(input, out.dtype)
    if input.dtype != dtype or not input.layout.is_row_major():
        input = b.copy(result, input)
    _launch(b, function[dtype], (result, input), dim, most=most)
    if result is not out:
        b.copy(out, result)


def _extremes(
    b: Builder, values: Tensor, indices: Tensor, input: Tensor, dim: int, *, is_least: bool
) -> None:
    dtype = wide_dtype(input.dtype)
    result = values if values.dtype == dtype else b.temporary(dtype, values.shape)
    if input.dtype != dtype or not input.layout.is_row_major():
        input = b.copy(result, input)
    _launch(b, scan_extremes[dtype], (result, indices, input), dim, is_least)
    if result is not values:
        b.copy(values, result)


@task_function()
def scan_extremes(
    task: int,
    scratch: Pointer,
    values: Pointer,
    indices: Words,
    input: Pointer,
    is_least: int,
    s: Scan,
) -> None:
    """`values` may be `input`."""
    (tiles, columns), inner = _tiles(task, s), s.inner
    rows = _BLOCK_ELEMENTS // columns
    for tile in tiles:
        for block in range(s.begin, s.end, rows):
            span = block, min(block + rows, s.end)
            for at in range(tile + block * inner, tile + block * inner + columns):
                # A constant step and direction each leave the loop fewer instructions.
                if inner == 1 and is_least:
                    _scan_column(values + at, indices + at, input + at, 1, span, 1)
                elif inner == 1:
                    _scan_column(values + at, indices + at, input + at, 1, span, 0)
                else:
                    _scan_column(values + at, indices + at, input + at, inner, span, is_least)


@inlined
def _scan_column(
    values: Pointer, indices: Words, input: Pointer, step: int, rows: tuple[int, int], is_least: int
) -> None:
    """The pointers are at the first of the range of `rows`."""
    best, place = (values[-step], indices[-step]) if rows[0] else (input[0], 0)
    for i in range(rows[1] - rows[0]):
        value = input[i * step]
        if (value <= best if is_least else value >= best) or value != value:
            best, place = value, rows[0] + i
        values[i * step], indices[i * step] = best, place


_sums = task_function(float32)(_scan_function(_add, 0))
_products = task_function()(_scan_function(_multiply, 1))
_log_sums = task_function()(_scan_function(_add_exponentials, -math.inf))

KERNELS.register(ops.cumsum)(functools.partial(_scan, _sums))
KERNELS.register(ops.cumprod)(functools.partial(_scan, _products))
KERNELS.register(ops.logcumsumexp)(
    functools.partial(_scan, _log_sums, most=_MOST_LOG_TILE_ELEMENTS)
)
KERNELS.register(ops.cummax)(functools.partial(_extremes, is_least=False))
KERNELS.register(ops.cummin)(functools.partial(_extremes, is_least=True))
