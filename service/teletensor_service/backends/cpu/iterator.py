"""Running a generated loop over views of any layouts, as PyTorch's TensorIterator does.

One task function walks the views, and hands runs of whole vectors to the loop.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import int64, uint8

from ..builder import Builder
from ..dims import ceil_div, merged_dims
from ..launches import Tensor
from .native.atomics import call
from .native.compiler import native
from .native.loops import Loop
from .native.pointers import Words, address_of, pointer_to
from .native.tasks import TASK_BYTES, task_function

_MOST_OPERANDS = 3
# A row of the table is a dimension's size and each operand's stride in bytes. After the last
# dimension comes a row with the sizes of the result's and the operands' elements.
_COLUMNS = 1 + _MOST_OPERANDS
# What is not whole vectors passes through scratch memory, this many elements at a time.
_STAGED = 512
_STAGE_BYTES = 8 * _STAGED
# A transposed operand with more elements than this is first copied, in tiles.
_MOST_GATHERED = 2**14
_MOST_COST = 16


class Iteration(NamedTuple):
    operands: int
    lanes: int
    rank: int
    elements: int
    per_task: int


def map_elements(
    b: Builder, loop: Loop, out: Tensor, operands: Sequence[Tensor], cost: int = 1
) -> None:
    """`out` is row-major, and the operands broadcast. `cost` is about instructions an element."""
    shape, unused = out.shape, _MOST_OPERANDS - len(operands)
    operands = [b.copied(each) if _is_large_transpose(each) else each for each in operands]
    sizes = [each.dtype.itemsize for each in operands]
    strides = [each.layout.broadcast_to(shape).strides for each in operands]
    table: list[int] = []
    for size, _, *steps in merged_dims(shape, out.layout.strides, *strides):
        table += size, *map(int.__mul__, sizes, steps), *[0] * unused
    rank, elements = len(table) // _COLUMNS, out.layout.numel()
    table += out.dtype.itemsize, *sizes, *[0] * unused
    per_task = TASK_BYTES // max(out.dtype.itemsize, *sizes) // min(cost, _MOST_COST)
    pointers = loop, out, *operands, *[None] * unused, np.array(table, int64)
    iteration = len(operands), loop.lanes, rank, elements, per_task
    b.launch(map_range[uint8], ceil_div(elements, per_task), pointers, *iteration)


def _is_large_transpose(tensor: Tensor) -> bool:
    shape, strides, _ = tensor.layout
    if not shape or strides[-1] == 1 or 0 in strides or 1 not in strides:
        return False
    return shape[-1] > 1 and tensor.layout.numel() > _MOST_GATHERED


@task_function(uint8)
def map_range(
    task: int,
    scratch: Words,
    loop: int,
    out: int,
    first: int,
    second: int,
    third: int,
    dims: Words,
    it: Iteration,
) -> None:
    index = task * it.per_task
    end = min(index + it.per_task, it.elements)
    sizes, starts = dims + it.rank * _COLUMNS, scratch
    while index < end:
        starts[0], starts[1], starts[2], rest = first, second, third, index
        for number in range(it.rank):
            dim = dims + number * _COLUMNS
            at, rest = rest % dim[0], rest // dim[0]
            for operand in range(it.operands):
                starts[operand] += at * dim[1 + operand]
        count = min(dims[0] - index % dims[0], end - index)
        index += _compute_some(loop, out + index * sizes[0], count, starts, dims + 1, sizes, it)


@native
def _compute_some(
    loop: int, out: int, count: int, starts: Words, steps: Words, sizes: Words, it: Iteration
) -> int:
    """Returns how many of `count` elements along one row it has done. Scratch follows `starts`."""
    table, stages = starts + _MOST_OPERANDS, address_of(starts) + _STAGE_BYTES
    is_short = count < it.lanes
    if not is_short:
        count -= count % it.lanes
    for operand in range(it.operands):
        if steps[operand] != 0 and steps[operand] != sizes[1 + operand]:
            count = min(count, _STAGED)
    for operand in range(it.operands):
        start, step, size = starts[operand], steps[operand], sizes[1 + operand]
        if is_short or step != size:
            stage = stages + (1 + operand) * _STAGE_BYTES
            _gather(stage, start, step, count if step else it.lanes, size)
            start = stage
        table[2 * operand], table[2 * operand + 1] = start, size * it.lanes if step else 0
    call(loop, (max(count // it.lanes, 1), stages if is_short else out, address_of(table)))
    if is_short:
        _gather(out, stages, sizes[0], count, sizes[0])
    return count


@native
def _gather(target: int, source: int, step: int, count: int, size: int) -> None:
    """Addresses and the step are in bytes."""
    for i in range(count):
        if size == 4:
            pointer_to("uint32", target)[i] = pointer_to("uint32", source + i * step)[0]
        elif size == 8:
            pointer_to("uint64", target)[i] = pointer_to("uint64", source + i * step)[0]
        elif size == 2:
            pointer_to("uint16", target)[i] = pointer_to("uint16", source + i * step)[0]
        else:
            pointer_to("uint8", target)[i] = pointer_to("uint8", source + i * step)[0]
