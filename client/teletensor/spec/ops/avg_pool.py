"""Average pooling, as a pass of `_pool_dim` or `_resize_dim` for each dimension."""

from ..composite import composite
from ..declare.kinds import Dim, Dims, Flag
from ..dtypes import FLOATS, float64, int64
from ..gradients import filled, widened
from ..value import Value
from ..windows import Axis, OutputSize, PerDim, adaptive_sizes, pooling_axes
from .resample import pass_order

LINE, IMAGE = [[1, 2, 3, 4]], [[[1, 2, 3, 4], [5, 6, 7, 8]]]
VOLUME = [[[[1, 2], [3, 4]], [[5, 6], [7, 8]]]]
_DTYPES = (*FLOATS, int64)


def _passes(x: Value, axes: list[Axis], count_include_pad: bool, divisor: int | None) -> Value:
    for dim, axis in enumerate(axes, -len(axes)):
        window = axis.taps, axis.stride, axis.left
        # The last pass divides by the whole of a given divisor.
        share = divisor if divisor is None or dim == -1 else 1
        x = x._pool_dim(dim, axis.out_length, *window, count_include_pad, share)
    return x


def _averaged(
    input: Value, axes: list[Axis], count_include_pad: bool, divisor: int | None = None
) -> Value:
    if input.dtype != int64:
        return _passes(widened(input), axes, count_include_pad, divisor).to_dtype(input.dtype)
    # A rounded mean might fall just short of a whole number, so exact sums are divided instead.
    x = input.to_dtype(float64)
    ones = filled(x, x.shape[-len(axes) :], 1)
    counts = _passes(ones, axes, False, 1) / _passes(ones, axes, count_include_pad, divisor)
    whole_counts = counts.round().to_dtype(int64)
    return _passes(x, axes, False, 1).to_dtype(int64).div(whole_counts, rounding_mode="trunc")


@composite(example={"input": LINE, "kernel_size": 2}, dtypes=_DTYPES)
def avg_pool1d(
    input: Value,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
) -> Value:
    """As `avg_pool2d`, over the last dimension."""
    axes = pooling_axes(input.shape, 1, kernel_size, stride, padding, 1, ceil_mode)
    return _averaged(input, axes, count_include_pad)


@composite(example={"input": IMAGE, "kernel_size": 2}, dtypes=_DTYPES)
def avg_pool2d(
    input: Value,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: Dim | None = None,
) -> Value:
    """The mean of each window of `[batch, channels, height, width]`, or of that without `batch`.

    The windows are as `max_pool2d`'s, and the padding is zeros. Unless `count_include_pad` is false
    they count toward the mean, and `divisor_override` replaces the count. It takes floats and
    int64, whose means are truncated, and are exact while the sums stay below 2^53.
    """
    axes = pooling_axes(input.shape, 2, kernel_size, stride, padding, 1, ceil_mode)
    return _averaged(input, axes, count_include_pad, divisor_override)


@composite(example={"input": VOLUME, "kernel_size": 2}, dtypes=_DTYPES)
def avg_pool3d(
    input: Value,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: PerDim = 0,
    ceil_mode: Flag = False,
    count_include_pad: Flag = True,
    divisor_override: Dim | None = None,
) -> Value:
    """As `avg_pool2d`, over the last three dimensions."""
    axes = pooling_axes(input.shape, 3, kernel_size, stride, padding, 1, ceil_mode)
    return _averaged(input, axes, count_include_pad, divisor_override)


def _adaptive(input: Value, rank: int, output_size: OutputSize) -> Value:
    sizes = adaptive_sizes(input.shape, rank, output_size)
    if set(sizes) == {1}:
        return input.mean([*range(-rank, 0)], True)
    x = widened(input)
    for dim in pass_order(input.shape, sizes):
        if sizes[dim] != x.shape[dim]:
            x = x._resize_dim(dim, sizes[dim], "area")
    return x.to_dtype(input.dtype)


@composite(example={"input": LINE, "output_size": 3}, dtypes=FLOATS)
def adaptive_avg_pool1d(input: Value, output_size: OutputSize) -> Value:
    """As `adaptive_avg_pool2d`, over the last dimension."""
    return _adaptive(input, 1, output_size)


@composite(example={"input": IMAGE, "output_size": [1, 2]}, dtypes=FLOATS)
def adaptive_avg_pool2d(input: Value, output_size: OutputSize) -> Value:
    """The means of windows that cover the last two dimensions, so that they get `output_size`.

    Window i of n over a length spans from `floor(i * length / n)` to before
    `ceil((i + 1) * length / n)`. A size of None keeps the input's.
    """
    return _adaptive(input, 2, output_size)


@composite(example={"input": VOLUME, "output_size": [1, 1, 2]}, dtypes=FLOATS)
def adaptive_avg_pool3d(input: Value, output_size: OutputSize) -> Value:
    """As `adaptive_avg_pool2d`, over the last three dimensions."""
    return _adaptive(input, 3, output_size)
