"""float32's algorithm for many groups of one channel each. Vectors lie along the channels."""

from typing import NamedTuple

from teletensor.spec.dtypes import DType, float32
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.windows import Axis

from ....builder import Builder, reshaped
from ....dims import ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ...iterator import apply_epilogue, fusion_arguments
from ...native.arithmetic import filled
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ...native.runs import copy_run
from ...native.tasks import Variadic, task_function
from ...native.vectors import TRANSPOSE_SIDE, load, store
from ..conv.lines import zero_run
from ..interleaved import (
    BUNDLE_VECTORS,
    Bundles,
    band_at,
    band_rows,
    bundle_size,
    bundled,
    count_bands,
    load_rows,
    transpose,
)

_MOST_TAPS = 1024
# The positions in a register block.
_BLOCK = 4


class BandLayout(NamedTuple):
    """A band in scratch memory."""

    # The positions in a padded row, and those of them before the input.
    pitch: int
    before: int
    # The positions of the padded band, and of its results in whole pairs of register blocks.
    padded: int
    results: int


def _pitch(w: Axis) -> int:
    return max(w.left, 0) + max(w.length, w.reach - w.left)


def rows_in_band(g: Conv2dGeometry, dtype: DType) -> int:
    """The output rows in a band, or 0 if this algorithm does not suit the geometry."""
    h, w = g.axes
    if (g.in_channels, g.out_channels) != (1, 1) or 2 * g.groups < bundle_size(dtype):
        return 0
    is_usual = dtype == float32 and g.terms <= _MOST_TAPS and h.length * w.length > 0
    return band_rows(dtype, _pitch(w), h.out_length, h.stride, h.window) if is_usual else 0


def _laid_out(
    b: Builder, input: Tensor, g: Conv2dGeometry, rows: int
) -> tuple[Tensor, Bundles, BandLayout]:
    (h, w), pitch = g.axes, _pitch(g.width)
    read_rows = h._replace(out_length=rows).reach
    input, s = bundled(b, input, h.out_length, rows, read_rows, joins_samples=False)
    results = ceil_div(rows * w.out_length, 2 * _BLOCK) * 2 * _BLOCK
    return input, s, BandLayout(pitch, max(w.left, 0), read_rows * pitch, results)


def convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    rows: int,
    epilogue: Fusion | None,
) -> None:
    input, s, room = _laid_out(b, input, g, rows)
    tensors = out, input, b.row_major(weight), bias and b.row_major(bias)
    bands, pointers = count_bands(s, out.dtype), (*tensors, *fusion_arguments(b, epilogue, out))
    function = convolve_bundles[out.dtype]
    b.launch(function, ceil_div(bands, s.per_task), pointers, bands, *s, *room, *g.height, *g.width)


def weight_gradient(
    b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry, rows: int
) -> None:
    """A task sums a slice of the batch's bands, for one bundle."""
    input, s, room = _laid_out(b, input, g, rows)
    slices, outputs = ceil_div(g.batch * s.per_image, s.per_task), out.layout.numel()
    sums = out if slices == 1 else b.temporary(out.dtype, (slices, outputs))
    tasks, pointers = slices * ceil_div(g.groups, bundle_size(out.dtype)), (sums, input)
    values = *s, *room, *g.height, *g.width
    b.launch(correlate_bundles[out.dtype], tasks, (*pointers, b.row_major(grad)), *values)
    if slices > 1:
        b.call("sum", reshaped(out, outputs), input=sums, dim=0)


@native
def _prepare_scratch(
    taps: Words, like: Pointer, s: Bundles, room: BandLayout, h: Axis, w: Axis
) -> tuple[Words, Pointer, Pointer, Pointer]:
    """Note each tap's and each window's offset in the padded band, and clear the rest.

    Returns the windows' offsets, and room for a bundle's weights, the band and its results.
    """
    size, windows = BUNDLE_VECTORS * lane_count(like), taps + _MOST_TAPS
    for i in range(h.taps):
        for j in range(w.taps):
            taps[i * w.taps + j] = (i * h.dilation * room.pitch + j * w.dilation) * size
    for i in range(s.rows * w.out_length, room.results):
        windows[i] = 0
    for row in range(s.rows):
        start = row * h.stride * room.pitch + room.before - w.left
        for column in range(w.out_length):
            windows[row * w.out_length + column] = (start + column * w.stride) * size
    weights = pointer_like(like, address_of(windows + room.results))
    padded = weights + (h.taps * w.taps + 1) * size
    zero_run(weights, (h.taps * w.taps + 1 + room.padded + room.results) * size)
    return windows, weights, padded, padded + room.padded * size


@native
def _load_band(
    padded: Pointer,
    images: Pointer,
    band: tuple[int, int],
    s: Bundles,
    room: BandLayout,
    h: Axis,
    w: Axis,
) -> None:
    """`band` is (channels, first output row). The padding beside the rows is never written."""
    (channels, first_row), size = band, BUNDLE_VECTORS * lane_count(padded)
    top, spare = first_row * h.stride - h.left, padded + (room.padded + room.results) * size
    first, end = max(top, 0), min(top + s.read_rows, h.length)
    is_narrow = w.length < TRANSPOSE_SIDE
    if is_narrow and first < end:
        load_rows(spare, images + first * s.row_step, channels, end - first, w.length, s)
    for y in range(top, top + s.read_rows):
        row = padded + ((y - top) * room.pitch + room.before) * size
        if y < first or y >= end:
            zero_run(row, w.length * size)
        elif is_narrow:
            copy_run(row, spare + (y - first) * w.length * size, w.length * size)
        else:
            load_rows(row, images + y * s.row_step, channels, 1, w.length, s)


