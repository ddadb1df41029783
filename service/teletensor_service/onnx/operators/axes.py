"""ONNX's axes, which may count from the end."""

from collections.abc import Sequence

from teletensor.spec.errors import ArgumentError, IndexOutOfRangeError, shown


def axis_in(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    if not -rank <= axis < rank:
        raise IndexOutOfRangeError(f"a tensor of rank {rank} has no axis {shown(axis)}")
    return axis % rank


def axes_in(axes: Sequence[int], rank: int) -> list[int]:
    """Distinct axes, counted from the front, in the order given."""
    found = [axis_in(each, rank) for each in axes[: rank + 1]]
    if len(set(found)) < len(found):
        raise ArgumentError(f"an axis is named twice; got {shown(list(axes[: rank + 1]))}")
    return found


def along(axis: int, key: int | slice) -> tuple[int | slice, ...]:
    """An index that applies `key` to one axis, which is counted from the front."""
    return (*[slice(None)] * axis, key)
