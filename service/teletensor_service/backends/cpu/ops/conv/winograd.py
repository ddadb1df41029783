"""Winograd's algorithm for dense float32 shapes: about half the multiplications.

winograd_plan.py explains quads, quarters and terms.

It mixes the inputs of a quad and relies on them cancelling. They do not where one is NaN, infinite
or far larger than its neighbours. Every task looks for that in its results, and marks the cells
that the direct algorithm must compute again.
"""

import math

from teletensor.spec.dtypes import float32
from teletensor.spec.ops.conv import ConvGeometry

from ...native.compiler import inlined
from ...native.pointers import Pointer, address_of, lane_count
from ...native.runs import gather_run
from ...native.tasks import Variadic, task_function
from ...native.vectors import load, store
from .lines import ConvStrides, Lines, Marks, finish, pack, unstage, zero_run
from .registers import Offsets, multiply_rows, next_block_rows, wanted_rows
from .winograd_plan import PACK_CHANNELS, PRODUCT_ROWS, Slab, WinogradTiling
from .winograd_transforms import (
    OUTPUTS,
    collect,
    deal,
    transform_inputs,
    transform_outputs,
    transform_weights,
)

# The output channels whose weights one task transforms.
WEIGHT_TASK_ROWS = 8
# A position is trusted if its outputs are at least 1/64 the size of the terms that they came from.
_LEAST_ENERGY_SHARE = 64.0**-2


@task_function(float32)
def prepare_weights(
    task: int,
    scratch: Pointer,
    weights: Pointer,
    kernel: Pointer,
    packed: Pointer,
    g: ConvGeometry,
    lines: Lines,
    t: WinogradTiling,
    slab: Slab,
) -> None:
    """Fill part of `weights`, which is [group, point, row, term, channel], unless it is packed."""
    if address_of(packed):
        return
    points, pitch = t.chunk_taps + OUTPUTS - 1, g.in_channels + lane_count(scratch)
    first = task * WEIGHT_TASK_ROWS
    for number in range(first, min(first + WEIGHT_TASK_ROWS, slab.groups * slab.rows)):
        group, row = number // slab.rows, number % slab.rows
        channel = (slab.first_group + group) * g.out_channels + slab.first_row + row
        source = kernel + channel * g.in_channels * g.taps
        target = weights + (group * points * slab.rows + row) * t.weight_pitch
        for term in range(t.terms):
            first_tap = term // lines.period * lines.period * t.chunk_taps + term % lines.period
            for j in range(t.chunk_taps):
                tap = first_tap + j * lines.period
                filled = g.in_channels if tap < g.taps else 0
                gather_run(scratch + j * pitch, source + tap, g.taps, filled)
                zero_run(scratch + (j * pitch + filled), max(g.in_channels - filled, 1))
            to = (target + term * g.in_channels, slab.rows * t.weight_pitch)
            transform_weights(t.chunk_taps, to, (scratch, pitch), g.in_channels)


