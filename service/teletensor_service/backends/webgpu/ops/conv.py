"""conv1d and conv2d, as matrix products that read the input's windows where they lie."""

from teletensor.spec.ops import conv as conv1d_ops
from teletensor.spec.ops import conv2d as conv2d_ops
from teletensor.spec.ops.conv import ConvGeometry
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.windows import Axis

from ...builder import Builder
from ...launches import Tensor
from ..elements import VALUE_TYPES
from ..shaders import check_count, wgsl
from .products import ALGORITHMS, Product, multiply, signed
from .registry import KERNELS

_FLAT = Axis(length=1, out_length=1, taps=1, stride=1, dilation=1, left=0)


@KERNELS.register(conv1d_ops.conv1d, algorithms=lambda dtype: ALGORITHMS)
def conv1d(
    b: Builder, out: Tensor, input: Tensor, kernel: Tensor, bias: Tensor | None, g: ConvGeometry
) -> None:
    width = Axis(g.length, g.out_length, g.taps, g.stride, g.dilation, g.left)
    sample, channel, step = (0, *input.layout.strides)[-3:]
    geometry = Conv2dGeometry(g.batch, g.groups, g.in_channels, g.out_channels, _FLAT, width)
    _convolve(b, out, input, (sample, channel, 0, step), kernel, bias, geometry)


@KERNELS.register(conv2d_ops.conv2d, algorithms=lambda dtype: ALGORITHMS)
def conv2d(
    b: Builder, out: Tensor, input: Tensor, kernel: Tensor, bias: Tensor | None, g: Conv2dGeometry
) -> None:
    _convolve(b, out, input, (0, *input.layout.strides)[-4:], kernel, bias, g)


def _convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    input_strides: tuple[int, ...],
    kernel: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
) -> None:
    sample, channel, y_step, x_step = input_strides
    given = {"left": b.row_major(kernel), "right": input, "bias": bias}
    bias_step, kind = bias.layout.strides[0] if bias else 0, VALUE_TYPES[signed(out).dtype]
    product = Product(
        operands=wgsl("conv", T=kind, has_height=str(g.height != _FLAT).lower()),
        reads={name: signed(each) for name, each in given.items() if each},
        values={"channel_step": channel}
        | _axis("y", g.height, y_step)
        | _axis("x", g.width, x_step),
        batch=(g.batch, g.groups),
        strides={
            "left": (0, g.out_channels * g.terms),
            "right": (sample, g.in_channels * channel),
            "bias": (0, g.out_channels * bias_step),
        },
        height=g.out_channels,
        width=g.height.out_length * g.width.out_length,
        terms=g.terms,
        is_left_along_terms=True,
        is_right_along_terms=False,
        bias_steps=(bias_step, 0),
    )
    multiply(b, out, product)


def _axis(name: str, axis: Axis, step: int) -> dict[str, int]:
    reach = (axis.out_length - 1) * axis.stride + (axis.taps - 1) * axis.dilation
    check_count(max(reach, axis.left))
    values = {
        "length": axis.length,
        "outputs": axis.out_length,
        "taps": axis.taps,
        "stride": axis.stride,
        "dilation": axis.dilation,
        "padding": axis.left,
        "step": step,
    }
    return {f"{name}_{field}": value for field, value in values.items()}
