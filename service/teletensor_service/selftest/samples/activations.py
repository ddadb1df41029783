"""Activation functions."""

import math
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import (
    FLOATS,
    NUMBERS,
    Array,
    float16,
    float32,
    is_float,
)
from teletensor.spec.errors import DTypeError

from .compare import by_element, same_values
from .draw import Draw
from .elementwise_entries import (
    draw_one,
    exact_unary,
    light,
    real_function,
)
from .entry import Arguments, Samples
from .powers import erfc
from .values import special


def _gelu(x: Array, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
    return x * erfc(-x / math.sqrt(2)) / 2


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _gelu_in_pytorch(torch: Any, input: Any, **options: Any) -> Any:
    """What PyTorch gives for infinity varies with the processor."""
    return torch.where(input == math.inf, input, torch.nn.functional.gelu(input, **options))


def _elu(x: Array, alpha: float = 1) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _hardsigmoid(x: Array) -> Any:
    return np.clip(x / 6 + 0.5, 0, 1)


def _hardsigmoid_in_pytorch(torch: Any, input: Any) -> Any:
    """The gradient of its own `hardsigmoid` has a sixth in float32, whatever the dtype."""
    return (
        torch.nn.functional.relu6(input + 3) / 6
        if input.requires_grad
        else torch.nn.functional.hardsigmoid(input)
    )


def _prelu(input: Array, weight: Array) -> Any:
    slopes = weight.reshape(-1, *[1] * (input.ndim - 2)) if input.ndim else weight[0]
    return np.where(input > 0, input, input * slopes)


def _draw_prelu(draw: Draw) -> Arguments:
    shape = draw.shape()
    count = shape[1] if len(shape) > 1 and draw.chance(0.75) else 1
    return {"input": draw.tensor(shape, special), "weight": draw.tensor([count])}


def _glu(input: Array, dim: int) -> Any:
    values, gates = np.split(input, 2, dim)
    return values / (1 + np.exp(-gates))


def _draw_glu(draw: Draw) -> Arguments:
    shape = [*draw.shape(least_rank=1)]
    shape[dim := draw.dim(len(shape))] *= 2
    return {"input": draw.tensor(shape), "dim": dim}


def _softmin(input: Array, dim: int) -> Any:
    if not is_float(input.dtype):
        raise DTypeError("")
    return np.exp(-input) / np.exp(-input).sum(dim, keepdims=True)


def _draw_softmin(draw: Draw) -> Arguments:
    shape = draw.shape(least_rank=1)
    return {"input": draw.tensor(shape), "dim": draw.dim(len(shape))}


# A GPU compiles a kernel of its own for a composite in each dtype.
_composite = partial(Samples, dtypes=FLOATS, count=4, tried_dtypes=(float16, float32))

SAMPLES = {
    "relu": exact_unary(lambda x: np.maximum(x, np.zeros_like(x)), NUMBERS),
    "sigmoid": real_function(lambda x: 1 / (1 + np.exp(-x))),
    "silu": real_function(lambda x: x / (1 + np.exp(-x)), FLOATS),
    "gelu": real_function(_gelu, FLOATS, [{"approximate": "tanh"}], pytorch=_gelu_in_pytorch),
    "softplus": real_function(_softplus, FLOATS, [{"beta": 2, "threshold": 1}]),
    "logsigmoid": real_function(lambda x: -np.logaddexp(0, -x), FLOATS),
    "mish": real_function(lambda x: x * np.tanh(np.logaddexp(0, x)), FLOATS),
    "softsign": real_function(lambda x: x / (1 + abs(x)), NUMBERS),
    "relu6": exact_unary(lambda x: np.clip(x, 0, 6).astype(x.dtype), NUMBERS),
    "threshold": light(
        lambda input, threshold, value: np.where(
            input <= threshold, input.dtype.type(value), input
        ),
        [partial(draw_one, threshold=1, value=9)],
        same_values,
        NUMBERS,
    ),
    "leaky_relu": real_function(
        lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
        FLOATS,
        [{"negative_slope": -2}],
    ),
    "prelu": _composite(_prelu, [_draw_prelu], by_element),
    "elu": real_function(_elu, FLOATS, [{"alpha": 0.5}]),
    "selu": real_function(lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772), FLOATS),
    "celu": real_function(lambda x, alpha=1: alpha * _elu(x / alpha), FLOATS, [{"alpha": 2}]),
    "hardsigmoid": real_function(_hardsigmoid, FLOATS, pytorch=_hardsigmoid_in_pytorch),
    "hardswish": real_function(lambda x: x * _hardsigmoid(x), FLOATS),
    "hardshrink": real_function(
        lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x), FLOATS, [{"lambd": 1}]
    ),
    "softshrink": real_function(
        lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd), FLOATS, [{"lambd": 1}]
    ),
    "tanhshrink": real_function(lambda x: x - np.tanh(x), NUMBERS),
    "glu": _composite(_glu, [_draw_glu], by_element),
    "softmin": _composite(_softmin, [_draw_softmin], by_element, pytorch_dtypes=FLOATS),
}
