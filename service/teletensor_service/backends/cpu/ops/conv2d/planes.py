"""float32's algorithm for groups with few output channels, as in filtering an image.

Vectors lie along the image. A *band* of output rows has the input that it reads packed into scratch
memory, with real zeros for padding. With a stride, each channel is dealt out into a *plane* for
each remainder of the row and of the column. Every tap then reads neighbouring elements for
neighbouring outputs, and the whole band is one long line for conv1d's register blocks.
"""

from typing import NamedTuple

from teletensor.spec.dtypes import DType, float32
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.windows import Axis

from ....builder import Builder, reshaped, zero
from ....dims import ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ...iterator import apply_epilogue, fusion_arguments
from ...native.arithmetic import filled, total
from ...native.compiler import inlined, native
from ...native.edges import load_lanes, load_padded, store_first
from ...native.pointers import Pointer, address_of, lane_count, lanes_of, pointer_like
from ...native.tasks import Variadic, task_function
from ...native.vectors import load, store
from ..conv.registers import BLOCK_VECTORS, Offsets, multiply_rows, next_block_rows

# A band aims to stay in the first-level cache, and must fit the scratch memory with its results.
_BAND_BYTES, _MOST_BAND_BYTES = 24 * 1024, 256 * 1024
_LEAST_BAND_ROWS = 8
_MOST_TERMS = 4096
_TASK_PRODUCTS = 2**19


class Band(NamedTuple):
    groups: int
    in_channels: int
    out_channels: int
    # The output rows in a band, and the bands in an image.
    rows: int
    per_image: int
    # The planes of a channel, down and across.
    planes_down: int
    planes_across: int
    # A plane's rows beyond the output's, its row length, and its size.
    halo: int
    pitch: int
    plane: int
    # The elements that all the planes take, with room for a register block past their end.
    size: int


