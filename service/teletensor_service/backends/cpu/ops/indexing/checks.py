"""Checking indices, before any launch uses them."""

import functools

from teletensor.spec.dtypes import int64
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.numbers import position

from ....builder import Builder
from ....dims import ceil_div
from ....launches import ERROR_VALUE_BITS, ERROR_WORDS, ErrorSlot, Tensor
from ....selections import Selection, without_repeats
from ...native.atomics import fetch_unsigned_min
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words
from ...native.tasks import task_function
from ..copy import convert

_INDICES_PER_TASK = 2**15


def checked_index(b: Builder, selection: Selection) -> Tensor:
    """The selection's index as int64, known to be in range."""
    index, errors = selection.indices, selection.errors
    if errors is None:
        return index
    shape = index.shape
    if 0 in index.layout.strides:
        index = View(index.dtype, without_repeats(index.layout), index.storage)
        errors = ErrorSlot(functools.partial(_in_broadcast, errors, index.shape, shape))
    index, count = _row_major_int64(b, index), index.layout.numel()
    tasks = ceil_div(count, _INDICES_PER_TASK)
    b.launch(check_indices[int64], tasks, (index, errors), count, selection.size)
    return View(int64, index.layout.broadcast_to(shape), index.storage)


def offsets(b: Builder, index: Tensor, size: int, step: int, errors: ErrorSlot) -> Tensor:
    out, count = b.temporary(int64, index.shape), index.layout.numel()
    # As int64, the upper half of uint64 would pass for negative.
    least = -size if index.dtype.kind == "i" else 0
    pointers, tasks = (out, _row_major_int64(b, index), errors), ceil_div(count, _INDICES_PER_TASK)
    b.launch(write_offsets[int64], tasks, pointers, count, least, size, step)
    return out


def _row_major_int64(b: Builder, index: Tensor) -> Tensor:
    if index.dtype == int64 and index.layout.is_row_major():
        return index
    return convert(b, b.temporary(int64, index.shape), index)


def _in_broadcast(errors: ErrorSlot, distinct: Shape, shape: Shape, place: int, bits: int) -> Error:
    """The error for a place among the distinct indices, with its first place in `shape`."""
    steps = Layout.row_major(shape).strides
    return errors.describe(sum(map(int.__mul__, position(place, distinct), steps)), bits)


@task_function(int64)
def check_indices(
    task: int, scratch: Pointer, index: Words, errors: Words, count: int, size: int
) -> None:
    start = task * _INDICES_PER_TASK
    end, signs = min(start + _INDICES_PER_TASK, count), 0
    # This loop has no exit, so that it is vectorised. An index that is out of range sets the sign.
    for i in range(start, end):
        signs |= index[i] | (size - 1 - index[i])
    if signs < 0:
        _report_first_outside(errors, index, start, 0, size)


@task_function()
def write_offsets(
    task: int,
    scratch: Pointer,
    out: Words,
    index: Words,
    errors: Words,
    count: int,
    least: int,
    size: int,
    step: int,
) -> None:
    start, first_offset = task * _INDICES_PER_TASK, max(-step, 0) * (size - 1)
    end, signs = min(start + _INDICES_PER_TASK, count), 0
    for i in range(start, end):
        row = index[i] - least if index[i] < 0 else index[i]
        signs |= row | (size - 1 - row)
        out[i] = first_offset + row * step
    if signs < 0:
        _report_first_outside(errors, index, start, least, size)


@inlined
def _report_first_outside(errors: Words, index: Words, start: int, least: int, end: int) -> None:
    while least <= index[start] < end:
        start += 1
    report(errors, start, index[start])


@inlined
def report(errors: Words, place: int, value: int) -> None:
    """Tell an `ErrorSlot` of a bad value."""
    for word in range(ERROR_WORDS):
        part = value >> ERROR_VALUE_BITS * word & 2**ERROR_VALUE_BITS - 1
        fetch_unsigned_min(errors + word, place << ERROR_VALUE_BITS | part)
