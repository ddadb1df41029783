"""Convolution of images, and its two gradients."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, NUMBERS, Array

from .draw import Draw
from .entry import Arguments, Samples

Pair = Sequence[int]
_NO_PADDING = (0, 0, 0, 0)


def _padded(x: Array, padding: Pair) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + [(*padding[:2],), (*padding[2:],)])


def _grouped(x: Array, groups: int) -> Array:
    """`[..., channels, height, width]` as `[..., groups, channels in a group, positions]`."""
    *lead, channels, height, width = x.shape
    return x.reshape(*lead, groups, channels // groups, height * width).copy()


def _by_tap(
    x: Array, taps: Pair, counts: Pair, stride: Pair, dilation: Pair
) -> Iterator[tuple[int, int, Array]]:
    """Each tap's row and column, and a view of what it reads for `counts` windows."""
    for i, j in np.ndindex(*taps):
        read = x[..., i * dilation[0] :: stride[0], j * dilation[1] :: stride[1]]
        yield i, j, read[..., : counts[0], : counts[1]]


def _tap_matrices(weight: Array, i: int, j: int, groups: int) -> Array:
    return weight[..., i, j].reshape(groups, -1, weight.shape[1]).copy()


def _conv2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Pair = (1, 1),
    padding: Pair = _NO_PADDING,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> Array:
    x, (channels, _, *taps) = _padded(input, padding), weight.shape
    counts = [(x.shape[d - 2] - dilation[d] * (taps[d] - 1) - 1) // stride[d] + 1 for d in (0, 1)]
    y = np.zeros((*input.shape[:-3], channels, *counts), x.dtype)
    for i, j, read in _by_tap(x, taps, counts, stride, dilation):
        y += (_tap_matrices(weight, i, j, groups) @ _grouped(read, groups)).reshape(y.shape)
    return y if bias is None else y + bias[:, None, None]


def _conv_transpose2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Pair = (1, 1),
    padding: Pair = _NO_PADDING,
    output_padding: Pair = (0, 0),
    groups: int = 1,
    dilation: Pair = (1, 1),
) -> Array:
    x, (_, channels, *taps), counts = _grouped(input, groups), weight.shape, input.shape[-2:]
    height, width = (
        (counts[d] - 1) * stride[d] + dilation[d] * (taps[d] - 1) + 1 + output_padding[d]
        for d in (0, 1)
    )
    y = np.zeros((*input.shape[:-3], groups * channels, height, width), x.dtype)
    for i, j, written in _by_tap(y, taps, counts, stride, dilation):
        written += (_tap_matrices(weight, i, j, groups).mT @ x).reshape(written.shape)
    top, bottom, left, right = padding
    y = y[..., top : height - bottom, left : width - right]
    return y if bias is None else y + bias[:, None, None]


