"""Elementwise powers, exponentials, logarithms and error functions."""

import functools
import math
import operator
from typing import Any

from .. import expr
from ..declare.formulas import ARITHMETIC, DOUBLE, REAL, Coefficient, elementwise, formula
from ..declare.kinds import Scalar
from ..dtypes import FLOATS, NUMBERS, DType, float64, is_float
from ..errors import ArgumentError
from ..expr import Expr, select
from ..gradients import filled, widened, zeros_like
from ..value import Value
from .elementwise import positive

_FRACTIONS = {"input": [0.25, 0.5, 0.75]}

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


@elementwise(REAL)
def reciprocal(input: Expr) -> Expr:
    """One over each element."""
    return 1 / input


@elementwise(ARITHMETIC, NUMBERS)
def square(input: Expr) -> Expr:
    """Each element times itself."""
    return input * input


@square.gradient("input")
def _square_gradient(grad: Value, input: Value) -> Value:
    return grad * (2 * input)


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
def cube(input: Expr) -> Expr:
    return input * input * input


@formula(ARITHMETIC, NUMBERS)
def fourth_power(input: Expr) -> Expr:
    squared = input * input
    return squared * squared


@formula(ARITHMETIC, FLOATS)
def inverse(input: Expr) -> Expr:
    """Unlike `reciprocal`, it leaves integers as they are, for `_check_exponent` to refuse."""
    return 1 / input


@formula(ARITHMETIC, FLOATS)
def inverse_square(input: Expr) -> Expr:
    return 1 / (input * input)


_FOR_EXPONENTS = {
    1: positive.definition,
    2: square.definition,
    3: cube,
    4: fourth_power,
    0.5: sqrt.definition,
    -0.5: rsqrt.definition,
    -1: inverse,
    -2: inverse_square,
}
for _exponent, _variant in _FOR_EXPONENTS.items():
    pow.use(_variant, exponent=functools.partial(operator.eq, _exponent))


@elementwise(DOUBLE, (float64,), example={"input": [0.25, 1.0, 4.0], "exponent": 2})
def float_power(input: Expr, exponent: Expr) -> Expr:
    """`pow` in float64, whatever the operands' dtypes."""
    return input**exponent


@pow.gradient("input")
@float_power.gradient("input")
def _pow_input(grad: Value, input: Value, exponent: Value | float) -> Value:
    """Where the exponent is 0 the gradient is too, even if the base is 0."""
    input = input.to_dtype(grad.dtype)
    if not isinstance(exponent, Value):
        if exponent == 2:
            return _square_gradient(grad, input)
        return grad * (exponent * input ** (exponent - 1)) if exponent else zeros_like(grad)
    return (exponent == 0).where_cond(0, grad * (exponent * input ** (exponent - 1)))


@pow.gradient("exponent")
@float_power.gradient("exponent")
def _pow_exponent(grad: Value, input: Value | float, exponent: Value, out: Value) -> Value:
    base = input.to_dtype(out.dtype) if isinstance(input, Value) else filled(out, (), input)
    return grad * ((base == 0) & (exponent >= 0)).where_cond(0, out * base.log())


# Exponentials and logarithms


@elementwise(REAL)
def exp(input: Expr) -> Expr:
    """e to the power of each element."""
    return expr.exp(input)


@elementwise(REAL)
def exp2(input: Expr) -> Expr:
    """2 to the power of each element."""
    return expr.exp2(input)


@elementwise(REAL)
def expm1(input: Expr) -> Expr:
    """`exp(input) - 1`, which keeps its accuracy near zero."""
    return expr.expm1(input)


@elementwise(REAL)
def log(input: Expr) -> Expr:
    """The natural logarithm of each element."""
    return expr.log(input)


@elementwise(REAL)
def log2(input: Expr) -> Expr:
    """The logarithm of each element, to base 2."""
    return expr.log2(input)


@elementwise(REAL)
def log10(input: Expr) -> Expr:
    """The logarithm of each element, to base 10."""
    return expr.log10(input)


@elementwise(REAL)
def log1p(input: Expr) -> Expr:
    """`log(1 + input)`, which keeps its accuracy near zero."""
    return expr.log1p(input)


def _log_of_sum(a: Expr, b: Expr, log_of_base: float) -> Expr:
    """Two equal infinities have no difference, so theirs is taken as zero."""
    gap = select(a == b, 0, -abs(a - b))
    return select(a > b, a, b) + expr.log1p(expr.exp(gap * log_of_base)) * (1 / log_of_base)


@elementwise(ARITHMETIC, FLOATS)
def logaddexp(input: Expr, other: Expr) -> Expr:
    """`log(exp(input) + exp(other))`, without overflow."""
    return _log_of_sum(input, other, 1)


@elementwise(ARITHMETIC, FLOATS)
def logaddexp2(input: Expr, other: Expr) -> Expr:
    """`log2(exp2(input) + exp2(other))`, without overflow."""
    return _log_of_sum(input, other, math.log(2))


logaddexp.gradient("input")(lambda grad, input, other: grad * (input - other).sigmoid())
logaddexp.gradient("other")(lambda grad, input, other: grad * (other - input).sigmoid())
logaddexp2.gradient("input")(lambda grad, input, other: grad / (1 + (other - input).exp2()))
logaddexp2.gradient("other")(lambda grad, input, other: grad / (1 + (input - other).exp2()))


@elementwise(REAL)
def xlogy(input: Expr, other: Expr) -> Expr:
    """`input * log(other)`, or 0 where `input` is 0 and `other` is not NaN."""
    return select((input == 0) & (other == other), 0, input * expr.log(other))


@xlogy.gradient("input")
def _xlogy_input(grad: Value, input: Value, other: Value | float) -> Value:
    other = other.to_dtype(grad.dtype) if isinstance(other, Value) else filled(grad, (), other)
    return ((input == 0) & (other <= 0)).where_cond(0, grad.xlogy(other))


@xlogy.gradient("other")
def _xlogy_other(grad: Value, input: Value | float, other: Value) -> Value:
    return grad * input / other


@elementwise(REAL, example=_FRACTIONS)
def logit(input: Expr, eps: Scalar | None = None) -> Expr:
    """`log(input / (1 - input))`. With `eps`, `input` is first limited to `[eps, 1 - eps]`."""
    return expr.log(input / (1 - input))


@formula(REAL)
def logit_clamped(input: Expr, eps: Coefficient) -> Expr:
    return logit.definition.function(
        select(input < eps, eps, select(input > 1 - eps, 1 - eps, input))
    )


logit.use(logit_clamped, eps=lambda eps: eps is not None and eps >= 0)


@logit.gradient("input")
def _logit_gradient(grad: Value, input: Value, eps: Any) -> Value:
    x, (low, outside) = widened(input), (0, math.nan) if eps is None or eps < 0 else (eps, 0)
    return ((x < low) | (x > 1 - low)).where_cond(outside, grad / (x * (1 - x)))


# Error functions


@elementwise(REAL)
def erf(input: Expr) -> Expr:
    """The error function of each element."""
    return expr.erf(input)


@elementwise(REAL)
def erfc(input: Expr) -> Expr:
    """`1 - erf(input)`, which keeps its accuracy far above zero."""
    return expr.erfc(input)


@elementwise(REAL, example=_FRACTIONS)
def erfinv(input: Expr) -> Expr:
    """The inverse of `erf`."""
    return expr.erfinv(input)
