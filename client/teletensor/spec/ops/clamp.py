"""Limiting values to a range.

Every rule's `numbers` are `[low, high]` in the result's dtype. A bound that is absent, or is a
tensor, stands there as the value that never binds.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..declare.kinds import Operand, Scalar, ScalarOrOperand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import NAMES, NUMBERS, RANGES, Array, DType, is_float, result_type
from ..errors import ArgumentError, DTypeError, ShapeError, shown
from ..gradients import widened
from ..layout import View, broadcast_shapes
from ..numbers import Number
from ..value import Value

_EXAMPLE = [-2.5, 0.5, 7.0]


@op(example={"input": _EXAMPLE, "min": 0, "max": 6}, dtypes=NUMBERS)
def clamp(
    input: Operand, min: ScalarOrOperand | None = None, max: ScalarOrOperand | None = None
) -> Result:
    """Limit each element to `[min, max]`.

    Give at least one bound; each is a number or a tensor that broadcasts. NaN in the input or in a
    bound gives NaN, and `min > max` gives `max`. Tensor bounds promote as in PyTorch, and a float
    number with an integer input gives float32. Numbers never wrap: an integer beyond the dtype is
    ignored if it cannot bind, and is an error otherwise. A float beyond a float dtype rounds to
    infinity.
    """
    if min is None and max is None:
        raise ArgumentError("give at least one of 'min' and 'max'")
    dtype, shape = input.dtype, input.shape
    low, high = None if isinstance(min, View) else min, None if isinstance(max, View) else max
    if low is not min or high is not max or not is_float(dtype):
        given = {"input": input, "min": min, "max": max}
        tensors = {name: each for name, each in given.items() if isinstance(each, View)}
        numbers = [each for each in (low, high) if each is not None]
        dtype = result_type([(each.dtype, each.ndim) for each in tensors.values()], numbers)
        shape = broadcast_shapes(**{name: each.shape for name, each in tensors.items()})
    return Result(dtype, shape, numbers=_bounds(dtype, low, high))


@clamp.gradient()
def _clamp_gradients(
    grad: Value, input: Value, min: Any, max: Any, wanted: Iterable[str]
) -> dict[str, Value]:
    """Each element's gradient goes to the operand that it came from. At a bound that is `input`."""
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    is_chosen: dict[str, Callable[[], Value]] = {
        "input": lambda: (input >= low) & (input <= high),
        "min": lambda: (input < low) & (low < high) if max is not None else input < low,
        "max": lambda: (input > high) | (high < low),
    }
    return {name: is_chosen[name]().where_cond(grad, 0) for name in wanted}


@op(example={"input": _EXAMPLE, "min": 0, "max": 6}, dtypes=NUMBERS)
def clamp_(
    input: Operand, min: ScalarOrOperand | None = None, max: ScalarOrOperand | None = None
) -> Result:
    """`clamp`, written through the layout of `input`, whose shape and dtype stay."""
    result = clamp.rule(input, min, max)
    if result.shape != input.shape:
        raise ShapeError(
            f"the bounds broadcast to {list(result.shape)}, beyond input {list(input.shape)}"
        )
    if result.dtype != input.dtype:
        if is_float(result.dtype) and not is_float(input.dtype):
            raise DTypeError(
                f"a {NAMES[result.dtype]} result cannot be written to {NAMES[input.dtype]}; "
                "use integer bounds, or clamp"
            )
        # A number that fits only the promoted dtype would wrap on its way into the input.
        low, high = (None if isinstance(bound, View) else bound for bound in (min, max))
        _bounds(input.dtype, low, high)
    return result


@op(example={"input": _EXAMPLE, "min_val": -1, "max_val": 1}, dtypes=NUMBERS)
def hardtanh(input: Operand, min_val: Scalar = -1, max_val: Scalar = 1) -> Result:
    """Limit each element to `[min_val, max_val]`, keeping the dtype.

    For integers the bounds are truncated toward zero, and never wrap, as in `clamp`.
    `min_val > max_val` is an error.
    """
    if min_val > max_val:
        raise ArgumentError(f"min_val {shown(min_val)} is above max_val {shown(max_val)}")
    bounds = _bounds(input.dtype, min_val, max_val, names=("min_val", "max_val"))
    return Result(input.dtype, input.shape, numbers=bounds)


@hardtanh.gradient("input")
def _hardtanh_gradient(grad: Value, input: Value, min_val: Number, max_val: Number) -> Value:
    x = widened(input)
    return ((x <= min_val) | (x >= max_val)).where_cond(0, grad)


@op(example={"input": _EXAMPLE, "min_val": -1, "max_val": 1}, dtypes=NUMBERS)
def hardtanh_(input: Operand, min_val: Scalar = -1, max_val: Scalar = 1) -> Result:
    """`hardtanh`, written through the layout of `input`."""
    return hardtanh.rule(input, min_val, max_val)


def _bounds(
    dtype: DType, low: Number | None, high: Number | None, names: tuple[str, str] = ("min", "max")
) -> Array:
    return np.array([_bound(dtype, names[0], low, 0), _bound(dtype, names[1], high, 1)], dtype)


def _bound(dtype: DType, name: str, value: Number | None, side: int) -> Number:
    """`value` as a number that `dtype` can take. `side` is 0 for a lower bound, else 1."""
    least, greatest = RANGES[dtype]
    if value is not None and type(value) is type(least) and least <= value <= greatest:
        return value
    floating = is_float(dtype)
    never_binds = ((-math.inf, math.inf) if floating else (least, greatest))[side]
    if value is None:
        return never_binds
    if not floating and isinstance(value, float) and math.isfinite(value):
        value = math.trunc(value)
    if least <= value <= greatest:
        return float(value) if floating else value
    if floating and isinstance(value, float):
        with np.errstate(over="ignore"):
            return float(np.array(value).astype(dtype))
    if value > greatest if side else value < least:
        return never_binds
    raise ArgumentError(
        f"{name} {shown(value)} does not fit {NAMES[dtype]}, which holds {least} to {greatest}"
    )
