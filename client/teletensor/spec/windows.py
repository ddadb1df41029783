"""Windows that slide over a tensor's last dimensions, as in convolution and pooling."""

from typing import Annotated, NamedTuple

from .declare.kinds import Dims, Kind, count_schema, kind_of, list_schema, parse_count
from .errors import ArgumentError, ShapeError, shown, unknown
from .layout import MAX_COUNT, Shape

# One number for all the dimensions that a window slides along, or one for each.
PerDim = Annotated[int | Shape, kind_of(Dims)]


def _parse_output_size(value: object) -> tuple[int | None, ...]:
    sizes = value if isinstance(value, list) else [value]
    return tuple(None if each is None else parse_count(each, 0) for each in sizes[:4])


_SIZE_SCHEMA = {
    "anyOf": [count_schema(0), list_schema({"anyOf": [count_schema(0), {"type": "null"}]}, 3)]
}
OutputSize = Annotated[tuple[int | None, ...], Kind("sizes", _parse_output_size, _SIZE_SCHEMA)]


def padding_kind(modes: tuple[str, ...], lengths: tuple[int, ...], forms: str) -> Kind:
    """A convolution's padding: one of the modes, or amounts in a list of one of these lengths.

    `forms` describes those lists for the error message.
    """

    def parse(value: object) -> str | Shape:
        if isinstance(value, str) and value.isalpha():
            if value not in modes:
                raise ArgumentError(unknown("mode", value, modes))
            return value
        sides = value if isinstance(value, list) else [value]
        if len(sides) not in lengths:
            raise ArgumentError(f"expected a number, {forms}; got {shown(value)}")
        return tuple([parse_count(each, 0) for each in sides])

    amounts = count_schema(0), list_schema(count_schema(0), max(lengths))
    return Kind("padding", parse, {"anyOf": [*amounts, {"enum": list(modes)}]})


class Axis(NamedTuple):
    """Along one dimension, tap t of window w reads `w * stride + t * dilation - left`."""

    length: int
    out_length: int
    taps: int
    stride: int
    dilation: int
    # The padding before the input. That after it shows only in `out_length`.
    left: int

    @property
    def window(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """From the first window's start to the last one's end."""
        return (self.out_length - 1) * self.stride + self.window

    @property
    def unread(self) -> int:
        """How far the input goes on past the last window. Below zero, that is padding."""
        return self.left + self.length - self.reach

    def without_unused_steps(self) -> "Axis":
        """A step that is never taken may be vast, and would overflow in a kernel."""
        return self._replace(
            stride=self.stride if self.out_length > 1 else 1,
            dilation=self.dilation if self.taps > 1 else 1,
        )


def per_dim(name: str, given: int | Shape, rank: int, least: int = 1) -> Shape:
    """The argument's number for each of `rank` dimensions."""
    numbers = (given,) if isinstance(given, int) else tuple(given)
    if len(numbers) not in (1, rank):
        counts = "one number" if rank == 1 else f"one number or {rank}"
        raise ArgumentError(f"{name} must be {counts}; got {list(numbers)}")
    if min(numbers) < least:
        raise ArgumentError(f"{name} must be at least {least}; got {list(numbers)}")
    return numbers * (rank // len(numbers))


def check_padded_length(length: int) -> None:
    if length > MAX_COUNT:
        raise ArgumentError(f"the padded length, {length}, overflows")


def pooling_axes(
    shape: Shape,
    rank: int,
    kernel_size: int | Shape,
    stride: int | Shape | None,
    padding: int | Shape,
    dilation: int | Shape,
    ceil_mode: bool,
) -> list[Axis]:
    """The axes of a pooling layer over the last `rank` dimensions."""
    check_pooled_shape(shape, rank)
    kernel = per_dim("kernel_size", kernel_size, rank)
    strides = kernel if stride in (None, ()) else per_dim("stride", stride or 0, rank)
    dilations, sides = per_dim("dilation", dilation, rank), per_dim("padding", padding, rank, 0)
    axes = []
    for length, *steps, side in zip(shape[-rank:], kernel, strides, dilations, sides, strict=True):
        axis = Axis(length, 0, steps[0], steps[1], steps[2], side)
        if side > axis.taps // 2:
            raise ArgumentError(
                f"padding may be at most half of kernel_size; got {list(sides)} and {list(kernel)}"
            )
        check_padded_length(max(padded := length + 2 * side, axis.window))
        count = (padded - axis.window + (axis.stride - 1 if ceil_mode else 0)) // axis.stride + 1
        # A window that `ceil_mode` adds must still start before the input's end.
        count -= (count - 1) * axis.stride >= side + length
        # Only the first window can have its taps on both sides of the input, and none in it.
        if count < 1 or -side % axis.dilation >= length:
            raise ShapeError(
                f"a window that spans {axis.window} elements does not fit {length} of them, "
                f"with padding {side}; got input {list(shape)}"
            )
        axes.append(axis._replace(out_length=count))
    return axes


def adaptive_sizes(shape: Shape, rank: int, output_size: OutputSize) -> Shape:
    """The result's last `rank` sizes. None keeps the input's."""
    check_pooled_shape(shape, rank)
    given = output_size * rank if len(output_size) == 1 else output_size
    if len(given) != rank:
        counts = "one number" if rank == 1 else f"one number or {rank}"
        raise ArgumentError(f"output_size must be {counts}; got {list(output_size)}")
    pairs = zip(shape[-rank:], given, strict=True)
    return tuple(length if size is None else size for length, size in pairs)


def check_pooled_shape(shape: Shape, rank: int) -> None:
    if len(shape) - rank not in (1, 2) or 0 in shape[-rank:]:
        names = ", ".join(("depth", "height", "width")[-rank:])
        raise ShapeError(
            f"input must be [batch, channels, {names}] or [channels, {names}], "
            f"with {names} at least 1; got {list(shape)}"
        )
