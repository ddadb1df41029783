"""conv2d and its weight's gradient: choosing the algorithm."""

from teletensor.spec.dtypes import float32, float64
from teletensor.spec.ops import conv2d as ops
from teletensor.spec.ops.conv2d import Conv2dGeometry

from ....builder import Builder, zero
from ....fusion import Fusion
from ....launches import Tensor
from ....widening import in_wide_dtype
from ...native.pointers import lanes_of
from ..registry import KERNELS
from . import dense, planes

# With more output channels in a group, a weight's gradient is faster by the dense algorithm.
_MOST_DOTTED_CHANNELS = 3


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
    if g.out_channels <= lanes_of(out.dtype) and (band := planes.band_of(g, out.dtype)):
        planes.convolve(b, out, input, weight, bias, g, band, epilogue)
    else:
        dense.convolve(b, out, input, weight, bias, g, epilogue)


@KERNELS.register(ops.conv2d_weight)
@in_wide_dtype
def conv2d_weight(b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: Conv2dGeometry) -> None:
    g = g.without_unused_steps()
    if not g.batch:
        b.copy(out, zero(out.dtype))
    elif g.out_channels <= _MOST_DOTTED_CHANNELS and (band := planes.band_of(g, out.dtype)):
        planes.weight_gradient(b, out, input, grad, g, band)
    else:
        dense.weight_gradient(b, out, input, grad, g)
