"""Elementwise selection and arithmetic."""

import builtins
from typing import Annotated, Any

from .. import expr
from ..declare.formulas import ARITHMETIC, REAL, SELECTION, Coefficient, Mask, elementwise, formula
from ..declare.kinds import Scalar, choice
from ..dtypes import FLOATS, NUMBERS
from ..expr import Expr, select
from ..gradients import unchanged, widened
from ..value import Value
from .comparisons import logical_and, logical_or

# Selection


@elementwise(
    SELECTION, example={"condition": [True, False, True], "input": [0.25, 1.0, 4.0], "other": 0}
)
def where(condition: Mask, input: Expr, other: Expr) -> Expr:
    """`input` where `condition` is true, else `other`."""
    return select(condition, input, other)


@elementwise(SELECTION)
def maximum(input: Expr, other: Expr) -> Expr:
    """The greater of `input` and `other`. NaN in either gives NaN."""
    return select((other > input) | (other != other), other, input)


@elementwise(SELECTION)
def minimum(input: Expr, other: Expr) -> Expr:
    """The lesser of `input` and `other`. NaN in either gives NaN."""
    return select((other < input) | (other != other), other, input)


@maximum.gradient("input")
@minimum.gradient("other")
def _gradient_where_input_is_greater(grad: Value, input: Any, other: Any) -> Value:
    """A tie shares the gradient equally."""
    shared: Value = (input < other).where_cond(0, (input == other).where_cond(grad / 2, grad))
    return shared


@maximum.gradient("other")
@minimum.gradient("input")
def _gradient_where_other_is_greater(grad: Value, input: Any, other: Any) -> Value:
    return _gradient_where_input_is_greater(grad, other, input)


@elementwise(SELECTION)
def fmax(input: Expr, other: Expr) -> Expr:
    """The greater of `input` and `other`. NaN in just one of them is passed over."""
    return select((input >= other) | (other != other), input, other)


@elementwise(SELECTION)
def fmin(input: Expr, other: Expr) -> Expr:
    """The lesser of `input` and `other`. NaN in just one of them is passed over."""
    return select((input <= other) | (other != other), input, other)


@elementwise(SELECTION)
def clamp_min(input: Expr, min: Expr) -> Expr:
    """As `maximum`, but where the two are equal, the whole gradient goes to `input`."""
    return select((input < min) | (min != min), min, input)


@elementwise(SELECTION)
def clamp_max(input: Expr, max: Expr) -> Expr:
    """As `minimum`, but where the two are equal, the whole gradient goes to `input`."""
    return select((input > max) | (max != max), max, input)


# Arithmetic


@elementwise(ARITHMETIC, NUMBERS)
def positive(input: Expr) -> Expr:
    """Each element as it is."""
    return input


@elementwise(ARITHMETIC, NUMBERS)
def neg(input: Expr) -> Expr:
    """Each element with the other sign."""
    return -input


@elementwise(ARITHMETIC, NUMBERS)
def abs(input: Expr) -> Expr:
    """The magnitude of each element."""
    return builtins.abs(input)


@elementwise(ARITHMETIC, NUMBERS, for_bools=logical_or)
def add(input: Expr, other: Expr, alpha: Scalar = 1) -> Expr:
    """`input + alpha * other`."""
    return input + other


@formula(ARITHMETIC, NUMBERS)
def add_scaled(input: Expr, other: Expr, alpha: Coefficient) -> Expr:
    return input + other * alpha


@elementwise(ARITHMETIC, NUMBERS)
def sub(input: Expr, other: Expr, alpha: Scalar = 1) -> Expr:
    """`input - alpha * other`."""
    return input - other


@formula(ARITHMETIC, NUMBERS)
def sub_scaled(input: Expr, other: Expr, alpha: Coefficient) -> Expr:
    return input - other * alpha


def _is_not_one(alpha: float) -> bool:
    """1.0 is not, since integers must refuse a float."""
    return type(alpha) is not int or alpha != 1


add.use(add_scaled, alpha=_is_not_one)
sub.use(sub_scaled, alpha=_is_not_one)


