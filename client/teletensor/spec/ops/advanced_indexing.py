"""Indexing with several tensors at once, as `x[rows, columns]` does."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from ..composite import composite
from ..declare.kinds import INDICES, Dim, Dims, Flag, Kind, Operand, check_same_dtype
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import INTEGERS, NAMES, bool_, int64
from ..errors import ArgumentError, DTypeError, IndexOutOfRangeError, ShapeError
from ..gradients import repeated
from ..layout import Shape, View, broadcast_shapes, check_shape, dimension
from ..numbers import number_as
from ..value import Value
from .indexing import WORK_PER_INDEX, in_place
from .masks import Fill

IndexList = Annotated[
    list[View[Any]], Kind("tensors", takes_tensor=True, list_dtype=int64, is_many=True)
]
Index = Annotated[Value, INDICES]

_EXAMPLE = {"input": [[1, 2], [3, 4]], "indices": [[0, 1], [-1, 0]]}
_PUT_EXAMPLE = _EXAMPLE | {"values": [7, 8]}


class Indexed(NamedTuple):
    # The dimension of the input for each index, in ascending order.
    dims: Shape
    # The shape that the indices broadcast to.
    points: Shape
    # How many of the input's other dimensions come before those in `shape`.
    before: int
    # The shape of the elements which are read or written.
    shape: Shape
    accumulate: bool = False


def _indexed(input: Operand, indices: IndexList, dims: Shape | None) -> Indexed:
    for number, each in enumerate(indices):
        if each.dtype not in INTEGERS:
            raise DTypeError(
                f"indices[{number}] must be integers; got {NAMES[each.dtype]}. "
                "nonzero gives those of a mask"
            )
    if len(indices) > input.ndim:
        raise IndexOutOfRangeError(f"too many indices for shape {list(input.shape)}")
    given = range(len(indices)) if dims is None else dims
    at = tuple(dimension(input.shape, each) for each in given)
    if len(at) != len(indices) or list(at) != sorted(set(at)):
        raise ArgumentError(f"dims must ascend, with one for each index; got {list(given)}")
    points = broadcast_shapes(**{f"indices[{n}]": each.shape for n, each in enumerate(indices)})
    # As in PyTorch, an index of rank 0 acts as an integer, and has no say in the result's order.
    starts = {dim - number for number, dim in enumerate(at) if indices[number].ndim}
    before = starts.pop() if len(starts) == 1 else 0
    kept = [size for dim, size in enumerate(input.shape) if dim not in at]
    shape = *kept[:before], *points, *kept[before:]
    check_shape(shape)
    return Indexed(at, points, before, shape)


def _work(indexed: Indexed) -> int:
    offsets = math.prod(indexed.points) * len(indexed.dims) if 0 not in indexed.shape else 0
    return math.prod(indexed.shape) + offsets * WORK_PER_INDEX


@op(example=_EXAMPLE)
def index(input: Operand, indices: IndexList, dims: Dims | None = None) -> Result:
    """`input[indices]`, for integer tensors that broadcast. A negative index counts from the end.

    They index the first dimensions, or else `dims`. Their shape takes the place of those dimensions
    if they are neighbours, and otherwise comes first.
    """
    indexed = _indexed(input, indices, dims)
    return Result(input.dtype, indexed.shape, indexed, table="input", least_work=_work(indexed))


@index.gradient("input")
def _index_gradient(
    grad: Value, indices: list[Value], shapes: dict[str, Shape], params: Indexed
) -> Value:
    zeros = repeated(grad, 0, grad.dtype, shapes["input"])
    return zeros.index_put(indices, grad, True, params.dims)


@op(example=_PUT_EXAMPLE)
def index_put(
    input: Operand,
    indices: IndexList,
    values: Operand,
    accumulate: Flag = False,
    dims: Dims | None = None,
) -> Result:
    """`input`, with `values` written or added to the elements that the op `index` would read.

    `values` broadcasts. Where the indices repeat and nothing is added, the last value wins on the
    CPU, and any on a GPU. The method also takes masks among its indices.
    """
    check_same_dtype(input=input, values=values)
    indexed = _indexed(input, indices, dims)._replace(accumulate=accumulate)
    pairs = zip(reversed(values.shape), reversed(indexed.shape), strict=False)
    if values.ndim > len(indexed.shape) or any(size not in (1, due) for size, due in pairs):
        raise ShapeError(
            f"values {list(values.shape)} does not broadcast to the indexed {list(indexed.shape)}"
        )
    interim, work = math.prod(indexed.shape), _work(indexed)
    return Result(input.dtype, input.shape, indexed, interim=interim, least_work=work)


@op(example=_PUT_EXAMPLE)
def index_put_(
    input: Operand,
    indices: IndexList,
    values: Operand,
    accumulate: Flag = False,
    dims: Dims | None = None,
) -> Result:
    """`index_put`, written through the layout of `input`."""
    result = index_put.rule(input, indices, values, accumulate, dims)
    return in_place(result, accumulates=accumulate)


@index_put.gradient("input")
def _index_put_input(grad: Value, indices: list[Value], params: Indexed) -> Value:
    if params.accumulate:
        return grad
    return grad.index_put(indices, repeated(grad, 0, grad.dtype), False, params.dims)


@index_put.gradient("values")
def _index_put_values(grad: Value, indices: list[Value], params: Indexed) -> Value:
    return grad.index(indices, params.dims)


@composite(example={"input": [[1, 2], [3, 4]], "dim": 1, "index": [-1], "value": 0})
def index_fill(input: Value, dim: Dim, index: Index, value: Fill) -> Value:
    """`input`, with `value` in its slices along `dim` at `index`, which may count from the end.

    `value` is as for `masked_fill`.
    """
    if index.ndim > 1:
        raise ShapeError(f"index must be a vector; got {list(index.shape)}")
    at = dimension(input.shape, dim)
    if input.ndim and not isinstance(value, Value):
        filling = repeated(input, number_as(value, input.dtype).item(), input.dtype)
        return input.index_put([index], filling, False, [at])
    # Through a mask, a repeated index counts once in the gradient for `value`.
    shape = tuple(size if number == at else 1 for number, size in enumerate(input.shape))
    mask = repeated(input, False, bool_, shape or (1,))
    mask = mask.index_put([index], repeated(input, True, bool_), False, [at])
    return input.masked_fill(mask.view(shape), value)


@composite(example={"input": [[1, 2], [3, 4]], "index": [3, 0]})
def take(input: Value, index: Index) -> Value:
    """The elements of the flattened `input` at `index`, which may count from the end."""
    return input.flatten().index([index])


@composite(example={"input": [[1, 2], [3, 4]], "index": [3, 0], "source": [7, 8]})
def put(input: Value, index: Index, source: Value, accumulate: Flag = False) -> Value:
    """`input`, with the elements of `source` written or added to those that `take` would read."""
    if index.numel() != source.numel():
        raise ShapeError(
            f"index {list(index.shape)} and source {list(source.shape)} need equally many elements"
        )
    flat = input.flatten().index_put([index.flatten()], source.flatten(), accumulate)
    return flat.view(input.shape)


@composite(example={"input": [[1, 2], [3, 4]], "indices": [[1, 0]], "dim": 1})
def take_along_dim(input: Value, indices: Index, dim: Dim | None = None) -> Value:
    """As `gather`, but the other dimensions broadcast, and an index may count from the end.

    With no `dim`, both are flattened.
    """
    if dim is None:
        return input.take(indices.flatten())
    if input.ndim != indices.ndim:
        raise ShapeError(f"indices {list(indices.shape)} needs the rank of {list(input.shape)}")
    at = dimension(input.shape, dim)
    ones = [(*each.shape[:at], 1, *each.shape[at + 1 :]) for each in (input, indices)]
    common = broadcast_shapes(input=ones[0], indices=ones[1])
    shape = (*common[:at], -1, *common[at + 1 :])[: input.ndim]
    if indices.dtype.kind == "i":
        size = input.shape[at] if input.ndim else 1
        wide = indices.to_dtype(int64)
        indices = ((wide < 0) & (wide >= -size)).where_cond(wide + size, wide)
    return input.expand(shape).gather(at, indices.expand(shape))


def bad_wrapped_index(
    value: int, position: Sequence[int], dim: int, size: int
) -> IndexOutOfRangeError:
    """The error for the first index outside its dimension, where negative ones are allowed."""
    return IndexOutOfRangeError(
        f"index {value} at position {list(position)} is outside dimension {dim}, [{-size}, {size})"
    )
