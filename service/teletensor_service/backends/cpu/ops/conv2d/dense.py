"""The dense algorithm's launches: conv2d and its weight's gradient as one implicit matrix product.

The left factor is the padded input, seen as a matrix of output positions by taps that is never laid
out. In conv2d, positions are the *rows* and taps are the *terms* that are summed over. In the
weight's gradient it is the other way round. The *columns* are always a group's output channels,
and lie along the vectors, so the image's size and the stride do not matter.
"""

import math

from teletensor.spec.layout import Layout, View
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
    Product,
    Steps,
    Tiling,
    Walk,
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


def convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> None:
    input = _padded(b, input, g)
    positions, taps, group_step = _walks(input, g)
    bias_step = bias.layout.strides[0] if bias else 0
    p = Product(g.groups, g.positions, g.terms, g.out_channels, group_step, bias_step)
    plane, steps = g.height.out_length * g.width.out_length, Steps(*weight.layout.strides)
    width = PANEL_VECTORS * lanes_of(out.dtype)
    size = p.groups * ceil_div(p.columns, width) * width * p.terms
    packed = b.packed(weight, size, _pack_weight, p.groups)
    _multiply(b, out, (input, weight, packed, bias), p, positions, taps, steps, plane, epilogue)


def weight_gradient(
    b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry
) -> None:
    input = _padded(b, input, g)
    positions, taps, group_step = _walks(input, g)
    p = Product(g.groups, g.terms, g.positions, g.out_channels, group_step, 0)
    sample, channel, down, across = (0, *grad.layout.strides)[-4:]
    steps = Steps(channel, sample, down, across)
    _multiply(b, out, (input, grad, None, None), p, taps, positions, steps, p.rows, None)


def _padded(b: Builder, input: Tensor, g: Conv2dGeometry) -> Tensor:
    """All that the windows read, as `[batch, channels, height, width]`."""
    sample, channel, down, across = (0, *input.layout.strides)[-4:]
    lead, reaches = (g.batch, g.groups * g.in_channels), [each.reach for each in g.axes]
    # The part of the input that is read: its start there, its start in the padding, and its size.
    firsts, befores = [max(-e.left, 0) for e in g.axes], [max(e.left, 0) for e in g.axes]
    sizes = [
        max(min(axis.length - first, axis.reach - before), 0)
        for axis, first, before in zip(g.axes, firsts, befores, strict=True)
    ]
    dims = zip((*lead, *sizes), (sample, channel, down, across), strict=True)
    read = strided(input, [*dims], firsts[0] * down + firsts[1] * across)
    if sizes == reaches:
        return read
    pitch = pitch_for(math.prod(reaches), input.dtype.itemsize)
    storage = b.copy(b.temporary(input.dtype, (*lead, pitch)), zero(input.dtype)).storage
    strides = lead[1] * pitch, pitch, reaches[1], 1
    inside = Layout(read.shape, strides, befores[0] * reaches[1] + befores[1])
    b.copy(View(input.dtype, inside, storage), read)
    return View(input.dtype, Layout((*lead, *reaches), strides), storage)


def _walks(padded: Tensor, g: Conv2dGeometry) -> tuple[Walk, Walk, int]:
    """The walks over a group's positions and over its taps, and the step to the next group."""
    (sample, channel, down, across), (h, w) = padded.layout.strides, g.axes
    positions = Walk(h.out_length, w.out_length, sample, down * h.stride, across * w.stride)
    taps = Walk(h.taps, w.taps, channel, down * h.dilation, across * w.dilation)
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
    factors: tuple[Tensor | None, ...],
    p: Product,
    rows: Walk,
    terms: Walk,
    steps: Steps,
    run: int,
    epilogue: Fusion | None,
) -> None:
    """`out` is `[rows / run, groups, columns, run]`."""
    outputs = out.layout.numel()
    t = _tiling(p, run, PANEL_VECTORS * lanes_of(out.dtype), b.target.processors)
    slices = ceil_div(p.terms, t.slice_terms)
    sums = out if slices == 1 else b.temporary(out.dtype, (slices, outputs))
    tasks = slices * p.groups * ceil_div(p.rows, t.rows) * ceil_div(p.columns, t.columns)
    pointers = sums, *factors, *fusion_arguments(b, epilogue if slices == 1 else None, out)
    function = multiply_implicitly[wrapping_dtype(out.dtype)]
    b.launch(function, tasks, pointers, *p, *rows, *terms, *steps, *t)
    if slices > 1:
        b.call("sum", reshaped(out, outputs), input=sums, dim=0)
        if epilogue is not None:
            map_elements(b, out, epilogue)


def _evened(count: int, most: int) -> int:
    """The size of the fewest, most equal parts that have at most `most`."""
    return ceil_div(count, ceil_div(count, most))


def _tiling(p: Product, run: int, width: int, threads: int) -> Tiling:
    slice_terms = _evened(p.terms, _MOST_UNSLICED_TERMS)
    if slice_terms < p.terms and p.groups * p.rows * p.columns <= _FEW_OUTPUTS:
        slice_terms = min(slice_terms, max(ceil_div(p.terms, _SLICES), _LEAST_SLICE_TERMS))
    products = p.groups * p.rows * p.terms * p.columns
    share = products // (_TASKS_PER_THREAD * threads) if threads > 1 else products
    most_sums = min(max(share, _LEAST_TASK_PRODUCTS), _MOST_TASK_PRODUCTS) // slice_terms
    # Each further tile of rows packs the columns again, so the columns are split first.
    most_rows = min(max(most_sums // width, _LEAST_TASK_ROWS), MOST_TASK_ROWS)
    rows = _evened(p.rows // run, most_rows // run) * run if run <= most_rows else 0
    rows = rows or _evened(p.rows, most_rows)
    most_panels = min(max(most_sums // (rows * width), 1), _MOST_TASK_PANELS)
    columns = _evened(ceil_div(p.columns, width), most_panels) * width
    return Tiling(rows, columns, slice_terms, _evened(slice_terms, MOST_PASS_TERMS), run)
