"""What the kernels that sort share: their arguments, and the keys that they compare."""

from typing import NamedTuple

from ...native.arithmetic import filled
from ...native.comparisons import vector_function
from ...native.compiler import inlined, native
from ...native.lanes import Lanes, select
from ...native.pointers import Pointer, item_size, lane_count
from ...native.runs import copy_run
from ...native.vectors import load, store

# The most elements of a row that one task takes.
CHUNK = 2**16


class Ranking(NamedTuple):
    """The input is `[outer, length, inner]`, and has `outer * inner` rows along its middle."""

    rows: int
    length: int
    inner: int
    per_task: int
    # The ranks that are wanted of each chunk.
    first: int
    wanted: int
    # The result's last two sizes. It has as many rows as the input.
    out_length: int
    out_inner: int
    # The fields of `KeyCode`.
    infinity: int
    flip: int


@inlined
def row_start(row: int, length: int, inner: int) -> int:
    return row * length if inner == 1 else row // inner * length * inner + row % inner


@inlined
def greatest_key(keys: Pointer) -> int:
    return 2**31 - 1 if item_size(keys) == 4 else 2**63 - 1


@vector_function
def _keys_of(bits: Lanes, infinity: Lanes, flip: Lanes) -> Lanes:
    greatest = 2 ** (bits.bits - 1) - 1
    magnitude = bits & greatest
    of_float = select(magnitude > infinity, greatest, select(bits < 0, -magnitude, magnitude))
    return select(infinity > 0, of_float, bits) ^ flip


@inlined
def make_keys(keys: Pointer, count: int, r: Ranking) -> None:
    """Replace elements' bits by their keys, in whole vectors."""
    infinity, flip = filled(keys, r.infinity), filled(keys, r.flip)
    for i in range(0, count, lane_count(keys)):
        store(keys + i, _keys_of((load(keys + i), infinity, flip)))


@native
def load_chunk(keys: Pointer, input: Pointer, unit: int, r: Ranking) -> int:
    """The keys of chunk number `unit`, counted through all rows. Returns how many it has."""
    chunks = (r.length + CHUNK - 1) // CHUNK
    start = unit % chunks * CHUNK
    source = input + (row_start(unit // chunks, r.length, r.inner) + start * r.inner)
    count = min(CHUNK, r.length - start)
    if r.inner == 1:
        copy_run(keys, source, count)
    else:
        for i in range(count):
            keys[i] = source[i * r.inner]
    make_keys(keys, count, r)
    return count
