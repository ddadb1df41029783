"""Convolution.

conv1d, its transpose and its kernel's gradient are each other's gradients. All three have the
geometry of the plain convolution as their `params`.
"""

import math
from typing import Annotated, Any, NamedTuple

from ..declare.kinds import (
    Count,
    Dims,
    Operand,
    Step,
    check_same_dtype,
    count_or_list_of_one,
)
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, NUMBERS
from ..errors import ArgumentError, ShapeError
from ..layout import Layout, Shape, View, check_shape
from ..value import Value
from ..windows import padding_kind

_PADDING = padding_kind(("valid", "same", "causal"), (1, 2), "[n] or [left, right]")
# The work of starting one (channel, tap) on one sample, however short the sample is.
_START_WORK = 16
# Each (channel, tap) past this count is charged one register block, even for a short input.
_FEW_LINES, _BLOCK_BYTES = 2**14, 4096


class ConvGeometry(NamedTuple):
    """A convolution with everything resolved. Channels are counted in one group."""

    batch: int
    groups: int
    in_channels: int
    out_channels: int
    length: int
    out_length: int
    taps: int
    stride: int
    dilation: int
    # The number of zeros before the input. Those after it show only in `out_length`.
    left: int


Padding = Annotated[int | str | Shape, _PADDING]


@op(
    example={"input": [[1, 2, 3, 4, 5]], "kernel": [[[1, 10, 100]]]},
    dtypes=NUMBERS,
    aliases={"weight": "kernel"},
)
def conv1d(
    input: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    stride: Step = 1,
    padding: Padding = 0,
    dilation: Step = 1,
    groups: Count = 1,
) -> Result:
    """Cross-correlate `input` with `kernel`. Reverse FIR taps to match `np.convolve`.

    `input` is `[batch, c_in, length]` or `[c_in, length]`, `kernel` is `[c_out, c_in / groups, k]`
    and `bias` is `[c_out]`. All share one dtype; integers wrap. `padding` adds zeros: a number,
    `[left, right]`, `"valid"`, `"same"` (extra on the right; stride 1 only) or `"causal"`
    (`dilation * (k - 1)` on the left). `stride`, `padding` and `dilation` may be lists of one.

    The result's length is `(length + left + right - dilation * (k - 1) - 1) // stride + 1`, which
    must be at least 1. `batch` and `length` may be 0. A NaN or an infinity reaches exactly the
    outputs whose taps read it.
    """
    check_same_dtype(input=input, kernel=kernel, bias=bias)
    problem = _shape_problem(input, kernel, bias, groups)
    if problem is None:
        (c_out, group_in, taps), length = kernel.shape, input.shape[-1]
        window = dilation * (taps - 1) + 1
        left, right = _sides(padding, window, stride)
        padded = length + left + right
        if padded < window:
            problem = f"the kernel spans {window} elements but the padded input has only {padded}"
    if problem is not None:
        raise ShapeError(f"{problem}; got input {list(input.shape)}, kernel {list(kernel.shape)}")
    if padded >= 2**62:
        raise ArgumentError(f"the padded length, {padded}, overflows")
    out_length = (padded - window) // stride + 1
    batch = input.shape[0] if input.ndim == 3 else 1
    geometry = ConvGeometry(
        batch, groups, group_in, c_out // groups, length, out_length, taps, stride, dilation, left
    )
    shape = (*input.shape[:-2], c_out, out_length)
    least = _least_work(input, taps)
    return Result(input.dtype, shape, geometry, group_in * taps, least_work=least)


