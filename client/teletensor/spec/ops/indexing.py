"""Selecting by index."""

from collections.abc import Sequence
from typing import NamedTuple

from ..declare.kinds import Dim, Element, Flag, Indices, Operand, Scalar, check_same_dtype
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import INTEGERS, NAMES, accumulated_dtype, is_float
from ..errors import ArgumentError, DTypeError, IndexOutOfRangeError, ShapeError
from ..gradients import repeated, unchanged
from ..layout import Shape, dimension
from ..numbers import Number
from ..value import Value

# The steps that it takes to reach an element that may lie anywhere.
WORK_PER_INDEX = 8


@op(
    example={"ids": [2, 0], "table": [[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]]},
    aliases={"input": "ids", "weight": "table"},
)
def embedding(
    ids: Indices,
    table: Operand,
    padding_idx: Dim | None = None,
    max_norm: Scalar | None = None,
    norm_type: Scalar = 2.0,
    scale_grad_by_freq: Flag = False,
    sparse: Flag = False,
) -> Result:
    """Look up one row of `table` for each id, giving `ids.shape + [hidden]`.

    `table` is `[vocab, hidden]`. Ids have any integer dtype and any rank, and lie in `[0, vocab)`.
    Any other, even a negative one, is an error that names the id and its position. The row
    `padding_idx`, which may count from the end, gets no gradient. With `scale_grad_by_freq`, a
    row's gradient is divided by the number of its ids. It is dense, with or without `sparse`.
    `max_norm` is refused, so `norm_type` changes nothing.
    """
    if max_norm is not None:
        raise ArgumentError("max_norm would write to the table; rescale its rows yourself first")
    if ids.dtype not in INTEGERS:
        raise DTypeError(f"ids must be integers; got {NAMES[ids.dtype]}")
    if table.ndim != 2:
        raise ShapeError(f"table must be [vocab, hidden]; got {list(table.shape)}")
    if padding_idx is not None and not -table.shape[0] <= padding_idx < table.shape[0]:
        raise IndexOutOfRangeError(
            f"padding_idx {padding_idx} is outside the table's {table.shape[0]} rows"
        )
    return Result(table.dtype, (*ids.shape, table.shape[1]), table="table")


@embedding.gradient("table")
def _embedding_gradient(
    grad: Value,
    ids: Value,
    padding_idx: int | None,
    scale_grad_by_freq: bool,
    shapes: dict[str, Shape],
) -> Value:
    rows = grad.reshape(ids.numel(), shapes["table"][1])
    total = repeated(grad, 0, grad.dtype, shapes["table"]).index_add(0, ids.flatten(), rows)
    if scale_grad_by_freq:
        total = total / ids.flatten().bincount(size=len(total)).clamp(1)[:, None]
    if padding_idx is not None:
        total[padding_idx].copy_(0)
    return total


@op(example={"input": [[1, 2], [3, 4]], "dim": 1, "index": [1, 1, 0]})
def index_select(input: Operand, dim: Dim, index: Indices) -> Result:
    """The slices of `input` along `dim` that the vector `index` names. None may be negative."""
    check_integers(index)
    if index.ndim > 1 or (not input.ndim and index.layout.numel() != 1):
        raise ShapeError(f"index must be a vector; got {list(index.shape)} for {list(input.shape)}")
    at, shape = dimension(input.shape, dim), input.shape
    selected = (*shape[:at], index.layout.numel(), *shape[at + 1 :])
    return Result(input.dtype, selected if shape else (), at)


@index_select.gradient("input")
def _index_select_gradient(grad: Value, dim: int, index: Value, shapes: dict[str, Shape]) -> Value:
    return repeated(grad, 0, grad.dtype, shapes["input"]).index_add(dim, index, grad)


@op(example={"input": [[1, 2], [3, 4]], "dim": 1, "index": [[1], [0]]})
def gather(input: Operand, dim: Dim, index: Indices) -> Result:
    """For each element of `index`, that of `input` at the same place but along `dim`.

    `index` has the rank of `input`, is no larger in any other dimension, and is never negative.
    """
    check_integers(index)
    at, sizes, wanted = dimension(input.shape, dim), input.shape or (1,), index.shape or (1,)
    # As in PyTorch, an empty index goes with any input.
    if 0 not in wanted and (
        len(wanted) != len(sizes) or any(wanted[d] > n for d, n in enumerate(sizes) if d != at)
    ):
        raise ShapeError(
            f"index {list(index.shape)} must fit input {list(input.shape)} but for dimension {at}"
        )
    return Result(input.dtype, index.shape, at)


