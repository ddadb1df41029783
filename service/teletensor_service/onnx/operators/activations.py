"""The activations that have attributes or bounds. The others are among the elementwise ones."""

from typing import Any, Literal

import numpy as np

from teletensor.spec.dtypes import RANGES, Array, float64, is_float
from teletensor.spec.gradients import widened
from teletensor.spec.value import Value

from .elementwise import cast_like, number_in
from .registry import operator


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return x.leaky_relu(alpha)


@operator("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    return (x < 0).where_cond(x * slope, x)


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return x.elu(alpha)


@operator("Selu")
def selu(
    x: Value, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Value:
    return cast_like(widened(x).elu(alpha) * gamma, x)


@operator("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return x.celu(alpha)


@operator("Gelu")
def gelu(x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return x.gelu(approximate)


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return cast_like((widened(x) * alpha + beta).clamp(0, 1), x)


@operator("Softplus")
def softplus(x: Value) -> Value:
    # Past the threshold, the result rounds to the input.
    return x.softplus(threshold=40.0 if x.dtype == float64 else 20.0)


@operator("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    wide = x if alpha == 1 else widened(x)
    return x.silu() if alpha == 1 else cast_like(wide * (wide * alpha).sigmoid(), x)


@operator("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    real = x if is_float(x.dtype) else x.to_dtype(float64)
    shrunk = (real < -lambd).where_cond(real + bias, (real > lambd).where_cond(real - bias, 0))
    return cast_like(shrunk, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return (x > alpha).where_cond(x, 0)


def _clip_on_host(x: Array, min: Array | None = None, max: Array | None = None) -> Array | None:
    bounds = [each for each in (min, max) if each is not None]
    if x.dtype.kind not in "iu" or any(each.ndim or each.dtype != x.dtype for each in bounds):
        return None
    low, high = RANGES[x.dtype]
    raised = np.maximum(x, low if min is None else min)
    return np.asarray(np.minimum(raised, high if max is None else max))


def _bound(bound: Value | None) -> Any:
    if bound is None:
        return None
    scalar = bound.view(())
    number = number_in(scalar, 0)
    return scalar if number is None else number


@operator("Clip", on_host=_clip_on_host)
def clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    return x if min is None and max is None else x.clamp(_bound(min), _bound(max))
