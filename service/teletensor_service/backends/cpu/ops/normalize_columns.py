"""softmax and layer_norm of short rows. A tile is staged so that each row is a lane of a vector."""

import math
from typing import NamedTuple

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ..native import exponentials
from ..native.arithmetic import exp_of_nonpositive, filled, larger
from ..native.comparisons import vector_function
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words, address_of, as_float, lane_count
from ..native.tasks import Specialization, task_function
from ..native.vectors import load, store
from .staged_blocks import STAGED_ELEMENTS, copy_block, stage, staged_pitch

# A longer row fills enough vectors by itself.
LONGEST_SHORT_ROW = 31
_TILES_PER_TASK = 8

_reciprocal = vector_function(lambda x: 1 / x)
_reciprocal_root = vector_function(lambda x: 1 / x.intrinsic("sqrt"))
_log = vector_function(exponentials.log)


class ShortRowTiling(NamedTuple):
    """The tensor is `[matrices, length, columns]`, with these steps. A row is along `length`."""

    length: int
    columns: int
    matrix_step: int
    length_step: int
    column_step: int
    tile_columns: int
    tiles: int


def launch_short_rows(
    b: Builder,
    function: Specialization,
    tensors: tuple[Tensor | None, ...],
    shape: tuple[int, int, int],
    value: int,
) -> None:
    """`shape` is `[outer, length, inner]`. The longer of the first and the last gives columns."""
    outer, length, inner = shape
    tile_columns = STAGED_ELEMENTS // length
    (columns, column_step), (matrices, matrix_step) = (outer, length * inner), (inner, 1)
    if inner >= min(outer, tile_columns // 8):
        (columns, column_step), (matrices, matrix_step) = (inner, 1), (outer, length * inner)
    count = matrices * ceil_div(columns, tile_columns)
    tiles = ShortRowTiling(length, columns, matrix_step, inner, column_step, tile_columns, count)
    b.launch(function, ceil_div(count, _TILES_PER_TASK), (*tensors, copy_block), value, *tiles)


@inlined
def _locate(tile: int, t: ShortRowTiling) -> tuple[int, int]:
    """Its offset, and its number of columns."""
    across = (t.columns + t.tile_columns - 1) // t.tile_columns
    first = tile % across * t.tile_columns
    offset = tile // across * t.matrix_step + first * t.column_step
    return offset, min(t.tile_columns, t.columns - first)


@task_function()
def softmax_columns(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    copier: Words,
    is_log: int,
    t: ShortRowTiling,
) -> None:
    for tile in range(task * _TILES_PER_TASK, min((task + 1) * _TILES_PER_TASK, t.tiles)):
        start, columns = _locate(tile, t)
        pitch, steps = staged_pitch(columns), (t.length_step, t.column_step)
        stage(copier, scratch, (pitch, 1), input + start, steps, (t.length, columns))
        for column in range(0, columns, lane_count(scratch)):
            x, peak, whole = scratch + column, filled(scratch, -math.inf), filled(scratch, 0)
            for i in range(t.length):
                peak = larger(peak, load(x + i * pitch))
            for i in range(t.length):
                shifted = load(x + i * pitch) - peak
                powers = exp_of_nonpositive(shifted)
                store(x + i * pitch, shifted if is_log else powers)
                whole = whole + powers
            whole = _log((whole,)) if is_log else _reciprocal((whole,))
            for i in range(t.length):
                kept = load(x + i * pitch)
                store(x + i * pitch, kept - whole if is_log else kept * whole)
        stage(copier, out + start, steps, scratch, (pitch, 1), (t.length, columns))


@task_function()
def normalize_columns(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    copier: Words,
    eps: int,
    t: ShortRowTiling,
) -> None:
    """`weight` and `bias` may be null."""
    zeros, share = filled(scratch, 0), filled(scratch, 1 / t.length)
    for tile in range(task * _TILES_PER_TASK, min((task + 1) * _TILES_PER_TASK, t.tiles)):
        start, columns = _locate(tile, t)
        pitch, steps = staged_pitch(columns), (t.length_step, t.column_step)
        stage(copier, scratch, (pitch, 1), input + start, steps, (t.length, columns))
        for column in range(0, columns, lane_count(scratch)):
            # Distances from the first element keep the bits that a large mean would take.
            x, first, mean, squares = scratch + column, load(scratch + column), zeros, zeros
            for i in range(t.length):
                mean = mean + (load(x + i * pitch) - first)
            mean = mean * share
            for i in range(t.length):
                distances = load(x + i * pitch) - first - mean
                store(x + i * pitch, distances)
                squares = squares + distances * distances
            factors = _reciprocal_root((squares * share + filled(scratch, as_float(eps)),))
            for i in range(t.length):
                scale = factors * filled(scratch, weight[i] if address_of(weight) else 1)
                shift = filled(scratch, bias[i] if address_of(bias) else 0)
                store(x + i * pitch, load(x + i * pitch) * scale + shift)
        stage(copier, out + start, steps, scratch, (pitch, 1), (t.length, columns))
