"""Ops that compute each element from the operands' elements at the same place."""

import builtins
import math
from typing import Annotated, Any

from .. import expr
from ..declare.derived import normal_cdf
from ..declare.formulas import FORMULAS as FORMULAS
from ..declare.formulas import MOST_OPERANDS as MOST_OPERANDS
from ..declare.formulas import Coefficient, Mask, Promotion, elementwise, formula
from ..declare.kinds import Scalar, choice
from ..dtypes import FLOATS, NUMBERS, DType, is_float
from ..errors import ArgumentError
from ..expr import Expr, select
from ..gradients import filled, unchanged, widened, zeros_like
from ..value import Value

ARITHMETIC, REAL, SELECTION, COMPARISON, LOGIC = Promotion

# Logic


@elementwise(LOGIC)
def logical_and(input: Expr, other: Expr) -> Expr:
    """Whether neither `input` nor `other` is zero."""
    return (input != 0) & (other != 0)


@elementwise(LOGIC)
def logical_or(input: Expr, other: Expr) -> Expr:
    """Whether `input` or `other` is not zero."""
    return (input != 0) | (other != 0)


@elementwise(LOGIC)
def logical_xor(input: Expr, other: Expr) -> Expr:
    """Whether just one of `input` and `other` is zero."""
    return (input != 0) ^ (other != 0)


@elementwise(LOGIC)
def logical_not(input: Expr) -> Expr:
    """Whether each element is zero."""
    return input == 0


# Comparisons


@elementwise(COMPARISON)
def eq(input: Expr, other: Expr) -> Expr:
    """Whether `input` equals `other`."""
    return input == other


@elementwise(COMPARISON)
def ne(input: Expr, other: Expr) -> Expr:
    """Whether `input` differs from `other`, as NaN always does."""
    return input != other


@elementwise(COMPARISON)
def lt(input: Expr, other: Expr) -> Expr:
    """Whether `input` is less than `other`."""
    return input < other


@elementwise(COMPARISON)
def le(input: Expr, other: Expr) -> Expr:
    """Whether `input` is at most `other`."""
    return input <= other


@elementwise(COMPARISON)
def gt(input: Expr, other: Expr) -> Expr:
    """Whether `input` is greater than `other`."""
    return input > other


@elementwise(COMPARISON)
def ge(input: Expr, other: Expr) -> Expr:
    """Whether `input` is at least `other`."""
    return input >= other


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


# Arithmetic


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
    whole, ratio = expr.rint((input - rest) / other), input / other
    floor = select(_rounded_up(rest, other), whole - 1, whole)
    signed = select(floor == 0, expr.copysign(floor, ratio), floor)
    return select(other != 0, signed, ratio).detached()


div.use(div_trunc, rounding_mode=lambda mode: mode == "trunc")
div.use(div_floor, rounding_mode=lambda mode: mode == "floor")


@elementwise(ARITHMETIC, NUMBERS)
def remainder(input: Expr, other: Expr) -> Expr:
    """What floor division leaves, with the sign of `other`."""
    rest = expr.fmod(input, other)
    return select(_rounded_up(rest, other), rest + other, rest)


remainder.gradient("input")(unchanged)


