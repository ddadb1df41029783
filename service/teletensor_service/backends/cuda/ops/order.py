"""Sorting and selecting: chunks are sorted, and merged in pairs as far as ranks are wanted."""

from teletensor.spec.dtypes import int64
from teletensor.spec.ops.order import Ranks

from ...builder import Builder, strided
from ...dims import ceil_div
from ...launches import Tensor
from ...ops.order import key_code, register_order
from ..functions import Function, programs
from ..structs import struct
from .registry import KERNELS

_PROGRAM = programs("order.cu", (int64,), for_float32=())[int64]
# The threads of a block, each of which has one element. It is `CHUNK` in order.cu.
_CHUNK = 256


def _cut(length: int, run: int, wanted: int) -> tuple[int, int]:
    """The lengths of a row and of its runs, once each run is cut off after `wanted` ranks."""
    short = min(run, wanted)
    return length // run * short + min(length % run, short), short


def find_ranks(b: Builder, out: Tensor, input: Tensor, ranks: Ranks) -> None:
    outer, length, inner = input.shape
    rows, end = outer * inner, ranks.first + ranks.wanted
    kept, run = _cut(length, _CHUNK, end)
    found = [b.temporary(int64, (rows, kept)) for _ in ("indices", "keys")]
    blocks = ceil_div(rows * ceil_div(length, _CHUNK), max(_CHUNK // length, 1))
    code = input.dtype.itemsize, key_code(input.dtype, ranks.is_descending)
    chunks = struct(rows, length, inner, run, kept, code)
    b.launch(Function(_PROGRAM, "sort_chunks", _CHUNK), (blocks,), (*found, input), chunks)
    while run < kept:
        shorter, longer = _cut(kept, 2 * run, end)
        merged = [b.temporary(int64, (rows, shorter)) for _ in found]
        grid, merge = (ceil_div(rows * kept, _CHUNK),), struct(rows, kept, run, shorter, longer)
        b.launch(Function(_PROGRAM, "merge_runs", _CHUNK), grid, (*merged, *found), merge)
        found, kept, run = merged, shorter, longer
    dims = (outer, inner * kept), (ranks.wanted, 1), (inner, kept)
    b.copy(out, strided(found[0], dims, ranks.first))


def search(b: Builder, out: Tensor, sequences: Tensor, values: Tensor, is_right: bool) -> None:
    count, code = out.layout.numel(), (values.dtype.itemsize, key_code(values.dtype, False))
    plan = struct(count, values.shape[1], sequences.shape[1], is_right, code)
    grid = (ceil_div(count, _CHUNK),)
    b.launch(Function(_PROGRAM, "search", _CHUNK), grid, (out, sequences, values), plan)


register_order(KERNELS, find_ranks, search)
