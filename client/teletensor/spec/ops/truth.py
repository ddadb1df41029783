"""Reductions of truth values. Whatever is not zero is true, and so is NaN."""

from ..composite import composite
from ..declare.kinds import Dims, Flag, Scalar
from ..dtypes import bool_, uint8
from ..gradients import filled
from ..layout import Shape
from ..value import Value
from .reduce import term_count

_EXAMPLE = {"input": [[0, 2, 3], [0, 0, 0]], "dim": -1}
_PAIR = {"input": [1.0, 2.0], "other": [1.0, 2.0]}


def _truth(input: Value) -> Value:
    return input if input.dtype == bool_ else input != 0


def _any_or_all(input: Value, dim: Shape | None, keepdim: bool, *, is_all: bool) -> Value:
    found = _truth(input)
    if not term_count(input.shape, dim) and dim != ():
        found = filled(found, found.sum(dim, keepdim).shape, is_all)
    elif dim != ():
        found = found.amin(dim, keepdim) if is_all else found.amax(dim, keepdim)
    return found.to_dtype(uint8) if input.dtype == uint8 else found


@composite(example=_EXAMPLE)
def any(input: Value, dim: Dims | None = None, keepdim: Flag = False) -> Value:
    """Whether some element over `dim` is not zero. The result is bool, or uint8 for uint8.

    `dim` is as for `sum`, but an empty list reduces nothing.
    """
    return _any_or_all(input, dim, keepdim, is_all=False)


@composite(example=_EXAMPLE)
def all(input: Value, dim: Dims | None = None, keepdim: Flag = False) -> Value:
    """As `any`, for whether no element is zero."""
    return _any_or_all(input, dim, keepdim, is_all=True)


@composite(example=_EXAMPLE)
def count_nonzero(input: Value, dim: Dims | None = None) -> Value:
    """How many elements over `dim` are not zero."""
    return _truth(input).sum(dim)


@composite(example=_PAIR)
def equal(input: Value, other: Value) -> Value:
    """Whether both have the same shape and equal elements. A `Tensor`'s method gives a bool."""
    if input.shape != other.shape:
        return filled(input != input, (), False)
    return (input == other).all()


@composite(example=_PAIR)
def allclose(
    input: Value, other: Value, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: Flag = False
) -> Value:
    """Whether `isclose` holds for all elements. A `Tensor`'s method gives a bool."""
    return input.isclose(other, rtol, atol, equal_nan).all()
