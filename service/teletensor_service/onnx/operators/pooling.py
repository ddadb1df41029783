"""Pooling over the dimensions after `[batch, channels]`, and normalising across channels."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from teletensor.spec.composite import created
from teletensor.spec.dtypes import RANGES, is_float
from teletensor.spec.errors import ArgumentError
from teletensor.spec.gradients import filled, widened
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value
from teletensor.spec.windows import Axis

from .registry import operator
from .sliding import AutoPad, padded, sliding_axes, spatial_shape, windows


def _too_many_dimensions(attributes: Mapping[str, Any]) -> str | None:
    kernel = attributes.get("kernel_shape")
    return "in more than 3 dimensions" if type(kernel) is tuple and len(kernel) > 3 else None


def _has_own_padding(axis: Axis, ceil_mode: bool) -> bool:
    """Whether our max pooling, which pads both sides alike, has all of the axis's windows."""
    most = axis.left + (axis.stride - 1 if ceil_mode else 0)
    return axis.left <= axis.taps // 2 and -axis.unread <= most and _meets_input(axis)


def _meets_input(axis: Axis) -> bool:
    """Whether each window starts before the input's end, and ends after its start."""
    return axis.left < axis.window and (axis.out_length - 1) * axis.stride < axis.left + axis.length


@operator("MaxPool", lacks=_too_many_dimensions)
def max_pool(
    x: Value,
    *,
    kernel_shape: Shape,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Shape | None = None,
    output_count: int,
) -> Value | tuple[Value, Value]:
    axes, _ = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    sticks_out = not all(_has_own_padding(each, False) for each in axes)
    lowest = -math.inf if is_float(x.dtype) else RANGES[x.dtype][0]
    # For each axis, the padding that has been written before the input.
    written = [0] * len(axes)
    for number, axis in enumerate(axes):
        if not _has_own_padding(axis, sticks_out):
            x = padded(x, 2 + number, (axis.left, max(-axis.unread, 0)), lowest)
            written[number] = axis.left
    pooled = getattr(x, f"max_pool{len(axes)}d")(
        kernel_shape,
        [each.stride for each in axes],
        [each.left - before for each, before in zip(axes, written, strict=True)],
        [each.dilation for each in axes],
        sticks_out,
        return_indices=output_count > 1,
    )
    kept = (..., *(slice(each.out_length) for each in axes))
    if output_count == 1:
        maxima: Value = pooled[kept]
        return maxima
    return pooled[0][kept], _flat_indices(pooled[1][kept], x.shape, axes, written, storage_order)


def _flat_indices(
    indices: Value, shape: Shape, axes: list[Axis], written: list[int], is_column_major: int
) -> Value:
    """From positions in one channel of the padded input, of `shape`, to those in all the input."""
    lengths = [each.length for each in axes]
    channels = created("arange", start=shape[0] * shape[1]).view(*shape[:2], *[1] * len(axes))
    total = channels * math.prod(lengths)
    for number, length in enumerate(lengths):
        along = indices // math.prod(shape[3 + number :]) % shape[2 + number] - written[number]
        step = math.prod(lengths[:number] if is_column_major else lengths[number + 1 :])
        # Written padding wins a tie with an element that has the lowest value.
        total = total + along.clamp(0, length - 1) * step
    return total


def _sums(x: Value, dim: int, axis: Axis) -> Value:
    if axis.dilation == 1 and _meets_input(axis):
        return x._pool_dim(dim, axis.out_length, axis.taps, axis.stride, axis.left, divisor=1)
    return windows(x, dim, axis).sum(-1)


def _means(x: Value, dim: int, axis: Axis, right: int, counts_padding: bool) -> Value:
    if axis.dilation == 1 and _meets_input(axis):
        window = dim, axis.out_length, axis.taps, axis.stride, axis.left
        if not counts_padding or right == axis.left:
            return x._pool_dim(*window, counts_padding)
        if -axis.unread <= right:
            return x._pool_dim(*window, divisor=axis.taps)
    counted = axis._replace(length=axis.left + axis.length + right, left=0)
    counted = counted if counts_padding else axis
    counts = _sums(filled(x, (counted.length, *[1] * (x.ndim - 1 - dim)), 1), 0, counted)
    return _sums(x, dim, axis) / counts


def _disputed_divisor(attributes: Mapping[str, Any]) -> str | None:
    """For a dilated window that sticks out, ONNX's tests and ONNX Runtime count differently."""
    dilations = attributes.get("dilations")
    is_dilated = type(dilations) is tuple and any(each != 1 for each in dilations)
    if is_dilated and attributes.get("ceil_mode") and attributes.get("count_include_pad"):
        return "with all of dilations, ceil_mode and count_include_pad"
    return None


@operator("AveragePool", lacks=_disputed_divisor)
def average_pool(
    x: Value,
    *,
    kernel_shape: Shape,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    axes, rights = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    means = widened(x)
    for dim, (axis, right) in enumerate(zip(axes, rights, strict=True), 2):
        means = _means(means, dim, axis, right, bool(count_include_pad))
    return means.to_dtype(x.dtype)


def _powers(x: Value, p: int) -> Value:
    if p < 1:
        raise ArgumentError(f"p must be at least 1; got {p}")
    return widened(x).abs() ** p


@operator("LpPool")
def lp_pool(
    x: Value,
    *,
    kernel_shape: Shape,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape | None = None,
    p: int = 2,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Value:
    axes, _ = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    sums = _powers(x, p)
    for dim, axis in enumerate(axes, 2):
        sums = _sums(sums, dim, axis)
    return (sums ** (1 / p)).to_dtype(x.dtype)


def _spatial_dims(x: Value) -> list[int]:
    return [*range(-len(spatial_shape(x)), 0)]


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return x.mean(_spatial_dims(x), True)


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return x.amax(_spatial_dims(x), True)


@operator("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return (_powers(x, p).sum(_spatial_dims(x), True) ** (1 / p)).to_dtype(x.dtype)


@operator("LRN")
def local_response_norm(
    x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    wide = widened(x)
    means = wide.square()._pool_dim(1, x.size(1), size, 1, (size - 1) // 2, divisor=size)
    return (wide * (means * alpha + bias) ** -beta).to_dtype(x.dtype)
