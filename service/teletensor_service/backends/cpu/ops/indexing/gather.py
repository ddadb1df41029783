"""Looking elements up."""

from teletensor.spec.dtypes import uint32
from teletensor.spec.layout import Layout

from ....builder import Builder
from ....dims import BITS, ceil_div
from ....launches import Tensor
from ....selections import Selection
from ...native.pointers import Pointer, Words
from ...native.runs import prefetch_run, write_run
from ...native.target import STREAM_FROM_BYTES
from ...native.tasks import task_function
from .checks import checked_index
from .runs import (
    BLOCK_ELEMENTS,
    DENSE_STEP,
    ELEMENTS_PER_TASK,
    INDEX_STEP,
    START_STEP,
    TABLE_STEP,
    Runs,
    cut,
    elements_in,
    locate,
    split_dims,
    tabulate,
)

# Rows lie anywhere, so the processor cannot guess the next one: ask for its start ahead of time.
_ROWS_AHEAD = 4


def gather(b: Builder, out: Tensor, table: Tensor, selection: Selection) -> None:
    index = checked_index(b, selection)
    if not selection.has_elements:
        return
    dense = Layout.row_major(selection.shape).strides
    inside, along, outside = split_dims(selection, dense, index.layout.strides)
    length = min(along.size, BLOCK_ELEMENTS // elements_in(inside) if inside else ELEMENTS_PER_TASK)
    order, per_task = [*inside, cut(along, length), *outside], ELEMENTS_PER_TASK // length
    dims, runs = tabulate(order, along, length, per_task, selection.step)
    bits = BITS[out.dtype.itemsize]
    streaming = out.layout.numel() * bits.itemsize >= STREAM_FROM_BYTES
    tasks = ceil_div(runs.count, per_task)
    b.launch(gather_runs[bits], tasks, (out, table, index, dims), *runs, streaming)


@task_function(uint32)
def gather_runs(
    task: int,
    scratch: Pointer,
    out: Pointer,
    table: Pointer,
    index: Words,
    dims: Words,
    runs: Runs,
    streaming: int,
) -> None:
    out_step, table_step, index_step = runs.dense_step, runs.table_step, runs.index_step
    run, step = task * runs.per_task, runs.indexed_step
    end = min(run + runs.per_task, runs.count)
    next_out, next_table, next_index = dims[DENSE_STEP], dims[TABLE_STEP], dims[INDEX_STEP]
    while run < end:
        in_out, in_table, in_index, start, left = locate(dims, runs.rank, run)
        to, origin, places = out + in_out, table + in_table, index + in_index
        left = min(left, end - run)
        for later in range(left - 1, -1, -1):
            count = min(runs.length, runs.whole - start)
            if index_step == 0 and table_step == 1 and out_step == 1:
                ahead = min(later, _ROWS_AHEAD)
                prefetch_run(
                    origin + (ahead * next_table + places[ahead * next_index] * step), count
                )
                write_run(to, origin + places[0] * step, count, streaming)
            elif index_step == 1 and table_step == 0 and out_step == 1:
                for i in range(count):
                    to[i] = origin[places[i] * step]
            else:
                for i in range(count):
                    to[i * out_step] = origin[i * table_step + places[i * index_step] * step]
            to, origin, places = to + next_out, origin + next_table, places + next_index
            start += dims[START_STEP]
        run += left
