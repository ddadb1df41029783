"""Convolutions of 8-bit integers. Most are a product of the weight with the input's patches."""

import math

from teletensor.spec.dtypes import RANGES, DType, float32, int32
from teletensor.spec.errors import ShapeError
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value
from teletensor.spec.windows import Axis

from ...backends.quantized_ops import MOST_EXACT, record_int8_matmul
from .conv import convolved, taps_of
from .registry import operator
from .sliding import AutoPad, sliding_axes, windows

_LARGEST_TERM = 255 * 255
# With one input channel and fewer output channels in a group, copying the patches does not pay.
_LEAST_ROWS = 4


def _by_channel(vector: Value, trailing: int) -> Value:
    """One number, or one for each channel, to broadcast over the dimensions after the channels."""
    return vector.reshape(vector.numel(), *[1] * trailing)


def _patches(x: Value, zero_point: Value | None, axes: list[Axis]) -> Value:
    """`[batch, channels, *taps, *positions]`. Padding is the zero point."""
    sides = [n for each in reversed(axes) for n in (each.left, max(-each.unread, 0))]
    if any(sides):
        # Bytes wrap, so adding the zero point back restores each of them.
        x = x.pad(sides) if zero_point is None else (x - zero_point).pad(sides) + zero_point
    for dim, axis in enumerate(axes, 2):
        x = windows(x, dim, axis._replace(length=x.shape[dim], left=0))
    return x.permute(0, 1, *range(2 + len(axes), x.ndim), *range(2, 2 + len(axes)))


def _by_patches(
    x: Value, w: Value, x_zero: Value | None, w_zero: Value | None, axes: list[Axis], groups: int
) -> Value:
    lengths, terms = [each.out_length for each in axes], math.prod(w.shape[1:])
    patches = _patches(x, x_zero, axes).reshape(len(x), groups, terms, math.prod(lengths))
    rows = groups, len(w) // groups
    if w_zero is not None:
        w_zero = w_zero.reshape(()) if w_zero.numel() == 1 else w_zero.reshape(*rows, 1)
    sums = record_int8_matmul(w.reshape(*rows, terms), patches, w_zero, x_zero, _LARGEST_TERM)
    return sums.view(len(x), len(w), *lengths)


def _centered(x: Value, zero_point: Value | None, dtype: DType) -> Value:
    if zero_point is None:
        return x.to_dtype(dtype)
    return x.to_dtype(dtype) - _by_channel(zero_point, x.ndim - 1).to_dtype(dtype)


@operator("ConvInteger")
def conv_integer(
    x: Value,
    w: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    taps = taps_of(x, w, kernel_shape)
    axes, rights = sliding_axes(x, taps, strides, dilations, pads, auto_pad)
    if group < 1 or x.shape[1] != group * w.shape[1] or len(w) % group:
        raise ShapeError(f"in {group} groups, {list(w.shape)} does not fit {list(x.shape)}")
    x_zero = None if x_zero_point is None else x_zero_point.reshape(())
    if w.shape[1] > 1 or len(w) >= _LEAST_ROWS * group:
        return _by_patches(x, w, x_zero, w_zero_point, axes, group)
    # With one channel in a group, a float convolution never takes Winograd's inexact algorithm.
    is_exact = math.prod(taps) * _LARGEST_TERM <= MOST_EXACT and len(axes) <= 2
    dtype = float32 if is_exact else int32
    x, w = _centered(x, x_zero, dtype), _centered(w, w_zero_point, dtype)
    sums = convolved(x, w, None, axes, rights, group)
    # A long filter may go through the FFT, whose error is far less than a half.
    return sums.round().to_dtype(int32) if is_exact else sums


@operator("QLinearConv")
def q_linear_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    sums = conv_integer(
        x,
        w,
        x_zero_point,
        w_zero_point,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if bias is not None:
        sums = sums + _by_channel(bias, x.ndim - 2)
    factor = _by_channel(x_scale * w_scale / y_scale, x.ndim - 2)
    steps = (sums.to_dtype(float32) * factor).round() + y_zero_point.reshape(()).to_dtype(float32)
    return steps.clamp(*RANGES[y_zero_point.dtype]).to_dtype(y_zero_point.dtype)
