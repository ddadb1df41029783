"""Sorting, and picking elements by their rank.

All of them order alike: NaN is the greatest element, the two zeros are equal, and equal elements
keep the order that they had.
"""

from typing import NamedTuple

from ..composite import composite
from ..declare.kinds import Dim, Flag, Operand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import NUMBERS, int64
from ..errors import ArgumentError
from ..gradients import filled
from ..layout import Shape, dimension
from ..value import Value

_EXAMPLE = {"input": [[3.0, 1.0, 2.0], [5.0, 6.0, 4.0]]}
# A pass of a radix sort or of a merge takes about this many steps for each element.
_STEPS_PER_PASS = 16


class Ranks(NamedTuple):
    """The part of the sorted order along `dim` that a call is for: `wanted` ranks from `first`."""

    dim: int
    is_descending: bool
    first: int
    wanted: int


def _sorting_work(input: Operand, dim: int) -> int:
    passes = (input.shape or (1,))[dim].bit_length()
    return input.layout.numel() * passes * _STEPS_PER_PASS


@op(example=_EXAMPLE)
def argsort(
    input: Operand, dim: Dim = -1, descending: Flag = False, stable: Flag = False
) -> Result:
    """The indices that put `input` in order along `dim`, as for `sort`."""
    at = dimension(input.shape, dim)
    ranks = Ranks(at, descending, 0, (input.shape or (1,))[at])
    return Result(int64, input.shape, ranks, least_work=_sorting_work(input, at))


@composite(example=_EXAMPLE, results=("values", "indices"))
def sort(
    input: Value, dim: Dim = -1, descending: Flag = False, stable: Flag = False
) -> tuple[Value, Value]:
    """The elements in order along `dim`, and their indices. NaN is greater than all else.

    Equal elements keep their order, with or without `stable`.
    """
    indices = input.argsort(dim, descending)
    return input.gather(dim, indices), indices


@composite(example=_EXAMPLE)
def msort(input: Value) -> Value:
    """The elements in order along the first dimension."""
    return input.sort(0).values


def _selection(input: Operand, ranks: Ranks, keepdim: bool = True) -> Result:
    sizes = [ranks.wanted if dim == ranks.dim else size for dim, size in enumerate(input.shape)]
    shape = tuple(size for dim, size in enumerate(sizes) if keepdim or dim != ranks.dim)
    work = _sorting_work(input, ranks.dim)
    return Result(input.dtype, shape, ranks, least_work=work, others=((int64, shape),))


def _check_k(input: Operand, dim: int, k: int, least: int) -> None:
    size = (input.shape or (1,))[dim]
    if not least <= k <= size:
        raise ArgumentError(f"k must be from {least} to {size}, the size of dim {dim}; got {k}")


@op(example={**_EXAMPLE, "k": 2}, dtypes=NUMBERS, results=("values", "indices"))
def topk(
    input: Operand, k: Dim, dim: Dim = -1, largest: Flag = True, sorted: Flag = True
) -> Result:
    """The `k` largest elements along `dim`, or else the smallest, and their indices.

    They are the first `k` that `sort` gives, with or without `sorted`.
    """
    _check_k(input, at := dimension(input.shape, dim), k, 0)
    return _selection(input, Ranks(at, largest, 0, k if input.ndim else 1))


@op(example={**_EXAMPLE, "k": 2}, dtypes=NUMBERS, results=("values", "indices"))
def kthvalue(input: Operand, k: Dim, dim: Dim = -1, keepdim: Flag = False) -> Result:
    """The element that `sort` puts in place `k` along `dim`, counted from 1, and its index."""
    _check_k(input, at := dimension(input.shape, dim), k, 1)
    return _selection(input, Ranks(at, False, k - 1, 1), keepdim)


@topk.gradient("input")
@kthvalue.gradient("input")
def _selection_gradient(
    grad: Value, indices: Value, shapes: dict[str, Shape], params: Ranks
) -> Value:
    return scattered(grad, indices, shapes["input"], params.dim)


def scattered(grad: Value, indices: Value, shape: Shape, dim: int) -> Value:
    """The gradient for an input of `shape`, whose elements at `indices` along `dim` were picked."""
    if grad.ndim < len(shape):
        grad, indices = grad.unsqueeze(dim), indices.unsqueeze(dim)
    return filled(grad, (), 0).expand(shape).scatter_add(dim, indices, grad)
