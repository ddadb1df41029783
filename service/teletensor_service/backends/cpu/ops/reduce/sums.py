"""sum and mean. Totals are kept in 64 bits, so that a long float32 sum does not drift."""

import math
from typing import Annotated

from teletensor.spec.dtypes import DType, bool_, float32, float64, int64, is_float, uint8, uint64
from teletensor.spec.layout import Shape
from teletensor.spec.ops import reduce as ops

from ....builder import Builder
from ....launches import Tensor
from ...native.arithmetic import filled, total
from ...native.compiler import inlined, reassociated
from ...native.pointers import Pointer, Words, address_of
from ...native.tasks import Variadic, task_function
from ..registry import KERNELS
from .passes import ReductionTiling, first_pass, in_memory_order, load_tile, locate, tiles_of

# This many neighbours are added in vectors of their own dtype, before they join the total.
_SUMMED_TOGETHER = 1024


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
    (tasks, _, tiling, parts), sources = first_pass(b, in_memory_order(input), dims)
    function = sum_tiles[uint8 if input.dtype == bool_ else input.dtype]

    def launch(rounded: Tensor | None, totals: Tensor | None, *, divides: bool) -> None:
        b.launch(function, tasks, (rounded, totals, *sources), divides, count, *tiling)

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
    copier: Words,
    divides: int,
    count: int,
    t: ReductionTiling,
    prologue: Variadic,
) -> None:
    """It writes either `rounded`, in the input's dtype, or `totals`. The other is null."""
    for tile in tiles_of(task, t):
        start, at, _, terms, columns = locate(tile, table, t)
        first, pitch = load_tile(input, (copier, prologue), scratch, (start, terms, columns), t)
        if t.is_by_columns:
            _add_rows(scratch, first, pitch, terms, columns)
        else:
            for column in range(columns):
                scratch[column] = 0
                for i in range(0, terms, _SUMMED_TOGETHER):
                    run = first + (column * pitch + i)
                    scratch[column] += _sum_of(run, min(_SUMMED_TOGETHER, terms - i))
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
    for i in range(columns):
        totals[i] = 0
    for row in range(0, rows - rows % 4, 4):
        a = first + row * step
        for i in range(columns):
            totals[i] += (a[i] + a[step + i]) + (a[2 * step + i] + a[3 * step + i])
    for row in range(rows - rows % 4, rows):
        for i in range(columns):
            totals[i] += first[row * step + i]


@reassociated
def _sum_of(run: Pointer, count: int) -> float:
    """Numba would type a sum that starts as a literal zero as float64."""
    whole: float = total(filled(run, 0))
    for i in range(count):
        whole += run[i]
    return whole
