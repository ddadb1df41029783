"""The launches of conv2d and its weight's gradient. conv2d.cu explains the rows and the terms."""

from typing import NamedTuple

from teletensor.spec.dtypes import NUMBERS
from teletensor.spec.ops import conv2d as ops
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ...builder import Builder, zero
from ...dims import ceil_div
from ...fusion import Fusion
from ...launches import Tensor
from ...widening import in_wide_dtype, wrapping_dtype
from ..compiler import FAST_DTYPES
from ..functions import Function, programs
from ..structs import divisor, struct
from .convolutions import choose_convolution, path_names
from .matmul import sum_partials
from .registry import KERNELS

_PROGRAMS = programs("conv2d.cu", NUMBERS, wrapping_dtype, for_float32=())
_THREADS, _TILE_ROWS, _TILE_COLUMNS = 256, 128, 64
_MOST_DIRECT_COLUMNS = 4
# A longer float32 sum would drift toward the error that the ops promise to stay within.
_MOST_SLICE_TERMS = 2**14
# Shorter slices only serve to fill the GPU.
_LEAST_SLICE_TERMS, _BLOCKS_PER_PROCESSOR = 128, 4


class _Walk(NamedTuple):
    """As in conv2d.cu, and with the number of all its steps."""

    steps: int
    height: int
    width: int
    outer_step: int
    down: int
    across: int

    def fields(self) -> tuple[object, ...]:
        return divisor(self.height), divisor(self.width), *self[3:]


def _strides(images: Tensor) -> tuple[int, ...]:
    """To the next sample, channel, row and column. An empty tensor may have any."""
    return (0, *images.layout.strides)[-4:] if 0 not in images.shape else (0, 0, 0, 0)


def _walks(input: Tensor, g: Conv2dGeometry) -> tuple[_Walk, _Walk]:
    """Over the positions, and over the taps."""
    (sample, channel, _, _), (h, w) = _strides(input), g.without_unused_steps().axes
    return (
        _Walk(g.positions, h.out_length, w.out_length, sample, h.stride, w.stride),
        _Walk(g.terms, h.taps, w.taps, channel, h.dilation, w.dilation),
    )


@KERNELS.register(ops.conv2d, algorithms=path_names, epilogue_dtypes=FAST_DTYPES)
def conv2d(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None = None,
) -> None:
    operands = input, weight, bias
    choose_convolution(
        b, "conv2d", out, operands, g, epilogue, lambda b: _plain(b, out, *operands, g)
    )


@in_wide_dtype
def _plain(
    b: Builder, out: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None, g: Conv2dGeometry
) -> None:
    (positions, taps), plane = _walks(input, g), g.height.out_length * g.width.out_length
    _multiply(b, out, (input, weight, bias), weight.layout.strides, g, positions, taps, plane)


@KERNELS.register(ops.conv2d_weight)
@in_wide_dtype
def conv2d_weight(b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry) -> None:
    if not g.batch:
        b.copy(out, zero(out.dtype))
        return
    (positions, taps), (sample, channel, *within) = _walks(input, g), _strides(grad)
    _multiply(b, out, (input, grad, None), (channel, sample, *within), g, taps, positions, g.terms)


def _multiply(
    b: Builder,
    out: Tensor,
    factors: tuple[Tensor, Tensor, Tensor | None],
    right_steps: tuple[int, ...],
    g: Conv2dGeometry,
    rows: _Walk,
    terms: _Walk,
    run: int,
) -> None:
    (input, _, bias), outputs, columns = factors, out.layout.numel(), g.out_channels
    is_direct = columns <= _MOST_DIRECT_COLUMNS
    tiles = ceil_div(rows.steps, _TILE_ROWS), ceil_div(columns, _TILE_COLUMNS)
    threads = outputs if is_direct else g.groups * tiles[0] * tiles[1] * _THREADS
    filling = ceil_div(_BLOCKS_PER_PROCESSOR * b.target.processors * _THREADS, threads)
    slice_terms = min(max(ceil_div(terms.steps, filling), _LEAST_SLICE_TERMS), _MOST_SLICE_TERMS)
    slices, (_, channel, down, across) = ceil_div(terms.steps, slice_terms), _strides(input)
    product = struct(
        (rows.fields(), terms.fields(), divisor(g.groups), divisor(run)),
        (rows.steps, terms.steps, columns, slice_terms, outputs),
        (g.height.length, g.width.length, g.height.left, g.width.left),
        (g.in_channels * channel if g.groups > 1 else 0, down, across),
        (right_steps, bias.layout.strides[0] if bias else 0),
    )
    program = _PROGRAMS[out.dtype]
    sums = out if slices == 1 else b.temporary(out.dtype, (slices, outputs))
    function = Function(program, "direct" if is_direct else "tiled", _THREADS)
    divisors = [struct(divisor(each)) for each in ((outputs, columns) if is_direct else tiles)]
    grid = (ceil_div(slices * threads, _THREADS),)
    b.launch(function, grid, (sums, *factors), product, *divisors)
    if slices > 1:
        sum_partials(b, program, out, sums)
