"""Finding where values belong among sorted ones."""

from typing import Annotated, NamedTuple

from ..composite import composite
from ..declare.kinds import Flag, Indices, Operand, ScalarOrOperand, choice, kind_of
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import Array, DType, int32, int64, result_type
from ..errors import ArgumentError, ShapeError
from ..layout import View
from ..numbers import NumberList
from ..value import Value
from .indexing import check_integers

# Roughly how many instructions each halving of the range takes.
_PROBE_COST = 8


class Search(NamedTuple):
    # Both operands are compared in it.
    dtype: DType
    # Whether a value goes after the elements that equal it.
    is_right: bool
    # The one value to find, if `input` is a number.
    number: Array | None


@op(example={"sorted_sequence": [1, 3, 5], "input": [3, 6]})
def searchsorted(
    sorted_sequence: Operand,
    input: ScalarOrOperand,
    out_int32: Flag = False,
    right: Flag = False,
    side: Annotated[str, choice("left", "right")] | None = None,
    sorter: Indices | None = None,
) -> Result:
    """For each element of `input`, how many in the last dimension of `sorted_sequence` are less.

    With `right`, or `side="right"`, equal ones count too. NaN is the greatest. A sequence of rank 1
    serves all elements; any other has the shape of `input` but for the last dimension. `sorter` has
    the indices that sort the sequence, if it is not sorted.
    """
    if right and side == "left":
        raise ArgumentError("right is true, but side is 'left'")
    sizes, shape = sorted_sequence.shape, input.shape if isinstance(input, View) else ()
    if not sizes or (len(sizes) > 1 and (len(shape), shape[:-1]) != (len(sizes), sizes[:-1])):
        raise ShapeError(
            "sorted_sequence must be a vector, or match input but for the last dimension; "
            f"got {list(sizes)} and {list(shape)}"
        )
    if sorter is not None:
        if sorter.shape != sizes:
            raise ShapeError(f"sorter must be {list(sizes)}; got {list(sorter.shape)}")
        check_integers(sorter)
    own = sorted_sequence.dtype, len(sizes)
    if isinstance(input, View):
        dtype, number = result_type([own, (input.dtype, input.ndim)]), None
    else:
        dtype = result_type([own], [input])
        number = NumberList.parse([input]).to_array(dtype)
    search = Search(dtype, right or side == "right", number)
    depth = sizes[-1].bit_length() * _PROBE_COST + 1
    return Result(int32 if out_int32 else int64, shape, search, depth, dtype)


@composite(example={"input": [3, 6], "boundaries": [1, 3, 5]})
def bucketize(
    input: Annotated[Value | float, kind_of(ScalarOrOperand)],
    boundaries: Value,
    out_int32: Flag = False,
    right: Flag = False,
) -> Value:
    """The bucket of each element among sorted `boundaries`, as `searchsorted` finds it."""
    if boundaries.ndim != 1:
        raise ShapeError(f"boundaries must be a vector; got {list(boundaries.shape)}")
    return boundaries.searchsorted(input, out_int32, right)
