"""Convolution. Past two spatial dimensions, the first one's taps become more input channels."""

from typing import Any

from teletensor.spec.errors import ShapeError, shown
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value
from teletensor.spec.windows import Axis

from .registry import operator
from .sliding import (
    AutoPad,
    numbers,
    padded,
    sliding_axes,
    spatial_shape,
    split_padding,
    windows,
)


def taps_of(x: Value, w: Value, kernel_shape: Shape | None) -> Shape:
    if w.ndim != x.ndim:
        raise ShapeError(
            f"the input and the weight need the same rank; got {list(x.shape)} and {list(w.shape)}"
        )
    if kernel_shape and kernel_shape != w.shape[2:]:
        raise ShapeError(f"kernel_shape is {shown(kernel_shape)} but the weight is {list(w.shape)}")
    return w.shape[2:]


def _options(axes: list[Axis], rights: list[int], groups: int) -> dict[str, Any]:
    return {
        "stride": [each.stride for each in axes],
        "padding": [
            n for each, right in zip(axes, rights, strict=True) for n in (each.left, right)
        ],
        "dilation": [each.dilation for each in axes],
        "groups": groups,
    }


def _slices(x: Value, depth: Axis) -> Value:
    """`[batch, channels, depth, ...]` as `[batch * windows, channels * taps, ...]`."""
    return windows(x, 2, depth).movedim((2, -1), (1, 3)).flatten(2, 3).flatten(0, 1)


def _volumes(slices: Value, batch: int, depth: int) -> Value:
    return slices.unflatten(0, (batch, depth)).transpose(1, 2)


def convolved(
    x: Value, w: Value, bias: Value | None, axes: list[Axis], rights: list[int], groups: int
) -> Value:
    if len(axes) > 2:
        slices = convolved(_slices(x, axes[0]), w.flatten(1, 2), bias, axes[1:], rights[1:], groups)
        return _volumes(slices, len(x), axes[0].out_length)
    return (x.conv1d if len(axes) == 1 else x.conv2d)(w, bias, **_options(axes, rights, groups))


@operator("Conv")
def conv(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    axes, rights = sliding_axes(x, taps_of(x, w, kernel_shape), strides, dilations, pads, auto_pad)
    return convolved(x, w, bias, axes, rights, group)


def _transposed(x: Value, w: Value, bias: Value | None, axes: list[Axis], groups: int) -> Value:
    """The axes are the plain convolution's, so each `length` is that of this result."""
    if len(axes) > 2:
        # With zeros between the slices, it is a plain convolution by the reversed taps.
        depth = axes[0]
        spread = padded(x.unsqueeze(3), 3, (0, depth.stride - 1)).flatten(2, 3)
        spread = padded(spread, 2, (depth.window - 1 - depth.left, 0))
        plain = Axis(spread.shape[2], depth.length, depth.taps, 1, depth.dilation, 0)
        taps = w[:, :, ::-1].transpose(1, 2).flatten(0, 1)
        slices = _transposed(_slices(spread, plain), taps, bias, axes[1:], groups)
        return _volumes(slices, len(x), depth.length)
    options = _options(axes, [max(-each.unread, 0) for each in axes], groups)
    convolve = x.conv_transpose1d if len(axes) == 1 else x.conv_transpose2d
    return convolve(w, bias, output_padding=[max(each.unread, 0) for each in axes], **options)


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    output_padding: Shape | None = None,
    output_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    rank, taps = len(lengths := spatial_shape(x)), taps_of(x, w, kernel_shape)
    strides = numbers("strides", strides, rank, 1)
    dilations = numbers("dilations", dilations, rank, 1)
    extras = numbers("output_padding", output_padding, rank, 0)
    pads = numbers("pads", pads if auto_pad == "NOTSET" else None, 2 * rank, 0)
    if output_shape:
        # Some exporters include the batch and the channels.
        spatial = output_shape[2:] if len(output_shape) == x.ndim else output_shape
        output_shape = numbers("output_shape", spatial, rank, 1)
    elif auto_pad.startswith("SAME"):
        output_shape = tuple(n * stride for n, stride in zip(lengths, strides, strict=True))
    axes = []
    for dim, short in enumerate(lengths):
        axis = Axis(0, short, taps[dim], strides[dim], dilations[dim], pads[dim])
        uncut = axis.reach + extras[dim]
        length = output_shape[dim] if output_shape else uncut - pads[dim] - pads[rank + dim]
        if length < 1:
            raise ShapeError(f"the pads leave nothing of a result of {uncut} elements")
        left = split_padding(uncut - length, auto_pad)[0] if output_shape else axis.left
        axes.append(axis._replace(length=length, left=left))
    return _transposed(x, w, bias, axes, group)
