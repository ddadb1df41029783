"""clamp."""

from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import float32, int64
from teletensor.spec.ops import clamp as ops

from ...builder import Builder, element
from ...dims import ceil_div, merged_dims
from ...launches import Tensor
from ..native.compiler import inlined
from ..native.pointers import Pointer, Words, lane_count, prefetch
from ..native.runs import streamed_part
from ..native.target import STREAM_FROM_BYTES
from ..native.tasks import TASK_BYTES, task_function
from ..native.vectors import bounded, load, splat, store, stream
from .registry import KERNELS

# The columns of one dimension in the table: its size, and each operand's stride.
SIZE, OUT, INPUT, LOW, HIGH, COLUMNS = range(6)
# An input this large comes from main memory, and the processor stops prefetching at each page.
_VECTORS_AHEAD = 64
_SHORT_ROW = 8


class ClampTiling(NamedTuple):
    rank: int
    elements: int
    per_task: int
    streaming: int


@KERNELS.register(ops.clamp, ops.clamp_)
def clamp(
    b: Builder,
    out: Tensor,
    input: Tensor,
    low: Tensor | None,
    high: Tensor | None,
    numbers: Tensor,
    params: None,
) -> None:
    dtype, shape = numbers.dtype, out.shape
    result = out if out.dtype == dtype else b.temporary(dtype, shape)
    input = b.cast(input, dtype)
    if input is not result and input.ndim and input.layout.strides[-1] != 1:
        # A copy has tiles for reading a transposed view; the loop below has not.
        input = b.copy(result, input)
    low = b.cast(low, dtype) if low else element(numbers, 0)
    high = b.cast(high, dtype) if high else element(numbers, 1)
    strides = [each.layout.broadcast_to(shape).strides for each in (result, input, low, high)]
    dims, count = merged_dims(shape, *strides), out.layout.numel()
    if dims[0][0] < _SHORT_ROW:
        # Finding a row would take longer than clamping it, so the longest dimension is walked.
        dims.sort(key=lambda dim: -dim[0])
    streaming = input is not result and count * dtype.itemsize >= STREAM_FROM_BYTES
    tiling = ClampTiling(len(dims), count, TASK_BYTES // dtype.itemsize, streaming)
    pointers = result, input, low, high, np.array(dims, int64)
    b.launch(clamp_range[dtype], ceil_div(count, tiling.per_task), pointers, *tiling)
    if result is not out:
        b.copy(out, result)


@task_function(float32)
def clamp_range(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    low: Pointer,
    high: Pointer,
    dims: Words,
    tiling: ClampTiling,
) -> None:
    index = task * tiling.per_task
    end = min(index + tiling.per_task, tiling.elements)
    while index < end:
        y, x, lo, hi, rest = out, input, low, high, index
        for number in range(tiling.rank):
            dim = dims + number * COLUMNS
            at, rest = rest % dim[SIZE], rest // dim[SIZE]
            y, x = y + at * dim[OUT], x + at * dim[INPUT]
            lo, hi = lo + at * dim[LOW], hi + at * dim[HIGH]
        count = min(dims[SIZE] - index % dims[SIZE], end - index)
        _clamp_row(y, x, lo, hi, dims, count, tiling.streaming)
        index += count


@inlined
def _clamp_row(
    y: Pointer, x: Pointer, lo: Pointer, hi: Pointer, steps: Words, count: int, streaming: int
) -> None:
    y_step, x_step, lo_step, hi_step = steps[OUT], steps[INPUT], steps[LOW], steps[HIGH]
    lanes = lane_count(y)
    start = end = 0
    if y_step == 1 and x_step == 1 and 0 <= lo_step <= 1 and 0 <= hi_step <= 1:
        if streaming:
            start, end = streamed_part(y, count)
        streams = start < end
        if not streams:
            end = count - count % lanes
        lows, highs = splat(lo), splat(hi)
        for i in range(start, end, lanes):
            values = bounded(
                load(x + i), load(lo + i) if lo_step else lows, load(hi + i) if hi_step else highs
            )
            if streams:
                prefetch(x + (i + _VECTORS_AHEAD * lanes))
                stream(y + i, values)
            else:
                store(y + i, values)
    for number in range(count - (end - start)):
        i = number if number < start else number + (end - start)
        y[i * y_step] = bounded(x[i * x_step], lo[i * lo_step], hi[i * hi_step])
