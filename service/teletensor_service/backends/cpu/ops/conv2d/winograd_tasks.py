"""The tasks of Winograd's algorithm. `winograd.py` explains it.

A task takes a rectangle of tiles and some panels of output channels. It transforms the tiles'
inputs once. Then, for each panel, it takes a product at each point, and transforms those back.
"""

from typing import NamedTuple

from ...native.arithmetic import filled, total
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ...native.runs import copy_run
from ...native.tasks import Variadic, task_function
from ...native.vectors import load, store
from ..conv.lines import Marks, zero_run
from ..conv.registers import BLOCK_ROWS
from .dense_tasks import (
    PANEL_VECTORS,
    FactorStrides,
    multiply_panel,
    unstage,
)
from .winograd_transforms import (
    POINTS,
    SIDE,
    TILE,
    transform_input,
    transform_output,
)
from .winograd_weights import panel_size, point_size_of, transform_panel

MOST_CHANNELS, MOST_TASK_TILES = 896, 96
# The least squares of a tile's outputs, and of one position's, as shares of those that random
# weights of the same size would give. Rounding errors are about 2^-19 of such outputs.
_TILE_SHARE, _POSITION_SHARE = 1 / 16, 1 / 1024
_LARGEST_FLOAT32 = 3.4e38
# The tables of offsets have room for a block past the last tile, and fill whole cache lines.
_TILE_ROOM = MOST_TASK_TILES + 8


class WinogradSizes(NamedTuple):
    batch: int
    in_channels: int
    out_channels: int
    # The result's sizes, in elements and in tiles.
    height: int
    width: int
    down: int
    across: int
    # The padded input's strides. Its channels lie side by side, in whole vectors.
    sample_step: int
    row_step: int
    column_step: int


class WinogradTasks(NamedTuple):
    # A task's rows of tiles, which count through the whole batch, and its columns of them.
    rows: int
    columns: int
    # The tasks that share the panels of each rectangle.
    splits: int
    # In the transformed inputs, the steps to the next tile and to the next point.
    tile_step: int
    point_step: int
    # The positions that one mark stands for.
    cell: int


