"""The dense algorithm's launches: conv2d and its weight's gradient as one implicit matrix product.

The left factor is the padded input, seen as a matrix of output positions by taps that is never laid
out. In conv2d, positions are the *rows* and taps are the *terms* that are summed over. In the
weight's gradient it is the other way round. The *columns* are always a group's output channels,
and lie along the vectors, so the image's size and the stride do not matter.
"""

import math

from teletensor.spec.dtypes import float32
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ....builder import Builder, reshaped, strided, zero
from ....dims import ceil_div
from ....fusion import Fusion
from ....launches import Tensor
from ....widening import wrapping_dtype
from ...iterator import fusion_arguments, map_elements
from ...native.pointers import lanes_of
from ..conv.lines import pitch_for
from .dense_tasks import (
    MOST_PASS_TERMS,
    MOST_TASK_ROWS,
    PANEL_VECTORS,
    DenseTiling,
    FactorStrides,
    ImplicitProduct,
    LoopNest,
    multiply_implicitly,
    pack_columns,
)

# Longer sums are cut into slices, which are separate tasks. The thread count has no say in that,
# so the bits are the same with any.
_MOST_UNSLICED_TERMS = 8192
# A result with at most this many elements has too few tiles for the threads, and gets more slices.
_FEW_OUTPUTS, _SLICES, _LEAST_SLICE_TERMS = 2**16, 16, 2048
_MOST_TASK_PANELS, _LEAST_TASK_ROWS = 4, 96
_LEAST_TASK_PRODUCTS, _MOST_TASK_PRODUCTS = 2**20, 2**26
_TASKS_PER_THREAD = 4

# The padded input, the right factor, and then its packed copy, the bias and the marks, if any.
Tensors = tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]


def convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> None:
    width = PANEL_VECTORS * lanes_of(out.dtype)
    size = g.groups * ceil_div(g.out_channels, width) * width * g.terms
    packed = b.packed(weight, size, _pack_weight, g.groups)
    convolve_padded(b, out, (_padded(b, input, g), weight, packed, bias, None), g, epilogue)


def convolve_padded(
    b: Builder, out: Tensor, tensors: Tensors, g: Conv2dGeometry, epilogue: Fusion | None
) -> None:
    padded, weight, _, bias, _ = tensors
    positions, taps, group_step = _walks(padded, g)
    bias_step = bias.layout.strides[0] if bias else 0
    p = ImplicitProduct(g.groups, g.positions, g.terms, g.out_channels, group_step, bias_step)
    plane, steps = g.height.out_length * g.width.out_length, FactorStrides(*weight.layout.strides)
    _multiply(b, out, tensors, p, positions, taps, steps, plane, epilogue)