def band_of(g: Conv2dGeometry, dtype: DType) -> Band | None:
    """A band's sizes. None unless the dtype is float32, and one output row's input fits."""
    h, w = g.axes
    down, across = (min(each.stride, each.window) for each in g.axes)
    halo, pitch = (h.window - 1) // h.stride, w.out_length + (w.window - 1) // w.stride
    planes = g.in_channels * down * across
    row_bytes = planes * pitch * dtype.itemsize
    most = _MOST_BAND_BYTES // row_bytes - halo
    if most < 1 or g.terms > _MOST_TERMS or dtype != float32:
        return None
    count = ceil_div(h.out_length, min(max(_BAND_BYTES // row_bytes, _LEAST_BAND_ROWS), most))
    rows, lanes = ceil_div(h.out_length, count), lanes_of(dtype)
    plane = (rows + halo) * pitch
    size = (ceil_div(planes * plane, lanes) + 2 * BLOCK_VECTORS) * lanes
    channels, count = (g.groups, g.in_channels, g.out_channels), ceil_div(h.out_length, rows)
    return Band(*channels, rows, count, down, across, halo, pitch, plane, size)


def _bands_per_task(g: Conv2dGeometry, band: Band) -> int:
    return ceil_div(_TASK_PRODUCTS, g.terms * g.out_channels * band.size // g.in_channels)


def convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    band: Band,
    epilogue: Fusion | None,
) -> None:
    bands, per_task = g.batch * g.groups * band.per_image, _bands_per_task(g, band)
    tensors = out, b.row_major(input), b.row_major(weight), bias or zero(out.dtype)
    pointers = *tensors, *fusion_arguments(b, epilogue, out)
    values = bias.layout.strides[0] if bias else 0, bands, per_task, *band, *g.height, *g.width
    function = convolve_bands[out.dtype]
    b.launch(function, ceil_div(bands, per_task), pointers, *values)


def weight_gradient(
    b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry, band: Band
) -> None:
    """A task sums a slice of the batch's bands, for some groups."""
    bands, per_task = g.batch * band.per_image, _bands_per_task(g, band)
    slices, task_groups = ceil_div(bands, per_task), max(per_task // bands, 1)
    outputs = out.layout.numel()
    sums = out if slices == 1 else b.temporary(out.dtype, (slices, outputs))
    pointers = sums, b.row_major(input), b.row_major(grad)
    values = bands, per_task, task_groups, *band, *g.height, *g.width
    b.launch(
        correlate_bands[out.dtype], slices * ceil_div(g.groups, task_groups), pointers, *values
    )
    if slices > 1:
        b.call("sum", reshaped(out, outputs), input=sums, dim=0)


@native
def _prepare_scratch(offsets: Offsets, packed: Pointer, band: Band, h: Axis, w: Axis) -> None:
    """Note where each term starts in the planes."""
    term = 0
    for channel in range(band.in_channels):
        for y in range(0, h.taps * h.dilation, h.dilation):
            planes = (channel * band.planes_down + y % h.stride) * band.planes_across
            for x in range(0, w.taps * w.dilation, w.dilation):
                start = y // h.stride * band.pitch + x // w.stride
                offsets[term] = (planes + x % w.stride) * band.plane + start
                term += 1
    # The last block reaches past a band, and stale subnormals there would slow it down.
    for i in range(0, band.size, lane_count(packed)):
        store(packed + i, filled(packed, 0))


@native
def _pack_band(
    packed: Pointer, images: Pointer, first_row: int, band: Band, h: Axis, w: Axis
) -> None:
    """A row's last vector spills into the next row, which is written after it."""
    zeros, lanes, to = filled(packed, 0), lane_count(packed), packed
    for channel in range(band.in_channels):
        for down in range(band.planes_down):
            for across in range(band.planes_across):
                y = first_row * h.stride + down - h.left
                for _ in range(band.rows + band.halo):
                    row = images + (channel * h.length + y) * w.length
                    length, i = w.length if 0 <= y < h.length else 0, 0
                    while i < band.pitch:
                        start = i * w.stride + across - w.left
                        store(to + i, load_padded(row, start, w.stride, length, zeros))
                        i += lanes
                    to, y = to + band.pitch, y + h.stride


@inlined
def _unstage(out: Pointer, staged: Pointer, rows: int, width: int, pitch: int) -> None:
    """Drop the columns between the rows. A row's last vector may spill into the next row."""
    lanes, end = lane_count(out), rows * width
    for row in range(rows):
        i = 0
        while i < width:
            at = row * width + i
            store_first(out + at, end - at, load(staged + (row * pitch + i)))
            i += lanes


@task_function()
def convolve_bands(
    task: int,
    offsets: Offsets,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    bias_step: int,
    bands: int,
    per_task: int,
    band: Band,
    h: Axis,
    w: Axis,
    epilogue: Variadic,
) -> None:
    packed = pointer_like(out, address_of(offsets + _MOST_TERMS))
    stage, terms = packed + band.size, band.in_channels * h.taps * w.taps
    stage_pitch = band.rows * band.pitch + 2 * BLOCK_VECTORS * lane_count(out)
    _prepare_scratch(offsets, packed, band, h, w)
    for number in range(task * per_task, min((task + 1) * per_task, bands)):
        image, first_row = number // band.per_image, number % band.per_image * band.rows
        rows, group = min(band.rows, h.out_length - first_row), image % band.groups
        images = input + image * band.in_channels * h.length * w.length
        _pack_band(packed, images, first_row, band, h, w)
        done = 0
        while done < band.out_channels:
            count = next_block_rows(band.out_channels - done)
            channel = group * band.out_channels + done
            weights = weight + channel * terms
            factors = (packed, offsets, weights, terms, terms, weights + count * terms)
            to = (stage, stage_pitch, bias + channel * bias_step, bias_step, False)
            multiply_rows(count, 0, (rows - 1) * band.pitch + w.out_length, factors, 0, to, ())
            for i in range(count):
                row = (image * band.out_channels + done + i) * h.out_length + first_row
                target = out + row * w.out_length
                _unstage(target, stage + i * stage_pitch, rows, w.out_length, band.pitch)
                apply_epilogue(epilogue, target, rows * w.out_length)
            done += count


@task_function()
def correlate_bands(
    task: int,
    offsets: Offsets,
    out: Pointer,
    input: Pointer,
    grad: Pointer,
    bands: int,
    per_task: int,
    task_groups: int,
    band: Band,
    h: Axis,
    w: Axis,
) -> None:
    packed = pointer_like(out, address_of(offsets + _MOST_TERMS))
    terms, splits = band.in_channels * h.taps * w.taps, -(-band.groups // task_groups)
    part, first_group = task // splits, task % splits * task_groups
    _prepare_scratch(offsets, packed, band, h, w)
    for group in range(first_group, min(first_group + task_groups, band.groups)):
        sums = out + (part * band.groups + group) * band.out_channels * terms
        for i in range(band.out_channels * terms):
            sums[i] = 0
        for number in range(part * per_task, min((part + 1) * per_task, bands)):
            image = number // band.per_image * band.groups + group
            first_row = number % band.per_image * band.rows
            images = input + image * band.in_channels * h.length * w.length
            _pack_band(packed, images, first_row, band, h, w)
            sizes = min(band.rows, h.out_length - first_row), w.out_length, band.pitch
            for channel in range(band.out_channels):
                row = (image * band.out_channels + channel) * h.out_length + first_row
                grads = grad + row * w.out_length
                _add_dots(sums + channel * terms, packed, offsets, terms, grads, sizes)


@native
def _add_dots(
    sums: Pointer,
    packed: Pointer,
    offsets: Offsets,
    terms: int,
    grad: Pointer,
    sizes: tuple[int, int, int],
) -> None:
    """Add to each term's sum the products of `grad` with what it reads, three terms at a time."""
    (rows, width, pitch), zeros, last = sizes, filled(sums, 0), terms - 1
    for term in range(0, terms, 3):
        a, b = packed + offsets[term], packed + offsets[min(term + 1, last)]
        c = packed + offsets[min(term + 2, last)]
        sum_a = sum_b = sum_c = zeros
        for i in range(0, width, lane_count(sums)):
            for row in range(rows):
                at, count = row * pitch + i, width - i
                factor = load_lanes(grad + (row * width + i), 0, count, zeros)
                sum_a = sum_a + factor * load_lanes(a + at, 0, count, zeros)
                sum_b = sum_b + factor * load_lanes(b + at, 0, count, zeros)
                sum_c = sum_c + factor * load_lanes(c + at, 0, count, zeros)
        totals = total(sum_a), total(sum_b), total(sum_c)
        for k in range(min(3, terms - term)):
            sums[term + k] += totals[k]
