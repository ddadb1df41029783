"""Finding a mask's true elements. One launch counts those of each task, and a second uses them."""

from typing import Annotated

import numpy as np

from teletensor.spec.dtypes import bool_, int64, uint8
from teletensor.spec.layout import View
from teletensor.spec.ops import counted, masks
from teletensor.spec.ops.indexing import bad_index

from ....builder import Builder, constant, element
from ....dims import BITS, ceil_div
from ....launches import ErrorSlot, Tensor
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words, address_of, pointer_to
from ...native.tasks import task_function
from ..registry import KERNELS
from .checks import report

Bytes = Annotated[Pointer, uint8]

_ELEMENTS_PER_TASK = 2**14
# With fewer true elements than one in this many, it pays to skip words that are all false.
_SPARSE = 64
_WORD_BYTES = 8


@KERNELS.register(counted.nonzero_static)
def nonzero_static(b: Builder, out: Tensor, input: Tensor, fill_value: int) -> None:
    b.copy(out, element(constant(np.full(1, fill_value, int64))))
    if 0 in input.shape:
        return
    mask, counts = _counted(b, b.cast(input, bool_))
    pointers = out, mask, counts, np.array(input.shape, int64)
    b.launch(write_places[int64], counts.shape[0], pointers, mask.layout.numel(), *out.shape)


@KERNELS.register(masks.masked_scatter)
def masked_scatter(
    b: Builder, out: Tensor, input: Tensor, mask: Tensor, source: Tensor, params: object
) -> None:
    b.copy(out, input)
    mask, counts = _counted(b, View(bool_, mask.layout.broadcast_to(out.shape), mask.storage))
    available = source.layout.numel()
    errors = ErrorSlot(lambda place, _: bad_index(available + 1, [place], 0, available + 1))
    function = fill_places[BITS[out.dtype.itemsize]]
    pointers = out, mask, counts, b.row_major(source), errors
    b.launch(function, counts.shape[0], pointers, out.layout.numel(), available)


def _counted(b: Builder, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The mask in row-major order, and the number of true elements in each task's part of it."""
    mask, count = b.row_major(mask), mask.layout.numel()
    counts = b.temporary(int64, (ceil_div(count, _ELEMENTS_PER_TASK),))
    b.launch(count_true[int64], counts.shape[0], (counts, mask), count)
    return mask, counts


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
    before = _find_places(places, mask, counts, task, count)
    wanted = min(counts[task], rows - before)
    coordinates = out + before * rank
    for dim in range(rank - 1, 0, -1):
        # A float64 product is far quicker than a division, and exact for places below 2^50.
        size, inverse = sizes[dim], 1 / sizes[dim]
        for i in range(wanted):
            outer = int((places[i] + 0.5) * inverse)
            coordinates[i * rank + dim], places[i] = places[i] - outer * size, outer
    for i in range(wanted):
        coordinates[i * rank] = places[i]


@task_function()
def fill_places(
    task: int,
    places: Words,
    out: Pointer,
    mask: Bytes,
    counts: Words,
    source: Pointer,
    errors: Words,
    count: int,
    available: int,
) -> None:
    before = _find_places(places, mask, counts, task, count)
    for i in range(min(counts[task], available - before)):
        out[places[i]] = source[before + i]
    if before <= available < before + counts[task]:
        report(errors, places[available - before], 0)


@inlined
def _find_places(places: Words, mask: Bytes, counts: Words, task: int, count: int) -> int:
    """List the task's true elements. It returns the number of those before them."""
    at, found = task * _ELEMENTS_PER_TASK, 0
    end = min(at + _ELEMENTS_PER_TASK, count)
    is_sparse = counts[task] * _SPARSE < _ELEMENTS_PER_TASK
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
    before = 0
    for earlier in range(task):
        before += counts[earlier]
    return before
