"""Activation functions."""

import math
from typing import Annotated

from .. import expr
from ..composite import composite
from ..declare.derived import normal_cdf
from ..declare.formulas import ARITHMETIC, REAL, Coefficient, elementwise, formula
from ..declare.kinds import Dim, DTypeName, check_same_dtype, choice
from ..dtypes import FLOATS, NUMBERS, DType
from ..errors import ArgumentError, ShapeError, shown
from ..expr import Expr, select
from ..gradients import widened
from ..value import Value

_EXAMPLE = {"input": [-4.0, -0.25, 1.0, 8.0]}
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Above this, `tanh(softplus(x))` is 1 even in float64.
_MISH_IS_LINEAR_FROM = 20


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


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def logsigmoid(input: Expr) -> Expr:
    """`log(sigmoid(input))`, without overflow."""
    return select(input < 0, input, 0) - expr.log1p(expr.exp(-abs(input)))


@logsigmoid.gradient("input")
def _logsigmoid_gradient(grad: Value, input: Value) -> Value:
    return grad * (-widened(input)).sigmoid()


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def mish(input: Expr) -> Expr:
    """`input * tanh(softplus(input))`."""
    # With u = 1 + exp(input), tanh(log(u)) is (u * u - 1) / (u * u + 1).
    power = expr.exp(input)
    numerator = power * (power + 2)
    return select(input > _MISH_IS_LINEAR_FROM, input, input * (numerator / (numerator + 2)))


@mish.gradient("input")
def _mish_gradient(grad: Value, input: Value) -> Value:
    x = widened(input)
    gate = x.softplus().tanh()
    return grad * (gate + x * x.sigmoid() * (1 - gate * gate))


@elementwise(REAL, NUMBERS, example=_EXAMPLE)
def softsign(input: Expr) -> Expr:
    """`input / (1 + abs(input))`."""
    return input / (1 + abs(input))


# Relatives of relu


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE)
def relu6(input: Expr) -> Expr:
    """Each element limited to `[0, 6]`."""
    return select(input <= 0, 0, select(input >= 6, 6, input))


@elementwise(ARITHMETIC, NUMBERS, example=_EXAMPLE | {"threshold": 0, "value": -1})
def threshold(input: Expr, threshold: Coefficient, value: Coefficient) -> Expr:
    """`value` in place of each element that is at most `threshold`."""
    return select(input <= threshold, value, input)


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def leaky_relu(input: Expr, negative_slope: Coefficient = 0.01) -> Expr:
    """`input` above zero, else `negative_slope * input`."""
    return select(input > 0, input, input * negative_slope)


@composite(example={"input": [[-1.0, -2.0], [3.0, -4.0]], "weight": [0.25, 0.5]}, dtypes=FLOATS)
def prelu(input: Value, weight: Value) -> Value:
    """`leaky_relu` whose slope is `weight`: one for all, or one for each channel of dimension 1."""
    check_same_dtype(input=input._view, weight=weight._view)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise ShapeError(
            f"weight must be [1], or [{channels}] for the channels of input {list(input.shape)}; "
            f"got {list(weight.shape)}"
        )
    slopes = weight.reshape(() if weight.numel() == 1 else (channels, *[1] * (input.ndim - 2)))
    return (input > 0).where_cond(input, input * slopes)


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def elu(input: Expr, alpha: Coefficient = 1.0) -> Expr:
    """`input` above zero, else `alpha * (exp(input) - 1)`."""
    return select(input > 0, input, expr.expm1(input) * alpha)


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def selu(input: Expr) -> Expr:
    """About `1.0507 * elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    return elu.definition.function(input, _SELU_ALPHA) * _SELU_SCALE


def _check_alpha(dtype: DType, input: object, alpha: float) -> None:
    if alpha == 0:
        raise ArgumentError("alpha may not be 0")


@elementwise(REAL, FLOATS, example=_EXAMPLE, check=_check_alpha)
def celu(input: Expr, alpha: Coefficient = 1.0) -> Expr:
    """`input` above zero, else `alpha * (exp(input / alpha) - 1)`."""
    return select(input > 0, input, expr.expm1(input / alpha) * alpha)


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def hardsigmoid(input: Expr) -> Expr:
    """`relu6(input + 3) / 6`."""
    return relu6.definition.function(input + 3) / 6


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def hardswish(input: Expr) -> Expr:
    """`input * hardsigmoid(input)`."""
    return input * hardsigmoid.definition.function(input)


# Shrinking toward zero


@elementwise(REAL, FLOATS, example=_EXAMPLE)
def hardshrink(input: Expr, lambd: Coefficient = 0.5) -> Expr:
    """Zero in place of each element whose magnitude is at most `lambd`."""
    return select(abs(input) <= lambd, 0, input)


def _check_lambd(dtype: DType, input: object, lambd: float) -> None:
    if not lambd >= 0:
        raise ArgumentError(f"lambd must be at least 0; got {shown(lambd)}")


@elementwise(REAL, FLOATS, example=_EXAMPLE, check=_check_lambd)
def softshrink(input: Expr, lambd: Coefficient = 0.5) -> Expr:
    """Each element moved toward zero by `lambd`, but not past it."""
    return select(abs(input) <= lambd, 0, input - select(input < 0, -lambd, lambd))


@elementwise(REAL, NUMBERS, example=_EXAMPLE)
def tanhshrink(input: Expr) -> Expr:
    """`input - tanh(input)`."""
    return input - expr.tanh(input)


# Along a dimension


@composite(example=_EXAMPLE, dtypes=FLOATS)
def glu(input: Value, dim: Dim = -1) -> Value:
    """The first half of `input` along `dim`, times the sigmoid of the second half."""
    half, odd = divmod(input.size(dim), 2)
    if odd:
        raise ShapeError(f"dimension {dim} must have an even size; got input {list(input.shape)}")
    gates = widened(input.narrow(dim, half, half)).sigmoid()
    return (input.narrow(dim, 0, half) * gates).to_dtype(input.dtype)


@composite(example=_EXAMPLE | {"dim": 0})
def softmin(input: Value, dim: Dim, dtype: DTypeName | None = None) -> Value:
    """`softmax` of `-input`."""
    return (-(input if dtype is None else input.to_dtype(dtype))).softmax(dim)
