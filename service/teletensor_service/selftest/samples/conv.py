"""Convolution, and its two gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import FLOATS, NUMBERS, Array

from ..workloads import Conv
from .draw import Draw
from .entry import Arguments, Samples

# One amount for both ends, or the left and the right.
Padding = int | Sequence[int]

_SELF_TESTED = {
    "pointwise": Conv((2, 8, 12), (5, 8, 1)),
    "dense": Conv((2, 19, 150), (70, 19, 3), padding=1),
    "grouped": Conv((3, 12, 90), (9, 4, 4), stride=2, padding=3, dilation=2, groups=3),
    "depthwise": Conv((2, 5, 300), (5, 1, 7), padding=3, groups=5),
    "long filter": Conv((1, 1, 700), (1, 1, 541), stride=2, padding=100),
}
# The first has sums that are split into ranges. The CPU uses Winograd's algorithm for the second.
_LARGE = {"deep": Conv((1, 6000, 4), (3, 6000, 3)), "wide": Conv((1, 96, 3000), (96, 96, 3))}


def _sides(padding: Padding) -> tuple[int, int]:
    return (padding, padding) if isinstance(padding, int) else (padding[0], padding[1])


def _padded(x: Array, padding: Padding) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [_sides(padding)])


def _grouped(x: Array, groups: int) -> Array:
    """`[..., channels, length]` as `[..., groups, channels in a group, length]`."""
    return x.reshape(*x.shape[:-2], groups, x.shape[-2] // groups, x.shape[-1])


def _read_by_tap(x: Array, start: int, stride: int, count: int) -> Array:
    return x[..., start::stride][..., :count]


def plain_conv1d(
    input: Array,
    kernel: Array,
    bias: Array | None = None,
    stride: int = 1,
    padding: Padding = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    x, (channels, _, taps) = _grouped(_padded(input, padding), groups), kernel.shape
    count = (x.shape[-1] - dilation * (taps - 1) - 1) // stride + 1
    y = np.zeros((*x.shape[:-2], channels // groups, count), x.dtype)
    for tap in range(taps):
        # NumPy's matmul is many times faster on row-major copies.
        read = _read_by_tap(x, tap * dilation, stride, count).copy()
        y += _grouped(kernel[..., tap], groups).copy() @ read
    y = y.reshape(*input.shape[:-2], channels, count)
    return y if bias is None else y + bias[:, None]


def _conv_transpose1d(
    input: Array,
    kernel: Array,
    bias: Array | None = None,
    stride: int = 1,
    padding: Padding = 0,
    output_padding: int = 0,
    groups: int = 1,
    dilation: int = 1,
) -> Array:
    x, (_, channels, taps), count = _grouped(input, groups), kernel.shape, input.shape[-1]
    length = (count - 1) * stride + dilation * (taps - 1) + 1 + output_padding
    y = np.zeros((*x.shape[:-2], channels, length), x.dtype)
    for tap in range(taps):
        written = _read_by_tap(y, tap * dilation, stride, count)
        written += _grouped(kernel[..., tap], groups).mT @ x
    left, right = _sides(padding)
    y = y.reshape(*input.shape[:-2], groups * channels, length)[..., left : length - right]
    return y if bias is None else y + bias[:, None]


def _conv1d_weight(
    input: Array,
    weight_size: list[int],
    grad_output: Array,
    stride: int = 1,
    padding: Padding = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    x, grad = _grouped(_padded(input, padding), groups), _grouped(grad_output, groups)
    taps = [
        grad @ _read_by_tap(x, tap * dilation, stride, grad.shape[-1]).mT
        for tap in range(weight_size[2])
    ]
    return np.asarray(np.stack(taps, -1).reshape(-1, *weight_size).sum(0))


def _conv1d_in_pytorch(
    torch: Any,
    input: Any,
    kernel: Any,
    bias: Any = None,
    stride: int = 1,
    padding: Padding = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Any:
    """PyTorch pads both ends alike, and dilates only floats."""
    dtype = input.dtype
    if not dtype.is_floating_point:
        input, bias = input.long(), None if bias is None else bias.long()
        # Zeros between the taps mean the same as dilation.
        spread = input.new_zeros(*kernel.shape[:2], dilation * (kernel.shape[2] - 1) + 1)
        spread[..., ::dilation] = kernel.long()
        kernel, dilation = spread, 1
    padded = torch.nn.functional.pad(input, _sides(padding))
    return torch.conv1d(padded, kernel, bias, stride, 0, dilation, groups).to(dtype)


def _transpose_in_pytorch(
    torch: Any, input: Any, kernel: Any, padding: Padding, **rest: Any
) -> Any:
    (left, right), uncut = _sides(padding), torch.conv_transpose1d(input, kernel, **rest)
    return uncut[..., left : uncut.shape[-1] - right]


def _weight_in_pytorch(
    torch: Any, input: Any, grad_output: Any, padding: Padding, **rest: Any
) -> Any:
    padded = torch.nn.functional.pad(input, _sides(padding))
    batched, grad = (each.reshape(-1, *each.shape[-2:]) for each in (padded, grad_output))
    return torch.nn.grad.conv1d_weight(batched, grad_output=grad, **rest)


def _geometry(draw: Draw) -> tuple[list[int], list[int], list[int], Arguments, int]:
    """A convolution's shapes of input, kernel and result, its options, and its unread length."""
    batch, groups, c_in, c_out, taps, count = draw.sizes(3, 4, 20, 20, 9, 300, products=100_000)
    # Among a few sums, some are large enough for a relative error to have meaning.
    c_out, count = c_out + 1, count + 1
    stride, dilation = draw.size(4), draw.size(4)
    window, unread = dilation * (taps - 1) + 1, draw.integer(0, stride - 1)
    padded = (count - 1) * stride + window + unread
    left = draw.integer(0, min(window, padded - 1))
    right = draw.integer(0, min(window, padded - 1 - left))
    lead = [] if batch == 1 and draw.chance(0.5) else [batch]
    options = {"stride": stride, "padding": [left, right], "dilation": dilation, "groups": groups}
    input, result = [*lead, groups * c_in, padded - left - right], [*lead, groups * c_out, count]
    return input, [groups * c_out, c_in, taps], result, options, unread


