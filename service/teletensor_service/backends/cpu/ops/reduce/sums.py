"""sum, mean and cumsum. Totals are kept in 64 bits, so that a long float32 sum does not drift."""

import math
from typing import Annotated

from teletensor.spec.dtypes import DType, bool_, float32, float64, int64, is_float, uint8, uint64
from teletensor.spec.layout import Shape
from teletensor.spec.ops import reduce as ops

from ....builder import Builder
from ....dims import around, ceil_div
from ....launches import Tensor
from ...native.compiler import inlined, reassociated
from ...native.pointers import Pointer, Words, address_of
from ...native.tasks import TASK_BYTES, Variadic, task_function
from ..registry import KERNELS, halves_in_float32
from .passes import ReductionTiling, first_pass, load_tile, locate, tiles_of

# This many neighbours are added in vectors of their own dtype, before they join the total.
_SUMMED_TOGETHER = 1024
# The running totals of this many columns fit the fastest cache.
_SCANNED_COLUMNS = 1024


def total_dtype(dtype: DType) -> DType:
    return float64 if is_float(dtype) else int64 if dtype.kind == "i" else uint64


Totals = Annotated[Pointer, total_dtype]


@KERNELS.register(ops.sum, takes_prologue=True)
def sum(b: Builder, out: Tensor, input: Tensor, dims: Shape) -> None:
    # A sum of integers wraps to the same bits whether its terms or its total are cast.
    if is_float(input.dtype) or is_float(out.dtype) or out.dtype == bool_:
        input = b.cast(input, out.dtype)
    _add_up(b, out, input, dims, is_mean=False, count=0)


@KERNELS.register(ops.mean, takes_prologue=True)
def mean(b: Builder, out: Tensor, input: Tensor, dims: Shape) -> None:
    count = math.prod(input.shape[dim] for dim in dims)
    _add_up(b, out, b.cast(input, out.dtype), dims, is_mean=True, count=count)


def _add_up(
    b: Builder, out: Tensor, input: Tensor, dims: Shape, *, is_mean: bool, count: int
) -> None:
    (tasks, table, tiling, parts), stored, prologue = first_pass(b, input, dims)
    function = sum_tiles[uint8 if input.dtype == bool_ else input.dtype]

    def launch(rounded: Tensor | None, totals: Tensor | None, *, divides: bool) -> None:
        pointers = rounded, totals, stored, table, *prologue
        b.launch(function, tasks, pointers, divides, count, *tiling)

    if parts > 1:
        partials = b.temporary(total_dtype(input.dtype), (parts, out.layout.numel()))
        launch(None, partials, divides=False)
        _add_up(b, out, partials, (0,), is_mean=is_mean, count=count)
    elif out.dtype == input.dtype != bool_:
        launch(out, None, divides=is_mean)
    elif out.dtype.itemsize == 8:
        launch(None, out, divides=is_mean)
    else:
        totals = b.temporary(total_dtype(input.dtype), out.shape)
        launch(None, totals, divides=is_mean)
        b.copy(out, totals)


@task_function(float32, float64)
def sum_tiles(
    task: int,
    scratch: Totals,
    rounded: Pointer,
    totals: Totals,
    input: Pointer,
    table: Words,
    divides: int,
    count: int,
    t: ReductionTiling,
    prologue: Variadic,
) -> None:
    """It writes either `rounded`, in the input's dtype, or `totals`. The other is null."""
    for tile in tiles_of(task, t):
        start, at, _, terms, columns = locate(tile, table, t)
        extent = start, terms, columns
        first, term_step, column_step = load_tile(input, prologue, scratch, extent, t)
        for column in range(columns):
            scratch[column] = 0
        if t.is_by_columns:
            _add_rows(scratch, first, term_step, terms, columns)
        else:
            for column in range(columns):
                _add_run(scratch + column, first + column * column_step, term_step, terms)
        if divides:
            for column in range(columns):
                scratch[column] /= count
        if address_of(totals):
            for column in range(columns):
                totals[at + column * t.out_step] = scratch[column]
        else:
            for column in range(columns):
                rounded[at + column * t.out_step] = scratch[column]


@inlined
def _add_rows(totals: Totals, first: Pointer, step: int, rows: int, columns: int) -> None:
    """Four rows share each load and store of the totals."""
    for row in range(0, rows - rows % 4, 4):
        a = first + row * step
        for i in range(columns):
            totals[i] += (a[i] + a[step + i]) + (a[2 * step + i] + a[3 * step + i])
    for row in range(rows - rows % 4, rows):
        for i in range(columns):
            totals[i] += first[row * step + i]


@inlined
def _add_run(total: Totals, run: Pointer, step: int, count: int) -> None:
    whole = total[0]
    if step == 1 and count >= 32:
        for start in range(0, count, _SUMMED_TOGETHER):
            whole += _sum_of(run + start, min(_SUMMED_TOGETHER, count - start))
    else:
        for i in range(count):
            whole += run[i * step]
    total[0] = whole


@reassociated
def _sum_of(run: Pointer, count: int) -> float:
    """At least one element. Numba would type a sum that starts as zero as float64."""
    total: float = run[0]
    # The first loop leaves the second, which is vectorised, a whole number of vectors.
    for i in range(1, min(count, 32)):
        total += run[i]
    for i in range(32, count):
        total += run[i]
    return total


@KERNELS.register(ops.cumsum)
@halves_in_float32
def cumsum(b: Builder, out: Tensor, input: Tensor, dim: int) -> None:
    if input.dtype != out.dtype or not input.layout.is_row_major():
        input = b.copy(out, input)
    outer, length, inner = around(out.shape, dim)
    tiles = outer * ceil_div(inner, _SCANNED_COLUMNS)
    per_task = ceil_div(TASK_BYTES, length * min(inner, _SCANNED_COLUMNS) * out.dtype.itemsize)
    values = length, inner, tiles, per_task
    b.launch(scan_tiles[out.dtype], ceil_div(tiles, per_task), (out, input), *values)


@task_function(float32)
def scan_tiles(
    task: int,
    totals: Totals,
    out: Pointer,
    input: Pointer,
    length: int,
    inner: int,
    tiles: int,
    per_task: int,
) -> None:
    """Both are `[outer, length, inner]`, and may be the same. A tile is some whole columns."""
    across = (inner + _SCANNED_COLUMNS - 1) // _SCANNED_COLUMNS
    for tile in range(task * per_task, min((task + 1) * per_task, tiles)):
        first_column = tile % across * _SCANNED_COLUMNS
        start = tile // across * length * inner + first_column
        columns = min(_SCANNED_COLUMNS, inner - first_column)
        for column in range(columns):
            totals[column] = 0
        if inner == 1:
            # A local total stays in a register.
            total = totals[0]
            for at in range(start, start + length):
                total += input[at]
                out[at] = total
        else:
            for at in range(start, start + length * inner, inner):
                for column in range(columns):
                    totals[column] += input[at + column]
                    out[at + column] = totals[column]
