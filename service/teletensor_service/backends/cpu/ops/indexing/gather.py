"""Looking elements up."""

from teletensor.spec.dtypes import uint32
from teletensor.spec.layout import Layout

from ....builder import Builder
from ....dims import BITS, ceil_div
from ....launches import Tensor
from ....selections import Selection
from ...native.compiler import inlined, native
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
_UNROLLED = 8


def gather(b: Builder, out: Tensor, table: Tensor, selection: Selection) -> None:
    index = checked_index(b, selection)
    if not selection.has_elements:
        return
    dense = Layout.row_major(selection.shape).strides
    inside, along, outside = split_dims(selection, dense, index.layout.strides)
    # A short row that lies in one piece on both sides is moved whole, with its index read once.
    width = inside.pop(0).size if inside and inside[0][1:4] == (1, 1, 0) else 1
    most = BLOCK_ELEMENTS // elements_in(inside) if inside else ELEMENTS_PER_TASK
    length = min(along.size, ceil_div(most, width))
    order, per_task = (
        [*inside, cut(along, length), *outside],
        ceil_div(ELEMENTS_PER_TASK, length * width),
    )
    dims, runs = tabulate(order, along, length, per_task, selection.step)
    bits = BITS[out.dtype.itemsize]
    streaming = out.layout.numel() * bits.itemsize >= STREAM_FROM_BYTES
    tasks = ceil_div(runs.total, per_task)
    b.launch(gather_runs[bits], tasks, (out, table, index, dims), *runs, width, streaming)


@task_function(uint32)
def gather_runs(
    task: int,
    scratch: Pointer,
    out: Pointer,
    table: Pointer,
    index: Words,
    dims: Words,
    runs: Runs,
    width: int,
    streaming: int,
) -> None:
    out_step, table_step, index_step = runs.dense_step, runs.table_step, runs.index_step
    run, step = task * runs.per_task, runs.indexed_step
    end = min(run + runs.per_task, runs.total)
    next_out, next_table, next_index = dims[DENSE_STEP], dims[TABLE_STEP], dims[INDEX_STEP]
    while run < end:
        in_out, in_table, in_index, start, left = locate(dims, runs.rank, run)
        to, origin, places = out + in_out, table + in_table, index + in_index
        left = min(left, end - run)
        run += left
        if index_step == 0 and table_step == 1 and out_step == 1:
            _gather_rows(to, origin, places, dims, runs, start, left, streaming)
            continue
        for _ in range(left):
            count = min(runs.length, runs.whole - start)
            if width > 1:
                for i in range(count):
                    row = origin + (i * table_step + places[i * index_step] * step)
                    _copy_short_row(to + i * out_step, row, width)
            elif index_step == 1 and table_step == 0 and out_step == 1 and step == 1:
                _gather_in_row(to, origin, places, count)
            elif index_step == 0:
                row = origin + places[0] * step
                for i in range(count):
                    to[i * out_step] = row[i * table_step]
            else:
                for i in range(count):
                    to[i * out_step] = origin[i * table_step + places[i * index_step] * step]
            to, origin, places = to + next_out, origin + next_table, places + next_index
            start += dims[START_STEP]


@native
def _gather_rows(
    out: Pointer,
    table: Pointer,
    index: Words,
    dim: Words,
    runs: Runs,
    start: int,
    rows: int,
    streaming: int,
) -> None:
    """Runs along `dim` that each lie in one piece on both sides."""
    out_step, table_step, index_step = dim[DENSE_STEP], dim[TABLE_STEP], dim[INDEX_STEP]
    step, start_step = runs.indexed_step, dim[START_STEP]
    for i in range(rows):
        count = min(runs.length, runs.whole - start - i * start_step)
        if index_step:
            ahead = min(i + _ROWS_AHEAD, rows - 1)
            prefetch_run(table + (ahead * table_step + index[ahead * index_step] * step), count)
        row = table + (i * table_step + index[i * index_step] * step)
        write_run(out + i * out_step, row, count, streaming)


@inlined
def _gather_in_row(out: Pointer, row: Pointer, places: Words, count: int) -> None:
    whole = count - count % _UNROLLED
    for start in range(0, whole, _UNROLLED):
        for i in range(_UNROLLED):
            out[start + i] = row[places[start + i]]
    for i in range(whole, count):
        out[i] = row[places[i]]


@inlined
def _copy_short_row(out: Pointer, row: Pointer, width: int) -> None:
    """Copy 2 to 7 elements, as two pieces of a fixed length that may overlap."""
    if width < 4:
        out[0], out[1], out[width - 1] = row[0], row[1], row[width - 1]
        return
    out[0], out[1], out[2], out[3] = row[0], row[1], row[2], row[3]
    if width > 4:
        out, row = out + (width - 3), row + (width - 3)
        out[0], out[1], out[2] = row[0], row[1], row[2]
