"""conv_transpose1d as one matrix product, where the taps are a multiple of the stride.

The result is cut into *frames* of `stride` positions, and a position's place in its frame is its
*phase*. Frame q gets tap `j * stride + phase` of input q - j. In the words of conv2d's dense
algorithm, the frames are the rows, each (input channel, j) is a term, and each (output channel,
phase) is a column. So a row of sums holds runs of the result, and nothing is transposed.

`g` is the geometry of the plain convolution, whose input is this op's result.
"""

import math
from typing import NamedTuple

from teletensor.spec.dtypes import DType, float32, float64, is_float
from teletensor.spec.ops import conv as ops
from teletensor.spec.ops.conv import ConvGeometry

from ...builder import Builder
from ...dims import ceil_div
from ...fusion import Fusion
from ...launches import Tensor
from ...ops import conv as by_phases
from ..iterator import apply_epilogue, fusion_arguments, map_elements
from ..native.compiler import inlined, native
from ..native.pointers import Pointer, Words, address_of, lane_count, lanes_of, pointer_like
from ..native.runs import copy_run
from ..native.tasks import Variadic, task_function
from ..native.vectors import load, store
from .conv.lines import ConvStrides, pitch_for, zero_run
from .conv.registers import BLOCK_ROWS
from .conv2d.dense import evened
from .conv2d.dense_tasks import (
    MOST_PASS_TERMS,
    PANEL_VECTORS,
    LoopNest,
    fill_offsets,
    multiply_panel,
)
from .registry import KERNELS, halves_in_float32

# These bound the scratch memory. A tile's input and its sums each aim for the second-level cache.
_MOST_TERMS, _MOST_COLUMNS, _MOST_FRAMES, _TILE_BYTES = 4096, 2048, 384, 192 * 1024
_LEAST_FRAMES = 2 * BLOCK_ROWS
# With this many taps in a phase and input channels, the phases are faster by Winograd's algorithm.
_WINOGRAD_TAPS, _WINOGRAD_CHANNELS = 4, 128
_LEAST_TASK_PRODUCTS, _MOST_TASK_PRODUCTS, _TASKS_PER_THREAD = 2**20, 2**26, 8


class KernelStrides(NamedTuple):
    input_channel: int
    output_channel: int
    tap: int


class FrameTiling(NamedTuple):
    # The frames that reach the result, and those in a tile.
    frames: int
    tile_frames: int
    # A *bundle* is the fewest output channels whose columns fill whole panels.
    bundle_channels: int
    task_channels: int
    pass_terms: int
    input_pitch: int
    sums_pitch: int


@KERNELS.register(ops.conv_transpose1d, epilogue_dtypes=(float32, float64))
@halves_in_float32
def conv_transpose1d(
    b: Builder,
    out: Tensor,
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    g: ConvGeometry,
    epilogue: Fusion | None = None,
) -> None:
    t = tiling(g, out.dtype, b.target.processors)
    if t is None:
        by_phases.conv_transpose1d(b, out, input, kernel, bias, g)
        if epilogue is not None:
            map_elements(b, out, epilogue)
        return
    width = PANEL_VECTORS * lanes_of(out.dtype)
    panels, terms = ceil_div(g.in_channels * g.stride, width), g.out_channels * g.taps // g.stride

    def pack_phases(b: Builder, packed: Tensor, kernel: Tensor, *how: int) -> None:
        values = *kernel.layout.strides, *g
        b.launch(pack_phase_panel[out.dtype], g.groups * panels, (packed, kernel), *values)

    packed = b.packed(kernel, g.groups * panels * terms * width, pack_phases, g.groups, g.stride)
    sample, channel, element = (0, *input.layout.strides)[-3:]
    steps = ConvStrides(sample, channel, element, bias.layout.strides[0] if bias else 0)
    tiles, splits = ceil_div(t.frames, t.tile_frames), ceil_div(g.in_channels, t.task_channels)
    pointers = out, input, kernel, packed, bias, *fusion_arguments(b, epilogue, out)
    values = *steps, *kernel.layout.strides, *g, *t
    b.launch(multiply_frames[out.dtype], g.batch * g.groups * tiles * splits, pointers, *values)


