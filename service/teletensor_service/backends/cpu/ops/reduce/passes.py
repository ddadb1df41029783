"""Cutting a reduction into passes, and a pass into tasks.

A pass reduces one dimension, whose elements are the *terms*. The kept dimension that is most
compact in the input gives the *columns*. A *tile* is some columns and a *slice* of the terms. If
there are several slices, or further dimensions to reduce, the pass leaves partial results, one
whole result after another, and a second pass reduces those.

The tiles depend only on the layout, so a result has the same bits with any number of threads.

Vectors run along the terms if those are many, and else along the columns. A tile that is not
contiguous in that direction is *staged*: copied into scratch memory, where it is.

With a prologue the input does not exist. Each tile of it is computed into scratch memory.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, int64
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.views import permute

from ....builder import Builder
from ....dims import ceil_div, merged_dims
from ....fusion import Fusion
from ....launches import Tensor
from ...iterator import FUNCTION, NO_FUSION, compute_span, fusion_arguments, map_elements
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words, address_of, lanes_of, pointer_like
from ..staged_blocks import STAGED_ELEMENTS, copy_block, stage, staged_pitch

# The columns of one dimension in the table. Its first rows count tiles of columns, and slices.
SIZE, INPUT_STEP, OUT_STEP, TABLE_COLUMNS = range(4)
_TASK_ELEMENTS = 2**16
# Slicing makes at most this many tiles, which bounds the partial results.
_MOST_SLICED_TILES = 64
# Vectors run along the columns if there are at least so many, and the most fit the fastest cache.
_LEAST_VECTOR_COLUMNS, _MOST_VECTOR_COLUMNS = 8, 2048
# Vectors run along the terms if there are at least so many, and they fill two vectors.
_LEAST_VECTOR_TERMS = 32
# A staged and a computed tile lie this far into scratch memory, after all that the kernels keep.
_STAGED_START_BYTES, _COMPUTED_START_BYTES = 2**20, 2 * 2**20
# Computing shorter runs would cost more in calls than the trip through memory that it saves.
_LEAST_COMPUTED_RUN = 32


class ReductionTiling(NamedTuple):
    terms: int
    term_step: int
    slice_terms: int
    columns: int
    column_step: int
    out_step: int
    tile_columns: int
    # Whether vectors run along the columns, and not along the terms.
    is_by_columns: int
    is_staged: int
    rank: int
    tiles: int
    tiles_per_task: int


class ReductionPass(NamedTuple):
    tasks: int
    table: Array
    tiling: ReductionTiling
    # How many partial results it leaves for each element of the result. With 1, it is the last.
    parts: int


def in_memory_order(input: Tensor) -> Tensor:
    """The same tensor. If it has a prologue, that now runs in the order of its largest operand."""
    fusion = input.storage
    if type(fusion) is not Fusion or not any(each.ndim for each in fusion.operands):
        return input
    layouts = [each.layout.broadcast_to(fusion.shape) for each in fusion.operands]
    _, steps, _ = max(layouts, key=lambda each: each.span()[1] - each.span()[0])
    if 0 in steps:
        return input
    order = tuple(sorted(range(input.ndim), key=lambda dim: -abs(steps[dim])))
    operands = [
        View(each.dtype, permute(layout, order), each.storage) if each.ndim else each
        for each, layout in zip(fusion.operands, layouts, strict=True)
    ]
    ordered = Layout.row_major(tuple(fusion.shape[dim] for dim in order))
    layout = permute(ordered, tuple(map(order.index, range(input.ndim))))
    return View(input.dtype, layout, fusion._replace(operands=operands, shape=ordered.shape))


def first_pass(b: Builder, input: Tensor, dims: Shape) -> tuple[ReductionPass, tuple[Any, ...]]:
    """The pass, and the last pointers of its launch: the input, the table, and what loads tiles."""
    fusion, least_run = input.storage, max(_LEAST_VECTOR_TERMS, 2 * lanes_of(input.dtype))
    if type(fusion) is Fusion:
        planned = _plan_pass(input.layout, dims, least_run, is_computed=True)
        if _computed_run(planned.tiling) >= _LEAST_COMPUTED_RUN:
            return planned, (None, planned.table, copy_block, *fusion_arguments(b, fusion, None))
        map_elements(b, stored := b.temporary(input.dtype, fusion.shape), fusion)
        input = View(input.dtype, input.layout, stored.storage)
    planned = _plan_pass(input.layout, dims, least_run, is_computed=False)
    return planned, (input, planned.table, copy_block, *NO_FUSION)


def _computed_run(t: ReductionTiling) -> int:
    """How many neighbouring elements `load_tile` computes at a time."""
    if t.term_step == 1:
        return t.slice_terms * (t.tile_columns if t.column_step == t.slice_terms else 1)
    if t.column_step == 1:
        return t.tile_columns * (t.slice_terms if t.term_step == t.tile_columns else 1)
    return 0


def _plan_pass(input: Layout, dims: Shape, least_run: int, *, is_computed: bool) -> ReductionPass:
    """The pass over the longest of `dims`, once those that continue one another are merged."""
    if 0 in input.shape:
        input = Layout(input.shape, (0,) * len(input.shape))
    sizes = [input.shape[dim] for dim in dims]
    steps = tuple(input.strides[dim] for dim in dims)
    *later, (terms, term_step) = (
        sorted(merged_dims(tuple(sizes), steps)) if all(sizes) else [(0, 0)]
    )
    kept = [dim for dim in range(len(input.shape)) if dim not in dims]
    shape = (*(size for size, _ in later), *(input.shape[dim] for dim in kept))
    strides = (*(step for _, step in later), *(input.strides[dim] for dim in kept))
    others = merged_dims(shape, Layout.row_major(shape).strides, strides)
    # A broadcast dimension reads nothing new, so it is the last choice for the columns.
    has_few_terms = terms < least_run
    wide = [dim for dim in others if has_few_terms and dim[0] >= _LEAST_VECTOR_COLUMNS]
    columns, out_step, column_step = chosen = min(
        wide or others, key=lambda d: abs(d[2]) or math.inf
    )
    others.remove(chosen)

    is_by_columns = has_few_terms or (column_step == 1 and columns >= _LEAST_VECTOR_COLUMNS)
    is_staged = (column_step if is_by_columns else term_step) != 1
    most = _MOST_VECTOR_COLUMNS if is_by_columns else _TASK_ELEMENTS // terms
    if is_by_columns and is_staged:
        most = STAGED_ELEMENTS // max(terms, 2)
    # Columns that lie between each other's terms share their cache lines, and so their tile.
    is_interleaved = 0 < abs(column_step) < abs(term_step)
    across = ceil_div(columns, max(most, _LEAST_VECTOR_COLUMNS if is_interleaved else 1))
    tile_columns, results = ceil_div(columns, across), math.prod(shape)
    unsliced = across * (results // columns)
    wanted = min(terms * tile_columns // _TASK_ELEMENTS, _MOST_SLICED_TILES // unsliced)
    if is_computed or is_staged:
        wanted = ceil_div(terms * tile_columns, _TASK_ELEMENTS)
    slice_terms = max(ceil_div(terms, max(wanted, 1)), 1)
    slices = max(ceil_div(terms, slice_terms), 1)

    table = [
        (across, tile_columns * column_step, tile_columns * out_step),
        (slices, slice_terms * term_step, results),
        *((size, step, out) for size, out, step in others),
    ]
    tiles, per_task = unsliced * slices, max(_TASK_ELEMENTS // (slice_terms * tile_columns), 1)
    tiling = ReductionTiling(
        *(terms, term_step, slice_terms, columns, column_step, out_step, tile_columns),
        *(is_by_columns, is_staged, len(table), tiles, per_task),
    )
    parts = slices * math.prod(size for size, _ in later)
    return ReductionPass(ceil_div(tiles, per_task), np.array(table, int64), tiling, parts)


@inlined
def tiles_of(task: int, t: ReductionTiling) -> range:
    return range(task * t.tiles_per_task, min((task + 1) * t.tiles_per_task, t.tiles))


@inlined
def locate(tile: int, table: Words, t: ReductionTiling) -> tuple[int, int, int, int, int]:
    """(its offset in the input, its offset in the result, its first term, terms, columns)."""
    input = out = first_column = first_term = 0
    for number in range(t.rank):
        dim = table + number * TABLE_COLUMNS
        at, tile = tile % dim[SIZE], tile // dim[SIZE]
        input, out = input + at * dim[INPUT_STEP], out + at * dim[OUT_STEP]
        if number == 0:
            first_column = at * t.tile_columns
        elif number == 1:
            first_term = at * t.slice_terms
    terms = min(t.slice_terms, t.terms - first_term)
    return input, out, first_term, terms, min(t.tile_columns, t.columns - first_column)


@inlined
def load_tile(
    input: Pointer,
    loaders: tuple[Words, Words],
    scratch: Pointer,
    tile: tuple[int, int, int],
    t: ReductionTiling,
) -> tuple[Pointer, int]:
    """Its first element, and the step between its rows, along which the vectors run.

    `loaders` is (`copy_block`, the prologue), and `tile` is (offset, terms, columns).
    """
    start, terms, columns = tile
    copier, prologue = loaders
    first, steps = input + start, (t.term_step, t.column_step)
    if prologue[FUNCTION]:
        first = pointer_like(input, address_of(scratch) + _COMPUTED_START_BYTES)
        steps = _compute_tile(first, prologue, tile, t)
    shape = (terms, columns) if t.is_by_columns else (columns, terms)
    steps = steps if t.is_by_columns else (steps[1], steps[0])
    if not t.is_staged:
        return first, steps[0]
    staged = pointer_like(input, address_of(scratch) + _STAGED_START_BYTES)
    stage(copier, staged, (staged_pitch(shape[1]), 1), first, steps, shape)
    return staged, staged_pitch(shape[1])


@inlined
def _compute_tile(
    target: Pointer, prologue: Words, tile: tuple[int, int, int], t: ReductionTiling
) -> tuple[int, int]:
    """Returns its term step and its column step."""
    start, terms, columns = tile
    if t.term_step == 1:
        runs, run, pitch, steps = columns, terms, t.column_step, (1, terms)
    else:
        runs, run, pitch, steps = terms, columns, t.term_step, (columns, 1)
    if pitch == run:
        runs, run = 1, runs * run
    for number in range(runs):
        compute_span(prologue, address_of(target + number * run), start + number * pitch, run)
    return steps
