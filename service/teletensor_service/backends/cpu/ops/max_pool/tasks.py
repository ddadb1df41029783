"""Max pooling's tasks. Vectors lie along the channels or along the rows, or there are none.

Vectors hold float32. They note which element won by its number, as a float too, so that one
comparison serves both choices. The numbers are small enough to be exact.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from teletensor.spec.windows import Axis

from ...native.arithmetic import filled
from ...native.compiler import inlined
from ...native.edges import load_every, load_padded
from ...native.lanes import Lanes, select
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ...native.runs import copy_run
from ...native.tasks import task_function
from ...native.vectors import load, store
from ..interleaved import BUNDLE_VECTORS, Bundles, band_at, load_rows, transpose

MOST_ROW_TAPS = 4096
# So many windows of a row meet each tap in turn.
_RUN = 512


class PoolTiling(NamedTuple):
    """A task takes some rows of the result, counted through all its planes, and some columns."""

    all_rows: int
    rows: int
    columns: int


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
        new, old, *choices = (Lanes(builder, each) for each in args)
        return select((new > old) | new.differs(new), *choices).value

    return if_so(value, best, if_so, if_not), emit


@inlined
def _tile_of(task: int, t: PoolTiling, w: Axis) -> tuple[int, int, int, int]:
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
    t: PoolTiling,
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
def pool_along_rows(
    task: int,
    scratch: Pointer,
    out: Pointer,
    indices: Words,
    input: Pointer,
    t: PoolTiling,
    h: Axis,
    w: Axis,
) -> None:
    first_row, end_row, first_column, end_column = _tile_of(task, t, w)
    # Each holds a run of bests and then their winners. They take turns, since LLVM would make an
    # update in place into masked stores, which are slow on some processors.
    bests, other = scratch, scratch + 2 * _RUN
    # Taps are numbered from 1, and 0 stands for none.
    offsets = pointer_like(indices, address_of(scratch + 4 * _RUN))
    for i in range(h.taps):
        for j in range(w.taps):
            offsets[1 + i * w.taps + j] = i * h.dilation * w.length + j * w.dilation
    for row in range(first_row, end_row):
        image, window = input + row // h.out_length * h.length * w.length, row % h.out_length
        top = window * h.stride - h.left
        for column in range(first_column, end_column, _RUN):
            left, count = column * w.stride - w.left, min(end_column - column, _RUN)
            for i in range(0, count, lane_count(out)):
                store(bests + i, filled(out, _lowest(out)))
                store(bests + (_RUN + i), filled(out, 0))
            for i in range(h.taps):
                y = top + i * h.dilation
                for j in range(w.taps if 0 <= y < h.length else 0):
                    tap = 1 + i * w.taps + j if address_of(indices) else 0
                    line, start = image + y * w.length, left + j * w.dilation
                    _meet_tap(other, bests, count, line, start, tap, w)
                    bests, other = other, bests
            at = row * w.out_length + column
            copy_run(out + at, bests, count)
            for i in range(count if address_of(indices) else 0):
                winner = int(bests[_RUN + i])
                index = top * w.length + left + i * w.stride + offsets[winner]
                if winner == 0:
                    # No element was above the padding, so the first of them wins.
                    index = _read_by(window, h, 0)[0] * w.length + _read_by(column + i, w, 0)[0]
                indices[at + i] = index


@inlined
def _meet_tap(
    to: Pointer, bests: Pointer, count: int, line: Pointer, start: int, tap: int, w: Axis
) -> None:
    """Compare `count` windows' bests with what a tap reads. A tap of 0 is not noted."""
    lowest, number, i = filled(bests, _lowest(bests)), filled(bests, tap), 0
    # The windows before this one start vectors that end within the line.
    inside = min((w.length - start) // w.stride - lane_count(bests) + 1, count)
    while i < count:
        if tap or i >= inside or start + i * w.stride < 0:
            best = load(bests + i)
            values = load_padded(line, start + i * w.stride, w.stride, w.length, lowest)
            store(to + i, _if_wins(values, best, values, best))
            store(to + (_RUN + i), _if_wins(values, best, number, load(bests + (_RUN + i))))
            i += lane_count(bests)
        # Each constant stride gets a loop with no branch in it.
        elif w.stride == 1:
            i = _meet_inside(to, bests, line + start, i, inside, 1)
        elif w.stride == 2:
            i = _meet_inside(to, bests, line + start, i, inside, 2)
        else:
            i = _meet_inside(to, bests, line + start, i, inside, max(w.stride, 3))


@inlined
def _meet_inside(to: Pointer, bests: Pointer, line: Pointer, i: int, end: int, stride: int) -> int:
    """Returns the window at which it stops."""
    while i < end:
        best, values = load(bests + i), load_every(line + i * stride, stride)
        store(to + i, _if_wins(values, best, values, best))
        i += lane_count(bests)
    return i


@task_function()
def pool_bundles(
    task: int,
    spans: Words,
    out: Pointer,
    indices: Words,
    input: Pointer,
    bands: int,
    is_adaptive: int,
    s: Bundles,
    h: Axis,
    w: Axis,
) -> None:
    size, plane = BUNDLE_VECTORS * lane_count(out), h.out_length * w.out_length
    for column in range(w.out_length):
        spans[2 * column], spans[2 * column + 1] = _read_by(column, w, is_adaptive)
    packed = pointer_like(out, address_of(spans + (2 * w.out_length + -2 * w.out_length % 8)))
    bests = packed + max(s.read_rows * w.length, s.rows * w.out_length) * size
    winners = bests + s.rows * w.out_length * size
    for number in range(task * s.per_task, min((task + 1) * s.per_task, bands)):
        sample, channel, channels, first_row = band_at(number, s, size)
        rows = min(s.rows, h.out_length - first_row)
        top = first_row * h.length // h.out_length if is_adaptive else first_row * h.stride - h.left
        top, bottom = max(top, 0), _read_by(first_row + rows - 1, h, is_adaptive)[1]
        source = input + (sample * s.sample_step + channel * s.channel_step + top * s.row_step)
        load_rows(packed, source, channels, bottom - top, w.length, s)
        for row in range(rows):
            first, end = _read_by(first_row + row, h, is_adaptive)
            down = (first - top) * w.length, (end - top) * w.length, h.dilation * w.length
            at = row * w.out_length * size
            if address_of(indices):
                _pool_row(bests + at, winners + at, True, packed, down, spans, w)
            else:
                _pool_row(bests + at, winners, False, packed, down, spans, w)
        at = (sample * s.channels + channel) * plane + first_row * w.out_length
        count = rows * w.out_length
        transpose(out + at, plane, bests, size, count, channels)
        if address_of(indices):
            transpose(packed, count, winners, size, count, channels)
            for i in range(channels):
                for j in range(count):
                    indices[at + i * plane + j] = top * w.length + np.int32(packed[i * count + j])


@inlined
def _pool_row(
    bests: Pointer,
    winners: Pointer,
    notes_winners: bool,
    packed: Pointer,
    down: tuple[int, int, int],
    spans: Words,
    w: Axis,
) -> None:
    """`down` is the range of the positions at which the windows' rows start."""
    (first, end, step), lanes = down, lane_count(bests)
    for column in range(w.out_length):
        left, right, row = spans[2 * column], spans[2 * column + 1], first
        low = high = filled(bests, _lowest(bests))
        low_winner = high_winner = filled(bests, np.int32(first + left))
        while row < end:
            position = row + left
            while position < row + right:
                at, number = packed + 2 * position * lanes, filled(bests, np.int32(position))
                low_values, high_values = load(at), load(at + lanes)
                low_winner = _if_wins(low_values, low, number, low_winner)
                high_winner = _if_wins(high_values, high, number, high_winner)
                low = _if_wins(low_values, low, low_values, low)
                high = _if_wins(high_values, high, high_values, high)
                position += w.dilation
            row += step
        store(bests + 2 * column * lanes, low)
        store(bests + (2 * column + 1) * lanes, high)
        if notes_winners:
            store(winners + 2 * column * lanes, low_winner)
            store(winners + (2 * column + 1) * lanes, high_winner)
