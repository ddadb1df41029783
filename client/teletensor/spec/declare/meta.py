"""What an op's rule concludes, and how much work follows from that."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..dtypes import Array, DType, is_float
from ..layout import Layout, Shape, View, check_shape

# How much slower a long sum of integers is than one of floats.
_INTEGER_COST = 16
# How much slower an element is moved than multiplied; again so for each dimension past the usual.
_MOVING_COST, _USUAL_RANK = 32, 3


class Result(NamedTuple):
    """What a rule concludes, without looking at any data."""

    # An in-place op computes in it, and stores in its input's dtype.
    dtype: DType
    shape: Shape
    # Whatever the rule resolved for the kernel, so that no backend works it out again.
    params: Any = None
    # Inner-loop steps for each element of the result.
    depth: int = 1
    # The dtype that it computes in, if that is not `dtype`.
    kernel_dtype: DType | None = None
    # The elements of a tensor that a kernel may lay out on the way, such as a padded input.
    interim: int = 0
    # An operand of which only as much is read as the result holds.
    table: str | None = None
    # Where inner loops are short, starting them costs more than their steps.
    least_work: int = 0
    # The dtype and shape of each result after the first.
    others: tuple[tuple[DType, Shape], ...] = ()
    # The calls that a composite is made of. Its work and its cost are the sums of theirs.
    parts: tuple["CallMeta", ...] = ()
    # Scalar arguments that the kernel reads only when it runs, so that one plan serves any values.
    # With them, `params` is hashable, and holds all else that follows from the scalars.
    numbers: Array | None = None
    # A `Graph` of other ops that runs in the kernel's place, for a call that no kernel serves.
    body: Any = None
    # The names of its several results, if the call gives only some of those that the op declares.
    names: tuple[str, ...] = ()


class Output(NamedTuple):
    """A new tensor that a call makes. It is row-major, and fills a storage of `size` elements."""

    dtype: DType
    layout: Layout
    size: int


@dataclass(slots=True, eq=False)
class CallMeta:
    """All that follows from an op, its scalars, and its operands' dtypes and layouts.

    Equal calls share one instance while it is cached.
    """

    result: Result
    outputs: tuple[Output, ...]
    # A rough count of inner-loop steps.
    work: int
    # The same, with moving each element weighed against a multiply-add. It bounds a batch.
    cost: int
    # The largest logical size among the operands, the results and the interim tensor.
    largest_bytes: int
    largest_rank: int
    # The server's planner keeps its plans for the call here, so that they go when this does.
    plans: dict[Any, Any]


def measured(result: Result, arguments: dict[str, Any]) -> CallMeta:
    """Each call with a new number or shape comes here, so it compares where `max` would do."""
    dtype, shape, depth, interim = result.dtype, result.shape, result.depth, result.interim
    outputs: tuple[Output, ...] = (_output(dtype, shape),)
    moved = size = outputs[0].size
    work = size * depth + interim
    if depth > _INTEGER_COST and not is_float(result.kernel_dtype or dtype):
        work *= _INTEGER_COST
    if work < result.least_work:
        work = result.least_work
    largest, rank = (size if size > interim else interim) * dtype.itemsize, len(shape)
    for dtype, shape in result.others:
        outputs += (_output(dtype, shape),)
        largest, rank = max(largest, outputs[-1].size * dtype.itemsize), max(rank, len(shape))
    for name, value in arguments.items():
        if type(value) is View:
            count = math.prod(value.shape)
            if count * value.dtype.itemsize > largest:
                largest = count * value.dtype.itemsize
            if value.ndim > rank:
                rank = value.ndim
            if name != result.table:
                work, moved = work + count, moved + count
    cost = work + moved * _MOVING_COST * (rank - _USUAL_RANK if rank > _USUAL_RANK else 1)
    if result.parts:
        work = sum(each.work for each in result.parts)
        cost = sum(each.cost for each in result.parts)
        rank = max(rank, *(each.largest_rank for each in result.parts))
    return CallMeta(result, outputs, work, cost, largest, rank, {})


@functools.lru_cache(maxsize=1024)
def _output(dtype: DType, shape: Shape) -> Output:
    check_shape(shape)
    return Output(dtype, Layout.row_major(shape), math.prod(shape))