@gather.gradient("input")
def _gather_gradient(grad: Value, index: Value, shapes: dict[str, Shape], params: int) -> Value:
    zeros = repeated(grad, 0, grad.dtype, shapes["input"])
    return zeros.scatter_add(params, index, grad)


class Addition(NamedTuple):
    dim: int
    alpha: Number


_ADD_EXAMPLE = {"input": [0, 0], "dim": 0, "index": [1, 0, 1], "source": [1, 2, 4]}


@op(example=_ADD_EXAMPLE)
def index_add(
    input: Operand, dim: Dim, index: Indices, source: Operand, alpha: Element = 1
) -> Result:
    """`input`, with `alpha` times each slice of `source` added along `dim` at `index`.

    Repeated indices add up: in their order on the CPU, and in any order on a GPU.
    """
    check_same_dtype(input=input, source=source)
    _, shape, at, *_ = index_select.rule(input, dim, index)
    if (source.shape or (1,)) != (shape or (1,)):
        raise ShapeError(f"source must be {list(shape)}; got {list(source.shape)}")
    if not is_float(input.dtype) and not (isinstance(alpha, int) and abs(alpha) < 2**63):
        raise ArgumentError(f"alpha must be a 64-bit integer for {NAMES[input.dtype]}; got {alpha}")
    depth = source.layout.numel() // max(input.layout.numel(), 1) + 1
    return Result(input.dtype, input.shape, Addition(at, alpha), depth)


index_add.gradient("input")(unchanged)


@index_add.gradient("source")
def _index_add_source(
    grad: Value, dim: int, index: Value, alpha: Number, shapes: dict[str, Shape]
) -> Value:
    return grad.index_select(dim, index).reshape(shapes["source"]) * alpha


@op(example=_ADD_EXAMPLE)
def index_add_(
    input: Operand, dim: Dim, index: Indices, source: Operand, alpha: Element = 1
) -> Result:
    """`index_add`, written through the layout of `input`."""
    return in_place(index_add.rule(input, dim, index, source, alpha), accumulates=True)


_COPY_EXAMPLE = {"input": [0, 0, 0], "dim": 0, "index": [2, 0], "source": [1, 2]}


@op(example=_COPY_EXAMPLE)
def index_copy(input: Operand, dim: Dim, index: Indices, source: Operand) -> Result:
    """`input`, with its slices along `dim` at `index` replaced by those of `source`.

    Where an index repeats, the last slice wins on the CPU, and any on a GPU.
    """
    check_same_dtype(input=input, source=source)
    _, shape, at, *_ = index_select.rule(input, dim, index)
    # As in PyTorch, a tensor of rank 0 stands for a vector of one element.
    if (source.shape or (1,)) != (shape or (1,)):
        raise ShapeError(f"source must be {list(shape)}; got {list(source.shape)}")
    return Result(input.dtype, input.shape, at)


@index_copy.gradient("input")
def _index_copy_input(grad: Value, dim: int, index: Value, shapes: dict[str, Shape]) -> Value:
    return grad.index_copy(dim, index, repeated(grad, 0, grad.dtype, shapes["source"]))


@index_copy.gradient("source")
def _index_copy_source(grad: Value, dim: int, index: Value, shapes: dict[str, Shape]) -> Value:
    return grad.index_select(dim, index).reshape(shapes["source"])


@op(example=_COPY_EXAMPLE)
def index_copy_(input: Operand, dim: Dim, index: Indices, source: Operand) -> Result:
    """`index_copy`, written through the layout of `input`."""
    return in_place(index_copy.rule(input, dim, index, source), accumulates=False)


def in_place(result: Result, *, accumulates: bool) -> Result:
    """The result of an in-place form, which visits all of `input` only if it must widen it."""
    if accumulates and accumulated_dtype(result.dtype) != result.dtype:
        return result
    return result._replace(depth=0, table="input")


def check_integers(index: Indices) -> None:
    if index.dtype not in INTEGERS:
        raise DTypeError(f"index must be integers; got {NAMES[index.dtype]}")


def bad_index(value: int, position: Sequence[int], dim: int, size: int) -> IndexOutOfRangeError:
    """The error that every backend raises for the first index outside its dimension."""
    return IndexOutOfRangeError(
        f"index {value} at position {list(position)} is outside dimension {dim}, [0, {size})"
    )


def bad_id(value: int, position: Sequence[int], vocab: int) -> IndexOutOfRangeError:
    """The error that every backend raises for the first id outside the table."""
    return IndexOutOfRangeError(
        f"id {value} at position {list(position)} is outside the table's rows, [0, {vocab})"
    )