def tiling(g: ConvGeometry, dtype: DType, threads: int) -> FrameTiling | None:
    """None if this algorithm does not suit the geometry."""
    width, (phase_taps, odd_taps) = PANEL_VECTORS * lanes_of(dtype), divmod(g.taps, g.stride)
    if not is_float(dtype) or odd_taps or g.stride == 1 or g.dilation > 1:
        return None
    if phase_taps >= _WINOGRAD_TAPS and g.out_channels >= _WINOGRAD_CHANNELS:
        return None
    bundle = min(width // math.gcd(width, g.stride), g.in_channels)
    terms, columns = g.out_channels * phase_taps, ceil_div(bundle * g.stride, width) * width
    if g.in_channels * g.stride < width or columns > _MOST_COLUMNS or terms > _MOST_TERMS:
        return None
    fitting = _TILE_BYTES // dtype.itemsize // max(g.out_channels, columns)
    frames = ceil_div(g.left % g.stride + g.length, g.stride)
    blocks = min(max(fitting, _LEAST_FRAMES), _MOST_FRAMES) // BLOCK_ROWS
    tile_frames = evened(ceil_div(frames, BLOCK_ROWS), blocks) * BLOCK_ROWS
    products = g.out_channels * g.in_channels * g.taps * g.batch * g.groups * frames
    share = products // (_TASKS_PER_THREAD * threads) if threads > 1 else products
    share = min(max(share, _LEAST_TASK_PRODUCTS), _MOST_TASK_PRODUCTS)
    most_bundles = ceil_div(share, tile_frames * terms * columns)
    task_channels = evened(ceil_div(g.in_channels, bundle), most_bundles) * bundle
    pitches = (pitch_for(each, dtype.itemsize) for each in (tile_frames + phase_taps, columns))
    passes = evened(terms, MOST_PASS_TERMS)
    return FrameTiling(frames, tile_frames, bundle, task_channels, passes, *pitches)


@native
def _pack_panel(
    panel: Pointer, kernel: Pointer, group: int, column: int, steps: KernelStrides, g: ConvGeometry
) -> None:
    """Lay out all the terms of a panel's columns. Any past the last column repeat it."""
    width = PANEL_VECTORS * lane_count(panel)
    kernel = kernel + group * g.out_channels * steps.input_channel
    # A few input channels at a time, so that their cache lines serve all the columns.
    for first in range(0, g.out_channels, 4):
        for i in range(width):
            channel, phase = divmod(min(column + i, g.in_channels * g.stride - 1), g.stride)
            to = panel + (first * (g.taps // g.stride) * width + i)
            for row in range(first, min(first + 4, g.out_channels)):
                taps = kernel + (row * steps.input_channel + channel * steps.output_channel)
                tap = phase
                while tap < g.taps:
                    to[0] = taps[tap * steps.tap]
                    to, tap = to + width, tap + g.stride


@task_function()
def pack_phase_panel(
    task: int,
    scratch: Words,
    packed: Pointer,
    kernel: Pointer,
    steps: KernelStrides,
    g: ConvGeometry,
) -> None:
    width, terms = PANEL_VECTORS * lane_count(packed), g.out_channels * g.taps // g.stride
    group, panel = divmod(task, -(-g.in_channels * g.stride // width))
    _pack_panel(packed + task * terms * width, kernel, group, panel * width, steps, g)


@task_function()
def multiply_frames(
    task: int,
    scratch: Words,
    out: Pointer,
    input: Pointer,
    kernel: Pointer,
    packed: Pointer,
    bias: Pointer,
    steps: ConvStrides,
    kernel_steps: KernelStrides,
    g: ConvGeometry,
    t: FrameTiling,
    epilogue: Variadic,
) -> None:
    """Compute a tile of frames in some output channels. `packed` and `bias` may be null."""
    rest, split = divmod(task, -(-g.in_channels // t.task_channels))
    image, tile = divmod(rest, -(-t.frames // t.tile_frames))
    (sample, group), width = divmod(image, g.groups), PANEL_VECTORS * lane_count(out)
    first_frame = g.left // g.stride + tile * t.tile_frames
    frames, halo = min(t.tile_frames, t.frames - tile * t.tile_frames), g.taps // g.stride - 1
    terms, panels = g.out_channels * (halo + 1), -(-g.in_channels * g.stride // width)

    frame_offsets, term_offsets = scratch, scratch + _MOST_FRAMES + 2 * BLOCK_ROWS
    biases = pointer_like(out, (address_of(term_offsets + terms) | 63) + 1)
    own_panel = biases + width
    sums = own_panel + terms * width
    lines = sums + (frames + BLOCK_ROWS) * t.sums_pitch
    joined = lines + g.out_channels * t.input_pitch

    for i in range(frames + BLOCK_ROWS):
        frame_offsets[i] = halo + min(i, frames - 1)
    fill_offsets(term_offsets, 0, terms, LoopNest(1, halo + 1, t.input_pitch, 0, -1))
    source = input + (sample * steps.sample + group * g.out_channels * steps.channel)
    _pack_input(lines, source, first_frame - halo, frames + halo, steps, g, t)
    end = min((split + 1) * t.task_channels, g.in_channels)
    for base in range(split * t.task_channels, end, t.bundle_channels):
        channels = min(t.bundle_channels, end - base)
        for column in range(base * g.stride, (base + channels) * g.stride, width):
            panel = packed + (group * panels * width + column) * terms
            if not address_of(packed):
                panel = own_panel
                _pack_panel(panel, kernel, group, column, kernel_steps, g)
            for i in range(width):
                channel = group * g.in_channels + min((column + i) // g.stride, end - 1)
                biases[i] = bias[channel * steps.bias] if address_of(bias) else 0
            to = sums + (column - base * g.stride), t.sums_pitch
            for term in range(0, terms, t.pass_terms):
                count, added = min(t.pass_terms, terms - term), to if term else (biases, 0)
                parts = panel + term * width, panel + (term + count) * width
                walked = term_offsets + term, count
                multiply_panel(to, added, lines, (frame_offsets, frames), walked, parts)
        start = first_frame * g.stride - g.left
        skipped = max(-start, 0)
        count = min(frames * g.stride, g.length - start) - skipped
        for i in range(channels):
            _join_frames(joined, sums + i * g.stride, t.sums_pitch, frames, g.stride)
            target = out + ((image * g.in_channels + base + i) * g.length + start + skipped)
            copy_run(target, joined + skipped, count)
            apply_epilogue(epilogue, target, count)


@inlined
def _pack_input(
    lines: Pointer,
    source: Pointer,
    start: int,
    count: int,
    steps: ConvStrides,
    g: ConvGeometry,
    t: FrameTiling,
) -> None:
    """Copy `count` positions of each channel, with zeros for those beyond the input's ends."""
    begin = min(max(-start, 0), count)
    end = min(max(g.out_length - start, begin), count)
    for channel in range(g.out_channels):
        to = lines + channel * t.input_pitch
        row = source + (channel * steps.channel + (start + begin) * steps.element)
        zero_run(to, begin)
        if steps.element == 1:
            copy_run(to + begin, row, end - begin)
        else:
            for i in range(end - begin):
                to[begin + i] = row[i * steps.element]
        zero_run(to + end, count - end)


@inlined
def _join_frames(line: Pointer, sums: Pointer, pitch: int, frames: int, stride: int) -> None:
    """Whole vectors overshoot each frame, into places that are written afterwards."""
    for frame in range(frames):
        phase = 0
        while phase < stride:
            store(line + (frame * stride + phase), load(sums + (frame * pitch + phase)))
            phase += lane_count(line)
