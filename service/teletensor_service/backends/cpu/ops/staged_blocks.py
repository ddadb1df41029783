"""Copying a block of elements into scratch memory or out of it, so that vectors can run along it.

The copy is a C function, which a launch gets as a pointer. Numba would compile it into each kernel.
"""

from ..native.atomics import call
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words, address_of, item_size, pointer_to
from ..native.runs import gather_run
from ..native.tasks import c_function
from ..native.vectors import TRANSPOSE_SIDE
from .copy import transpose_tile

# A block of this many elements stays in the fastest cache.
STAGED_ELEMENTS = 4096

# The steps between a block's rows and between its columns, in elements; or their numbers.
Pair = tuple[int, int]


@inlined
def staged_pitch(columns: int) -> int:
    """Rows that lay a power of two apart would evict each other from the cache."""
    return (columns + 15) // 16 * 16 | 16


@inlined
def stage(
    copier: Words, target: Pointer, to: Pair, source: Pointer, origin: Pair, shape: Pair
) -> None:
    """Copy a block of `shape`, whose steps are `to` in the target and `origin` in the source."""
    pointers = address_of(target), address_of(source), item_size(source)
    call(address_of(copier), pointers + to + origin + shape)


@c_function
def copy_block(
    target: int,
    source: int,
    size: int,
    to_row: int,
    to_column: int,
    from_row: int,
    from_column: int,
    rows: int,
    columns: int,
) -> None:
    if rows > columns:
        to_row, to_column, from_row, from_column = to_column, to_row, from_column, from_row
        rows, columns = columns, rows
    block = (to_row, to_column), (from_row, from_column), (rows, columns)
    if size == 4:
        _copy_words(pointer_to("uint32", target), pointer_to("uint32", source), block)
    elif size == 8:
        _copy_each(pointer_to("uint64", target), pointer_to("uint64", source), block)
    elif size == 2:
        _copy_each(pointer_to("uint16", target), pointer_to("uint16", source), block)
    else:
        _copy_each(pointer_to("uint8", target), pointer_to("uint8", source), block)


@inlined
def _copy_words(target: Pointer, source: Pointer, block: tuple[Pair, Pair, Pair]) -> None:
    """The block is no higher than it is wide."""
    (to_row, to_column), (from_row, from_column), (rows, columns) = block
    if rows >= TRANSPOSE_SIDE and to_column == from_row == 1:
        transpose_tile(target, to_row, source, from_column, columns, rows)
    elif rows >= TRANSPOSE_SIDE and to_row == from_column == 1:
        transpose_tile(target, to_column, source, from_row, rows, columns)
    elif to_column == 1:
        for row in range(rows):
            gather_run(target + row * to_row, source + row * from_row, from_column, columns)
    else:
        _copy_each(target, source, block)


@inlined
def _copy_each(target: Pointer, source: Pointer, block: tuple[Pair, Pair, Pair]) -> None:
    (to_row, to_column), (from_row, from_column), (rows, columns) = block
    for row in range(rows):
        to, origin = target + row * to_row, source + row * from_row
        for _ in range(columns):
            to[0] = origin[0]
            to, origin = to + to_column, origin + from_column
