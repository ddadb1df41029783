"""Keeping or replacing elements by a mask or by their place."""

from typing import Annotated

from ..composite import composite
from ..declare.kinds import CONDITION, ELEMENT_OR_TENSOR, INDICES, Dim
from ..dtypes import INTEGERS, NAMES, bool_, int64
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import repeated
from ..numbers import Number, number_as
from ..value import Value

Mask = Annotated[Value, CONDITION]
Fill = Annotated[Value | Number, ELEMENT_OR_TENSOR]

_MATRIX = {"input": [[1, 2, 3], [4, 5, 6]]}


def check_mask(mask: Value) -> None:
    if mask.dtype != bool_:
        raise DTypeError(f"mask must be bool; got {NAMES[mask.dtype]}")


def fill_value(input: Value, value: Fill) -> Value | Number:
    """A number or a tensor of rank 0, cast to the dtype of `input`."""
    if not isinstance(value, Value):
        number: Number = number_as(value, input.dtype).item()
        return number
    if value.ndim:
        raise ShapeError(f"value must be a number or have rank 0; got {list(value.shape)}")
    return value.to_dtype(input.dtype)


@composite(example={"input": [1, 2, 3], "mask": [True, False, True], "value": 0})
def masked_fill(input: Value, mask: Mask, value: Fill) -> Value:
    """`input`, with `value` wherever the bool `mask` is true. The two broadcast.

    `value` is a number or a tensor of rank 0, and is cast to the dtype of `input`.
    """
    check_mask(mask)
    return mask.where_cond(fill_value(input, value), input)


def _is_above(input: Value, diagonal: int) -> Value:
    """A mask of the elements above a diagonal. It is a view of one flag for each diagonal."""
    if input.ndim < 2:
        raise ShapeError(f"input needs two dimensions; got shape {list(input.shape)}")
    rows, columns = input.shape[-2:] if input.numel() else (1, 1)
    below = min(max(rows + diagonal, 0), rows + columns - 1)
    counts = {False: below, True: rows + columns - 1 - below}
    flags = input.cat([repeated(input, flag, bool_, (count,)) for flag, count in counts.items()])
    return flags.as_strided((rows, columns), (-1, 1), rows - 1)


@composite(example=_MATRIX)
def tril(input: Value, diagonal: Dim = 0) -> Value:
    """The matrices in the last two dimensions, with zeros above a diagonal.

    0 is the main diagonal, and 1 the one above it.
    """
    return _is_above(input, diagonal).where_cond(False, input)


@composite(example=_MATRIX)
def triu(input: Value, diagonal: Dim = 0) -> Value:
    """As `tril`, but with zeros below the diagonal."""
    return _is_above(input, diagonal - 1).where_cond(input, False)


@composite(example={"input": [2, 0], "num_classes": 3})
def one_hot(input: Annotated[Value, INDICES], num_classes: Dim = -1) -> Value:
    """For each class in `input`, an int64 row of `num_classes` zeros with a 1 at that class."""
    if input.dtype not in INTEGERS:
        raise DTypeError(f"input must be integers; got {NAMES[input.dtype]}")
    if num_classes < 1:
        raise ArgumentError(f"num_classes must be at least 1; got {num_classes}")
    zeros = repeated(input, 0, int64, (*input.shape, num_classes))
    return zeros.scatter(-1, input.unsqueeze(-1), 1)
