"""The launches of conv1d."""

from teletensor.spec.dtypes import NUMBERS, DType, is_float, uint32
from teletensor.spec.ops import conv as ops
from teletensor.spec.ops.conv import ConvGeometry
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.windows import Axis

from ....builder import Builder, strided
from ....dims import BITS
from ....fusion import Fusion
from ....launches import Tensor
from ...compiler import FAST_DTYPES
from ...functions import Function, programs
from ..convolutions import choose_convolution, path_names
from ..matmul import sum_partials
from ..registry import KERNELS
from ..tensor_cores import NO_AXIS
from .algorithms import ALGORITHMS, GENERAL, ConvStrides, choose_launch

# Sums that wrap have the same bits, signed or not.
_PROGRAMS = programs(
    "conv.cu", NUMBERS, lambda each: each if is_float(each) else BITS[each.itemsize]
)


def _algorithms(dtype: DType) -> tuple[str, ...]:
    return ALGORITHMS if dtype in FAST_DTYPES else GENERAL


@KERNELS.register(
    ops.conv1d,
    algorithms=lambda dtype: _algorithms(dtype) + path_names(dtype),
    epilogue_dtypes=FAST_DTYPES,
)
def conv1d(
    b: Builder,
    out: Tensor,
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    g: ConvGeometry,
    epilogue: Fusion | None = None,
) -> None:
    axis = Axis(g.length, g.out_length, g.taps, g.stride, g.dilation, g.left)
    as_images = Conv2dGeometry(g.batch, g.groups, g.in_channels, g.out_channels, NO_AXIS, axis)
    images = _as_one_row(input), _as_one_row(kernel), bias
    choose_convolution(
        b,
        "conv1d",
        out,
        images,
        as_images,
        epilogue,
        lambda b: _plain(b, out, input, kernel, bias, g),
    )


def _as_one_row(tensor: Tensor) -> Tensor:
    *outer, along = zip(tensor.shape, tensor.layout.strides, strict=True)
    return strided(tensor, [*outer, (1, 0), along])


def _plain(
    b: Builder, out: Tensor, input: Tensor, kernel: Tensor, bias: Tensor | None, g: ConvGeometry
) -> None:
    program, kernel = _PROGRAMS[out.dtype], b.row_major(kernel)
    # An empty input may have any strides.
    sample, channel, element = (0, *input.layout.strides)[-3:] if g.length else (0, 0, 0)
    steps = ConvStrides(sample, channel, element, bias.layout.strides[0] if bias else 0)
    chosen = choose_launch(g, steps, b.target.narrowed(_algorithms(out.dtype)), b.target.processors)
    outputs, partials = out.layout.numel(), None
    if chosen.slices > 1 or len(chosen.launch_terms) > 1:
        sum_bits = BITS[max(out.dtype.itemsize, uint32.itemsize)]
        partials = b.temporary(sum_bits, (chosen.slices, outputs))
    function = Function(program, chosen.algorithm, chosen.threads)
    grid, pointers = (chosen.blocks, chosen.slices), (out, partials, input, kernel, bias)
    for first in chosen.launch_terms:
        b.launch(function, grid, pointers, chosen.conv, chosen.grid, first)
    if partials:
        sum_partials(b, program, out, partials)