@elementwise(ARITHMETIC, NUMBERS)
def rsub(input: Expr, other: Expr, alpha: Coefficient = 1) -> Expr:
    """`other - alpha * input`."""
    return other - input * alpha


@elementwise(ARITHMETIC, NUMBERS, for_bools=logical_and, is_scaling=True)
def mul(input: Expr, other: Expr) -> Expr:
    """The product of `input` and `other`."""
    return input * other


@elementwise(REAL, is_scaling=True)
def div(
    input: Expr, other: Expr, rounding_mode: Annotated[str, choice("trunc", "floor")] | None = None
) -> Expr:
    """`input / other`.

    Integers give float32, unless `rounding_mode` is `"trunc"` or `"floor"`. With either, an integer
    divided by zero gives 0.
    """
    return input / other


@formula(ARITHMETIC, NUMBERS)
def div_trunc(input: Expr, other: Expr) -> Expr:
    return expr.quotient(input, other)


def _rounded_up(rest: Expr, divisor: Expr) -> Expr:
    """Whether the division toward zero that left this rest has rounded its quotient up."""
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


@formula(ARITHMETIC, NUMBERS)
def div_floor(input: Expr, other: Expr) -> Expr:
    rest = expr.fmod(input, other)
    if not input.is_float:
        whole = expr.quotient(input, other)
        return select(_rounded_up(rest, other), whole - 1, whole)
    # `input / other` may round up to the next integer. Without its rest, `input` divides evenly.
    whole, ratio = expr.round((input - rest) / other), input / other
    floor = select(_rounded_up(rest, other), whole - 1, whole)
    signed = select(floor == 0, expr.copysign(floor, ratio), floor)
    return select(other != 0, signed, ratio).detached()


div.use(div_trunc, rounding_mode=lambda mode: mode == "trunc")
div.use(div_floor, rounding_mode=lambda mode: mode == "floor")


@elementwise(ARITHMETIC, NUMBERS)
def floor_divide(input: Expr, other: Expr) -> Expr:
    """`div` with `rounding_mode="floor"`."""
    return div_floor.function(input, other)


@elementwise(ARITHMETIC, NUMBERS)
def fmod(input: Expr, other: Expr) -> Expr:
    """What division toward zero leaves, with the sign of `input`."""
    return expr.fmod(input, other)


@elementwise(ARITHMETIC, NUMBERS)
def remainder(input: Expr, other: Expr) -> Expr:
    """What floor division leaves, with the sign of `other`."""
    rest = expr.fmod(input, other)
    return select(_rounded_up(rest, other), rest + other, rest)


remainder.gradient("input")(unchanged)


@remainder.gradient("other")
def _remainder_other(grad: Value, input: Value | float, other: Value) -> Value:
    return -grad * (input // other)


@elementwise(ARITHMETIC, NUMBERS)
def addcmul(input: Expr, tensor1: Expr, tensor2: Expr, value: Coefficient = 1) -> Expr:
    """`input + value * tensor1 * tensor2`."""
    return input + tensor1 * value * tensor2


@elementwise(ARITHMETIC, FLOATS)
def addcdiv(input: Expr, tensor1: Expr, tensor2: Expr, value: Coefficient = 1) -> Expr:
    """`input + value * tensor1 / tensor2`."""
    return input + tensor1 * value / tensor2


@elementwise(ARITHMETIC, FLOATS)
def lerp(input: Expr, end: Expr, weight: Expr) -> Expr:
    """`input + weight * (end - input)`. A weight of 1 gives exactly `end`."""
    span = end - input
    return select(builtins.abs(weight) < 0.5, input + weight * span, end - span * (1 - weight))


@lerp.gradient("input")
def _lerp_input(grad: Value, weight: Value | float) -> Value:
    return widened(grad) * (1 - weight)


@lerp.gradient("end")
def _lerp_end(grad: Value, weight: Value | float) -> Value:
    return grad * weight


@lerp.gradient("weight")
def _lerp_weight(grad: Value, input: Value | float, end: Value | float) -> Value:
    return grad * (end - input)
