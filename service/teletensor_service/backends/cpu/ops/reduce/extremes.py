"""amax, amin, argmax and argmin. The least element is the greatest once the order is reversed."""

import functools
from typing import Any

from teletensor.spec.dtypes import bool_, float32, int64, uint8
from teletensor.spec.layout import Shape
from teletensor.spec.ops import reduce as ops

from ....builder import Builder
from ....launches import Tensor
from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_to
from ...native.tasks import Variadic, task_function
from ...native.vectors import greater_of, load, reversed_if, store
from ..registry import KERNELS
from .passes import ReductionTiling, first_pass, in_memory_order, load_tile, locate, tiles_of

# The greatest of this many neighbours is found in vectors, and only the best block is searched.
_BLOCK = 512
# Scratch memory holds a vector, then each column's best element, and then from here on its place.
_VECTOR_ROOM, _PLACES_START_BYTES = 64, 2**19


def _extreme(
    b: Builder, out: Tensor, input: Tensor, dims: Shape, *, is_least: bool, gives_index: bool
) -> None:
    # An index into several dimensions counts row-major, and a pass takes terms as they lie.
    input = b.row_major(input) if gives_index and len(dims) > 1 else in_memory_order(input)
    function, origins = extreme_tiles[uint8 if input.dtype == bool_ else input.dtype], None
    while True:
        (tasks, _, tiling, parts), sources = first_pass(b, input, dims)
        read = origins, *sources
        if parts == 1:
            results = (None, out) if gives_index else (out, None)
            b.launch(function, tasks, (*results, *read), is_least, *tiling)
            return
        values = b.temporary(input.dtype, (parts, out.layout.numel()))
        indices = b.temporary(int64, values.shape) if gives_index else None
        b.launch(function, tasks, (values, indices, *read), is_least, *tiling)
        input, origins, dims = values, indices, (0,)


_register = functools.partial(KERNELS.register, takes_prologue=True)
_register(ops.amax)(functools.partial(_extreme, is_least=False, gives_index=False))
_register(ops.amin)(functools.partial(_extreme, is_least=True, gives_index=False))
_register(ops.argmax)(functools.partial(_extreme, is_least=False, gives_index=True))
_register(ops.argmin)(functools.partial(_extreme, is_least=True, gives_index=True))


@task_function(float32)
def extreme_tiles(
    task: int,
    scratch: Pointer,
    values: Pointer,
    indices: Words,
    origins: Words,
    input: Pointer,
    table: Words,
    copier: Words,
    is_least: int,
    t: ReductionTiling,
    prologue: Variadic,
) -> None:
    """Either result may be null. For an input of partial results, `origins` has their indices."""
    best, places = (
        scratch + _VECTOR_ROOM,
        pointer_to("int64", address_of(scratch) + _PLACES_START_BYTES),
    )
    wants_index = address_of(indices) != 0
    for tile in tiles_of(task, t):
        start, at, first_term, terms, columns = locate(tile, table, t)
        first, pitch = load_tile(input, (copier, prologue), scratch, (start, terms, columns), t)
        if not t.is_by_columns:
            for column in range(columns):
                run = first + column * pitch
                best[column], places[column] = _search_run(
                    run, terms, is_least, wants_index, scratch
                )
        elif wants_index or columns < lane_count(input):
            _search_rows(best, places, first, pitch, terms, columns, is_least)
        else:
            _greatest_of_rows(best, first, pitch, terms, columns, is_least)
        if address_of(values):
            for column in range(columns):
                values[at + column * t.out_step] = reversed_if(best[column], is_least)
        if wants_index and address_of(origins):
            for column in range(columns):
                origin = start + column * t.column_step + places[column] * t.term_step
                indices[at + column * t.out_step] = origins[origin]
        elif wants_index:
            for column in range(columns):
                indices[at + column * t.out_step] = first_term + places[column]


@inlined
def _beats(value: float, best: float) -> bool:
    """NaN beats all else, and of equals the first wins."""
    return (best == best) & (not value <= best)


@native
def _search_rows(
    best: Pointer,
    places: Words,
    first: Pointer,
    step: int,
    rows: int,
    columns: int,
    is_least: int,
) -> None:
    for i in range(columns):
        best[i], places[i] = reversed_if(first[i], is_least), 0
    for number in range(1, rows):
        row = first + number * step
        for i in range(columns):
            value = reversed_if(row[i], is_least)
            wins = _beats(value, best[i])
            best[i], places[i] = (value, number) if wins else (best[i], places[i])


@inlined
def _greatest_of_rows(
    best: Pointer, first: Pointer, step: int, rows: int, columns: int, is_least: int
) -> None:
    """The columns fill a vector. The last vector and the last rows may repeat earlier ones."""
    lanes = lane_count(first)
    for number in range(0, rows, 4):
        a, b = first + number * step, first + min(number + 1, rows - 1) * step
        c, d = first + min(number + 2, rows - 1) * step, first + min(number + 3, rows - 1) * step
        for column in range(0, columns, lanes):
            i = min(column, columns - lanes)
            found = greater_of(_of_two(a + i, b + i, is_least), _of_two(c + i, d + i, is_least))
            store(best + i, greater_of(load(best + i), found) if number else found)


@inlined
def _of_two(a: Pointer, b: Pointer, is_least: int) -> Any:
    return greater_of(reversed_if(load(a), is_least), reversed_if(load(b), is_least))


@native
def _search_run(
    run: Pointer, count: int, is_least: int, wants_index: bool, scratch: Pointer
) -> tuple[float, int]:
    """The greatest element, and its place if that is wanted."""
    best, start = reversed_if(run[0], is_least), 0
    if count >= 2 * lane_count(run):
        size = _BLOCK if wants_index else count
        for block in range(0, count, size):
            # The last block overlaps the one before it, where it can find nothing greater.
            first = max(min(block, count - size), 0)
            value = _greatest(run + first, min(size, count), is_least, scratch)
            if block == 0 or _beats(value, best):
                best, start = value, first
        if not wants_index:
            return best, 0
        while _beats(best, reversed_if(run[start], is_least)):
            start += 1
        return best, start
    for i in range(1, count):
        value = reversed_if(run[i], is_least)
        if _beats(value, best):
            best, start = value, i
    return best, start


@inlined
def _greatest(run: Pointer, count: int, is_least: int, scratch: Pointer) -> float:
    """The run is contiguous, and at least two vectors long."""
    lanes = lane_count(run)
    last = run + (count - 2 * lanes)
    even, odd = reversed_if(load(last), is_least), reversed_if(load(last + lanes), is_least)
    for i in range(0, count - 2 * lanes, 2 * lanes):
        even = greater_of(even, reversed_if(load(run + i), is_least))
        odd = greater_of(odd, reversed_if(load(run + (i + lanes)), is_least))
    store(scratch, greater_of(even, odd))
    best: float = scratch[0]
    for lane in range(1, lanes):
        best = greater_of(best, scratch[lane])
    return best