@remainder.gradient("other")
def _remainder_other(grad: Value, input: Value | float, other: Value) -> Value:
    return -grad * (input // other)


# Powers and roots


@elementwise(REAL)
def sqrt(input: Expr) -> Expr:
    """The square root of each element."""
    return expr.sqrt(input)


@elementwise(REAL)
def rsqrt(input: Expr) -> Expr:
    """One over the square root of each element."""
    return 1 / expr.sqrt(input)


@rsqrt.gradient("input")
def _rsqrt_gradient(grad: Value, out: Value) -> Value:
    return -0.5 * grad * (out * out * out)


def _check_exponent(dtype: DType, input: object, exponent: object) -> None:
    if isinstance(exponent, int) and exponent < 0 and not is_float(dtype):
        raise ArgumentError(f"integers cannot be raised to the negative power {exponent}")


@elementwise(
    ARITHMETIC, NUMBERS, example={"input": [0.25, 1.0, 4.0], "exponent": 2}, check=_check_exponent
)
def pow(input: Expr, exponent: Expr) -> Expr:
    """`input` to the power of `exponent`.

    For integers, a negative number as the exponent is an error, and a negative element truncates
    the result toward zero.
    """
    return input**exponent


@formula(ARITHMETIC, NUMBERS)
def square(input: Expr) -> Expr:
    return input * input


pow.use(square, exponent=lambda exponent: exponent == 2)
pow.use(sqrt.definition, exponent=lambda exponent: exponent == 0.5)
pow.use(rsqrt.definition, exponent=lambda exponent: exponent == -0.5)


@pow.gradient("input")
def _pow_input(grad: Value, input: Value, exponent: Value | float) -> Value:
    """Where the exponent is 0 the gradient is too, even if the base is 0."""
    if not isinstance(exponent, Value):
        return grad * (exponent * input ** (exponent - 1)) if exponent else zeros_like(grad)
    return (exponent == 0).where_cond(0, grad * (exponent * input ** (exponent - 1)))


@pow.gradient("exponent")
def _pow_exponent(grad: Value, input: Value | float, exponent: Value, out: Value) -> Value:
    base = input.to_dtype(out.dtype) if isinstance(input, Value) else filled(out, (), input)
    return grad * ((base == 0) & (exponent >= 0)).where_cond(0, out * base.log())


# Exponentials and trigonometry


@elementwise(REAL)
def exp(input: Expr) -> Expr:
    """e to the power of each element."""
    return expr.exp(input)


@elementwise(REAL)
def log(input: Expr) -> Expr:
    """The natural logarithm of each element."""
    return expr.log(input)


@elementwise(REAL)
def sin(input: Expr) -> Expr:
    """The sine of each element, in radians."""
    return expr.sin(input)


@elementwise(REAL)
def cos(input: Expr) -> Expr:
    """The cosine of each element, in radians."""
    return expr.cos(input)


@elementwise(REAL)
def tanh(input: Expr) -> Expr:
    """The hyperbolic tangent of each element."""
    return expr.tanh(input)


# Activations


@elementwise(ARITHMETIC, NUMBERS)
def relu(input: Expr) -> Expr:
    """Zero in place of each negative element."""
    return select(input < 0, 0, input)


@relu.gradient("input")
def _relu_gradient(grad: Value, out: Value) -> Value:
    """As in PyTorch, none passes at zero."""
    return (out <= 0).where_cond(0, grad)


@elementwise(REAL)
def sigmoid(input: Expr) -> Expr:
    """`1 / (1 + exp(-input))`."""
    return 1 / (1 + expr.exp(-input))


@sigmoid.gradient("input")
def _sigmoid_gradient(grad: Value, out: Value) -> Value:
    """The derived one would be NaN where `exp` overflows. So would those of silu and gelu."""
    return grad * (1 - out) * out


@elementwise(REAL, FLOATS)
def silu(input: Expr) -> Expr:
    """`input * sigmoid(input)`."""
    return input / (1 + expr.exp(-input))


@silu.gradient("input")
def _silu_gradient(grad: Value, input: Value) -> Value:
    gate = widened(input).sigmoid()
    return grad * gate * (1 + input * (1 - gate))


@elementwise(REAL, FLOATS)
def gelu(input: Expr, approximate: Annotated[str, choice("none", "tanh")] = "none") -> Expr:
    """`input` times the normal distribution's CDF, or with `"tanh"` its usual approximation."""
    return input * expr.normal_cdf(input)


_GELU_CUBIC, _GELU_FACTOR = 0.044715, 2 * math.sqrt(2 / math.pi)


@formula(REAL)
def gelu_tanh(input: Expr) -> Expr:
    """`(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which does not cancel far below zero."""
    return input / (1 + expr.exp(input * (1 + _GELU_CUBIC * input * input) * -_GELU_FACTOR))


gelu.use(gelu_tanh, approximate=lambda approximate: approximate == "tanh")


@gelu.gradient("input")
def _gelu_gradient(grad: Value, input: Value, approximate: str) -> Value:
    x = widened(input)
    if approximate == "tanh":
        gate = (_GELU_FACTOR * x * (1 + _GELU_CUBIC * x * x)).sigmoid()
        return grad * gate * (1 + x * (1 - gate) * _GELU_FACTOR * (1 + 3 * _GELU_CUBIC * x * x))
    return grad * (normal_cdf(x) + x * (-0.5 * x * x).exp() / math.sqrt(2 * math.pi))


@elementwise(REAL, FLOATS)
def softplus(input: Expr, beta: Coefficient = 1.0, threshold: Coefficient = 20.0) -> Expr:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above `threshold`."""
    scaled = input * beta
    return select(scaled > threshold, input, expr.log1p(expr.exp(scaled)) / beta)
