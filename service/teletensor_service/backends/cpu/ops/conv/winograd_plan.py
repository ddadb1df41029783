"""Whether Winograd's algorithm suits a geometry, and with what sizes.

A *quad* is four positions `hop` apart, computed together; vectors run along quads. A line is dealt
into *quarters*: the first places of its quads, their second places, and so on. The taps on a line
are cut into chunks, and each chunk of each line is a *term*. For each point, the work is then one
matrix product over terms and channels. Chunks that start in the same quarter share their
transformed input, shifted by whole quads. The other words are those of `lines`.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, float32, int32
from teletensor.spec.ops.conv import ConvGeometry

from ....dims import ceil_div
from ...native.pointers import lanes_of
from ...native.threads import SCRATCH_BYTES
from .lines import Lines, period_and_hop, pitch_for
from .registers import BLOCK_ROWS, BLOCK_VECTORS
from .sharing import ConvWork, share_out
from .winograd_transforms import CHUNK_TAPS, OUTPUTS

_LANES = lanes_of(float32)
_WIDTH = BLOCK_VECTORS * _LANES
# Channels packed at once, and output channels multiplied before they are transformed back.
PACK_CHANNELS = 8
PRODUCT_ROWS = 8 * BLOCK_ROWS
# With fewer than half as many in a task, the check for cancellation raises false alarms.
_LEAST_ROWS = 16
# Transformed weights are made a slab at a time, which bounds their memory.
_SLAB_BYTES = 8 * 2**20
# A tile's transformed input stays in the second-level cache. With a short input and more weights
# than that cache holds, it is better to read those once, and to keep only one point's input there.
_TRANSFORMED_BYTES, _POINT_BYTES, _CACHED_WEIGHTS = 192 * 1024, 128 * 1024, 2**18
_LEAST_TILE_BLOCKS = 2
_MOST_TILE_BLOCKS = 8
_PASS_DEPTH = 1024
# Costs in vector multiply-adds: to transform a vector of quads in, and back out; and one weight.
_LINE_COST, _QUARTER_COST, _OUTPUT_COST, _WEIGHT_COST = 70, 40, 190, 4
_ALIGNMENT_PERCENT = 5


class WinogradTiling(NamedTuple):
    chunk_taps: int
    terms: int
    # The terms that have their last tap. The others come after them, and skip the last point.
    full_terms: int
    # The quarters in which a chunk may start.
    alignments: int
    pass_depth: int
    positions: int
    tile_positions: int
    tiles: int
    task_rows: int
    # How many more quads than a tile's own are transformed, for the later chunks.
    halo_quads: int
    # Row pitches: of transformed weights, of transformed inputs, of products, and of quarters.
    weight_pitch: int
    input_pitch: int
    product_pitch: int
    quarter_pitch: int


class Slab(NamedTuple):
    first_group: int
    groups: int
    first_row: int
    rows: int
    # The tasks that share the rows of one tile. The last takes all that remain.
    splits: int


class WinogradPlan(NamedTuple):
    lines: Lines
    tiling: WinogradTiling
    slab_groups: int
    # The slabs that share the rows of one group, evenly.
    row_slabs: int
    cost: int


@functools.lru_cache(maxsize=1024)
def plan(g: ConvGeometry, threads: int) -> WinogradPlan | None:
    """The cheapest plan, if there is any."""
    if g.out_channels < _LEAST_ROWS or period_and_hop(g)[0] >= g.taps:
        return None
    plans = filter(None, (_plan(g, threads, chunk_taps) for chunk_taps in CHUNK_TAPS))
    return min(plans, key=lambda each: each.cost, default=None)


def slabs(g: ConvGeometry, plan: WinogradPlan) -> Iterator[Slab]:
    task_rows = plan.tiling.task_rows
    for group in range(0, g.groups, plan.slab_groups):
        for number in range(plan.row_slabs):
            first, end = (n * g.out_channels // plan.row_slabs for n in (number, number + 1))
            splits = max((end - first + task_rows - _LEAST_ROWS // 2) // task_rows, 1)
            yield Slab(group, min(plan.slab_groups, g.groups - group), first, end - first, splits)


def _plan(g: ConvGeometry, threads: int, chunk_taps: int) -> WinogradPlan | None:
    period, hop = period_and_hop(g)
    points, span = chunk_taps + OUTPUTS - 1, OUTPUTS * hop
    chunks = ceil_div(g.taps, period * chunk_taps)
    last_chunk = g.taps - (chunks - 1) * period * chunk_taps
    terms = (chunks - 1) * period + min(last_chunk, period)
    full_terms = (chunks - 1) * period + max(last_chunk - (chunk_taps - 1) * period, 0)
    alignments = min(chunks, OUTPUTS // math.gcd(chunk_taps, OUTPUTS))
    halo_quads = (chunks - 1) * chunk_taps // OUTPUTS * hop

    weight_pitch = pitch_for(terms * g.in_channels + _LANES, float32.itemsize)
    fitting_rows = _SLAB_BYTES // (points * weight_pitch * float32.itemsize)
    if fitting_rows < min(g.out_channels, PRODUCT_ROWS):
        return None
    slab_groups = min(max(fitting_rows // g.out_channels, 1), g.groups)
    row_slabs = ceil_div(g.out_channels, fitting_rows)
    slab_rows = ceil_div(g.out_channels, row_slabs)

    # No quad reads from two samples, so that a sample's bits do not depend on its neighbours.
    own_spans = ceil_div(g.out_length, span)
    spacing = (own_spans + ceil_div(chunks * chunk_taps - 1, OUTPUTS)) * span
    positions = (g.batch - 1) * spacing + own_spans * span
    input_rows = points * alignments * period * g.in_channels
    depth = ((points - 1) * terms + full_terms) * g.in_channels
    blocks = ceil_div(positions, OUTPUTS * _WIDTH)
    has_few_tiles = blocks <= _MOST_TILE_BLOCKS and slab_rows * depth > _CACHED_WEIGHTS
    room = points * _POINT_BYTES if has_few_tiles else _TRANSFORMED_BYTES
    fitting_blocks = (room // (input_rows * float32.itemsize) - halo_quads) // _WIDTH
    fewest_tiles = ceil_div(blocks, min(max(fitting_blocks, _LEAST_TILE_BLOCKS), _MOST_TILE_BLOCKS))
    input_cost = g.in_channels * period * (_LINE_COST + alignments * _QUARTER_COST)
    work = ConvWork(
        cost=blocks * BLOCK_VECTORS * (slab_rows * (depth + _OUTPUT_COST) + input_cost),
        fewest_tiles=fewest_tiles,
        most_tiles=blocks,
        tile_cost=slab_rows * (depth // 2 + _OUTPUT_COST) + input_cost * (1 + halo_quads // _LANES),
        rows=slab_rows,
        split_cost=blocks * BLOCK_VECTORS * input_cost,
    )
    tiles, task_rows = share_out(work, slab_groups, threads)
    tile_quads = _tile_quads(ceil_div(blocks, tiles), hop)
    tiles = ceil_div(positions, tile_quads * OUTPUTS)

    product_pitch = ceil_div(tile_quads, _WIDTH) * _WIDTH
    input_pitch = product_pitch + ceil_div(halo_quads, _LANES) * _LANES
    # A chunk reads up to two quads past its own, and dealing rounds up to whole vectors and hops.
    quarter_pitch = pitch_for(input_pitch + 3 * hop + 2 * _LANES, float32.itemsize)
    lines = Lines(period, hop, pitch_for(OUTPUTS * quarter_pitch + _LANES, 4), spacing)
    scratch = (
        (2 * OUTPUTS + 1) * quarter_pitch
        + PACK_CHANNELS * period * lines.pitch
        + points * PRODUCT_ROWS * product_pitch
        + input_rows * input_pitch
    )
    if max(scratch, chunk_taps * (g.in_channels + _LANES)) * float32.itemsize > SCRATCH_BYTES:
        return None

    last_quads = positions // OUTPUTS - (tiles - 1) * tile_quads
    vectors = (tiles - 1) * ceil_div(tile_quads, _LANES) + ceil_div(last_quads, _LANES)
    input_vectors = vectors + tiles * ceil_div(halo_quads + hop, _LANES)
    input_passes = row_slabs * ceil_div(slab_rows, task_rows)
    # Each further alignment spreads the products' loads over more memory.
    product_cost = depth + depth * (alignments - 1) * _ALIGNMENT_PERCENT // 100
    cost = g.groups * (
        vectors * g.out_channels * (product_cost + _OUTPUT_COST)
        + input_vectors * input_passes * input_cost
        + g.out_channels * terms * points * (g.in_channels + _LANES) * _WEIGHT_COST
    )
    tiling = WinogradTiling(
        *(chunk_taps, terms, full_terms, alignments, _PASS_DEPTH),
        *(positions, tile_quads * OUTPUTS, tiles, task_rows, halo_quads),
        *(weight_pitch, input_pitch, product_pitch, quarter_pitch),
    )
    return WinogradPlan(lines, tiling, slab_groups, row_slabs, cost)


def offsets(g: ConvGeometry, plan: WinogradPlan) -> Array:
    """Where each (term, channel) reads in one point's transformed input."""
    t, (period, hop, *_) = plan.tiling, plan.lines
    return _offsets(g.in_channels, period, hop, t.terms, t.chunk_taps, t.alignments, t.input_pitch)


@functools.lru_cache(maxsize=256)
def _offsets(
    channels: int, period: int, hop: int, terms: int, chunk_taps: int, alignments: int, pitch: int
) -> Array:
    """The table is cached, since inputs of many lengths have the same one."""
    term, channel = np.divmod(np.arange(terms * channels), channels)
    chunk, line = np.divmod(term, period)
    row = (chunk % alignments * period + line) * channels + channel
    places: Array = row * pitch + chunk * chunk_taps // OUTPUTS * hop
    return places.astype(int32)


def _tile_quads(blocks: int, hop: int) -> int:
    """A multiple of `hop` that fills about `blocks` register blocks with the least waste."""
    choices = [max(count * _WIDTH // hop, 1) * hop for count in range(blocks, blocks + 3)]
    return min(choices, key=lambda quads: -quads % _WIDTH / quads)
