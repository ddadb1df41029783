"""The windows of convolution and pooling, from the attributes that they share."""

from collections.abc import Sequence
from typing import Literal

from teletensor.spec.errors import ArgumentError, ShapeError, shown
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value
from teletensor.spec.windows import Axis

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def spatial_shape(x: Value) -> Shape:
    if x.ndim < 3:
        raise ShapeError(f"the input must be [batch, channels, length, ...]; got {list(x.shape)}")
    return x.shape[2:]


def numbers(name: str, given: Shape | None, count: int, least: int) -> Shape:
    """An attribute of `count` numbers, each of which is `least` by default."""
    if not given:
        return (least,) * count
    if len(given) != count or min(given) < least:
        raise ArgumentError(f"{name} must be {count} numbers from {least} up; got {shown(given)}")
    return given


def split_padding(total: int, auto_pad: AutoPad) -> tuple[int, int]:
    """The amounts before and after. Only SAME_UPPER puts the odd element after."""
    total = max(total, 0)
    left = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return left, total - left


def sliding_axes(
    x: Value,
    kernel_shape: Shape,
    strides: Shape | None,
    dilations: Shape | None,
    pads: Shape | None,
    auto_pad: AutoPad,
    ceil_mode: int = 0,
) -> tuple[list[Axis], list[int]]:
    """The axis of each spatial dimension, and the padding after each."""
    rank = len(lengths := spatial_shape(x))
    # A kernel has no default size.
    taps = numbers("the kernel's shape", kernel_shape or (0,), rank, 1)
    strides = numbers("strides", strides, rank, 1)
    dilations = numbers("dilations", dilations, rank, 1)
    pads = numbers("pads", pads if auto_pad == "NOTSET" else None, 2 * rank, 0)
    axes, rights = [], []
    for dim, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
        left, right, window = pads[dim], pads[rank + dim], (taps[dim] - 1) * dilations[dim] + 1
        if auto_pad.startswith("SAME"):
            left, right = split_padding((length - 1) // stride * stride + window - length, auto_pad)
        count = (left + length + right - window + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode and (count - 1) * stride >= left + length:
            # With `ceil_mode`, the last window must start before the input's end.
            count -= 1
        if count < 1:
            raise ShapeError(
                f"a window spans {window} elements but the padded input has only "
                f"{left + length + right}; got input {list(x.shape)}"
            )
        axes.append(Axis(length, count, taps[dim], stride, dilations[dim], left))
        rights.append(right)
    return axes, rights


def padded(x: Value, dim: int, sides: Sequence[int], value: float = 0) -> Value:
    """`x`, with `sides` more elements before and after one dimension."""
    return x.pad([0, 0] * (x.ndim - 1 - dim) + [*sides], value=value) if any(sides) else x


def windows(x: Value, dim: int, axis: Axis) -> Value:
    """Dimension `dim` counts the windows, and a new last one their taps. Padding is zero."""
    x = padded(x, dim, (axis.left, max(-axis.unread, 0))).narrow(dim, 0, axis.reach)
    return x.unfold(dim, axis.window, axis.stride)[..., :: axis.dilation]
