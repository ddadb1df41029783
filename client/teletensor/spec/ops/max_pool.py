"""Max pooling. The kernels pool images, and lines and volumes are seen as images."""

import math
from typing import Any, NamedTuple

from ..composite import composite
from ..declare.kinds import Dims, Flag, Operand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS, NUMBERS, int64
from ..errors import ShapeError
from ..gradients import filled
from ..layout import MAX_COUNT
from ..value import Value
from ..windows import Axis, OutputSize, PerDim, adaptive_sizes, pooling_axes
from .avg_pool import IMAGE, LINE, VOLUME

_RESULTS: dict[str, Any] = {"results": ("values", "indices"), "several_if": ("return_indices",)}
Pooled = Value | tuple[Value, ...]


class MaxPooling(NamedTuple):
    height: Axis
    width: Axis
    # Adaptive windows follow from the lengths alone, and `taps` is the most that one may have.
    is_adaptive: bool


def _result(input: Operand, pooling: MaxPooling, return_indices: bool) -> Result:
    height, width, _ = pooling
    shape = (*input.shape[:-2], height.out_length, width.out_length)
    others = ((int64, shape),) if return_indices else ()
    return Result(input.dtype, shape, pooling, height.taps * width.taps, others=others)


@op(example={"input": IMAGE, "kernel_size": 2}, dtypes=NUMBERS, **_RESULTS)
def max_pool2d(
    input: Operand,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    dilation: PerDim = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Result:
    """The maximum of each window of `[batch, channels, height, width]`, or of that without `batch`.

    Each size is one number or `[height, width]`, and `stride` is by default `kernel_size`.
    `padding`, at most half of that, never wins. `ceil_mode` keeps a last window that sticks out.
    An index is `row * width + column` of the window's first maximum, or of its last NaN if it has
    one. The gradient goes to that element alone.
    """
    height, width = pooling_axes(input.shape, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return _result(input, MaxPooling(height, width, False), return_indices)


@op(example={"input": IMAGE, "output_size": [1, 2]}, dtypes=FLOATS, **_RESULTS)
def adaptive_max_pool2d(
    input: Operand, output_size: OutputSize, return_indices: Flag = False
) -> Result:
    """As `max_pool2d`, over the windows of `adaptive_avg_pool2d`."""
    axes, sizes = [], adaptive_sizes(input.shape, 2, output_size)
    for length, size in zip(input.shape[-2:], sizes, strict=True):
        if length * size > MAX_COUNT:
            raise ShapeError(f"the lengths {length} and {size} overflow when multiplied")
        step, rest = divmod(length, max(size, 1))
        taps = min(step + 2, length) if rest else step
        axes.append(Axis(length, size, taps, max(step, 1), 1, 0))
    is_even = all(each.taps * each.out_length == each.length for each in axes)
    return _result(input, MaxPooling(axes[0], axes[1], not is_even), return_indices)


def _to_winners(grad: Value, input: Value, indices: Value) -> Value:
    zeros = filled(grad, (), 0).expand(*input.shape[:-2], math.prod(input.shape[-2:]))
    return zeros.scatter_add(-1, indices.flatten(-2), grad.flatten(-2)).view(input.shape)


@max_pool2d.gradient("input")
def _max_pool_gradient(
    grad: Value, input: Value, indices: Value | None, ceil_mode: bool, params: MaxPooling
) -> Value:
    """Most calls never need their indices, so they are found only now."""
    if indices is None:
        indices = _pooled(input, "max_pool2d", *_window(params.height, params.width, ceil_mode))[1]
    return _to_winners(grad, input, indices)


@adaptive_max_pool2d.gradient("input")
def _adaptive_gradient(grad: Value, input: Value, indices: Value | None) -> Value:
    if indices is None:
        indices = _pooled(input, "adaptive_max_pool2d", grad.shape[-2:])[1]
    return _to_winners(grad, input, indices)


def _pooled(images: Value, op: str, *options: Any, with_indices: bool = True) -> tuple[Value, ...]:
    results = getattr(images, op)(*options, return_indices=with_indices)
    return tuple(results) if with_indices else (results,)


def _window(height: Axis | None, width: Axis | None, ceil_mode: bool) -> tuple[Any, ...]:
    """`max_pool2d`'s options. None leaves a dimension as it is."""
    single = Axis(1, 1, 1, 1, 1, 0)
    _, _, taps, stride, dilation, padding = zip(height or single, width or single, strict=True)
    return taps, stride, padding, dilation, ceil_mode


def _of_lines(input: Value, op: str, options: tuple[Any, ...], with_indices: bool) -> Pooled:
    results = _pooled(input.unsqueeze(-2), op, *options, with_indices=with_indices)
    lines = tuple(each.squeeze(-2) for each in results)
    return lines if with_indices else lines[0]


def _of_volumes(
    input: Value, op: str, across: tuple[Any, ...], deep: tuple[Any, ...], with_indices: bool
) -> Pooled:
    """Pool each slice, and then along the depth, with a column for each position in a slice."""
    *lead, depth, height, width = input.shape
    volumes = math.prod(lead)
    slices = input.reshape(volumes, depth, height, width)
    within = _pooled(slices, op, *across, with_indices=with_indices)
    between = _pooled(within[0].flatten(-2), op, *deep, with_indices=with_indices)
    shape = (*lead, between[0].shape[1], *within[0].shape[-2:])
    if not with_indices:
        return between[0].view(shape)
    winners, positions = between[1].flatten(1), max(math.prod(shape[-2:]), 1)
    indices = winners // positions * (height * width) + within[1].flatten(1).gather(1, winners)
    return between[0].view(shape), indices.view(shape)


@composite(example={"input": LINE, "kernel_size": 2}, dtypes=NUMBERS, **_RESULTS)
def max_pool1d(
    input: Value,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    dilation: PerDim = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Pooled:
    """As `max_pool2d`, over the last dimension."""
    (axis,) = pooling_axes(input.shape, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return _of_lines(input, "max_pool2d", _window(None, axis, ceil_mode), return_indices)


@composite(example={"input": VOLUME, "kernel_size": 2}, dtypes=NUMBERS, **_RESULTS)
def max_pool3d(
    input: Value,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    dilation: PerDim = 1,
    ceil_mode: Flag = False,
    return_indices: Flag = False,
) -> Pooled:
    """As `max_pool2d`, over the last three dimensions."""
    axes = pooling_axes(input.shape, 3, kernel_size, stride, padding, dilation, ceil_mode)
    across, deep = _window(axes[1], axes[2], ceil_mode), _window(axes[0], None, ceil_mode)
    return _of_volumes(input, "max_pool2d", across, deep, return_indices)


@composite(example={"input": LINE, "output_size": 3}, dtypes=FLOATS, **_RESULTS)
def adaptive_max_pool1d(
    input: Value, output_size: OutputSize, return_indices: Flag = False
) -> Pooled:
    """As `adaptive_max_pool2d`, over the last dimension."""
    (size,) = adaptive_sizes(input.shape, 1, output_size)
    return _of_lines(input, "adaptive_max_pool2d", ([1, size],), return_indices)


@composite(example={"input": VOLUME, "output_size": [1, 1, 2]}, dtypes=FLOATS, **_RESULTS)
def adaptive_max_pool3d(
    input: Value, output_size: OutputSize, return_indices: Flag = False
) -> Pooled:
    """As `adaptive_max_pool2d`, over the last three dimensions."""
    depth, height, width = adaptive_sizes(input.shape, 3, output_size)
    if not height * width:
        empty = input[..., :1, :1, :1].expand(*input.shape[:-3], depth, height, width)
        return (empty, empty.to_dtype(int64)) if return_indices else empty
    across, deep = ([height, width],), ([depth, None],)
    return _of_volumes(input, "adaptive_max_pool2d", across, deep, return_indices)
