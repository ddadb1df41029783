"""The innermost loop of conv1d: a block of the output, held in vector registers.

It is emitted as LLVM IR, because Numba would not keep an array of sums in registers.
"""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from teletensor.spec.dtypes import int32

from ...native.compiler import inlined, native
from ...native.pointers import Pointer, address_of, lane_count, pointer_like
from ...native.target import CACHE_LINE_BYTES, VECTOR_BYTES, VECTOR_REGISTERS
from ...native.vectors import Emitter

# A block of several output channels: its sums, its inputs and a weight fill the registers.
BLOCK_ROWS, BLOCK_VECTORS = (8, 3) if VECTOR_REGISTERS == 32 else (6, 2)
# A lower block, for the channels left over.
FEW_ROWS = 4
# A block of one output channel: enough independent sums to hide a multiply-add's latency.
ROW_VECTORS = 8
# The taps of a long filter that share each load.
SLIDE_TAPS = 4

Offsets = Annotated[Pointer, int32]
# (inputs, their offsets, weights, the weights' row pitch, the number of products in each sum,
# the weights of the next block of rows)
Factors = tuple[Pointer, Offsets, Pointer, int, int, Pointer]
# (out, its row pitch, bias, its stride, whether to add what `out` holds)
Destination = tuple[Pointer, int, Pointer, int, bool]
# Rows of tensors that will be needed soon, each as (the first or null, their pitch). Each block
# fetches its own positions of them into the cache, so that the waits overlap the arithmetic.
Wanted = tuple[tuple[Pointer, int], ...]

_INDEX = ir.IntType(64)
_UNROLL = 2
_ONE = _INDEX(1)


def _slide(emit: Emitter, sums: list[Any], inputs: Any, weights: Any, groups: Any) -> None:
    """Apply `groups * SLIDE_TAPS * lanes` consecutive taps to consecutive inputs.

    Taps that lie a whole vector apart read the same vectors, one place further along. Each load
    then feeds SLIDE_TAPS multiply-adds, where a plain loop would be bound by its loads.
    """
    builder = emit.builder
    with (
        cgutils.for_range(builder, groups) as group,
        cgutils.for_range(builder, _INDEX(emit.lanes)) as lane,
    ):
        tap = builder.add(builder.mul(group.index, _INDEX(SLIDE_TAPS * emit.lanes)), lane.index)
        taps = [emit.splat(builder.gep(weights, [tap]), q) for q in range(SLIDE_TAPS)]
        for place in range(len(sums) + SLIDE_TAPS - 1):
            values = emit.load(builder.gep(inputs, [tap]), place)
            for q, weight in enumerate(taps):
                if 0 <= place - q < len(sums):
                    emit.accumulate(sums[place - q], emit.multiply(values, weight))