def _draw_conv1d(draw: Draw) -> Arguments:
    input, kernel, _, options, _ = _geometry(draw)
    bias = draw.maybe(draw.tensor(kernel[:1]))
    return {"input": draw.tensor(input), "kernel": draw.tensor(kernel), "bias": bias, **options}


def _draw_transpose(draw: Draw) -> Arguments:
    result, kernel, input, options, unread = _geometry(draw)
    options |= {"bias": draw.maybe(draw.tensor(result[-2:-1])), "output_padding": unread}
    return {"input": draw.tensor(input), "kernel": draw.tensor(kernel), **options}


def _draw_weight(draw: Draw) -> Arguments:
    input, kernel, result, options, _ = _geometry(draw)
    tensors = {"input": draw.tensor(input), "grad_output": draw.tensor(result)}
    return {**tensors, "weight_size": kernel, **options}


def _conv_cases(draw: Draw, convs: dict[str, Conv]) -> dict[str, Arguments]:
    return {
        name: {
            "input": draw.tensor(conv.input),
            "kernel": draw.tensor(conv.kernel),
            "bias": draw.tensor(conv.kernel[:1]),
            **conv.scalars(),
        }
        for name, conv in convs.items()
    }


def _transpose_cases(draw: Draw) -> dict[str, Arguments]:
    shapes = {"input": (2, 5, 30), "kernel": (5, 4, 3), "bias": (4,)}
    tensors = {name: draw.tensor(shape) for name, shape in shapes.items()}
    return {f"stride {stride}": {**tensors, "stride": stride, "padding": 1} for stride in (1, 2)}


def _weight_cases(draw: Draw) -> dict[str, Arguments]:
    tensors = {"input": draw.tensor((2, 5, 30)), "grad_output": draw.tensor((2, 4, 15))}
    return {"dense": {**tensors, "weight_size": [4, 5, 3], "stride": 2, "padding": 1}}


SAMPLES = {
    "conv1d": Samples(
        plain_conv1d,
        [_draw_conv1d],
        dtypes=NUMBERS,
        pytorch=_conv1d_in_pytorch,
        pytorch_dtypes=NUMBERS,
        cases=lambda draw: _conv_cases(draw, _SELF_TESTED),
        large_cases=lambda draw: _conv_cases(draw, _LARGE),
    ),
    "conv_transpose1d": Samples(
        _conv_transpose1d,
        [_draw_transpose],
        dtypes=NUMBERS,
        pytorch=_transpose_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_transpose_cases,
    ),
    "conv1d_weight": Samples(
        _conv1d_weight,
        [_draw_weight],
        dtypes=FLOATS,
        pytorch=_weight_in_pytorch,
        pytorch_dtypes=FLOATS,
        cases=_weight_cases,
    ),
}
