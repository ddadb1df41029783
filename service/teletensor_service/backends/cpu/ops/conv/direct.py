"""The direct algorithm: each output is a sum of its own products, and of nothing else."""

from teletensor.spec.dtypes import float32
from teletensor.spec.ops.conv import ConvGeometry

from ...native.compiler import inlined
from ...native.pointers import Pointer, Words, lane_count
from ...native.tasks import Variadic, task_function
from .direct_plan import DirectTiling
from .lines import ConvStrides, Lines, Marks, finish, pack, unstage
from .registers import BLOCK_ROWS, SLIDE_TAPS, Offsets, multiply_rows, next_block_rows, wanted_rows

# How far along an output row to prefetch, in vectors. It matters when the sums are short.
_VECTORS_AHEAD = 8


@inlined
def _tile_of(task: int, g: ConvGeometry, lines: Lines, t: DirectTiling) -> tuple[int, ...]:
    """(first group, end group, first row, end row, sample, place, count)."""
    splits = -(-g.out_channels // t.task_rows)
    tile, rest = task % t.tiles, task // t.tiles
    row, group = rest % splits * t.task_rows, rest // splits * t.task_groups
    start = tile * t.blocks // t.tiles * t.width
    end = min((tile + 1) * t.blocks // t.tiles * t.width, t.positions)
    end_group, end_row = (
        min(group + t.task_groups, g.groups),
        min(row + t.task_rows, g.out_channels),
    )
    return (
        group,
        end_group,
        row,
        end_row,
        start // lines.spacing,
        start % lines.spacing,
        end - start,
    )


@inlined
def _cell_of(cell: int, g: ConvGeometry, t: DirectTiling) -> tuple[int, ...]:
    """As `_tile_of`, for one block of one sample. Cells count through [group, sample, block]."""
    blocks = -(-g.out_length // t.width)
    place, rest = cell % blocks * t.width, cell // blocks
    group, count = rest // g.batch, min(t.width, g.out_length - place)
    return group, group + 1, 0, g.out_channels, rest % g.batch, place, count


@task_function(float32)
def convolve_directly(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    bias: Pointer,
    zero: Pointer,
    residual: Pointer,
    kernel: Pointer,
    offsets: Offsets,
    marks: Marks,
    cells_per_task: int,
    lookahead: int,
    steps: ConvStrides,
    g: ConvGeometry,
    lines: Lines,
    t: DirectTiling,
    epilogue: Variadic,
) -> None:
    """Compute a tile; or, if `cells_per_task` is not zero, the task's cells that are marked."""
    cells = g.groups * g.batch * -(-g.out_length // t.width)
    first, tensors = task * cells_per_task, (out, input, bias, zero, residual, kernel)
    for cell in range(first, min(first + cells_per_task, cells) if cells_per_task else 1):
        if not cells_per_task or marks[cell]:
            extent = _cell_of(cell, g, t) if cells_per_task else _tile_of(task, g, lines, t)
            _convolve(extent, scratch, tensors, offsets, lookahead, steps, g, lines, t, epilogue)


@inlined
def _convolve(
    extent: tuple[int, ...],
    scratch: Pointer,
    tensors: tuple[Pointer, ...],
    offsets: Offsets,
    lookahead: int,
    steps: ConvStrides,
    g: ConvGeometry,
    lines: Lines,
    t: DirectTiling,
    epilogue: Words,
) -> None:
    out, input, bias, zero, residual, kernel = tensors
    first_group, end_group, first_row, end_row, sample, place, count = extent
    stage, packed = scratch, scratch + BLOCK_ROWS * lines.pitch
    weight_pitch = g.in_channels * g.taps
    # Whole blocks in the tile's first sample go straight to the output. The rest are staged.
    direct = max(min(g.out_length - place, count), 0) // t.width * t.width
    origin = sample * g.groups * g.out_channels * g.out_length + place
    next_input = sample * steps.sample + place + lookahead
    # The last block reaches past the tile, and stale denormals there would slow it down.
    rounded = count + -count % t.width

    for base in range(first_group, end_group, t.pass_groups):
        groups = min(t.pass_groups, end_group - base)
        for channel in range(0, g.in_channels, t.pass_channels):
            channels = min(t.pass_channels, g.in_channels - channel)
            source = input + (base * g.in_channels + channel) * steps.channel
            for tap in range(0, g.taps, t.pass_taps):
                taps = min(t.pass_taps, g.taps - tap)
                length = rounded + (taps - 1) // lines.period * lines.hop
                pack(
                    packed,
                    source,
                    groups * channels,
                    (tap, taps),
                    (sample, place),
                    length,
                    steps,
                    g,
                    lines,
                )
                slides = taps // (SLIDE_TAPS * lane_count(out)) if t.sliding else 0
                later, depth = channel + tap > 0, channels * taps
                is_last = channel + channels == g.in_channels and tap + taps == g.taps
                bias_step = 0 if later else steps.bias
                for group in range(groups):
                    inputs = packed + group * channels * lines.period * lines.pitch
                    row = first_row
                    while row < end_row:
                        rows = 1 if t.single_rows else next_block_rows(end_row - row)
                        number = (base + group) * g.out_channels + row
                        weights = kernel + (number * weight_pitch + channel * g.taps + tap)
                        # After the last rows come the first ones again, in the next pass.
                        further = rows if row + rows < end_row else first_row - row
                        ahead = weights + (further * weight_pitch + (further <= 0) * depth)
                        factors = (inputs, offsets, weights, weight_pitch, depth, ahead)
                        added = zero if later else bias + number * steps.bias
                        at, read = origin + number * g.out_length, next_input + row * steps.channel
                        looks_ahead = lookahead > 0 and is_last and row < g.in_channels
                        wanted = (
                            (out + (at + _VECTORS_AHEAD * lane_count(out)), g.out_length),
                            wanted_rows(residual, at, g.out_length, is_last),
                            wanted_rows(input, read, steps.channel, looks_ahead),
                        )
                        if direct:
                            to = (out + at, g.out_length, added, bias_step, later)
                            multiply_rows(rows, 0, direct, factors, slides, to, wanted)
                        if direct < count:
                            to = (stage, lines.pitch, added, bias_step, False)
                            multiply_rows(rows, direct, count, factors, slides, to, wanted)
                            for r in range(rows):
                                target = out + (number + r) * g.out_length
                                staged = stage + (r * lines.pitch + direct)
                                start = (sample, place + direct)
                                unstage(target, staged, start, count - direct, later, g, lines)
                        for r in range(rows if is_last else 0):
                            target = out + (number + r) * g.out_length
                            finish(epilogue, target, (sample, place), count, g, lines)
                        row += rows
