"""Convolution of images.

conv2d, its transpose and its weight's gradient are each other's gradients. All three have the
geometry of the plain convolution as their `params`.
"""

import math
from typing import Annotated, Any, NamedTuple

from ..declare.kinds import (
    Count,
    Dims,
    Operand,
    check_same_dtype,
)
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, NUMBERS
from ..errors import ArgumentError, ShapeError
from ..layout import Shape, check_shape
from ..value import Value
from ..windows import Axis, PerDim, check_padded_length, padding_kind, per_dim

_PADDING = padding_kind(
    ("valid", "same"), (1, 2, 4), "[height, width] or [top, bottom, left, right]"
)
# However few channels and positions a group has, each of its weights may fill a register block.
_BLOCK_CHANNELS, _BLOCK_POSITIONS = 16, 8
_IMAGE = [[[1, 2, 3], [4, 5, 6]]]


class Conv2dGeometry(NamedTuple):
    """A convolution with everything resolved. Channels are counted in one group."""

    batch: int
    groups: int
    in_channels: int
    out_channels: int
    height: Axis
    width: Axis

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.height, self.width

    @property
    def terms(self) -> int:
        """The products in each element of the result."""
        return self.in_channels * self.height.taps * self.width.taps

    @property
    def positions(self) -> int:
        """The elements of the result in each channel, over the whole batch."""
        return self.batch * self.height.out_length * self.width.out_length

    def without_unused_steps(self) -> "Conv2dGeometry":
        height, width = (each.without_unused_steps() for each in self.axes)
        return self._replace(height=height, width=width)


Padding = Annotated[int | str | Shape, _PADDING]


@op(example={"input": _IMAGE, "weight": [[[[1, 10], [100, 1000]]]]}, dtypes=NUMBERS)
def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerDim = 1,
    padding: Padding = 0,
    dilation: PerDim = 1,
    groups: Count = 1,
) -> Result:
    """Cross-correlate images with `weight`.

    `input` is `[batch, c_in, height, width]`, or that without `batch`. `weight` is
    `[c_out, c_in / groups, k_height, k_width]` and `bias` is `[c_out]`. All share one dtype;
    integers wrap. `stride`, `padding` and `dilation` are one number or `[height, width]`. `padding`
    adds zeros, and may also be `[top, bottom, left, right]`, `"valid"` or `"same"` (extra at the
    end; stride 1 only). A NaN or an infinity reaches exactly the outputs whose taps read it.
    """
    check_same_dtype(input=input, weight=weight, bias=bias)
    g = _geometry(input.shape, weight.shape, stride, padding, dilation, groups)
    _check_bias(bias, weight.shape[0])
    return _result(input, _out_shape(input, g), g, g.terms)


