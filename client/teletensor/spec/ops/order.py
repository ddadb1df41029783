"""Sorting, and picking elements by their rank.

All of them order alike: NaN is the greatest element, the two zeros are equal, and equal elements
keep the order that they had.
"""

from typing import NamedTuple

from ..composite import composite
from ..declare.kinds import Dim, Flag, Operand
from ..declare.meta import Result
from ..declare.op import op
from ..dtypes import int64
from ..layout import dimension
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
