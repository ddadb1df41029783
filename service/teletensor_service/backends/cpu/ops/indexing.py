"""embedding, index_select, gather, index_add and index_copy.

A launch of its own checks the indices first. The run stops there if one is bad, so the launches
that use them can trust them.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import float32, int64, uint32
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.numbers import position

from ...builder import Builder
from ...dims import BITS, ceil_div, merged_dims
from ...launches import ERROR_VALUE_BITS, ERROR_WORDS, ErrorSlot, Tensor
from ...ops.indexing import register_indexing
from ..native.atomics import fetch_unsigned_min
from ..native.pointers import Pointer, Words
from ..native.runs import copy_run, gather_run, prefetch_run, write_run
from ..native.target import CACHE_LINE_BYTES, STREAM_FROM_BYTES
from ..native.tasks import TASK_BYTES, task_function
from .copy import convert
from .registry import KERNELS

# The columns of one dimension in `gather_elements`' table.
SIZE, INPUT_STEP, INDEX_STEP, COLUMNS = range(4)
_ELEMENTS_PER_TASK = 2**15
# Rows lie anywhere, so the processor cannot guess the next one: ask for its start ahead of time.
_ROWS_AHEAD = 4
# A task of index_add has its own columns, so that each sum is made in the order of the indices.
_ADDED_COLUMNS = 128
_ADDED_PER_TASK = 2**16


class RowLookup(NamedTuple):
    rows: int
    width: int
    row_step: int
    column_step: int
    rows_per_task: int
    streaming: int


class RowAddition(NamedTuple):
    outer: int
    size: int
    added: int
    inner: int
    outer_per_task: int


class SliceCopy(NamedTuple):
    # Of one slice: its dimensions, its elements, and how many of those a task has.
    rank: int
    elements: int
    per_task: int
    slices: int
    target_step: int
    source_step: int


def _checked(b: Builder, index: Tensor, size: int, errors: ErrorSlot) -> Tensor:
    """The indices as int64, known to lie in [0, size). They are row-major but for broadcasts."""
    shape, strides, offset = index.layout
    if 0 in strides:
        distinct = tuple(count if step else 1 for count, step in zip(shape, strides, strict=True))
        index = View(index.dtype, Layout(distinct, strides, offset), index.storage)
        errors = ErrorSlot(functools.partial(_in_broadcast, errors, distinct, shape))
    if index.dtype != int64 or not index.layout.is_row_major():
        index = convert(b, b.temporary(int64, index.shape), index)
    count = index.layout.numel()
    tasks = ceil_div(count, _ELEMENTS_PER_TASK)
    b.launch(check_indices[int64], tasks, (index, errors), count, size)
    return View(int64, index.layout.broadcast_to(shape), index.storage)


def _in_broadcast(errors: ErrorSlot, distinct: Shape, shape: Shape, place: int, bits: int) -> Error:
    """The error for a place among the distinct indices, with its first place in `shape`."""
    steps = Layout.row_major(shape).strides
    return errors.describe(sum(map(int.__mul__, position(place, distinct), steps)), bits)


def look_up(
    b: Builder,
    out: Tensor,
    input: Tensor,
    dim: int,
    index: Tensor,
    by_slices: bool,
    errors: ErrorSlot,
) -> None:
    sizes, steps = input.shape or (1,), input.layout.strides or (0,)
    index = _checked(b, index, sizes[dim], errors)
    if 0 in out.shape or 0 in sizes:
        return
    bits, count, elements = BITS[out.dtype.itemsize], index.layout.numel(), out.layout.numel()
    if by_slices and dim == 0 and len(sizes) == 2 and index.layout.is_row_major():
        per_task = ceil_div(TASK_BYTES, max(sizes[1] * bits.itemsize, CACHE_LINE_BYTES))
        streaming = elements * bits.itemsize >= STREAM_FROM_BYTES
        rows = RowLookup(count, sizes[1], steps[0], steps[-1], per_task, streaming)
        b.launch(gather_rows[bits], ceil_div(count, per_task), (out, index, input), *rows)
        return
    shape, in_index = index.shape or (1,), index.layout.strides or (0,)
    in_input = *steps[:dim], *[0] * (len(shape) if by_slices else 1), *steps[dim + 1 :]
    if by_slices:
        shape = *sizes[:dim], *shape, *sizes[dim + 1 :]
        in_index = *[0] * dim, *in_index, *[0] * len(sizes[dim + 1 :])
    dims = merged_dims(shape, Layout.row_major(shape).strides, in_input, in_index)
    pointers = out, index, input, np.array([(size, *rest) for size, _, *rest in dims], int64)
    tasks = ceil_div(elements, _ELEMENTS_PER_TASK)
    b.launch(gather_elements[bits], tasks, pointers, len(dims), elements, steps[dim])


def add_rows(b: Builder, sums: Tensor, source: Tensor, index: Tensor, errors: ErrorSlot) -> None:
    (outer, size, inner), added = sums.shape, source.shape[1]
    index = b.row_major(_checked(b, index, size, errors))
    if 0 not in source.shape:
        rows = RowAddition(outer, size, added, inner, ceil_div(_ADDED_PER_TASK, added * inner))
        tasks = ceil_div(outer, rows.outer_per_task) * ceil_div(inner, _ADDED_COLUMNS)
        b.launch(add_indexed_rows[sums.dtype], tasks, (sums, source, index), *rows)


def put_slices(
    b: Builder, target: Tensor, dim: int, index: Tensor, source: Tensor, errors: ErrorSlot
) -> None:
    index = b.row_major(_checked(b, index, target.shape[dim], errors))
    if 0 in source.shape or 0 in target.shape:
        return
    shape, strides = source.shape, (target.layout.strides, source.layout.strides)
    one_slice = (*shape[:dim], 1, *shape[dim + 1 :])
    dims, elements = merged_dims(one_slice, *strides), math.prod(one_slice)
    per_task = max(_ELEMENTS_PER_TASK // shape[dim], _ADDED_COLUMNS)
    slices = SliceCopy(len(dims), elements, per_task, shape[dim], *(each[dim] for each in strides))
    function = copy_slices[BITS[target.dtype.itemsize]]
    pointers = target, source, index, np.array(dims, int64)
    b.launch(function, ceil_div(elements, per_task), pointers, *slices)


register_indexing(KERNELS, look_up, add_rows, put_slices)


@task_function(int64)
def check_indices(
    task: int, scratch: Pointer, index: Words, errors: Words, count: int, size: int
) -> None:
    start = task * _ELEMENTS_PER_TASK
    end, signs = min(start + _ELEMENTS_PER_TASK, count), 0
    # This loop has no exit, so that it is vectorised. An index that is out of range sets the sign.
    for i in range(start, end):
        signs |= index[i] | (size - 1 - index[i])
    if signs >= 0:
        return
    while 0 <= index[start] < size:
        start += 1
    for word in range(ERROR_WORDS):
        part = index[start] >> ERROR_VALUE_BITS * word & 2**ERROR_VALUE_BITS - 1
        fetch_unsigned_min(errors + word, start << ERROR_VALUE_BITS | part)


@task_function(uint32)
def gather_rows(
    task: int, scratch: Pointer, out: Pointer, index: Words, table: Pointer, lookup: RowLookup
) -> None:
    width, first = lookup.width, task * lookup.rows_per_task
    for i in range(first, min(first + lookup.rows_per_task, lookup.rows)):
        row = table + index[i] * lookup.row_step
        if lookup.column_step != 1:
            gather_run(out + i * width, row, lookup.column_step, width)
            continue
        prefetch_run(table + index[min(i + _ROWS_AHEAD, lookup.rows - 1)] * lookup.row_step, width)
        write_run(out + i * width, row, width, lookup.streaming)


@task_function(uint32)
def gather_elements(
    task: int,
    scratch: Pointer,
    out: Pointer,
    index: Words,
    input: Pointer,
    dims: Words,
    rank: int,
    elements: int,
    indexed_step: int,
) -> None:
    done = task * _ELEMENTS_PER_TASK
    end = min(done + _ELEMENTS_PER_TASK, elements)
    input_step, index_step = dims[INPUT_STEP], dims[INDEX_STEP]
    while done < end:
        source, places, rest = input, index, done
        for number in range(rank):
            dim = dims + number * COLUMNS
            at, rest = rest % dim[SIZE], rest // dim[SIZE]
            source, places = source + at * dim[INPUT_STEP], places + at * dim[INDEX_STEP]
        count = min(dims[SIZE] - done % dims[SIZE], end - done)
        if index_step == 0:
            gather_run(out + done, source + places[0] * indexed_step, input_step, count)
        else:
            for i in range(count):
                out[done + i] = source[i * input_step + places[i * index_step] * indexed_step]
        done += count


@task_function(float32)
def add_indexed_rows(
    task: int, scratch: Pointer, sums: Pointer, source: Pointer, places: Words, rows: RowAddition
) -> None:
    across = -(-rows.inner // _ADDED_COLUMNS)
    start, first = task % across * _ADDED_COLUMNS, task // across * rows.outer_per_task
    for outer in range(first, min(first + rows.outer_per_task, rows.outer)):
        for number in range(rows.added):
            target = sums + ((outer * rows.size + places[number]) * rows.inner + start)
            origin = source + ((outer * rows.added + number) * rows.inner + start)
            for i in range(min(_ADDED_COLUMNS, rows.inner - start)):
                target[i] += origin[i]


@task_function(uint32)
def copy_slices(
    task: int,
    scratch: Pointer,
    target: Pointer,
    source: Pointer,
    places: Words,
    dims: Words,
    c: SliceCopy,
) -> None:
    """A task has its own part of every slice, so that of repeated indices the last wins.

    A row of `dims` is a dimension's size, and its strides in the target and in the source.
    """
    done = task * c.per_task
    end = min(done + c.per_task, c.elements)
    while done < end:
        to, origin, rest = target, source, done
        for number in range(c.rank):
            dim = dims + 3 * number
            at, rest = rest % dim[0], rest // dim[0]
            to, origin = to + at * dim[1], origin + at * dim[2]
        count = min(dims[0] - done % dims[0], end - done)
        for number in range(c.slices):
            y, x = to + places[number] * c.target_step, origin + number * c.source_step
            if dims[1] == 1 and dims[2] == 1:
                copy_run(y, x, count)
            else:
                for i in range(count):
                    y[i * dims[1]] = x[i * dims[2]]
        done += count
