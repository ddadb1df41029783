"""Casts, and strided copy in tiles that are compact in both the source and the target."""

import functools
import math
from typing import NamedTuple

import numpy as np

from teletensor.spec import dtypes
from teletensor.spec.dtypes import Array
from teletensor.spec.layout import Shape
from teletensor.spec.ops import copy as ops

from ...builder import Builder
from ...dims import BITS, ceil_div, merged_dims
from ...fusion import Fusion, cast_step
from ...launches import Tensor
from ..iterator import map_elements
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words
from ..native.runs import gather_run, write_run
from ..native.target import STREAM_FROM_BYTES
from ..native.tasks import TASK_BYTES, task_function
from ..native.vectors import TRANSPOSE_SIDE, transpose_square
from .registry import KERNELS

# The columns of one dimension in the table. TILE is how much of it one tile covers.
SIZE, TARGET_STEP, SOURCE_STEP, TILE, TILES, COLUMNS = range(6)
# The first three dimensions: a run that both sides hold in one piece, then the dimension along
# which the target is the most compact, then the source's.
RUN, ACROSS, DOWN = 0, COLUMNS, 2 * COLUMNS
# A tile is at most this large, so that it stays in the second-level cache.
_TILE_BYTES = 64 * 1024
# A shorter run is copied element by element, as any other dimension.
_LEAST_RUN = 4
# Finding a tile with fewer elements takes longer than copying it.
_LEAST_TILE = 32


class CopyTiling(NamedTuple):
    rank: int
    tiles: int
    tiles_per_task: int
    streaming: int


@KERNELS.register(ops.to_dtype)
def to_dtype(b: Builder, out: Tensor, input: Tensor, params: None) -> None:
    """`Builder.copy` calls it too, so `out` may have any layout, and `input` broadcasts."""
    if input.dtype != out.dtype:
        if out.layout.is_row_major():
            convert(b, out, input)
            return
        input = b.cast(input, out.dtype)
    itemsize, source_strides = out.dtype.itemsize, input.layout.broadcast_to(out.shape).strides
    dims, tiling = _tiling(out.shape, out.layout.strides, source_strides, itemsize)
    tasks = ceil_div(tiling.tiles, tiling.tiles_per_task)
    b.launch(copy_tiles[BITS[itemsize]], tasks, (out, input, dims), *tiling)


def convert(b: Builder, row_major: Tensor, source: Tensor) -> Tensor:
    """A cast between any two dtypes, equal ones too, that waits for no slow compilation."""
    fusion = Fusion((cast_step(~0, row_major.dtype),), (source,), row_major.shape)
    map_elements(b, row_major, fusion)
    return row_major


@functools.lru_cache(maxsize=1024)
def _tiling(shape: Shape, target: Shape, source: Shape, itemsize: int) -> tuple[Array, CopyTiling]:
    dims, unit = merged_dims(shape, target, source), (1, 0, 0)
    run = dims.pop(0) if dims[0][1:] == (1, 1) and dims[0][0] >= _LEAST_RUN else unit
    across = dims.pop(0) if dims else unit
    # A broadcast dimension reads nothing new, so it gains nothing from lying in the tile.
    compact = sorted(dims, key=lambda dim: abs(dim[2]) or math.inf) or [unit]
    down = next((dim for dim in compact if run[0] * across[0] * dim[0] >= _LEAST_TILE), compact[0])
    if dims:
        dims.remove(down)
    room = _TILE_BYTES // itemsize
    run_tile = min(run[0], room)
    room //= run_tile
    if abs(down[2]) < abs(across[2]):
        down_tile = min(down[0], max(1 << room.bit_length() // 2, room // across[0]))
        across_tile = min(across[0], max(room // down_tile, 1))
    else:
        across_tile = min(across[0], room)
        down_tile = min(down[0], room // across_tile)
    tiles = [run_tile, across_tile, down_tile] + [1] * len(dims)
    table = [
        (*dim, tile, ceil_div(dim[0], tile))
        for dim, tile in zip([run, across, down, *dims], tiles, strict=True)
    ]
    tiling = CopyTiling(
        rank=len(table),
        tiles=math.prod(row[TILES] for row in table),
        tiles_per_task=max(TASK_BYTES // (math.prod(tiles) * itemsize), 1),
        streaming=math.prod(shape) * itemsize >= STREAM_FROM_BYTES,
    )
    return np.array(table, dtypes.int64), tiling


@task_function(dtypes.uint32)
def copy_tiles(
    task: int, scratch: Pointer, target: Pointer, source: Pointer, dims: Words, tiling: CopyTiling
) -> None:
    first = task * tiling.tiles_per_task
    for tile in range(first, min(first + tiling.tiles_per_task, tiling.tiles)):
        to, origin, rest = target, source, tile
        run = across = down = 1
        for number in range(tiling.rank):
            dim = dims + number * COLUMNS
            start, rest = rest % dim[TILES] * dim[TILE], rest // dim[TILES]
            to, origin = to + start * dim[TARGET_STEP], origin + start * dim[SOURCE_STEP]
            if number < 3:
                run, across, down = across, down, min(dim[TILE], dim[SIZE] - start)
        x, y = dims + ACROSS, dims + DOWN
        if dims[RUN + SIZE] > 1:
            # With the shorter dimension inside, each side is read or written in a few streams.
            if down < across:
                x, y, across, down = y, x, down, across
            for j in range(down):
                for i in range(across):
                    write_run(
                        to + (i * x[TARGET_STEP] + j * y[TARGET_STEP]),
                        origin + (i * x[SOURCE_STEP] + j * y[SOURCE_STEP]),
                        run,
                        tiling.streaming,
                    )
        elif x[TARGET_STEP] == 1 and y[SOURCE_STEP] == 1 and min(across, down) >= TRANSPOSE_SIDE:
            # Going through scratch lets each side be walked along its own rows. Rows whose pitch
            # is a power of two would otherwise evict each other from the cache.
            pitch = across + 2 * TRANSPOSE_SIDE
            transpose_tile(scratch, pitch, origin, x[SOURCE_STEP], across, down)
            for j in range(down):
                write_run(to + j * y[TARGET_STEP], scratch + j * pitch, across, tiling.streaming)
        else:
            if across < min(down, TRANSPOSE_SIDE):
                x, y, across, down = y, x, down, across
            _copy_elements(to, origin, x, y, across, down)


@inlined
def transpose_tile(
    target: Pointer, pitch: int, source: Pointer, source_pitch: int, across: int, down: int
) -> None:
    # The last square in each direction overlaps the one before it.
    for column in range(0, across, TRANSPOSE_SIDE):
        i = min(column, across - TRANSPOSE_SIDE)
        for row in range(0, down, TRANSPOSE_SIDE):
            j = min(row, down - TRANSPOSE_SIDE)
            square = source + (i * source_pitch + j)
            transpose_square(target + (j * pitch + i), pitch, square, source_pitch)


@inlined
def _copy_elements(
    target: Pointer, source: Pointer, x: Words, y: Words, across: int, down: int
) -> None:
    target_step, source_step = x[TARGET_STEP], x[SOURCE_STEP]
    for j in range(down):
        to, origin = target + j * y[TARGET_STEP], source + j * y[SOURCE_STEP]
        if target_step == 1 and source_step == 0:
            value = origin[0]
            for i in range(across):
                to[i] = value
        elif target_step == 1:
            gather_run(to, origin, source_step, across)
        else:
            for i in range(across):
                to[i * target_step] = origin[i * source_step]
