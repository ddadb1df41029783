"""Ops that compute each element from the operands' elements at the same place."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import (
    ALL,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    Array,
    DType,
    bool_,
    float32,
    is_float,
)
from teletensor.spec.errors import DTypeError

from .compare import by_element, same_values, widened
from .draw import Draw, Shape
from .entry import Arguments, Samples
from .values import Values, among, finite, positive, special

_erfc = np.vectorize(math.erfc, otypes=[float])


def _as_floats(x: Array) -> Array:
    """Integers and bools are rounded to float32 first, as in PyTorch."""
    return widened(x if is_float(x.dtype) else x.astype(float32))


def _one(draw: Draw, **options: Any) -> Arguments:
    return {"input": draw.tensor(draw.shape(), special), **options}


def _two_shapes(draw: Draw) -> tuple[Shape, Shape]:
    """They are equal, or one broadcasts to the other."""
    shape = draw.shape()
    smaller = draw.broadcastable(shape)
    return draw.pick((shape, shape), (shape, shape), (shape, smaller), (smaller, shape))


def _two(draw: Draw, values: Values = special, **options: Any) -> Arguments:
    first, second = _two_shapes(draw)
    return {"input": draw.tensor(first, values), "other": draw.tensor(second, values), **options}


def _often_equal(rng: Generator, dtype: DType, count: int) -> Array:
    """A third of the elements are 0 or 1, so that two operands often tie."""
    numbers, ties = special(rng, dtype, count), among(0, 1)(rng, dtype, count)
    return np.where(rng.random(count) < 1 / 3, ties, numbers)


def _above_the_least(rng: Generator, dtype: DType, count: int) -> Array:
    numbers = finite(rng, dtype, count)
    return np.where(numbers == np.iinfo(dtype).min, dtype.type(1), numbers)


def _divided(draw: Draw, second: str = "other", **options: Any) -> Arguments:
    """PyTorch cannot divide an integer by zero, nor the least integer by -1."""
    values = _above_the_least, among(1, 2, 3, 7, 50, -1, -2, -5)
    above, below = values if draw.dtype in INTEGERS else (special, special)
    shape, other_shape = _two_shapes(draw)
    return {"input": draw.tensor(shape, above), second: draw.tensor(other_shape, below), **options}


def _draw_where(draw: Draw) -> Arguments:
    shape, dtypes = draw.shape(most=5000), {"condition": bool_, "input": None, "other": None}
    return {
        name: draw.tensor(draw.pick(shape, draw.broadcastable(shape)), special, dtype)
        for name, dtype in dtypes.items()
    }


def _unary(function: Callable[[Array], Any], dtypes: Sequence[DType] = ALL) -> Samples:
    """The entry of an op whose results are exact."""
    return Samples(lambda input: function(input), [_one], same_values, dtypes)


def _binary(function: Callable[[Array, Array], Any]) -> Samples:
    """The entry of an op whose results are exact, and which treats equal operands specially."""
    draws = [partial(_two, values=_often_equal)]
    return Samples(lambda input, other: function(input, other), draws, same_values)


def _real(
    function: Callable[..., Any],
    dtypes: Sequence[DType] = ALL,
    options: Sequence[Arguments] = (),
    **fields: Any,
) -> Samples:
    """The entry of a function of one real number. It is also called with each set of `options`."""
    return Samples(
        lambda input, **given: function(_as_floats(input), **given),
        [_one, *(partial(_one, **each) for each in options)],
        by_element,
        dtypes,
        **fields,
    )


def _div(input: Array, other: Array, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        dtype = input.dtype if is_float(input.dtype) else float32
        return (_as_floats(input) / _as_floats(other)).astype(dtype)
    if input.dtype == bool_:
        raise DTypeError("bool")
    # The quotient is rounded to its dtype before it becomes a whole number, but not to 16 bits.
    a, b = (widened(each) if each.dtype in HALVES else each for each in (input, other))
    if rounding_mode == "floor":
        return (a // b).astype(input.dtype)
    return (np.trunc(a / b) if is_float(a.dtype) else (a - np.fmod(a, b)) // b).astype(input.dtype)


def _div_in_pytorch(torch: Any, input: Any, other: Any, **options: Any) -> Any:
    """With a rounding mode, PyTorch would round the 16-bit floats between its steps."""
    if not options.get("rounding_mode") or input.dtype not in (torch.float16, torch.bfloat16):
        return torch.div(input, other, **options)
    return torch.div(input.double(), other.double(), **options).to(input.dtype)


def _pow(input: Array, exponent: Any) -> Any:
    if input.dtype.kind != "i":
        return np.power(input, exponent)
    # An integer's negative power is truncated, which leaves zero unless the integer is 1 or -1.
    return np.power(input, abs(exponent)) * ((exponent >= 0) | (np.abs(input) == 1))


def _gelu(x: Array, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
    return x * _erfc(-x / math.sqrt(2)) / 2


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _gelu_in_pytorch(torch: Any, input: Any, **options: Any) -> Any:
    """What PyTorch gives for infinity varies with the processor."""
    return torch.where(input == math.inf, input, torch.nn.functional.gelu(input, **options))


SAMPLES = {
    "neg": _unary(np.negative, NUMBERS),
    "abs": _unary(np.abs, NUMBERS),
    "relu": _unary(lambda x: np.maximum(x, np.zeros_like(x)), NUMBERS),
    "logical_not": _unary(lambda x: x == 0),
    "sqrt": _real(np.sqrt, gradient_values=positive),
    "rsqrt": _real(lambda x: 1 / np.sqrt(x), gradient_values=positive),
    "exp": _real(np.exp),
    "log": _real(np.log, gradient_values=positive),
    "sin": _real(np.sin),
    "cos": _real(np.cos),
    "tanh": _real(np.tanh),
    "sigmoid": _real(lambda x: 1 / (1 + np.exp(-x))),
    "silu": _real(lambda x: x / (1 + np.exp(-x)), FLOATS),
    "gelu": _real(_gelu, FLOATS, [{"approximate": "tanh"}], pytorch=_gelu_in_pytorch),
    "softplus": _real(_softplus, FLOATS, [{"beta": 2, "threshold": 1}]),
    "add": Samples(
        lambda input, other, alpha=None: input + (other if alpha is None else alpha * other),
        [_two, lambda draw: _two(draw, alpha=None if draw.dtype == bool_ else 3)],
        by_element,
    ),
    "sub": Samples(
        lambda input, other, alpha=1: input - alpha * other,
        [_two, partial(_two, alpha=2)],
        by_element,
        NUMBERS,
    ),
    "mul": Samples(lambda input, other: input * other, [_two], by_element),
    "div": Samples(
        _div,
        [partial(_divided, rounding_mode=each) for each in (None, "trunc", "floor")],
        by_element,
        rounds=True,
        pytorch=_div_in_pytorch,
    ),
    "remainder": Samples(lambda input, other: input % other, [_divided], by_element, NUMBERS),
    "pow": Samples(
        _pow,
        [partial(_divided, second="exponent"), partial(_one, exponent=2)],
        by_element,
        NUMBERS,
        gradient_values=positive,
    ),
    "maximum": _binary(np.maximum),
    "minimum": _binary(np.minimum),
    "eq": _binary(np.equal),
    "ne": _binary(np.not_equal),
    "lt": _binary(np.less),
    "le": _binary(np.less_equal),
    "gt": _binary(np.greater),
    "ge": _binary(np.greater_equal),
    "logical_and": _binary(lambda a, b: (a != 0) & (b != 0)),
    "logical_or": _binary(lambda a, b: (a != 0) | (b != 0)),
    "logical_xor": _binary(lambda a, b: (a != 0) ^ (b != 0)),
    "where": Samples(
        lambda condition, input, other: np.where(condition, input, other),
        [_draw_where],
        same_values,
        count=20,
    ),
}
