"""Ways to fill a tensor with random elements."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import Array, DType, is_float

# From a generator, a dtype and a count, to a vector that owns its memory.
Values = Callable[[Generator, DType, int], Array]


def finite(rng: Generator, dtype: DType, count: int) -> Array:
    """Floats from the normal distribution, or integers from the dtype's whole range."""
    if dtype.kind == "b":
        return rng.integers(2, size=count).astype(bool)
    if is_float(dtype):
        return rng.standard_normal(count).astype(dtype)
    info = np.iinfo(dtype)
    return np.asarray(rng.integers(info.min, info.max, count, dtype, endpoint=True))


def special(rng: Generator, dtype: DType, count: int) -> Array:
    """As `finite`, but one float in twenty is NaN, an infinity or a zero."""
    numbers = finite(rng, dtype, count)
    if is_float(dtype):
        chosen = rng.random(count) < 0.05
        numbers[chosen] = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], chosen.sum())
    return numbers


def not_negative(rng: Generator, dtype: DType, count: int) -> Array:
    """Floats whose sums do not cancel, so that even a lone sum has a small relative error."""
    numbers = finite(rng, dtype, count)
    return np.abs(numbers) if is_float(dtype) else numbers


def positive(rng: Generator, dtype: DType, count: int) -> Array:
    """Floats of at least a half, where roots and logarithms are smooth."""
    return (rng.standard_normal(count) ** 2 + 0.5).astype(dtype)


def masked(rng: Generator, dtype: DType, count: int) -> Array:
    """As `finite`, but three floats in ten are minus infinity."""
    numbers = finite(rng, dtype, count)
    if is_float(dtype):
        numbers[rng.random(count) < 0.3] = -np.inf
    return numbers


def any_bits(rng: Generator, dtype: DType, count: int) -> Array:
    """These include signalling NaNs, and NaNs with payloads."""
    if dtype.kind == "b":
        return finite(rng, dtype, count)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()


def among(*choices: float) -> Values:
    """A negative choice wraps in an unsigned dtype."""
    return lambda rng, dtype, count: rng.choice(choices, count).astype(dtype)


def below(limit: int) -> Values:
    """Integers from 0, which stay under both `limit` and the dtype's own limit."""
    return lambda rng, dtype, count: rng.integers(
        min(max(limit, 1), np.iinfo(dtype).max), size=count
    ).astype(dtype)
