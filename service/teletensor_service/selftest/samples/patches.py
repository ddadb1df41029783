"""Moving an image's elements between its positions and its channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, Array

from .compare import same_bits
from .draw import Draw
from .entry import Arguments, Samples


def _pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    (*lead, channels, height, width), r = input.shape, upscale_factor
    out = np.empty((*lead, channels // r**2, height * r, width * r), input.dtype)
    for i, j in np.ndindex(r, r):
        out[..., i::r, j::r] = input[..., i * r + j :: r**2, :, :]
    return out


def _pixel_unshuffle(input: Array, downscale_factor: int) -> Array:
    (*lead, channels, height, width), r = input.shape, downscale_factor
    out = np.empty((*lead, channels * r**2, height // r, width // r), input.dtype)
    for i, j in np.ndindex(r, r):
        out[..., i * r + j :: r**2, :, :] = input[..., i::r, j::r]
    return out


def _channel_shuffle(input: Array, groups: int) -> Array:
    return input[:, np.arange(input.shape[1]).reshape(groups, -1).T.flatten()]


def _im2col(
    input: Array,
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Array:
    x = np.pad(input, [(0, 0)] * (input.ndim - 2) + [(each, each) for each in padding])
    height, width = ((taps - 1) * gap + 1 for taps, gap in zip(kernel_size, dilation, strict=True))
    windows = [
        x[..., top : top + height : dilation[0], left : left + width : dilation[1]]
        for top in range(0, x.shape[-2] - height + 1, stride[0])
        for left in range(0, x.shape[-1] - width + 1, stride[1])
    ]
    return np.stack(windows, -1).reshape(*input.shape[:-3], -1, len(windows))


def _unfold_in_pytorch(torch: Any, input: Any, **options: Any) -> Any:
    return torch.nn.functional.unfold(input, **options)


def _sizes(draw: Draw) -> tuple[list[int], int, int, int, int]:
    """The batch, if any, the channels, the height, the width and a factor."""
    batch, channels, height, width, factor = draw.sizes(3, 4, 9, 20, 3, products=1000)
    return [batch] * draw.integer(0, 1), channels, height, width, factor


def _draw_pixel_shuffle(draw: Draw) -> Arguments:
    lead, channels, height, width, r = _sizes(draw)
    return {"input": draw.tensor([*lead, channels * r**2, height, width]), "upscale_factor": r}


def _draw_pixel_unshuffle(draw: Draw) -> Arguments:
    lead, channels, height, width, r = _sizes(draw)
    return {"input": draw.tensor([*lead, channels, height * r, width * r]), "downscale_factor": r}


def _draw_channel_shuffle(draw: Draw) -> Arguments:
    lead, channels, height, width, groups = _sizes(draw)
    return {"input": draw.tensor([height, channels * groups, width, *lead]), "groups": groups}


def _draw_im2col(draw: Draw) -> Arguments:
    lead, channels, height, width, taps = _sizes(draw)
    return {
        "input": draw.tensor([*lead, channels, height + 2 * taps, width + 1]),
        "kernel_size": [taps, 2],
        "dilation": [draw.pick(1, 2), 1],
        "padding": [draw.pick(0, 1), draw.pick(0, 2)],
        "stride": [draw.size(2), draw.size(3)],
    }


SAMPLES = {
    "pixel_shuffle": Samples(_pixel_shuffle, [_draw_pixel_shuffle], same_bits, count=2),
    "pixel_unshuffle": Samples(_pixel_unshuffle, [_draw_pixel_unshuffle], same_bits, count=2),
    "channel_shuffle": Samples(_channel_shuffle, [_draw_channel_shuffle], same_bits, count=2),
    "im2col": Samples(
        _im2col,
        [_draw_im2col],
        same_bits,
        count=2,
        pytorch=_unfold_in_pytorch,
        pytorch_dtypes=FLOATS,
    ),
}