def _fetch_block(emit: Emitter, start_and_pitch: Any, place: Any, rows: int) -> None:
    builder, (start, pitch) = emit.builder, start_and_pitch
    with builder.if_then(cgutils.is_not_null(builder, start)):
        row = builder.gep(start, [place])
        for _ in range(rows):
            for vector in range(0, BLOCK_VECTORS, CACHE_LINE_BYTES // VECTOR_BYTES):
                emit.prefetch(row, vector)
            row = builder.gep(row, [pitch])


@contextlib.contextmanager
def _steps(emit: Emitter, first: Any, end: Any, fetched: tuple[Any, ...] | None) -> Iterator[Any]:
    """Emits a loop in steps of _UNROLL, which fetches as many weights of some rows as it goes.

    `fetched` is (the weights, their row pitch, the first row to fetch, the step to the next).
    """
    builder, line = emit.builder, _INDEX(CACHE_LINE_BYTES // emit.kind.itemsize)
    with contextlib.ExitStack() as loops:
        if fetched is not None:
            weights, pitch, first_row, row_step = fetched
            first, _ = loops.enter_context(cgutils.for_range_slice(builder, first, end, line))
            # Backward, since with a pitch of 4 KiB the same place would evict the rows in use.
            column = builder.sub(builder.sub(end, _ONE), first)
            with cgutils.for_range_slice(builder, first_row, _INDEX(BLOCK_ROWS), row_step) as row:
                place = builder.add(builder.mul(row[0], pitch), column)
                emit.prefetch(builder.gep(weights, [place]), 0)
            line_end = builder.add(first, line)
            end = builder.select(builder.icmp_signed("<", line_end, end), line_end, end)
        yield loops.enter_context(cgutils.for_range_slice(builder, first, end, _INDEX(_UNROLL)))[0]


@intrinsic(prefer_literal=True)
def _multiply_blocks(
    typing: Any,
    height: Any,
    width: Any,
    extent: Any,
    factors: Any,
    slides: Any,
    to: Any,
    wanted: Any,
) -> Any:
    """Blocks of `height` rows by `width` vectors, both constants, over (rows, start, end).

    A block's rows past the last one repeat it. The blocks share out the fetching of the next
    weights, so that those arrive from memory at an even pace.
    """
    if not (isinstance(height, types.IntegerLiteral) and isinstance(width, types.IntegerLiteral)):
        return None
    block_rows, vectors = range(height.literal_value), range(width.literal_value)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, start, end = cgutils.unpack_tuple(builder, args[2])
        inputs, offsets, weights, weight_pitch, depth, ahead = cgutils.unpack_tuple(
            builder, args[3]
        )
        out, pitch, bias, bias_step, accumulates = cgutils.unpack_tuple(builder, args[5])
        emit, last = Emitter(builder, factors[0]), builder.sub(rows, _INDEX(1))

        def row_starts(base: Any, step: Any) -> list[Any]:
            numbers = [_INDEX(r) for r in block_rows[1:]]
            capped = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in numbers]
            return [base] + [builder.gep(base, [builder.mul(r, step)]) for r in capped]

        weight_rows, bias_rows = row_starts(weights, weight_pitch), row_starts(bias, bias_step)
        out_rows = row_starts(out, pitch)
        stride = _INDEX(len(vectors) * emit.lanes)
        blocks = builder.udiv(builder.sub(end, start), stride)
        blocks = builder.select(builder.icmp_signed("<", blocks, _ONE), _ONE, blocks)
        with cgutils.for_range_slice(builder, start, end, stride) as (place, block):
            block_inputs = builder.gep(inputs, [place])
            targets = [builder.gep(row, [place]) for row in out_rows]
            sums = [[emit.cell(emit.splat(row)) for _ in vectors] for row in bias_rows]
            first = _INDEX(0)
            if len(vectors) == ROW_VECTORS:
                _slide(emit, sums[0], block_inputs, weights, args[4])
                first = builder.mul(args[4], _INDEX(SLIDE_TAPS * emit.lanes))
            elif len(block_rows) > 1:
                for each in cgutils.unpack_tuple(builder, args[6]):
                    _fetch_block(emit, cgutils.unpack_tuple(builder, each), place, len(block_rows))

            def add_products(step: Any) -> None:
                offset = builder.sext(builder.load(builder.gep(offsets, [step])), _INDEX)
                values = [emit.load(builder.gep(block_inputs, [offset]), v) for v in vectors]
                for r in block_rows:
                    weight = emit.splat(builder.gep(weight_rows[r], [step]))
                    for v in vectors:
                        emit.accumulate(sums[r][v], emit.multiply(values[v], weight))

            unrolled = builder.sub(depth, builder.urem(builder.sub(depth, first), _INDEX(_UNROLL)))
            is_full = len(block_rows) > 1 and len(vectors) > 1
            fetched = (ahead, weight_pitch, block, blocks) if is_full else None
            with _steps(emit, first, unrolled, fetched) as step:
                for further in range(_UNROLL):
                    add_products(builder.add(step, _INDEX(further)))
            with cgutils.for_range(builder, depth, start=unrolled) as rest:
                add_products(rest.index)
            cells = [(r, v, sums[r][v]) for r in block_rows for v in vectors]
            # Every load comes before every store, so that a repeated row is not added to twice.
            with builder.if_then(accumulates):
                for r, v, cell in cells:
                    emit.accumulate(cell, emit.load(targets[r], v))
            for r, v, cell in cells:
                emit.store(builder.load(cell), targets[r], v)

    extent = types.UniTuple(types.int64, 3)
    return types.none(height, width, extent, factors, types.int64, to, wanted), generate


@native
def multiply_rows(
    rows: int, start: int, end: int, factors: Factors, slides: int, to: Destination, wanted: Wanted
) -> None:
    """out[r, i] = bias[r] + the sum over j of weights[r, j] * inputs[offsets[j] + i].

    For r below `rows`, at most BLOCK_ROWS, and i from `start` to `end`. It goes on to the end of a
    vector, or for 2 to FEW_ROWS rows to the end of a block. With one row, the first `slides` groups
    of taps must have consecutive offsets.
    """
    lanes = lane_count(factors[0])
    end += (start - end) % lanes
    if rows == 1:
        whole = end - (end - start) % (ROW_VECTORS * lanes)
        pairs = end - (end - start) % (2 * lanes)
        _multiply_blocks(1, ROW_VECTORS, (1, start, whole), factors, slides, to, wanted)
        _multiply_blocks(1, 2, (1, whole, pairs), factors, 0, to, wanted)
        _multiply_blocks(1, 1, (1, pairs, end), factors, 0, to, wanted)
    elif rows <= FEW_ROWS:
        _multiply_blocks(FEW_ROWS, BLOCK_VECTORS, (rows, start, end), factors, 0, to, wanted)
    else:
        whole = end - (end - start) % (BLOCK_VECTORS * lanes)
        _multiply_blocks(BLOCK_ROWS, BLOCK_VECTORS, (rows, start, whole), factors, 0, to, wanted)
        _multiply_blocks(BLOCK_ROWS, 1, (rows, whole, end), factors, 0, to, wanted)


@inlined
def wanted_rows(tensor: Pointer, start: int, pitch: int, is_due: bool) -> tuple[Pointer, int]:
    """One entry of `Wanted`. `tensor` may be null, and `start` may lie outside it."""
    return tensor + start if is_due and address_of(tensor) else pointer_like(tensor, 0), pitch


@native
def next_block_rows(remaining: int) -> int:
    """Two low blocks waste less than a full one and a nearly empty one."""
    return FEW_ROWS if BLOCK_ROWS < remaining <= 2 * FEW_ROWS else min(remaining, BLOCK_ROWS)