@task_function()
def convolve_tiles(
    task: int,
    scratch: Words,
    out: Pointer,
    padded: Pointer,
    prepared: Pointer,
    packed: Pointer,
    weight: Pointer,
    bias: Pointer,
    marks: Marks,
    n: WinogradSizes,
    s: WinogradTasks,
    steps: FactorStrides,
    epilogue: Variadic,
) -> None:
    """`packed`, unless it is null, stands in for `prepared`. `bias` may be null.

    If `weight` is not null, `prepared` has room for one panel for each task, which fills it itself.
    """
    lanes, strips = lane_count(out), -(-n.across // s.columns)
    width, split, strip = PANEL_VECTORS * lanes, task % s.splits, task // s.splits % strips
    row, column = task // (s.splits * strips) * s.rows, strip * s.columns
    area = row, min(s.rows, n.batch * n.down - row), column, min(s.columns, n.across - column)
    tiles, panels = area[1] * area[3], -(-n.out_channels // width)
    tile_offsets, channel_offsets = scratch, scratch + _TILE_ROOM
    spare = pointer_like(out, address_of(channel_offsets + MOST_CHANNELS))
    zeros, biases = spare + 2 * POINTS * lanes, spare + (2 * POINTS * lanes + width)
    input_squares = biases + width
    output_squares = input_squares + MOST_TASK_TILES
    stage = output_squares + tiles * TILE * TILE * lanes
    products, product_step = stage + tiles * TILE * TILE * width, (tiles + BLOCK_ROWS | 1) * width
    inputs = products + POINTS * product_step

    for i in range(tiles + BLOCK_ROWS):
        tile_offsets[i] = min(i, tiles - 1) * s.tile_step
    for i in range(n.in_channels):
        channel_offsets[i] = i
    zero_run(zeros, 2 * width)
    zero_run(output_squares, tiles * TILE * TILE * lanes)
    _transform_inputs(inputs, input_squares, padded, area, spare, n, s)
    weight_squares, point_size = filled(out, 0), point_size_of(n.in_channels, width)
    for panel in range(split * panels // s.splits, (split + 1) * panels // s.splits):
        weights = packed if address_of(packed) else prepared
        if address_of(packed) or not address_of(weight):
            weights = weights + panel * panel_size(n.in_channels, width)
        else:
            weights = weights + task * panel_size(n.in_channels, width)
            free = pointer_like(scratch, address_of(inputs + POINTS * s.point_step))
            transform_panel(weights, free, weight, panel, (n.in_channels, n.out_channels), steps)
        for point in range(POINTS):
            multiply_panel(
                (products + point * product_step, width),
                (zeros, 0),
                inputs + point * s.point_step,
                (tile_offsets, tiles),
                (channel_offsets, n.in_channels),
                (weights + point * point_size, weights + (point + 1) * point_size),
            )
        for i in range(0, width, lanes):
            weight_squares = weight_squares + load(weights + (POINTS * point_size + i))
        channel, channels = panel * width, min(width, n.out_channels - panel * width)
        copy_run(biases, bias + channel, channels if address_of(bias) else 0)
        _transform_outputs(stage, output_squares, (products, product_step), biases, area, spare, n)
        _move_out(out, stage, area, channel, channels, n, epilogue)
    _mark_untrusted(marks, output_squares, input_squares, total(weight_squares), area, n, s.cell)


# A task's tiles: (first row, rows, first column, columns).
Area = tuple[int, int, int, int]


@inlined
def _line_of(row: int, n: WinogradSizes) -> int:
    """The first row of the result in a row of tiles. Both count through the whole batch."""
    return row // n.down * n.height + row % n.down * TILE


@native
def _transform_inputs(
    to: Pointer,
    squares: Pointer,
    padded: Pointer,
    area: Area,
    spare: Pointer,
    n: WinogradSizes,
    s: WinogradTasks,
) -> None:
    (first_row, rows, first_column, columns), tile = area, 0
    for row in range(first_row, first_row + rows):
        start = padded + (row // n.down * n.sample_step + row % n.down * TILE * n.row_step)
        for column in range(first_column, first_column + columns):
            corner, sums = start + column * TILE * n.column_step, filled(to, 0)
            for i in range(0, n.in_channels, lane_count(to)):
                inputs, target = (corner + i, n.row_step, n.column_step), to + tile * s.tile_step
                sums = sums + transform_input(target + i, s.point_step, inputs, spare)
            squares[tile] = total(sums)
            tile += 1


@native
def _transform_outputs(
    stage: Pointer,
    squares: Pointer,
    products: tuple[Pointer, int],
    biases: Pointer,
    area: Area,
    spare: Pointer,
    n: WinogradSizes,
) -> None:
    """Stage the area's positions row-major, and add their squares without the bias to `squares`."""
    (first_row, rows, first_column, columns), (source, point_step) = area, products
    lanes, top = lane_count(stage), _line_of(first_row, n)
    width, outputs = PANEL_VECTORS * lanes, spare + POINTS * lanes
    pitch = min(columns * TILE, n.width - first_column * TILE)
    for row in range(first_row, first_row + rows):
        line, height = _line_of(row, n) - top, min(TILE, n.height - row % n.down * TILE)
        for left in range(0, pitch, TILE):
            for part in range(0, width, lanes):
                transform_output(outputs, source + part, point_step, spare)
                for i in range(height):
                    for j in range(min(TILE, pitch - left)):
                        values = load(outputs + (i * TILE + j) * lanes)
                        position = (line + i) * pitch + left + j
                        store(stage + (position * width + part), values + load(biases + part))
                        sums = squares + position * lanes
                        store(sums, load(sums) + values * values)
            source = source + width


@inlined
def _move_out(
    out: Pointer,
    stage: Pointer,
    area: Area,
    channel: int,
    channels: int,
    n: WinogradSizes,
    epilogue: Words,
) -> None:
    (first_row, rows, first_column, columns), width = area, PANEL_VECTORS * lane_count(out)
    top, left = _line_of(first_row, n), first_column * TILE
    lines, pitch = _line_of(first_row + rows, n) - top, min(columns * TILE, n.width - left)
    runs, length = (1, lines * pitch) if pitch == n.width else (lines, pitch)
    for run in range(runs):
        tile = (top + run) * n.width + left, length, channel, channels
        staged = stage + run * length * width
        unstage(out, staged, tile, n.out_channels, n.height * n.width, epilogue)


@native
def _mark_untrusted(
    marks: Marks,
    output_squares: Pointer,
    input_squares: Pointer,
    weight_squares: float,
    area: Area,
    n: WinogradSizes,
    cell: int,
) -> None:
    (first_row, rows, first_column, columns), lanes = area, lane_count(output_squares)
    top, start = _line_of(first_row, n), first_column * TILE
    pitch, tile = min(columns * TILE, n.width - start), 0
    for row in range(first_row, first_row + rows):
        line, height = _line_of(row, n), min(TILE, n.height - row % n.down * TILE)
        for left in range(0, pitch, TILE):
            usual = input_squares[tile] / (SIDE * SIDE * n.in_channels) * weight_squares
            width, is_sound, in_tile = min(TILE, pitch - left), True, 0.0
            for i in range(height):
                for j in range(width):
                    position = (line - top + i) * pitch + left + j
                    found = total(load(output_squares + position * lanes))
                    is_sound &= usual * _POSITION_SHARE <= found <= _LARGEST_FLOAT32
                    in_tile += found
            if not (is_sound and usual * height * width * _TILE_SHARE <= in_tile):
                for i in range(height):
                    first = (line + i) * n.width + start + left
                    marks[first // cell] = marks[(first + width - 1) // cell] = 1
            tile += 1
