"""The table that tells the iterator where each operand's elements lie.

The result is cut into lines, and each line into blocks. Where the innermost dimension is long, a
line is one row of it, and is one block. Where it is short, a block holds many rows, so that the
loop still gets many vectors at a time. Within a block each operand is a series of runs, whose
elements are evenly spaced. Every block has its runs at the same offsets.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from teletensor.spec.dtypes import Array, int64
from teletensor.spec.layout import Layout, Shape

from ..dims import merged_dims

# The table's head. LINE and BLOCK count elements, and OUTER counts the dimensions outside a line.
WALKED, LANES, OUT_ITEM_SIZE, LINE, BLOCK, OUTER, HEAD_WORDS = range(7)
# Then comes a record for each walked operand. STEP and BLOCK_STEP are the bytes between the
# elements of a run and between blocks. OFFSETS is where in the table its runs' offsets start.
ITEM_SIZE, RUN, STEP, BLOCK_STEP, OFFSETS, RECORD_WORDS = range(6)
# After those, each outer dimension has a row with its size and each operand's step in bytes.

# The most elements in a block of several rows.
MOST_STAGED = 1024
# A run of neighbours is copied in pieces of at least this many bytes.
LEAST_COPIED_BYTES = 8


@functools.lru_cache(maxsize=256)
def block_table(
    shape: Shape, strides: tuple[Shape, ...], item_sizes: Shape, lanes: int, out_item_size: int
) -> Array:
    """`strides` and `item_sizes` have an entry for each walked operand."""
    dims = [
        (size, *map(int.__mul__, item_sizes, steps))
        for size, _, *steps in merged_dims(shape, Layout.row_major(shape).strides, *strides)
    ]
    # A block holds the first dimensions whole, and `taken` steps along the next.
    whole, row = 0, 1
    while whole < len(dims) - 1 and row * dims[whole][0] <= MOST_STAGED // 2:
        whole, row = whole + 1, row * dims[whole][0]
    (size, *steps), *outer = dims[whole:]
    taken = _rows_in_block(size, row, lanes) if whole else size
    in_block = [*dims[:whole], (taken, *steps)]

    words = [len(strides), lanes, out_item_size, row * size, row * taken, len(outer)]
    start = HEAD_WORDS + RECORD_WORDS * len(strides) + len(outer) * (1 + len(strides))
    all_offsets = []
    for number, item_size in enumerate(item_sizes):
        run, step, offsets = _runs([(dim[0], dim[1 + number]) for dim in in_block], item_size)
        words += item_size, run, step, steps[number] * taken, start
        all_offsets.append(offsets)
        start += len(offsets)
    return np.concatenate([words, *outer, *all_offsets], dtype=int64)


def _rows_in_block(rows: int, row: int, lanes: int) -> int:
    """If it can, a block holds whole vectors."""
    most, unit = MOST_STAGED // row, lanes // math.gcd(row, lanes)
    return rows if rows <= most else most // unit * unit or most


def _runs(dims: Sequence[tuple[int, int]], item_size: int) -> tuple[int, int, Array]:
    """The length, step and offsets of an operand's runs, from its (size, step) pairs."""
    (run, step), *others = dims
    while others and others[0][1] == run * step:
        run *= others.pop(0)[0]
    if others and step and (step != item_size or run * item_size < LEAST_COPIED_BYTES):
        run, others = 1, [(run, step), *others]
    offsets = np.zeros(1, int64)
    for size, stride in others:
        offsets = np.add.outer(np.arange(size) * stride, offsets).ravel()
    return run, step, offsets
