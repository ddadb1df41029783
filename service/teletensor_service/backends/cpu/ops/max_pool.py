"""Max pooling: a vector of neighbouring windows at a time, or one window at a time."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from teletensor.spec.ops import max_pool as ops
from teletensor.spec.windows import Axis

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ...widening import wide_dtype
from ..native.arithmetic import filled
from ..native.compiler import inlined
from ..native.edges import load_padded, store_first
from ..native.lanes import Lanes, select
from ..native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ..native.tasks import task_function
from ..native.vectors import store
from .registry import KERNELS

_TASK_TAPS = 2**18
# Windows with more taps, and rows with fewer windows, are taken one at a time.
_MOST_VECTOR_TAPS, _LEAST_VECTOR_WINDOWS = 4096, 3


class Tiles(NamedTuple):
    """A task takes some rows of the result, counted through all its planes, and some columns."""

    all_rows: int
    rows: int
    columns: int


@KERNELS.register(ops.max_pool2d, ops.adaptive_max_pool2d)
def max_pool(b: Builder, out: Tensor, *others: Any) -> None:
    *indices, input, (height, width, is_adaptive) = others
    h, w = height.without_unused_steps(), width.without_unused_steps()
    dtype, taps = wide_dtype(out.dtype), h.taps * w.taps
    wide = out if dtype == out.dtype else b.temporary(dtype, out.shape)
    columns = min(w.out_length, ceil_div(_TASK_TAPS, taps))
    t = Tiles(out.layout.numel() // w.out_length, ceil_div(_TASK_TAPS, taps * columns), columns)
    tasks = ceil_div(t.all_rows, t.rows) * ceil_div(w.out_length, columns)
    pointers = wide, indices[0] if indices else None, b.row_major(b.cast(input, dtype))
    if is_adaptive or taps > _MOST_VECTOR_TAPS or w.out_length < _LEAST_VECTOR_WINDOWS:
        b.launch(pool_each_window[dtype], tasks, pointers, int(is_adaptive), *t, *h, *w)
    else:
        b.launch(pool_by_vectors[dtype], tasks, pointers, *t, *h, *w)
    if wide is not out:
        b.copy(out, wide)


@intrinsic
def _lowest(typing: Any, pointer: Any) -> Any:
    """The least value of the pointer's dtype."""
    element = pointer.loaded
    value = -float("inf") if isinstance(element, types.Float) else element.minval
    return element(pointer), lambda context, *_: context.get_constant(element, value)


@intrinsic
def _if_wins(typing: Any, value: Any, best: Any, if_so: Any, if_not: Any) -> Any:
    """For each lane, `if_so` where `value` is above `best` or is NaN."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        is_signed = getattr(value.loaded, "signed", True)
        new, old, *choices = (Lanes(builder, each, is_signed=is_signed) for each in args)
        return select((new > old) | new.differs(new), *choices).value

    return if_so(value, best, if_so, if_not), emit


@inlined
def _tile_of(task: int, t: Tiles, w: Axis) -> tuple[int, int, int, int]:
    """(first row, end row, first column, end column)."""
    across = -(-w.out_length // t.columns)
    row, column = task // across * t.rows, task % across * t.columns
    return row, min(row + t.rows, t.all_rows), column, min(column + t.columns, w.out_length)


@inlined
def _read_by(window: int, axis: Axis, is_adaptive: int) -> tuple[int, int]:
    """The range of the input in which a window's taps lie. The first of them is at its start."""
    if is_adaptive:
        end = -(-(window + 1) * axis.length // axis.out_length)
        return window * axis.length // axis.out_length, end
    start = window * axis.stride - axis.left
    end = min(start + (axis.taps - 1) * axis.dilation + 1, axis.length)
    return (start if start >= 0 else start % axis.dilation), end


@task_function()
def pool_each_window(
    task: int,
    scratch: Pointer,
    out: Pointer,
    indices: Words,
    input: Pointer,
    is_adaptive: int,
    t: Tiles,
    h: Axis,
    w: Axis,
) -> None:
    first_row, end_row, first_column, end_column = _tile_of(task, t, w)
    for row in range(first_row, end_row):
        plane = input + row // h.out_length * h.length * w.length
        top, bottom = _read_by(row % h.out_length, h, is_adaptive)
        for column in range(first_column, end_column):
            left, right = _read_by(column, w, is_adaptive)
            best, winner, y = _lowest(out), top * w.length + left, top
            while y < bottom:
                index, end = y * w.length + left, y * w.length + right
                while index < end:
                    value = plane[index]
                    wins = (value > best) | (value != value)
                    best, winner = value if wins else best, index if wins else winner
                    index += w.dilation
                y += h.dilation
            out[row * w.out_length + column] = best
            if address_of(indices):
                indices[row * w.out_length + column] = winner


@task_function()
def pool_by_vectors(
    task: int,
    offsets: Words,
    out: Pointer,
    indices: Words,
    input: Pointer,
    t: Tiles,
    h: Axis,
    w: Axis,
) -> None:
    """Each lane notes the number of its winning tap, from 1, in the input's own dtype."""
    first_row, end_row, first_column, end_column = _tile_of(task, t, w)
    lanes, winners = lane_count(out), pointer_like(out, address_of(offsets + 2 * _MOST_VECTOR_TAPS))
    lowest, none, one = filled(out, _lowest(out)), filled(out, 0), filled(out, 1)
    for i in range(h.taps):
        for j in range(w.taps):
            offsets[1 + i * w.taps + j] = i * h.dilation * w.length + j * w.dilation
    plane, window = first_row // h.out_length, first_row % h.out_length
    for row in range(first_row, end_row):
        top, column = window * h.stride - h.left, first_column
        while column < end_column:
            left, count = column * w.stride - w.left, end_column - column
            best, winner, tap = lowest, none, none
            for i in range(h.taps):
                y = top + i * h.dilation
                line = input + (plane * h.length + y) * w.length
                length = w.length if 0 <= y < h.length else 0
                for j in range(w.taps):
                    values = load_padded(line, left + j * w.dilation, w.stride, length, lowest)
                    tap = tap + one
                    winner = _if_wins(values, best, tap, winner)
                    best = _if_wins(values, best, values, best)
            at = row * w.out_length + column
            store_first(out + at, count, best)
            store(winners, winner)
            for lane in range(min(lanes, count) if address_of(indices) else 0):
                number = int(winners[lane])
                index = top * w.length + left + lane * w.stride + offsets[number]
                if number == 0:
                    # No element was above the padding, so the first of them wins.
                    index = _read_by(window, h, 0)[0] * w.length + _read_by(column + lane, w, 0)[0]
                indices[at + lane] = index
            column += lanes
        plane, window = (plane, window + 1) if window + 1 < h.out_length else (plane + 1, 0)