def cell_size(g: Conv2dGeometry, threads: int) -> int:
    """The positions that one mark stands for, in float32."""
    p = ImplicitProduct(g.groups, g.positions, g.terms, g.out_channels, 0, 0)
    return _tiling(p, g.positions // g.batch, PANEL_VECTORS * lanes_of(float32), threads).rows


def weight_gradient(
    b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry
) -> None:
    input = _padded(b, input, g)
    positions, taps, group_step = _walks(input, g)
    p = ImplicitProduct(g.groups, g.terms, g.positions, g.out_channels, group_step, 0)
    sample, channel, down, across = (0, *grad.layout.strides)[-4:]
    steps = FactorStrides(channel, sample, down, across)
    _multiply(b, out, (input, grad, None, None, None), p, taps, positions, steps, p.rows, None)


def _read_part(input: Tensor, g: Conv2dGeometry) -> Tensor:
    """The part of the input that the windows cover, as `[batch, channels, height, width]`."""
    sample, channel, *steps = (0, *input.layout.strides)[-4:]
    dims, skipped = [(g.batch, sample), (g.groups * g.in_channels, channel)], 0
    for axis, step in zip(g.axes, steps, strict=True):
        first, end = max(-axis.left, 0), min(axis.length, axis.reach - axis.left)
        dims.append((max(end - first, 0), step))
        skipped += first * step
    return strided(input, dims, skipped)


def _with_zeros(b: Builder, read: Tensor, g: Conv2dGeometry, strides: Shape) -> Tensor:
    """A copy with its padding, in which a sample takes `strides[0]` elements."""
    storage = b.copy(b.temporary(read.dtype, (g.batch, strides[0])), zero(read.dtype)).storage
    start = max(g.height.left, 0) * strides[2] + max(g.width.left, 0) * strides[3]
    b.copy(View(read.dtype, Layout(read.shape, strides, start), storage), read)
    shape = *read.shape[:2], g.height.reach, g.width.reach
    return View(read.dtype, Layout(shape, strides), storage)


def _padded(b: Builder, input: Tensor, g: Conv2dGeometry) -> Tensor:
    """All that the windows read, as `[batch, channels, height, width]`."""
    read, height, width = _read_part(input, g), g.height.reach, g.width.reach
    if read.shape[2:] == (height, width):
        return read
    plane = pitch_for(height * width, input.dtype.itemsize)
    return _with_zeros(b, read, g, (read.shape[1] * plane, plane, width, 1))


def padded_channels_last(b: Builder, input: Tensor, g: Conv2dGeometry) -> Tensor:
    """As `_padded`, with each position's channels side by side, and zeros up to a whole vector."""
    read, lanes = _read_part(input, g), lanes_of(input.dtype)
    position = ceil_div(read.shape[1], lanes) * lanes
    row = pitch_for(g.width.reach * position, input.dtype.itemsize)
    return _with_zeros(b, read, g, (g.height.reach * row, 1, row, position))


def _walks(padded: Tensor, g: Conv2dGeometry) -> tuple[LoopNest, LoopNest, int]:
    """The walks over a group's positions and over its taps, and the step to the next group."""
    (sample, channel, down, across), (h, w) = padded.layout.strides, g.axes
    positions = LoopNest(h.out_length, w.out_length, sample, down * h.stride, across * w.stride)
    taps = LoopNest(h.taps, w.taps, channel, down * h.dilation, across * w.dilation)
    return positions, taps, g.in_channels * channel if g.groups > 1 else 0


def _pack_weight(b: Builder, packed: Tensor, weight: Tensor, groups: int) -> None:
    """For each panel of output channels in turn, all its terms."""
    channels, _, height, width = weight.shape
    columns, terms = channels // groups, math.prod(weight.shape[1:])
    panels = groups * ceil_div(columns, PANEL_VECTORS * lanes_of(weight.dtype))
    function, values = pack_columns[wrapping_dtype(weight.dtype)], (columns, terms, height, width)
    tasks = panels * ceil_div(terms, _MOST_UNSLICED_TERMS)
    b.launch(
        function, tasks, (packed, weight), *values, _MOST_UNSLICED_TERMS, *weight.layout.strides
    )


def _multiply(
    b: Builder,
    out: Tensor,
    tensors: Tensors,
    p: ImplicitProduct,
    rows: LoopNest,
    terms: LoopNest,
    steps: FactorStrides,
    run: int,
    epilogue: Fusion | None,
) -> None:
    """`out` is `[rows / run, groups, columns, run]`."""
    outputs = out.layout.numel()
    t = _tiling(p, run, PANEL_VECTORS * lanes_of(out.dtype), b.target.processors)
    slices = ceil_div(p.terms, t.slice_terms)
    sums = out if slices == 1 else b.temporary(out.dtype, (slices, outputs))
    tasks = slices * p.groups * ceil_div(p.rows, t.rows) * ceil_div(p.columns, t.columns)
    pointers = sums, *tensors, *fusion_arguments(b, epilogue if slices == 1 else None, out)
    function = multiply_implicitly[wrapping_dtype(out.dtype)]
    b.launch(function, tasks, pointers, *p, *rows, *terms, *steps, *t)
    if slices > 1:
        b.call("sum", reshaped(out, outputs), input=sums, dim=0)
        if epilogue is not None:
            map_elements(b, out, epilogue)


def evened(count: int, most: int) -> int:
    """The size of the fewest, most equal parts that have at most `most`."""
    return ceil_div(count, ceil_div(count, most))


def _tiling(p: ImplicitProduct, run: int, width: int, threads: int) -> DenseTiling:
    slice_terms = evened(p.terms, _MOST_UNSLICED_TERMS)
    if slice_terms < p.terms and p.groups * p.rows * p.columns <= _FEW_OUTPUTS:
        slice_terms = min(slice_terms, max(ceil_div(p.terms, _SLICES), _LEAST_SLICE_TERMS))
    products = p.groups * p.rows * p.terms * p.columns
    share = products // (_TASKS_PER_THREAD * threads) if threads > 1 else products
    most_sums = min(max(share, _LEAST_TASK_PRODUCTS), _MOST_TASK_PRODUCTS) // slice_terms
    # Each further tile of rows packs the columns again, so the columns are split first.
    most_rows = min(max(most_sums // width, _LEAST_TASK_ROWS), MOST_TASK_ROWS)
    rows = evened(p.rows // run, most_rows // run) * run if run <= most_rows else 0
    rows = rows or evened(p.rows, most_rows)
    most_panels = min(max(most_sums // (rows * width), 1), _MOST_TASK_PANELS)
    columns = evened(ceil_div(p.columns, width), most_panels) * width
    return DenseTiling(rows, columns, slice_terms, evened(slice_terms, MOST_PASS_TERMS), run)
