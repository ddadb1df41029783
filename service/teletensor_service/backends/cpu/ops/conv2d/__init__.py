"""conv2d and its weight's gradient: choosing the algorithm."""

from teletensor.spec.dtypes import float32, float64
from teletensor.spec.ops import conv2d as ops
from teletensor.spec.ops.conv import ConvGeometry
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ....builder import Builder, reshaped, strided, zero
from ....fusion import Fusion
from ....launches import Tensor
from ....widening import in_wide_dtype
from ...native.pointers import lanes_of
from ..conv import conv1d
from ..registry import KERNELS
from . import dense, depthwise, planes, winograd

# With more output channels in a group, a weight's gradient is faster by the dense algorithm.
_MOST_DOTTED_CHANNELS = 3
_LEAST_POINTWISE_POSITIONS = 40
# With many weights and this many positions, conv1d would spend long packing short lines, while the
# dense algorithm reads them in place and has enough rows to pay for packing the weights.
_DENSE_POSITIONS, _MANY_WEIGHTS = range(96, 512), 2**17


@KERNELS.register(ops.conv2d, epilogue_dtypes=(float32, float64))
@in_wide_dtype
def conv2d(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None = None,
) -> None:
    g = g.without_unused_steps()
    if _is_pointwise(g, out):
        _convolve_pointwise(b, out, input, weight, bias, g, epilogue)
    elif rows := depthwise.rows_in_band(g, out.dtype):
        depthwise.convolve(b, out, input, weight, bias, g, rows, epilogue)
    elif g.out_channels <= lanes_of(out.dtype) and (band := planes.band_of(g, out.dtype)):
        planes.convolve(b, out, input, weight, bias, g, band, epilogue)
    elif out.dtype == float32 and winograd.pays(g):
        winograd.convolve(b, out, input, weight, bias, g, epilogue)
    else:
        dense.convolve(b, out, input, weight, bias, g, epilogue)


def _is_pointwise(g: Conv2dGeometry, out: Tensor) -> bool:
    """Whether it is best seen as a conv1d with one tap, whose vectors lie along the positions."""
    if g.positions in _DENSE_POSITIONS and g.in_channels * g.out_channels >= _MANY_WEIGHTS:
        return False
    reads_input_alone = all(e.taps == 1 and e.left == 0 and e.unread >= 0 for e in g.axes)
    return reads_input_alone and out.shape[-2] * out.shape[-1] >= _LEAST_POINTWISE_POSITIONS


def _convolve_pointwise(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    epilogue: Fusion | None,
) -> None:
    (h, w), (sample, channel, down, across) = g.axes, (0, *input.layout.strides)[-4:]
    dims = [(g.batch, sample), (g.groups * g.in_channels, channel)]
    dims += (h.out_length, down * h.stride), (w.out_length, across * w.stride)
    read, length = b.row_major(strided(input, dims)), h.out_length * w.out_length
    lines = reshaped(read, *read.shape[:2], length)
    kernel = strided(weight, [*zip(weight.shape[:3], weight.layout.strides, strict=False)])
    conv1d(b, out, lines, kernel, bias, ConvGeometry(*g[:4], length, length, 1, 1, 1, 0), epilogue)


@KERNELS.register(ops.conv2d_weight)
@in_wide_dtype
def conv2d_weight(b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry) -> None:
    g = g.without_unused_steps()
    if not g.batch:
        b.copy(out, zero(out.dtype))
    elif rows := depthwise.rows_in_band(g, out.dtype):
        depthwise.weight_gradient(b, out, input, grad, g, rows)
    elif g.out_channels <= _MOST_DOTTED_CHANNELS and (band := planes.band_of(g, out.dtype)):
        planes.weight_gradient(b, out, input, grad, g, band)
    else:
        dense.weight_gradient(b, out, input, grad, g)
