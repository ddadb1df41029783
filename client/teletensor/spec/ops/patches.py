"""Ops that move an image's elements between its positions and its channels."""

from ..composite import composite
from ..declare.kinds import Count, Dims
from ..errors import ShapeError
from ..value import Value
from ..windows import Axis, PerDim, check_pooled_shape, per_dim

_IMAGE = [[[1, 2], [3, 4]]]


def _images(input: Value) -> tuple[int, int, int]:
    """The last three sizes."""
    if input.ndim < 3:
        raise ShapeError(f"input must be [..., channels, height, width]; got {list(input.shape)}")
    channels, height, width = input.shape[-3:]
    return channels, height, width


def _last_five_permuted(x: Value, *order: int) -> Value:
    return x.permute(*range(x.ndim - 5), *(each - 5 for each in order))


@composite(example={"input": [[[1]], [[2]], [[3]], [[4]]], "upscale_factor": 2})
def pixel_shuffle(input: Value, upscale_factor: Count) -> Value:
    """`[..., c * r * r, h, w]` as `[..., c, h * r, w * r]`: r * r channels fill each square."""
    (channels, height, width), lead, r = _images(input), input.shape[:-3], upscale_factor
    if channels % r**2:
        raise ShapeError(f"the square of upscale_factor={r} must divide the {channels} channels")
    squares = input.reshape(*lead, channels // r**2, r, r, height, width)
    moved = _last_five_permuted(squares, 0, 3, 1, 4, 2)
    return moved.reshape(*lead, channels // r**2, height * r, width * r)


@composite(example={"input": _IMAGE, "downscale_factor": 2})
def pixel_unshuffle(input: Value, downscale_factor: Count) -> Value:
    """The inverse of `pixel_shuffle`."""
    (channels, height, width), lead, r = _images(input), input.shape[:-3], downscale_factor
    if height % r or width % r:
        raise ShapeError(f"downscale_factor={r} must divide the height {height} and width {width}")
    squares = input.reshape(*lead, channels, height // r, r, width // r, r)
    moved = _last_five_permuted(squares, 0, 2, 4, 1, 3)
    return moved.reshape(*lead, channels * r**2, height // r, width // r)


@composite(example={"input": [[[1], [2], [3], [4]]], "groups": 2})
def channel_shuffle(input: Value, groups: Count) -> Value:
    """`[batch, channels, ...]`, with the first channel of each group first, and so on."""
    if input.ndim < 3 or input.shape[1] % groups:
        raise ShapeError(
            f"input must be [batch, channels, ...], and groups={groups} must divide its channels; "
            f"got {list(input.shape)}"
        )
    batch, channels, *rest = input.shape
    grouped = input.reshape(batch, groups, channels // groups, *rest)
    return grouped.transpose(1, 2).reshape(input.shape)


@composite(example={"input": _IMAGE, "kernel_size": [1, 2]})
def im2col(
    input: Value, kernel_size: Dims, dilation: PerDim = 1, padding: PerDim = 0, stride: PerDim = 1
) -> Value:
    """What each window of a `conv2d` would read, as `[batch, channels * taps, windows]`.

    It is `nn.functional.unfold`. `batch` may be left out.
    """
    check_pooled_shape(input.shape, 2)
    taps, strides = per_dim("kernel_size", kernel_size, 2), per_dim("stride", stride, 2)
    dilations, (top, left) = per_dim("dilation", dilation, 2), per_dim("padding", padding, 2, 0)
    x = input.pad([left, left, top, top]) if top or left else input
    # Each `unfold` adds a last dimension, so the width is second to last after the height was.
    for steps in zip(taps, strides, dilations, strict=True):
        axis = Axis(x.shape[-2], 0, *steps, 0)
        if axis.window > axis.length:
            raise ShapeError(
                f"a window spans {axis.window} elements but the padded input has only {axis.length}"
            )
        x = x.unfold(-2, axis.window, axis.stride)[..., :: axis.dilation]
    *lead, channels, down, across, _, _ = x.shape
    moved = _last_five_permuted(x, 0, 3, 4, 1, 2)
    return moved.reshape(*lead, channels * taps[0] * taps[1], down * across)
