"""Cutting a selection into runs: the stretches of one dimension that an inner loop visits.

The dense tensor is a gather's result or a scatter's source. Runs lie along the most compact
dimension that is long enough to pay for a loop. Any shorter dimensions inside it are visited next,
while the run's cache lines are still at hand.
"""

import math
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, int64
from teletensor.spec.layout import Layout, Shape

from ....dims import ceil_div, merged_dims
from ....selections import Selection
from ...native.compiler import inlined
from ...native.pointers import Words

# The columns of a `Dim`, for compiled code.
SIZE, DENSE_STEP, TABLE_STEP, INDEX_STEP, START_STEP, COLUMNS = range(6)
ELEMENTS_PER_TASK = 2**15
# A run and the short dimensions inside it have about this many elements.
BLOCK_ELEMENTS = 2048
_LEAST_RUN = 8
_MOST_INSIDE = 64


class Dim(NamedTuple):
    size: int
    dense_step: int
    table_step: int
    index_step: int
    # How far along their own dimension the runs move. Only the `Dim` that counts runs has one.
    start_step: int = 0


class Runs(NamedTuple):
    """A launch's values. Its table of `rank` dimensions leads to the start of each run."""

    rank: int
    total: int
    per_task: int
    # A run has `length` elements, or fewer at the end of its dimension, which has `whole`.
    length: int
    whole: int
    # From one element of a run to the next.
    dense_step: int
    table_step: int
    index_step: int
    # From one value of the index to the next, in the table.
    indexed_step: int


def split_dims(
    selection: Selection, dense: Shape, index: Shape
) -> tuple[list[Dim], Dim, list[Dim]]:
    """The dimensions inside that of the runs, that one, and the rest, given two views' strides."""
    order = Layout.row_major(selection.shape).strides
    strides = dense, selection.table_strides, selection.broadcast(index)
    dims = [Dim(size, *steps) for size, _, *steps in merged_dims(selection.shape, order, *strides)]
    dims.sort(key=lambda dim: sum(map(abs, dim[1:])))
    chosen, inside = 0, 1
    for number, dim in enumerate(dims):
        if inside > _MOST_INSIDE or dims[chosen].size >= _LEAST_RUN:
            break
        chosen, inside = number if dim.size > dims[chosen].size else chosen, inside * dim.size
    return dims[:chosen], dims[chosen], dims[chosen + 1 :]


def elements_in(dims: list[Dim]) -> int:
    return math.prod([each.size for each in dims])


def cut(along: Dim, length: int) -> Dim:
    """The dimension that counts the runs of this length."""
    size, dense_step, table_step, index_step, _ = along
    steps = dense_step * length, table_step * length, index_step * length
    return Dim(ceil_div(size, length), *steps, length)


def tabulate(
    dims: list[Dim], along: Dim, length: int, per_task: int, indexed_step: int
) -> tuple[Array, Runs]:
    """`dims` are in the order of their loops, with the innermost first."""
    dims = [each for each in dims if each.size > 1] or [Dim(1, 0, 0, 0)]
    runs = Runs(len(dims), elements_in(dims), per_task, length, *along[:4], indexed_step)
    return np.array(dims, int64), runs


@inlined
def locate(dims: Words, rank: int, run: int) -> tuple[int, int, int, int, int]:
    """A run's offsets in the three views, its start, and how many runs are left in `dims[0]`."""
    dense = table = index = start = 0
    left = dims[SIZE] - run % dims[SIZE]
    for number in range(rank):
        dim = dims + number * COLUMNS
        run, at = divmod(run, dim[SIZE])
        dense, table = dense + at * dim[DENSE_STEP], table + at * dim[TABLE_STEP]
        index, start = index + at * dim[INDEX_STEP], start + at * dim[START_STEP]
    return dense, table, index, start, left
