"""`max` and `min`, each of which is three ops in PyTorch."""

from collections.abc import Callable
from typing import Any

from ..composite import composite
from ..declare.kinds import Dim, Flag
from ..dtypes import bool_, uint8
from ..errors import ArgumentError
from ..value import Value

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}
_declare = composite(example=_EXAMPLE, results=("values", "indices"), several_if=("dim",))


def picked(input: Value, dim: int, indices: Value, keepdim: bool) -> tuple[Value, Value]:
    """The values and indices that a reduction gives, from indices that have kept `dim`."""
    values = input.gather(dim, indices)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def _along(
    input: Value, dim: int, keepdim: bool, other: Value | None, find: Callable[[Value], Value]
) -> tuple[Value, Value]:
    if other is not None:
        raise ArgumentError("give either 'dim' or 'other', not both")
    numbers = input.to_dtype(uint8) if input.dtype == bool_ else input
    return picked(input, dim, find(numbers), keepdim)


@_declare
def max(
    input: Value, dim: Dim | None = None, keepdim: Flag = False, other: Value | None = None
) -> Value | tuple[Value, Value]:
    """The greatest element; or with `dim`, the greatest along it and their indices.

    The index is that of `argmax`, and only that element gets a gradient. With a tensor as `other`,
    which in Python may stand in the place of `dim`, it is `maximum`.
    """
    if dim is not None:
        return _along(input, dim, keepdim, other, lambda numbers: numbers.argmax(dim, True))
    return input.amax(None, keepdim) if other is None else input.maximum(other)


@_declare
def min(
    input: Value, dim: Dim | None = None, keepdim: Flag = False, other: Value | None = None
) -> Value | tuple[Value, Value]:
    """As `max`, for the least element."""
    if dim is not None:
        return _along(input, dim, keepdim, other, lambda numbers: numbers.argmin(dim, True))
    return input.amin(None, keepdim) if other is None else input.minimum(other)


def _has_second_tensor(args: tuple[Any, ...]) -> bool:
    """A `dim` may be one of NumPy's integers, which have a rank of 0 too."""
    if len(args) != 2:
        return False
    return isinstance(args[1], Value | list) or getattr(args[1], "ndim", 0) > 0


max.overload("input", "other", when=_has_second_tensor)
min.overload("input", "other", when=_has_second_tensor)
