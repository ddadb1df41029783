"""dynamic_quantize. One launch finds the range of each part, and a second converts the parts.

Each task of the second works out the scale and the zero point for itself, so there is no third.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from teletensor.spec.dtypes import float32, uint8

from ....builder import Builder
from ....dims import ceil_div
from ....launches import Tensor
from ....quantized_ops import DYNAMIC_QUANTIZE
from ...native.arithmetic import filled, larger, largest, load_part, total
from ...native.casts import cast
from ...native.comparisons import smaller, vector_function
from ...native.compiler import inlined
from ...native.lanes import Lanes, select
from ...native.pointers import Pointer, lane_count
from ...native.tasks import task_function
from ...native.vectors import load, store
from ..registry import KERNELS
from .packing import Bytes

_LEAST_PART, _MOST_PARTS = 2**15, 256
# A part is a whole number of vectors on every processor.
_PART_UNIT = 64


@KERNELS.register(DYNAMIC_QUANTIZE)
def dynamic_quantize(
    b: Builder, out: Tensor, scale: Tensor, zero_point: Tensor, x: Tensor, params: object
) -> None:
    x, count = b.row_major(x), x.layout.numel()
    parts = min(ceil_div(count, _LEAST_PART), _MOST_PARTS)
    part = ceil_div(count, parts * _PART_UNIT) * _PART_UNIT
    parts = ceil_div(count, part)
    ranges = b.temporary(float32, (parts, 2))
    b.launch(find_range[float32], parts, (ranges, x), count, part)
    b.launch(quantize_part[float32], parts, (out, scale, zero_point, x, ranges), count, part)


def _saturated(steps: Lanes) -> Lanes:
    """NaN becomes 0."""
    steps = select(steps > 0, steps, 0)
    return select(steps < 255, steps, 255)


# Called with (found, values). A lane of `found` becomes NaN where a value is.
_with_nans = vector_function(lambda found, x: select(x.differs(x), x, found))
_scale_for = vector_function(lambda low, high: select(low.equals(high), 1, (high - low) / 255))
_zero_point_for = vector_function(lambda low, scale: _saturated(-low / scale).intrinsic("rint"))
_quantized = vector_function(
    lambda x, scale, zero: _saturated((x / scale).intrinsic("rint") + zero)
)


@intrinsic
def _store_as_bytes(typing: Any, pointer: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        narrow = cast(builder, args[1], float32, uint8)
        builder.store(narrow, builder.bitcast(args[0], narrow.type.as_pointer()), align=1)

    return types.none(pointer, vector), emit


@inlined
def _widen_range(found: Any, values: Any) -> Any:
    low, high, nans = found
    return smaller((low, values)), larger(high, values), _with_nans((nans, values))


@task_function()
def find_range(
    task: int, scratch: Pointer, ranges: Pointer, x: Pointer, count: int, part: int
) -> None:
    """The range includes zero. Its upper end is NaN if an element is."""
    lanes, zeros = lane_count(x), filled(x, 0)
    start, end = task * part, min((task + 1) * part, count)
    whole = end - (end - start) % (2 * lanes)
    # Two chains of comparisons hide each other's latency.
    even = odd = zeros, zeros, zeros
    for i in range(start, whole, 2 * lanes):
        even, odd = _widen_range(even, load(x + i)), _widen_range(odd, load(x + (i + lanes)))
    for i in range(whole, end, lanes):
        even = _widen_range(even, load_part(x + i, end - i, zeros))
    ranges[2 * task] = -largest(zeros - smaller((even[0], odd[0])))
    ranges[2 * task + 1] = largest(larger(even[1], odd[1])) + total(even[2] + odd[2])


@task_function()
def quantize_part(
    task: int,
    scratch: Pointer,
    out: Bytes,
    scale_out: Pointer,
    zero_out: Bytes,
    x: Pointer,
    ranges: Pointer,
    count: int,
    part: int,
) -> None:
    low, high, lanes = ranges[0], ranges[1], lane_count(x)
    for i in range(1, -(-count // part)):
        low, other = min(low, ranges[2 * i]), ranges[2 * i + 1]
        high = other if other > high or other != other else high
    scale = _scale_for((filled(x, low), filled(x, high)))
    zero = _zero_point_for((filled(x, low), scale))
    if task == 0:
        scale_out[0], zero_out[0] = largest(scale), largest(zero)
    start, end = task * part, min((task + 1) * part, count)
    whole = end - (end - start) % lanes
    for i in range(start, whole, lanes):
        _store_as_bytes(out + i, _quantized((load(x + i), scale, zero)))
    store(scratch, _quantized((load_part(x + whole, end - whole, zero), scale, zero)))
    for i in range(whole, end):
        out[i] = scratch[i - whole]