@op(example={"input": _IMAGE, "weight": [[[[1, 10]]]], "stride": [1, 2]}, dtypes=NUMBERS)
def conv_transpose2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: PerDim = 1,
    padding: Padding = 0,
    output_padding: PerDim = 0,
    groups: Count = 1,
    dilation: PerDim = 1,
) -> Result:
    """The transpose of `conv2d`, which is the gradient for its input.

    `weight` is `[c_in, c_out / groups, k_height, k_width]`. `padding` is as conv2d's, and is cut
    off the result. `output_padding`, which is below `stride` or `dilation`, lengthens its ends. A
    NaN or an infinity in `weight` also meets zeros beyond the edges of `input`, which gives NaN.
    """
    check_same_dtype(input=input, weight=weight, bias=bias)
    got = f"got input {list(input.shape)}, weight {list(weight.shape)}"
    if input.ndim not in (3, 4) or weight.ndim != 4 or 0 in (*weight.shape, *input.shape[-2:]):
        raise ShapeError(
            "expected [batch, c_in, height, width] and [c_in, c_out / groups, k_height, k_width], "
            f"of which only batch may be 0; {got}"
        )
    c_in, group_out, *taps = weight.shape
    if c_in != input.shape[-3] or c_in % groups:
        raise ShapeError(f"both need the same c_in, which groups={groups} must divide; {got}")
    _check_bias(bias, group_out * groups)
    axes, extras = [], per_dim("output_padding", output_padding, 2, least=0)
    for (axis, right), short, extra in zip(
        _unsized_axes(taps, stride, padding, dilation), input.shape[-2:], extras, strict=True
    ):
        if extra >= max(axis.stride, axis.dilation):
            raise ArgumentError(f"output_padding must be below stride or dilation; got {extra}")
        check_padded_length(padded := axis._replace(out_length=short).reach + extra)
        if padded < axis.left + right:
            raise ShapeError(f"the padding is longer than the result, which is {padded}; {got}")
        axes.append(axis._replace(length=padded - axis.left - right, out_length=short))
    lead = input.shape[:-3]
    g = Conv2dGeometry(math.prod(lead), groups, group_out, c_in // groups, *axes)
    # A backend may compute up to a window's span beyond each edge, and pad the input to match.
    spans = [each.length + 2 * (each.window - 1) * (each.stride > 1) for each in axes]
    read = [(span + each.window) // each.stride + 1 for span, each in zip(spans, axes, strict=True)]
    interim = g.batch * max(groups * group_out * math.prod(spans), c_in * math.prod(read))
    least = g.batch * math.prod(read) * weight.layout.numel()
    shape = (*lead, groups * group_out, g.height.length, g.width.length)
    depth = g.out_channels * math.prod(taps) // (g.height.stride * g.width.stride) + 1
    return Result(input.dtype, shape, g, depth, interim=interim, least_work=least)


@op(
    example={"input": _IMAGE, "weight_size": [1, 1, 2, 2], "grad_output": [[[1, 10]]]},
    dtypes=FLOATS,
)
def conv2d_weight(
    input: Operand,
    weight_size: Dims,
    grad_output: Operand,
    stride: PerDim = 1,
    padding: Padding = 0,
    dilation: PerDim = 1,
    groups: Count = 1,
) -> Result:
    """The gradient for a `conv2d` weight of `weight_size`, from that of the result."""
    check_same_dtype(input=input, grad_output=grad_output)
    check_shape(weight_size)
    g = _geometry(input.shape, weight_size, stride, padding, dilation, groups)
    if grad_output.shape != (shape := _out_shape(input, g)):
        raise ShapeError(f"grad_output must be {list(shape)}; got {list(grad_output.shape)}")
    return _result(input, weight_size, g, g.positions + 1)


def _out_shape(input: Operand, g: Conv2dGeometry) -> Shape:
    return (*input.shape[:-3], g.groups * g.out_channels, g.height.out_length, g.width.out_length)


def _result(input: Operand, shape: Shape, g: Conv2dGeometry, depth: int) -> Result:
    """A backend may lay the padded input out."""
    padded = g.batch * g.groups * g.in_channels * g.height.reach * g.width.reach
    block = max(g.out_channels, _BLOCK_CHANNELS) * max(g.positions, _BLOCK_POSITIONS)
    least = g.batch and g.groups * g.terms * block
    return Result(input.dtype, shape, g, depth, interim=padded, least_work=least)


def _check_bias(bias: Operand | None, channels: int) -> None:
    if bias is not None and bias.shape != (channels,):
        raise ShapeError(
            f"bias must be [{channels}], one for each output channel; got {list(bias.shape)}"
        )


def _geometry(
    input: Shape, weight: Shape, stride: PerDim, padding: Padding, dilation: PerDim, groups: int
) -> Conv2dGeometry:
    got = f"got input {list(input)}, weight {list(weight)}"
    if problem := _shape_problem(input, weight, groups):
        raise ShapeError(f"{problem}; {got}")
    (c_out, group_in, *taps), axes = weight, []
    unsized = _unsized_axes(taps, stride, padding, dilation)
    for (axis, right), length in zip(unsized, input[-2:], strict=True):
        check_padded_length(padded := axis.left + length + right)
        if padded < axis.window:
            raise ShapeError(
                f"the weight spans {axis.window} elements but the padded input has only {padded}; "
                f"{got}"
            )
        out_length = (padded - axis.window) // axis.stride + 1
        axes.append(axis._replace(length=length, out_length=out_length))
    return Conv2dGeometry(math.prod(input[:-3]), groups, group_in, c_out // groups, *axes)


def _shape_problem(input: Shape, weight: Shape, groups: int) -> str | None:
    if len(input) not in (3, 4):
        return "input must be [batch, c_in, height, width] or [c_in, height, width]"
    if len(weight) != 4:
        return "weight must be [c_out, c_in / groups, k_height, k_width]"
    c_in, (c_out, group_in, _, _) = input[-3], weight
    if c_in == 0 or 0 in weight:
        return "channels and the weight's sizes must be at least 1"
    if c_in % groups or c_out % groups:
        return f"groups={groups} must divide the {c_in} input and the {c_out} output channels"
    if c_in != group_in * groups:
        return f"input has {c_in} channels but weight expects {group_in * groups}"
    return None


def _unsized_axes(
    taps: list[int], stride: PerDim, padding: Padding, dilation: PerDim
) -> list[tuple[Axis, int]]:
    """Each axis, with lengths of zero, and the padding after it."""
    strides, dilations = per_dim("stride", stride, 2), per_dim("dilation", dilation, 2)
    axes = [Axis(0, 0, *each, 0) for each in zip(taps, strides, dilations, strict=True)]
    if padding == "same":
        if strides != (1, 1):
            raise ArgumentError(f"padding 'same' needs stride 1; got {list(strides)}")
        return [(each._replace(left=(each.window - 1) // 2), each.window // 2) for each in axes]
    given = padding if isinstance(padding, tuple) else (0 if isinstance(padding, str) else padding,)
    top, bottom, left, right = (each for each in given for _ in range(4 // len(given)))
    return [(axes[0]._replace(left=top), bottom), (axes[1]._replace(left=left), right)]


def _options(g: Conv2dGeometry) -> dict[str, Any]:
    return {
        "stride": [each.stride for each in g.axes],
        "padding": [side for each in g.axes for side in (each.left, max(-each.unread, 0))],
        "dilation": [each.dilation for each in g.axes],
        "groups": g.groups,
    }


@conv2d.gradient("input")
def _conv_input(grad: Value, weight: Value, params: Conv2dGeometry) -> Value:
    tails = [max(each.unread, 0) for each in params.axes]
    return grad.conv_transpose2d(weight, output_padding=tails, **_options(params))


@conv2d.gradient("weight")
def _conv_weight(grad: Value, input: Value, params: Conv2dGeometry) -> Value:
    # A transpose's `output_padding` can leave a tail that is long enough for a further window.
    height, width = (
        max(each.length - max(each.unread, 0) // each.stride * each.stride, 0)
        for each in params.axes
    )
    channels = params.groups * params.out_channels, params.in_channels
    shape = *channels, params.height.taps, params.width.taps
    return input[..., :height, :width].conv2d_weight(shape, grad, **_options(params))


@conv2d.gradient("bias")
@conv_transpose2d.gradient("bias")
def _bias(grad: Value) -> Value:
    return grad.sum([-2, -1])


@conv_transpose2d.gradient("input")
def _transpose_input(grad: Value, weight: Value, params: Conv2dGeometry) -> Value:
    height, width = (each.out_length for each in params.axes)
    return grad.conv2d(weight, **_options(params))[..., :height, :width]


@conv_transpose2d.gradient("weight")
def _transpose_weight(grad: Value, input: Value, params: Conv2dGeometry) -> Value:
    return _conv_weight(input, grad, params)


@conv2d_weight.gradient("input")
def _weight_input(grad: Value, grad_output: Value, params: Conv2dGeometry) -> Value:
    return _conv_input(grad_output, grad, params)


@conv2d_weight.gradient("grad_output")
def _weight_grad_output(grad: Value, input: Value, params: Conv2dGeometry) -> Value:
    return _transpose_input(input, grad, params)