@task_function(float32)
def convolve_by_winograd(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    bias: Pointer,
    zero: Pointer,
    residual: Pointer,
    weights: Pointer,
    packed_weights: Pointer,
    offsets: Offsets,
    marks: Marks,
    packed_start: int,
    cell_width: int,
    lookahead: int,
    steps: ConvStrides,
    g: ConvGeometry,
    lines: Lines,
    t: WinogradTiling,
    slab: Slab,
    epilogue: Variadic,
) -> None:
    if address_of(packed_weights):
        weights = packed_weights + packed_start
    tile, rest = task % t.tiles, task // t.tiles
    split, group = rest % slab.splits, slab.first_group + rest // slab.splits
    first_row = split * t.task_rows
    end_row = slab.rows if split == slab.splits - 1 else first_row + t.task_rows
    start = divmod(tile * t.tile_positions, lines.spacing)
    count = min(t.tile_positions, t.positions - tile * t.tile_positions)
    quads, points = count // OUTPUTS, t.chunk_taps + OUTPUTS - 1

    quarters = scratch
    energies = quarters + OUTPUTS * t.quarter_pitch
    packed = energies + (OUTPUTS + 1) * t.quarter_pitch
    products = packed + PACK_CHANNELS * lines.period * lines.pitch
    product_points = PRODUCT_ROWS * t.product_pitch
    inputs = products + points * product_points
    input_points = t.alignments * lines.period * g.in_channels * t.input_pitch

    source = input + group * g.in_channels * steps.channel
    _transform_tile(
        inputs, input_points, packed, quarters, source, start, quads, steps, g, lines, t
    )
    zero_run(energies, (OUTPUTS + 1) * t.quarter_pitch)
    weights = weights + (group - slab.first_group) * points * slab.rows * t.weight_pitch
    first_channel = (start[0] * g.groups + group) * g.out_channels + slab.first_row
    origin = first_channel * g.out_length + start[1]
    next_input = start[0] * steps.sample + start[1] + lookahead
    for base in range(first_row, end_row, PRODUCT_ROWS):
        end = min(base + PRODUCT_ROWS, end_row)
        for point in range(points):
            depth = (t.terms if point < points - 1 else t.full_terms) * g.in_channels
            passes = max(-(-depth // t.pass_depth), 1)
            for number in range(passes):
                done, until = number * depth // passes, (number + 1) * depth // passes
                # Where the weights go on: in the next pass, at the next point or in the next rows.
                row, following = base, weights + end * t.weight_pitch
                if until < depth:
                    following = weights + ((point * slab.rows + base) * t.weight_pitch + until)
                elif point + 1 < points:
                    following = weights + ((point + 1) * slab.rows + base) * t.weight_pitch
                while row < end:
                    rows = next_block_rows(end - row)
                    taken = weights + ((point * slab.rows + row) * t.weight_pitch + done)
                    values = inputs + point * input_points
                    ahead = taken + rows * t.weight_pitch if row + rows < end else following
                    factors = (values, offsets + done, taken, t.weight_pitch, until - done, ahead)
                    target = products + (point * product_points + (row - base) * t.product_pitch)
                    to = target, t.product_pitch, zero, 0, number > 0
                    # A point fetches a fourth of the tile: the first ones of the next input, and
                    # the last ones of the result.
                    late = point - (points - OUTPUTS)
                    at = origin + row * g.out_length + late * quads
                    read = next_input + row * steps.channel + point * quads
                    looks_ahead = lookahead > 0 and point < OUTPUTS and row < g.in_channels
                    wanted = (
                        wanted_rows(out, at, g.out_length, late >= 0),
                        wanted_rows(residual, at, g.out_length, late >= 0),
                        wanted_rows(input, read, steps.channel, looks_ahead),
                    )
                    multiply_rows(rows, 0, quads, factors, 0, to, wanted)
                    row += rows
        for row in range(base, end):
            channel = group * g.out_channels + slab.first_row + row
            sums = (products + (row - base) * t.product_pitch, product_points)
            added = bias + channel * steps.bias
            transform_outputs(
                t.chunk_taps, (quarters, t.quarter_pitch), sums, quads, added, energies
            )
            _collect_line(packed, quarters, t.quarter_pitch, quads, lines.hop)
            unstage(out + channel * g.out_length, packed, start, count, False, g, lines)
            finish(epilogue, out + channel * g.out_length, start, count, g, lines)
    cells = -(-g.out_length // cell_width)
    marks = marks + group * g.batch * cells
    _mark_untrusted(marks, cells, cell_width, energies, start, quads, g, lines, t)


@inlined
def _transform_tile(
    inputs: Pointer,
    point_pitch: int,
    packed: Pointer,
    quarters: Pointer,
    source: Pointer,
    start: tuple[int, int],
    quads: int,
    steps: ConvStrides,
    g: ConvGeometry,
    lines: Lines,
    t: WinogradTiling,
) -> None:
    """Fill `inputs`, which is [point, alignment, line, channel, quad]."""
    wanted = quads + t.halo_quads
    reach = (OUTPUTS - 1 if t.alignments > 1 else 0) + t.chunk_taps + OUTPUTS - 2
    dealt = wanted + reach // OUTPUTS * lines.hop
    for base in range(0, g.in_channels, PACK_CHANNELS):
        channels = min(PACK_CHANNELS, g.in_channels - base)
        origin = source + base * steps.channel
        pack(packed, origin, channels, (0, g.taps), start, OUTPUTS * dealt, steps, g, lines)
        for channel in range(channels):
            for line in range(lines.period):
                from_line = packed + (channel * lines.period + line) * lines.pitch
                _deal_line(quarters, t.quarter_pitch, from_line, dealt, lines.hop)
                for alignment in range(t.alignments):
                    row = (alignment * lines.period + line) * g.in_channels + base + channel
                    first = alignment * t.chunk_taps % OUTPUTS
                    to = (inputs + row * t.input_pitch, point_pitch)
                    read = (quarters, t.quarter_pitch, first, lines.hop)
                    transform_inputs(t.chunk_taps, to, read, wanted)


@inlined
def _deal_line(quarters: Pointer, pitch: int, line: Pointer, quads: int, hop: int) -> None:
    lanes = lane_count(line)
    if hop == 1:
        for quad in range(0, quads, lanes):
            deal(quarters + quad, pitch, line + OUTPUTS * quad)
        return
    # Whole vectors overshoot each run of `hop`, into places that are written afterwards.
    for quad in range(0, quads, hop):
        for i in range(0, hop, lanes):
            for quarter in range(OUTPUTS):
                values = load(line + (OUTPUTS * quad + quarter * hop + i))
                store(quarters + (quarter * pitch + quad + i), values)


@inlined
def _collect_line(line: Pointer, quarters: Pointer, pitch: int, quads: int, hop: int) -> None:
    lanes = lane_count(line)
    if hop == 1:
        for quad in range(0, quads, lanes):
            collect(quarters + quad, pitch, line + OUTPUTS * quad)
        return
    for quad in range(0, quads, hop):
        for quarter in range(OUTPUTS):
            for i in range(0, hop, lanes):
                values = load(quarters + (quarter * pitch + quad + i))
                store(line + (OUTPUTS * quad + quarter * hop + i), values)


@inlined
def _mark_untrusted(
    marks: Marks,
    cells: int,
    cell_width: int,
    energies: Pointer,
    start: tuple[int, int],
    quads: int,
    g: ConvGeometry,
    lines: Lines,
    t: WinogradTiling,
) -> None:
    for quad in range(quads):
        least = energies[OUTPUTS * t.quarter_pitch + quad] * _LEAST_ENERGY_SHARE
        for quarter in range(OUTPUTS):
            # NaN fails both comparisons.
            if least <= energies[quarter * t.quarter_pitch + quad] < math.inf:
                continue
            position = (quad // lines.hop * OUTPUTS + quarter) * lines.hop + quad % lines.hop
            samples, place = divmod(start[1] + position, lines.spacing)
            if place < g.out_length:
                marks[(start[0] + samples) * cells + place // cell_width] = 1