def _conv2d_weight(
    input: Array,
    weight_size: list[int],
    grad_output: Array,
    stride: Pair = (1, 1),
    padding: Pair = _NO_PADDING,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> Array:
    x, grad = _padded(input, padding), _grouped(grad_output, groups)
    y = np.zeros(weight_size, x.dtype)
    for i, j, read in _by_tap(x, weight_size[2:], grad_output.shape[-2:], stride, dilation):
        y[..., i, j] = (grad @ _grouped(read, groups).mT).reshape(-1, *weight_size[:2]).sum(0)
    return y


def _padded_in_pytorch(torch: Any, input: Any, padding: Pair) -> Any:
    """PyTorch's convolutions pad both ends alike."""
    return torch.nn.functional.pad(input, [*padding[2:], *padding[:2]])


def _conv2d_in_pytorch(torch: Any, input: Any, padding: Pair, **rest: Any) -> Any:
    return torch.conv2d(_padded_in_pytorch(torch, input, padding), **rest)


def _transpose_in_pytorch(torch: Any, input: Any, padding: Pair, **rest: Any) -> Any:
    uncut = torch.conv_transpose2d(input, **rest)
    return _padded_in_pytorch(torch, uncut, [-each for each in padding])


def _weight_in_pytorch(torch: Any, input: Any, grad_output: Any, padding: Pair, **rest: Any) -> Any:
    padded = _padded_in_pytorch(torch, input, padding)
    batched, grad = (each.reshape(-1, *each.shape[-3:]) for each in (padded, grad_output))
    return torch.nn.grad.conv2d_weight(batched, grad_output=grad, **rest)


def _geometry(draw: Draw) -> tuple[list[int], list[int], list[int], Arguments, list[int]]:
    """A convolution's shapes of input, weight and result, its options, and its unread lengths."""
    batch, groups, c_in, c_out, *sizes = draw.sizes(3, 3, 40, 80, 5, 5, 30, 40, products=200_000)
    if draw.chance(0.2):
        groups, c_in, c_out = c_in, 1, groups
    # Among a few sums, some are large enough for a relative error to have meaning.
    c_out, taps, counts = c_out + (groups == 1), sizes[:2], [sizes[2], sizes[3] + 1]
    options: Arguments = {"stride": [], "padding": [], "dilation": [], "groups": groups}
    lengths, tails = [], []
    for tap_count, count in zip(taps, counts, strict=True):
        stride, dilation = draw.size(3), draw.size(2)
        tails.append(draw.pick(0, stride // 2, stride - 1))
        window = dilation * (tap_count - 1) + 1
        padded = (count - 1) * stride + window + tails[-1]
        left = min(draw.pick(0, 1, window // 2, window), padded - 1)
        right = min(draw.pick(0, left, window // 2), padded - 1 - left)
        lengths.append(padded - left - right)
        options["stride"] += [stride]
        options["dilation"] += [dilation]
        options["padding"] += [left, right]
    lead = [] if batch == 1 and draw.chance(0.5) else [batch]
    input, result = [*lead, groups * c_in, *lengths], [*lead, groups * c_out, *counts]
    return input, [groups * c_out, c_in, *taps], result, options, tails


def _draw_conv2d(draw: Draw) -> Arguments:
    input, weight, _, options, _ = _geometry(draw)
    bias = draw.maybe(draw.tensor(weight[:1]))
    return {"input": draw.tensor(input), "weight": draw.tensor(weight), "bias": bias, **options}


def _draw_transpose(draw: Draw) -> Arguments:
    result, weight, input, options, tails = _geometry(draw)
    options |= {"bias": draw.maybe(draw.tensor(result[-3:-2])), "output_padding": tails}
    return {"input": draw.tensor(input), "weight": draw.tensor(weight), **options}


def _draw_weight(draw: Draw) -> Arguments:
    input, weight, result, options, _ = _geometry(draw)
    tensors = {"input": draw.tensor(input), "grad_output": draw.tensor(result)}
    return {**tensors, "weight_size": weight, **options}


# The weight's shape and the groups, for an input of 16 channels.
_SELF_TESTED = {
    "dense": ([20, 16, 3, 3], 1),
    "thin": ([2, 16, 3, 3], 1),
    "depthwise": ([16, 1, 3, 3], 16),
}
_INPUT, _OPTIONS = (2, 16, 9, 11), {"stride": [1, 2], "padding": [1, 1, 1, 1]}


def _conv_cases(draw: Draw) -> dict[str, Arguments]:
    return {
        name: {"input": draw.tensor(_INPUT), "weight": draw.tensor(weight), "groups": groups}
        | {"bias": draw.tensor(weight[:1]), **_OPTIONS}
        for name, (weight, groups) in _SELF_TESTED.items()
    }


def _large_cases(draw: Draw) -> dict[str, Arguments]:
    """The CPU uses Winograd's algorithm for this."""
    return {"wide": {"input": draw.tensor((2, 40, 30, 30)), "weight": draw.tensor((40, 40, 3, 3))}}


def _transpose_cases(draw: Draw) -> dict[str, Arguments]:
    shapes = {"input": _INPUT, "weight": (16, 4, 3, 3), "bias": (4,)}
    return {"strided": {name: draw.tensor(shape) for name, shape in shapes.items()} | _OPTIONS}


def _weight_cases(draw: Draw) -> dict[str, Arguments]:
    return {
        name: {"input": draw.tensor(_INPUT), "grad_output": draw.tensor((2, weight[0], 9, 6))}
        | {"weight_size": weight, "groups": groups, **_OPTIONS}
        for name, (weight, groups) in _SELF_TESTED.items()
    }


SAMPLES = {
    "conv2d": Samples(
        _conv2d,
        [_draw_conv2d],
        dtypes=NUMBERS,
        count=3,
        float32_count=40,
        pytorch=_conv2d_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_conv_cases,
        large_cases=_large_cases,
    ),
    "conv_transpose2d": Samples(
        _conv_transpose2d,
        [_draw_transpose],
        dtypes=NUMBERS,
        count=2,
        float32_count=40,
        pytorch=_transpose_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_transpose_cases,
    ),
    "conv2d_weight": Samples(
        _conv2d_weight,
        [_draw_weight],
        dtypes=FLOATS,
        count=3,
        float32_count=40,
        pytorch=_weight_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_weight_cases,
    ),
}
