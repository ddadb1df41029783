"""The ops of quantized models. No request can name them.

Each is a composite, so it runs on every device. The CPU has a kernel for each.
"""

import functools
from collections.abc import Callable
from typing import Any

from teletensor.spec.composite import record_call, rule_of_composite
from teletensor.spec.declare.kinds import Count
from teletensor.spec.declare.op import Op
from teletensor.spec.dtypes import DType, float32, float64, int8, int32, int64, uint8
from teletensor.spec.gradients import widened
from teletensor.spec.value import Value

# float32 holds every integer up to this one, so sums that stay within it are exact in any order.
MOST_EXACT = 2**24
# A product that would need more parts than this to stay exact is computed in float64.
_MOST_PARTS = 16
# The kernel holds whole rows and columns in its scratch memory. This times 255 * 255 fits int32.
MOST_TERMS = 2**15


def _private_composite(function: Callable[..., Any], *results: str) -> Op:
    op: Op = Op(rule_of_composite(function, lambda: op), {}, result_names=results)
    op.decomposition = function
    return op


def _centered(x: Value, zero_point: Value | None, dtype: DType) -> Value:
    return x.to_dtype(dtype) if zero_point is None else x.to_dtype(dtype) - zero_point


def int8_matmul(
    left: Value,
    right: Value,
    left_zero: Value | None = None,
    right_zero: Value | None = None,
    *,
    largest_term: Count,
) -> Value:
    """`(left - left_zero) @ (right - right_zero)` in int32, exactly.

    A zero point broadcasts to its operand, and is the same along the dimension that is summed. No
    product of two elements exceeds `largest_term`. This form runs on the float kernels, which are
    much faster than those for wide integers.
    """
    count = -(-left.shape[-1] // max(MOST_EXACT // largest_term, 1))
    if not 0 < count <= _MOST_PARTS:
        product = _centered(left, left_zero, float64) @ _centered(right, right_zero, float64)
        return product.to_dtype(int64).to_dtype(int32)
    lefts = _centered(left, left_zero, float32).chunk(count, -1)
    pairs = zip(lefts, right.chunk(count, max(right.ndim - 2, 0)), strict=True)
    parts = [(a @ _centered(b, right_zero, float32)).to_dtype(int32) for a, b in pairs]
    return functools.reduce(Value.__add__, parts)


def dynamic_quantize(x: Value) -> tuple[Value, Value, Value]:
    """`x` in uint8, over a range that includes zero, with its scale and its zero point."""
    low, high = (x.amin().clamp(max=0), x.amax().clamp(min=0)) if x.numel() else (x.sum(),) * 2
    # As in ONNX Runtime, a tensor of zeros has the scale 1.
    scale = (low == high).where_cond(1, (high - low) / 255)
    zero_point = (-low / scale).clamp(0, 255).round()
    steps = widened(x / scale).round() + zero_point
    return steps.clamp(0, 255).to_dtype(uint8), scale, zero_point.to_dtype(uint8)


INT8_MATMUL = _private_composite(int8_matmul)
DYNAMIC_QUANTIZE = _private_composite(dynamic_quantize, "quantized", "scale", "zero_point")


def record_int8_matmul(
    left: Value, right: Value, left_zero: Value | None, right_zero: Value | None, largest_term: int
) -> Value:
    """It records the op if a kernel can take these operands, and else the op's parts."""
    sides = (left, left_zero), (right, right_zero)
    are_bytes = all(
        x.dtype in (uint8, int8) and (zero is None or zero.dtype == x.dtype) for x, zero in sides
    )
    if not (are_bytes and 0 < left.shape[-1] <= MOST_TERMS):
        return int8_matmul(left, right, left_zero, right_zero, largest_term=largest_term)
    given = INT8_MATMUL.by_name((left, right, left_zero, right_zero, largest_term), {})
    product: Value = record_call(INT8_MATMUL, given)
    return product


def record_dynamic_quantize(x: Value) -> tuple[Value, Value, Value]:
    """It records the op if a kernel can take this operand, and else the op's parts."""
    if x.dtype != float32 or not x.numel():
        return dynamic_quantize(x)
    quantized, scale, zero_point = record_call(DYNAMIC_QUANTIZE, {"x": x})
    return quantized, scale, zero_point