@op(
    example={"input": [[1, 2, 3]], "kernel": [[[1, 10]]], "stride": 2},
    dtypes=NUMBERS,
    aliases={"weight": "kernel"},
)
def conv_transpose1d(
    input: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    stride: Step = 1,
    padding: Padding = 0,
    output_padding: Annotated[int, count_or_list_of_one(0)] = 0,
    groups: Count = 1,
    dilation: Step = 1,
) -> Result:
    """The transpose of `conv1d`, which is the gradient for its input.

    `input` is `[batch, c_in, length]` or `[c_in, length]`, `kernel` is `[c_in, c_out / groups, k]`
    and `bias` is `[c_out]`. `padding` is as conv1d's, and is cut off the result. `output_padding`,
    which is below `stride` or `dilation`, lengthens its end. A NaN or an infinity in `kernel` also
    meets zeros beyond the ends of `input`, which gives NaN there.
    """
    check_same_dtype(input=input, kernel=kernel, bias=bias)
    got = f"got input {list(input.shape)}, kernel {list(kernel.shape)}"
    if input.ndim not in (2, 3) or kernel.ndim != 3 or 0 in (*kernel.shape, input.shape[-1]):
        raise ShapeError(f"expected [batch, c_in, length] and [c_in, c_out / groups, k]; {got}")
    (c_in, group_out, taps), short = kernel.shape, input.shape[-1]
    if c_in != input.shape[-2] or c_in % groups:
        raise ShapeError(f"both need the same c_in, which groups={groups} must divide; {got}")
    if bias is not None and bias.shape != (group_out * groups,):
        raise ShapeError(f"bias must be [{group_out * groups}]; got {list(bias.shape)}")
    if output_padding >= max(stride, dilation):
        raise ArgumentError(
            f"output_padding must be below stride or dilation; got {output_padding}"
        )
    window = dilation * (taps - 1) + 1
    left, right = _sides(padding, window, stride)
    padded = (short - 1) * stride + window + output_padding
    if padded < left + right:
        raise ShapeError(f"the padding is longer than the result, which is {padded}; {got}")
    lead, channels = input.shape[:-2], group_out * groups
    # A backend may lay the result out before it is cut.
    check_shape((*lead, channels, padded))
    length, sides = padded - left - right, (group_out, c_in // groups)
    geometry = ConvGeometry(
        math.prod(lead), groups, *sides, length, short, taps, stride, dilation, left
    )
    # The part of the result that the padding cuts off is computed too.
    depth = (sides[1] * taps // stride + 1) * -(-padded // max(length, 1))
    uncut = math.prod(lead) * channels * padded
    result = Result(input.dtype, (*lead, channels, length), geometry, depth, interim=uncut)
    return result._replace(least_work=_least_work(input, taps))


@op(
    example={"input": [[1, 2, 3]], "weight_size": [1, 1, 2], "grad_output": [[1, 10]]},
    dtypes=FLOATS,
)
def conv1d_weight(
    input: Operand,
    weight_size: Dims,
    grad_output: Operand,
    stride: Step = 1,
    padding: Padding = 0,
    dilation: Step = 1,
    groups: Count = 1,
) -> Result:
    """The gradient for a `conv1d` kernel of `weight_size`, from that of the result."""
    check_same_dtype(input=input, grad_output=grad_output)
    check_shape(weight_size)
    kernel = View(input.dtype, Layout.row_major(weight_size), None)
    _, shape, geometry, *_ = conv1d.rule(input, kernel, None, stride, padding, dilation, groups)
    if grad_output.shape != shape:
        raise ShapeError(f"grad_output must be {list(shape)}; got {list(grad_output.shape)}")
    padded = math.prod(input.shape[:-1]) * max(_reach(geometry), geometry.left + geometry.length)
    depth = geometry.batch * geometry.out_length + 1
    return Result(input.dtype, weight_size, geometry, depth, interim=padded)


def _least_work(input: Operand, taps: int) -> int:
    batch, lines = math.prod(input.shape[:-2]), input.shape[-2] * taps
    filled = max(lines - _FEW_LINES, 0) * _BLOCK_BYTES // input.dtype.itemsize
    return batch and lines * batch * _START_WORK + filled


def _shape_problem(
    input: Operand, kernel: Operand, bias: Operand | None, groups: int
) -> str | None:
    if input.ndim not in (2, 3):
        return "input must be [batch, c_in, length] or [c_in, length]"
    if kernel.ndim != 3:
        return "kernel must be [c_out, c_in / groups, k]"
    c_in, (c_out, group_in, _) = input.shape[-2], kernel.shape
    if c_in == 0 or 0 in kernel.shape:
        return "channels and k must be at least 1"
    if c_in % groups or c_out % groups:
        return f"groups={groups} must divide the {c_in} input and the {c_out} output channels"
    if c_in != group_in * groups:
        return f"input has {c_in} channels but kernel expects {group_in * groups}"
    if bias is not None and bias.shape != (c_out,):
        return f"bias must be [{c_out}], one for each output channel, but is {list(bias.shape)}"
    return None


def _sides(padding: Padding, window: int, stride: int) -> tuple[int, int]:
    if isinstance(padding, tuple):
        return padding[0], padding[-1]
    if isinstance(padding, int):
        return padding, padding
    if padding == "same":
        if stride != 1:
            raise ArgumentError(f"padding 'same' needs stride 1; got {stride}")
        return (window - 1) // 2, window // 2
    return (window - 1 if padding == "causal" else 0), 0


def _reach(geometry: ConvGeometry) -> int:
    """From the first window's start to the last one's end."""
    return (geometry.out_length - 1) * geometry.stride + (geometry.taps - 1) * geometry.dilation + 1


def _unread_tail(geometry: ConvGeometry) -> int:
    """How far the input goes on past the last window. Below zero, that is padding."""
    return geometry.left + geometry.length - _reach(geometry)


def _options(geometry: ConvGeometry) -> dict[str, Any]:
    return {
        "stride": geometry.stride,
        "padding": [geometry.left, max(-_unread_tail(geometry), 0)],
        "dilation": geometry.dilation,
        "groups": geometry.groups,
    }


@conv1d.gradient("input")
def _conv_input(grad: Value, kernel: Value, params: ConvGeometry) -> Value:
    tail = max(_unread_tail(params), 0)
    return grad.conv_transpose1d(kernel, output_padding=tail, **_options(params))


@conv1d.gradient("kernel")
def _conv_kernel(grad: Value, input: Value, params: ConvGeometry) -> Value:
    if (tail := _unread_tail(params)) > 0:
        # A transpose's `output_padding` can leave a tail that is long enough for a further window.
        input = input[..., : max(params.length - tail // params.stride * params.stride, 0)]
    shape = params.groups * params.out_channels, params.in_channels, params.taps
    return input.conv1d_weight(shape, grad, **_options(params))


@conv1d.gradient("bias")
@conv_transpose1d.gradient("bias")
def _bias(grad: Value) -> Value:
    return grad.sum(-1)


@conv_transpose1d.gradient("input")
def _transpose_input(grad: Value, kernel: Value, params: ConvGeometry) -> Value:
    return grad.conv1d(kernel, **_options(params))[..., : params.out_length]


@conv_transpose1d.gradient("kernel")
def _transpose_kernel(grad: Value, input: Value, params: ConvGeometry) -> Value:
    return _conv_kernel(input, grad, params)


@conv1d_weight.gradient("input")
def _weight_input(grad: Value, grad_output: Value, params: ConvGeometry) -> Value:
    return _conv_input(grad_output, grad, params)


@conv1d_weight.gradient("grad_output")
def _weight_grad_output(grad: Value, input: Value, params: ConvGeometry) -> Value:
    return _transpose_input(input, grad, params)
