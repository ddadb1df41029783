"""Writing and accumulating elements by index.

Two places can name one element only if they differ along the indexed dimension alone. A task has
all of that dimension and visits it in order, so the last of repeated indices wins, and sums have
the same bits with any number of threads. A long indexed dimension is cut into launches.
"""

from teletensor.spec.dtypes import float32, uint32
from teletensor.spec.layout import Layout, View

from ....builder import Builder
from ....dims import BITS, ceil_div
from ....launches import Tensor
from ....selections import Reduction, Selection
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words
from ...native.runs import copy_run, prefetch_run
from ...native.tasks import task_function
from ...native.vectors import greater_of, reversed_if
from .checks import checked_index
from .runs import (
    BLOCK_ELEMENTS,
    DENSE_STEP,
    ELEMENTS_PER_TASK,
    INDEX_STEP,
    START_STEP,
    TABLE_STEP,
    Dim,
    Runs,
    cut,
    elements_in,
    locate,
    split_dims,
    tabulate,
)

_SUM, _PROD, _AMIN = int(Reduction.SUM), int(Reduction.PROD), int(Reduction.AMIN)
_MOST_ELEMENTS_PER_TASK = 2**19
# Threads that shared narrower columns would write to the same cache lines.
_LEAST_COLUMNS = 64
_ROWS_AHEAD = 4


def scatter(
    b: Builder, table: Tensor, source: Tensor, selection: Selection, reduction: Reduction
) -> None:
    index = checked_index(b, selection)
    if not selection.has_elements:
        return
    inside, along, outside = split_dims(selection, source.layout.strides, index.layout.strides)
    apart = [each for each in outside if each.table_step]
    length = min(along.size, BLOCK_ELEMENTS // elements_in(inside))
    if along.table_step:
        indexed = next((each for each in outside if not each.table_step), Dim(1, 0, 0, 0))
        shares = ceil_div(b.target.processors, elements_in(apart))
        length = min(length, ceil_div(along.size, shares * _LEAST_COLUMNS) * _LEAST_COLUMNS)
        width = elements_in(inside) * length
    else:
        indexed, width = along, elements_in(inside)
    per_launch = _MOST_ELEMENTS_PER_TASK // width
    for first in range(0, indexed.size, per_launch):
        part = indexed._replace(size=min(per_launch, indexed.size - first))
        if along.table_step:
            in_turn, others = [*inside, part], [cut(along, length), *apart]
        else:
            along, in_turn, others = part, [*inside, cut(part, length)], apart
        per_task = elements_in(in_turn) * ceil_div(ELEMENTS_PER_TASK, width * part.size)
        dims, runs = tabulate(in_turn + others, along, length, per_task, selection.step)
        skipped = _from(source, first * part.dense_step), _from(index, first * part.index_step)
        pointers, tasks = (table, *skipped, dims), ceil_div(runs.total, per_task)
        if reduction is Reduction.ASSIGN:
            b.launch(assign_runs[BITS[table.dtype.itemsize]], tasks, pointers, *runs)
        else:
            b.launch(reduce_runs[table.dtype], tasks, pointers, *runs, int(reduction))


def _from(tensor: Tensor, elements: int) -> Tensor:
    """A pointer so many elements past the tensor's first."""
    return View(tensor.dtype, Layout((), (), tensor.layout.offset + elements), tensor.storage)


@task_function(uint32)
def assign_runs(
    task: int,
    scratch: Pointer,
    table: Pointer,
    source: Pointer,
    index: Words,
    dims: Words,
    runs: Runs,
) -> None:
    source_step, table_step, index_step = runs.dense_step, runs.table_step, runs.index_step
    run, step = task * runs.per_task, runs.indexed_step
    end = min(run + runs.per_task, runs.total)
    next_source, next_table, next_index = dims[DENSE_STEP], dims[TABLE_STEP], dims[INDEX_STEP]
    while run < end:
        in_source, in_table, in_index, start, left = locate(dims, runs.rank, run)
        origin, to, places = source + in_source, table + in_table, index + in_index
        left = min(left, end - run)
        for _ in range(left):
            count = min(runs.length, runs.whole - start)
            if index_step == 0 and table_step == 1 and source_step == 1:
                copy_run(to + places[0] * step, origin, count)
            elif index_step == 0 and table_step == 1 and source_step == 0:
                row, value = to + places[0] * step, origin[0]
                for i in range(count):
                    row[i] = value
            else:
                for i in range(count):
                    to[i * table_step + places[i * index_step] * step] = origin[i * source_step]
            origin, to, places = origin + next_source, to + next_table, places + next_index
            start += dims[START_STEP]
        run += left


@task_function(float32)
def reduce_runs(
    task: int,
    scratch: Pointer,
    table: Pointer,
    source: Pointer,
    index: Words,
    dims: Words,
    runs: Runs,
    reduction: int,
) -> None:
    source_step, table_step, index_step = runs.dense_step, runs.table_step, runs.index_step
    run, step = task * runs.per_task, runs.indexed_step
    end = min(run + runs.per_task, runs.total)
    next_source, next_table, next_index = dims[DENSE_STEP], dims[TABLE_STEP], dims[INDEX_STEP]
    while run < end:
        in_source, in_table, in_index, start, left = locate(dims, runs.rank, run)
        origin, to, places = source + in_source, table + in_table, index + in_index
        left = min(left, end - run)
        for later in range(left - 1, -1, -1):
            count = min(runs.length, runs.whole - start)
            if reduction != _SUM:
                for i in range(count):
                    target = to + (i * table_step + places[i * index_step] * step)
                    _join(target, origin + i * source_step, reduction)
            elif index_step == 0 and table_step == 1 and source_step == 1:
                ahead, row = min(later, _ROWS_AHEAD), to + places[0] * step
                prefetch_run(to + (ahead * next_table + places[ahead * next_index] * step), count)
                for i in range(count):
                    row[i] += origin[i]
            else:
                for i in range(count):
                    to[i * table_step + places[i * index_step] * step] += origin[i * source_step]
            origin, to, places = origin + next_source, to + next_table, places + next_index
            start += dims[START_STEP]
        run += left


@inlined
def _join(target: Pointer, source: Pointer, reduction: int) -> None:
    if reduction == _PROD:
        target[0] *= source[0]
    else:
        is_min = int(reduction == _AMIN)
        greater = greater_of(reversed_if(target[0], is_min), reversed_if(source[0], is_min))
        target[0] = reversed_if(greater, is_min)
