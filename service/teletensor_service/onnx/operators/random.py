"""Operators that draw random numbers. One with a `seed` draws the same numbers at each call."""

from typing import Literal

import numpy as np

from teletensor.spec.composite import created
from teletensor.spec.dtypes import DType, bool_, int64
from teletensor.spec.errors import ShapeError
from teletensor.spec.gradients import widened
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value

from .registry import HostArray, operator
from .values import DTYPES, constant, unsupported


def _seed(seed: float | None, random_seed: Value) -> Value:
    """ONNX's seed is a float, so its bits are used."""
    return random_seed if seed is None else constant(np.array(float(seed)).view(int64))


def _dtype(number: int) -> DType:
    if number not in DTYPES:
        raise unsupported(f"the dtype with the number {number}")
    return DTYPES[number]


def _like(x: Value, dtype: int | None) -> DType:
    return x.dtype if dtype is None else _dtype(dtype)


def _normal(shape: Shape, dtype: DType, mean: float, scale: float, seed: Value) -> Value:
    return created("normal", mean=mean, std=scale, size=shape, dtype=dtype, seed=seed)


def _uniform(shape: Shape, dtype: DType, low: float, high: float, seed: Value) -> Value:
    drawn = created("rand", size=shape, dtype=dtype, seed=seed)
    return drawn if (low, high) == (0, 1) else drawn * (high - low) + low


@operator("RandomNormal")
def random_normal(
    *,
    shape: Shape,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    random_seed: Value,
) -> Value:
    return _normal(shape, _dtype(dtype), mean, scale, _seed(seed, random_seed))


@operator("RandomNormalLike")
def random_normal_like(
    x: Value,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    random_seed: Value,
) -> Value:
    return _normal(x.shape, _like(x, dtype), mean, scale, _seed(seed, random_seed))


@operator("RandomUniform")
def random_uniform(
    *,
    shape: Shape,
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    random_seed: Value,
) -> Value:
    return _uniform(shape, _dtype(dtype), low, high, _seed(seed, random_seed))


@operator("RandomUniformLike")
def random_uniform_like(
    x: Value,
    *,
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    random_seed: Value,
) -> Value:
    return _uniform(x.shape, _like(x, dtype), low, high, _seed(seed, random_seed))


@operator("Bernoulli")
def bernoulli(
    x: Value, *, dtype: int | None = None, seed: float | None = None, random_seed: Value
) -> Value:
    return x.bernoulli(seed=_seed(seed, random_seed)).to_dtype(_like(x, dtype))


@operator("Multinomial")
def multinomial(
    logits: Value,
    *,
    dtype: Literal[6, 7] = 6,
    sample_size: int = 1,
    seed: float | None = None,
    random_seed: Value,
) -> Value:
    if logits.ndim != 2:
        raise ShapeError(f"the input must be [batch, classes]; got {list(logits.shape)}")
    weights = widened(logits).softmax(-1)
    return weights.multinomial(sample_size, True, _seed(seed, random_seed)).to_dtype(DTYPES[dtype])


@operator("Dropout")
def dropout(
    x: Value,
    ratio: HostArray | float | None = None,
    training_mode: HostArray | None = None,
    *,
    seed: int | None = None,
) -> tuple[Value, Value]:
    if training_mode and (ratio is None or ratio):
        raise unsupported("Dropout in training mode")
    return x, constant(True, bool_).expand(x.shape)
