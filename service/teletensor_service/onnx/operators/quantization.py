"""Linear quantization, and products of 8-bit integers."""

from collections.abc import Mapping
from typing import Any

from teletensor.spec.dtypes import (
    NAMES,
    RANGES,
    DType,
    float32,
    float64,
    is_float,
    uint8,
)
from teletensor.spec.errors import ShapeError
from teletensor.spec.gradients import widened
from teletensor.spec.value import Value

from ...backends.quantized_ops import record_dynamic_quantize, record_int8_matmul
from .axes import along, axis_in
from .elementwise import as_dtype
from .registry import operator
from .values import DTYPES, known, unsupported


def _other_dtypes(attributes: Mapping[str, Any]) -> str | None:
    numbers = attributes.get("output_dtype", 0), attributes.get("precision", 0)
    return None if all(not each or each in DTYPES for each in numbers) else "with that dtype"


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point, in a form that broadcasts to `x`."""
    if parameter.numel() == 1 and (not block_size or parameter.ndim != x.ndim):
        return parameter.view(())
    length = x.shape[at := axis_in(axis, x.ndim)]
    if block_size <= 0:
        due: tuple[int, ...] = (length,)
    else:
        due = (*x.shape[:at], -(-length // block_size), *x.shape[at + 1 :])
    if parameter.shape != due or block_size < 0:
        raise ShapeError(
            f"with a block_size of {block_size}, the scale and the zero point for {list(x.shape)} "
            f"must be {list(due)}; got {list(parameter.shape)}"
        )
    if not block_size:
        return parameter.view(length, *[1] * (x.ndim - 1 - at))
    return parameter.repeat_interleave(min(block_size, length), at)[along(at, slice(length))]


def _saturated(steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    if is_float(dtype) or dtype.itemsize > 2:
        raise unsupported(f"quantizing to {NAMES[dtype]}")
    rounded = widened(steps).round()
    if zero_point is not None:
        rounded = rounded + zero_point
    return rounded.clamp(*RANGES[dtype]).to_dtype(dtype)


# `saturate` matters only for the 8-bit floats, which are refused.
@operator("QuantizeLinear", lacks=_other_dtypes)
def quantize_linear(
    x: Value,
    y_scale: Value,
    y_zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    computed = DTYPES[precision] if precision else y_scale.dtype
    computed = computed if is_float(computed) else float64
    steps = as_dtype(x, computed) / _spread(as_dtype(y_scale, computed), x, axis, block_size)
    if y_zero_point is None:
        return _saturated(steps, None, DTYPES[output_dtype] if output_dtype else uint8)
    return _saturated(steps, _spread(y_zero_point, x, axis, block_size), y_zero_point.dtype)


def _centered(x: Value, zero_point: Value | None) -> Value:
    if zero_point is None:
        return x.to_dtype(float32)
    elements = known(zero_point) if zero_point.is_contiguous() else None
    if elements is not None and not elements.any():
        return x.to_dtype(float32)
    return x.to_dtype(float32) - zero_point


@operator("DequantizeLinear", lacks=_other_dtypes)
def dequantize_linear(
    x: Value,
    x_scale: Value,
    x_zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    zero_point = None if x_zero_point is None else _spread(x_zero_point, x, axis, block_size)
    scaled = _centered(x, zero_point) * _spread(x_scale, x, axis, block_size)
    return as_dtype(scaled, DTYPES[output_dtype] if output_dtype else x_scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> tuple[Value, Value, Value]:
    return record_dynamic_quantize(x)


def _reach(x: Value, zero_point: Value | None) -> int:
    """The greatest distance that an element can have from its zero point."""
    low, high = map(int, RANGES[x.dtype])
    if zero_point is None:
        return max(high, -low)
    elements = known(zero_point) if zero_point.is_contiguous() else None
    if elements is None or not elements.size:
        return high - low
    return max(high - int(elements.min()), int(elements.max()) - low)


def _for_rows(parameter: Value) -> Value:
    """A vector has an element for each row of the left operand."""
    return parameter[:, None] if parameter.ndim == 1 and len(parameter) > 1 else _whole(parameter)


def _whole(parameter: Value) -> Value:
    return parameter.view(()) if parameter.numel() == 1 else parameter


def _check_fits(x: Value, parameter: Value | None, summed_axis: int) -> None:
    if parameter is None or not parameter.ndim:
        return
    sizes = (1,) * (x.ndim - parameter.ndim) + parameter.shape
    pairs = zip(sizes, x.shape, strict=False)
    if (
        x.ndim < max(len(sizes), 2)
        or sizes[summed_axis] != 1
        or any(n not in (1, m) for n, m in pairs)
    ):
        raise ShapeError(f"a scale or zero point of {list(sizes)} does not fit {list(x.shape)}")


@operator("MatMulInteger")
def mat_mul_integer(
    a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    a_zero = None if a_zero_point is None else _for_rows(a_zero_point)
    b_zero = None if b_zero_point is None else _whole(b_zero_point)
    _check_fits(a, a_zero, -1)
    _check_fits(b, b_zero, -2)
    if a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ShapeError(f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    return record_int8_matmul(a, b, a_zero, b_zero, _reach(a, a_zero) * _reach(b, b_zero))


@operator("QLinearMatMul")
def q_linear_mat_mul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    if y_scale.numel() != 1 or y_zero_point.numel() != 1:
        raise unsupported("more than one scale or zero point for the result")
    a_scale, b_scale = _for_rows(a_scale), _whole(b_scale)
    _check_fits(a, a_scale, -1)
    _check_fits(b, b_scale, -2)
    if min(a.ndim, b.ndim) == 1 and (a_scale.ndim or b_scale.ndim):
        raise unsupported("a product with a vector that has several scales")
    scale = widened(a_scale) * widened(b_scale) / widened(_whole(y_scale))
    steps = mat_mul_integer(a, b, a_zero_point, b_zero_point) * scale
    return _saturated(steps, _whole(y_zero_point), y_zero_point.dtype)
