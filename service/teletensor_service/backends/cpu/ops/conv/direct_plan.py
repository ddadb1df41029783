"""Choosing the direct algorithm's register block and tile sizes from the geometry.

| Geometry | What runs |
|---|---|
| Dense | Blocks of several output channels, which share each load of the input |
| Pointwise | The same, over lines with no halo: a matrix product |
| Few input channels | The same, in long tiles, since writing the output is the main cost |
| Depthwise | Blocks of one channel, with the lines of several groups packed at once |
| Long filter | Blocks of one channel, whose taps share their loads |

The sum over channels and taps is cut into *passes*, which bounds both the scratch memory and the
rounding error. The other terms are those of `lines`.
"""

import functools
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, DType, int32
from teletensor.spec.ops.conv import ConvGeometry

from ....dims import ceil_div
from ...native.pointers import lanes_of
from ...native.threads import SCRATCH_BYTES
from .lines import Lines, period_and_hop, pitch_for
from .registers import BLOCK_ROWS, BLOCK_VECTORS, ROW_VECTORS, SLIDE_TAPS
from .sharing import ConvWork, most_tasks, share_out

# The products that one pass adds up for each output: usually, and where the input is short.
_PASS_DEPTH = 512
_SHORT_PASS_DEPTH = 4096
# A pass's lines stay in the second-level cache, and a group of depthwise ones in the first.
_LINES_BYTES = 128 * 1024
_GROUP_LINES_BYTES = 12 * 1024
_TILE_BYTES = 64 * 1024
_MAX_HALO = 4096
# Costs, in vector multiply-adds: to pack a vector, to start on a line and on an output row.
_PACK_COST = 6
_LINE_START_COST = 150
_ROW_START_COST = 200
_WEIGHTS_PER_COST = 2


class DirectTiling(NamedTuple):
    # Whether register blocks have one output channel, and whether its taps share their loads.
    single_rows: int
    sliding: int
    # The positions in a register block.
    width: int
    pass_groups: int
    pass_channels: int
    pass_taps: int
    positions: int
    # The tiles share the blocks evenly.
    blocks: int
    tiles: int
    task_rows: int
    task_groups: int


class DirectPlan(NamedTuple):
    lines: Lines
    tiling: DirectTiling
    tasks: int
    # Where each (channel, tap) of a pass reads in the lines.
    offsets: Array
    cost: int


@functools.lru_cache(maxsize=1024)
def plan(g: ConvGeometry, dtype: DType, threads: int) -> DirectPlan:
    lanes, size = lanes_of(dtype), dtype.itemsize
    single_rows = g.out_channels <= 2
    width = lanes * (ROW_VECTORS if single_rows else BLOCK_VECTORS)

    room = _LINES_BYTES // size
    pass_taps = min(g.taps, _PASS_DEPTH)
    period, hop = _line_sharing(g, pass_taps, lanes, room)
    sliding = single_rows and period == hop == 1 and pass_taps >= SLIDE_TAPS * lanes
    halo = (pass_taps - 1) // period * hop
    spacing = g.out_length + halo
    positions = g.batch * spacing - halo
    blocks = ceil_div(positions, width)

    most_channels = min(_PASS_DEPTH // pass_taps, room // (period * (2 * width + halo)))
    # Where all positions fit in one tile, reading the weights is a main cost: read long runs.
    whole_lines = room // (period * (blocks * width + halo))
    if pass_taps == g.taps:
        most_channels = max(most_channels, min(_SHORT_PASS_DEPTH // pass_taps, whole_lines))
    passes = ceil_div(g.in_channels, 1 if sliding else max(most_channels, 1))
    pass_channels = ceil_div(g.in_channels, passes)
    line_count = pass_channels * period
    tile_blocks = max(min(room // line_count - halo, _TILE_BYTES // size) // width, 1)

    products = g.out_channels * g.in_channels * g.taps
    moves = g.in_channels * period + g.out_channels
    vectors = ceil_div(positions, lanes)
    work = ConvWork(
        cost=vectors * (products + moves * _PACK_COST),
        fewest_tiles=ceil_div(blocks, tile_blocks),
        most_tiles=blocks,
        tile_cost=g.out_channels * passes * _ROW_START_COST
        + g.in_channels * period * _LINE_START_COST
        + products // _WEIGHTS_PER_COST,
        rows=g.out_channels,
        # Packing again reads from a more distant cache, and a stride makes it read more.
        split_cost=g.in_channels
        * period
        * (vectors * _PACK_COST * min(g.stride + 1, 4) + _LINE_START_COST),
    )
    cost = g.groups * work.cost
    tiles, task_rows = share_out(work, g.groups, threads)
    task_groups = max(g.groups * tiles // most_tasks(cost, threads), 1)

    pitch = pitch_for(ceil_div(blocks, tiles) * width + halo + lanes, size)
    pass_groups = max(_GROUP_LINES_BYTES // (line_count * pitch * size), 1) if passes == 1 else 1
    assert (pass_groups * line_count + BLOCK_ROWS) * pitch * size <= SCRATCH_BYTES
    tiling = DirectTiling(
        *(single_rows, sliding, width, pass_groups, pass_channels, pass_taps),
        *(positions, blocks, tiles, task_rows, task_groups),
    )
    tasks = tiles * ceil_div(g.out_channels, task_rows) * ceil_div(g.groups, task_groups)
    offsets = _offsets(pass_channels, pass_taps, period, hop, pitch)
    return DirectPlan(Lines(period, hop, pitch, spacing), tiling, tasks, offsets, cost)


@functools.lru_cache(maxsize=256)
def _offsets(channels: int, taps: int, period: int, hop: int, pitch: int) -> Array:
    """The table is cached, since inputs of many lengths have the same one."""
    channel, tap = np.divmod(np.arange(channels * taps), taps)
    offsets: Array = (channel * period + tap % period) * pitch + tap // period * hop
    return offsets.astype(int32)


def _line_sharing(g: ConvGeometry, taps: int, lanes: int, room: int) -> tuple[int, int]:
    """(period, hop): shared lines with a halo, or a line for each tap, whichever is less work."""
    period, hop = period_and_hop(g)
    halo = (taps - 1) // period * hop
    if period >= taps or halo > _MAX_HALO // period:
        return taps, 0
    outputs = g.batch * g.out_length
    positions = outputs + (g.batch - 1) * halo
    products = taps * g.out_channels
    # Starting on a sample's line costs about as much as packing two vectors.
    starts = 2 * g.batch * lanes
    # Every tile packs a halo of its own.
    line_count = min(g.in_channels, _PASS_DEPTH // taps) * period
    halos = halo * ceil_div(positions, max(room // line_count - halo, 4 * lanes))
    shared = positions * products + (positions + halos + starts) * period * _PACK_COST
    separate = outputs * products + (outputs + starts) * taps * _PACK_COST
    return (period, hop) if shared <= separate else (taps, 0)