@inlined
def _convolve_block(
    out: Pointer, padded: Pointer, windows: Words, weights: Pointer, taps: Words, count: int
) -> None:
    """The bias follows the `count` taps' weights."""
    lanes = lane_count(out)
    a, b, c, d = padded + windows[0], padded + windows[1], padded + windows[2], padded + windows[3]
    low_a = low_b = low_c = low_d = load(weights + 2 * count * lanes)
    high_a = high_b = high_c = high_d = load(weights + (2 * count + 1) * lanes)
    for tap in range(count):
        i, low, high = taps[tap], load(weights), load(weights + lanes)
        low_a, high_a = low_a + low * load(a + i), high_a + high * load(a + i + lanes)
        low_b, high_b = low_b + low * load(b + i), high_b + high * load(b + i + lanes)
        low_c, high_c = low_c + low * load(c + i), high_c + high * load(c + i + lanes)
        low_d, high_d = low_d + low * load(d + i), high_d + high * load(d + i + lanes)
        weights = weights + 2 * lanes
    for sums in (low_a, high_a, low_b, high_b, low_c, high_c, low_d, high_d):
        store(out, sums)
        out = out + lanes


@task_function()
def convolve_bundles(
    task: int,
    taps: Words,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    bands: int,
    s: Bundles,
    room: BandLayout,
    h: Axis,
    w: Axis,
    epilogue: Variadic,
) -> None:
    windows, weights, padded, results = _prepare_scratch(taps, out, s, room, h, w)
    size, terms = BUNDLE_VECTORS * lane_count(out), h.taps * w.taps
    plane = h.out_length * w.out_length
    for number in range(task * s.per_task, min((task + 1) * s.per_task, bands)):
        sample, channel, channels, first_row = band_at(number, s, size)
        transpose(weights, size, weight + channel * terms, terms, channels, terms)
        copy_run(weights + terms * size, bias + channel, channels if address_of(bias) else 0)
        images = input + (sample * s.sample_step + channel * s.channel_step)
        _load_band(padded, images, (channels, first_row), s, room, h, w)
        count = min(s.rows, h.out_length - first_row) * w.out_length
        for i in range(0, count, _BLOCK):
            _convolve_block(results + i * size, padded, windows + i, weights, taps, terms)
        target = out + ((sample * s.channels + channel) * plane + first_row * w.out_length)
        transpose(target, plane, results, size, count, channels)
        runs = 1 if count == plane else channels
        for i in range(runs):
            apply_epilogue(epilogue, target + i * plane, count * channels // runs)


@task_function()
def correlate_bundles(
    task: int,
    taps: Words,
    out: Pointer,
    input: Pointer,
    grad: Pointer,
    s: Bundles,
    room: BandLayout,
    h: Axis,
    w: Axis,
) -> None:
    windows, sums, padded, grads = _prepare_scratch(taps, out, s, room, h, w)
    size, terms = BUNDLE_VECTORS * lane_count(out), h.taps * w.taps
    bundles, plane = -(-s.channels // size), h.out_length * w.out_length
    part, channel = task // bundles, task % bundles * size
    channels = min(size, s.channels - channel)
    for number in range(part * s.per_task, min((part + 1) * s.per_task, s.samples * s.per_image)):
        sample, first_row = number // s.per_image, number % s.per_image * s.rows
        images = input + (sample * s.sample_step + channel * s.channel_step)
        _load_band(padded, images, (channels, first_row), s, room, h, w)
        count = min(s.rows, h.out_length - first_row) * w.out_length
        source = grad + ((sample * s.channels + channel) * plane + first_row * w.out_length)
        transpose(grads, size, source, plane, channels, count)
        for tap in range(0, terms, 3):
            _add_dots(sums + tap * size, padded, (taps + tap, terms - tap), windows, grads, count)
    transpose(out + (part * s.channels + channel) * terms, terms, sums, size, terms, channels)


@inlined
def _add_dots(
    sums: Pointer,
    padded: Pointer,
    taps: tuple[Words, int],
    windows: Words,
    grads: Pointer,
    count: int,
) -> None:
    """Add to the sums of at most three taps the products of `grads` with what they read."""
    (offsets, left), lanes = taps, lane_count(sums)
    a, b = padded + offsets[0], padded + offsets[min(1, left - 1)]
    c = padded + offsets[min(2, left - 1)]
    low_a = low_b = low_c = high_a = high_b = high_c = filled(sums, 0)
    for position in range(count):
        i, low, high = windows[position], load(grads), load(grads + lanes)
        low_a, high_a = low_a + low * load(a + i), high_a + high * load(a + i + lanes)
        low_b, high_b = low_b + low * load(b + i), high_b + high * load(b + i + lanes)
        low_c, high_c = low_c + low * load(c + i), high_c + high * load(c + i + lanes)
        grads = grads + 2 * lanes
    dots = low_a, high_a, low_b, high_b, low_c, high_c
    for i in range(2 * min(left, 3)):
        store(sums + i * lanes, load(sums + i * lanes) + dots[i])
