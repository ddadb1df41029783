"""Keeping or replacing elements by a mask or by their place."""

from typing import Annotated

from ..composite import composite
from ..declare.kinds import CONDITION, ELEMENT_OR_TENSOR, Dim, check_same_dtype
from ..dtypes import NAMES, bool_
from ..errors import DTypeError, ShapeError
from ..gradients import repeated
from ..layout import broadcast_shapes
from ..numbers import Number, number_as
from ..value import Value

Mask = Annotated[Value, CONDITION]
Fill = Annotated[Value | Number, ELEMENT_OR_TENSOR]

_MATRIX = {"input": [[1, 2, 3], [4, 5, 6]]}


def check_mask(mask: Value) -> None:
    if mask.dtype != bool_:
        raise DTypeError(f"mask must be bool; got {NAMES[mask.dtype]}")


@composite(example={"input": [1, 2, 3], "mask": [True, False, True], "value": 0})
def masked_fill(input: Value, mask: Mask, value: Fill) -> Value:
    """`input`, with `value` wherever the bool `mask` is true. The two broadcast.

    `value` is a number or a tensor of rank 0, and is cast to the dtype of `input`.
    """
    check_mask(mask)
    if not isinstance(value, Value):
        return mask.where_cond(number_as(value, input.dtype).item(), input)
    if value.ndim:
        raise ShapeError(f"value must be a number or have rank 0; got {list(value.shape)}")
    return mask.where_cond(value.to_dtype(input.dtype), input)


def _is_above(input: Value, diagonal: int) -> Value:
    """A mask of the elements above a diagonal, from one flag for each diagonal."""
    if input.ndim < 2:
        raise ShapeError(f"input needs two dimensions; got shape {list(input.shape)}")
    rows, columns = input.shape[-2:] if input.numel() else (1, 1)
    below = min(max(rows + diagonal, 0), rows + columns - 1)
    counts = {False: below, True: rows + columns - 1 - below}
    flags = input.cat([repeated(input, flag, bool_, (count,)) for flag, count in counts.items()])
    mask = flags.as_strided((rows, columns), (-1, 1), rows - 1)
    # A contiguous mask lets one loop run over each whole matrix of a batch.
    return mask.contiguous() if input.numel() > rows * columns else mask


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


@composite(example={"input": [0, 0, 0], "mask": [True, False, True], "source": [7, 8]})
def masked_scatter(input: Value, mask: Mask, source: Value) -> Value:
    """`input`, with the elements of `source` in turn wherever the bool `mask` is true.

    `input` and `mask` broadcast. If `source` runs out, that is a bad index.
    """
    check_mask(mask)
    check_same_dtype(input=input._view, source=source._view)
    shape = broadcast_shapes(input=input.shape, mask=mask.shape)
    # The true elements are numbered from 1.
    numbers = mask.expand(shape).flatten().cumsum(0)
    taken = source.flatten().pad([1, 0]).index_select(0, numbers)
    return mask.where_cond(taken.view(shape), input)
