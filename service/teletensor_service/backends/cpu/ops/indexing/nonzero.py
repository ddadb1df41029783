"""nonzero: one launch counts the true elements of each task, and a second writes their places."""

from typing import Annotated

import numpy as np

from teletensor.spec.dtypes import bool_, int64, uint8
from teletensor.spec.ops import counted as ops

from ....builder import Builder, constant, element
from ....dims import ceil_div
from ....launches import Tensor
from ...native.pointers import Pointer, Words, address_of, pointer_to
from ...native.tasks import task_function
from ..registry import KERNELS

Bytes = Annotated[Pointer, uint8]

_ELEMENTS_PER_TASK = 2**14
# With fewer true elements than one in this many, it pays to skip words that are all false.
_SPARSE = 64
_WORD_BYTES = 8


@KERNELS.register(ops.nonzero_static)
def nonzero_static(b: Builder, out: Tensor, input: Tensor, fill_value: int) -> None:
    b.copy(out, element(constant(np.full(1, fill_value, int64))))
    if 0 in input.shape:
        return
    mask, count = b.row_major(b.cast(input, bool_)), input.layout.numel()
    tasks = ceil_div(count, _ELEMENTS_PER_TASK)
    counts = b.temporary(int64, (tasks,))
    b.launch(count_true[int64], tasks, (counts, mask), count)
    pointers = out, mask, counts, np.array(input.shape, int64)
    b.launch(write_places[int64], tasks, pointers, count, *out.shape)


@task_function()
def count_true(task: int, scratch: Pointer, counts: Words, mask: Bytes, count: int) -> None:
    start, total = task * _ELEMENTS_PER_TASK, 0
    for i in range(start, min(start + _ELEMENTS_PER_TASK, count)):
        total += mask[i] != 0
    counts[task] = total


@task_function()
def write_places(
    task: int,
    places: Words,
    out: Words,
    mask: Bytes,
    counts: Words,
    sizes: Words,
    count: int,
    rows: int,
    rank: int,
) -> None:
    before = 0
    for earlier in range(task):
        before += counts[earlier]
    wanted = min(counts[task], rows - before)
    if wanted <= 0:
        return
    at, found = task * _ELEMENTS_PER_TASK, 0
    end, is_sparse = min(at + _ELEMENTS_PER_TASK, count), wanted * _SPARSE < _ELEMENTS_PER_TASK
    # Every place is written, and only a true one is kept, so there is no branch to mispredict.
    while at + _WORD_BYTES <= end:
        if not is_sparse or pointer_to("int64", address_of(mask + at))[0]:
            for i in range(_WORD_BYTES):
                places[found] = at + i
                found += mask[at + i] != 0
        at += _WORD_BYTES
    for i in range(at, end):
        places[found] = i
        found += mask[i] != 0
    coordinates = out + before * rank
    for dim in range(rank - 1, 0, -1):
        # A float64 product is far quicker than a division, and exact for places below 2^50.
        size, inverse = sizes[dim], 1 / sizes[dim]
        for i in range(wanted):
            outer = int((places[i] + 0.5) * inverse)
            coordinates[i * rank + dim], places[i] = places[i] - outer * size, outer
    for i in range(wanted):
        coordinates[i * rank] = places[i]
