"""Random ops. Given a seed, each has one right result. PyTorch draws other numbers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from teletensor.spec.dtypes import (
    FLOATS,
    NAMES,
    NUMBERS,
    RANGES,
    Array,
    float32,
    float64,
    is_float,
    parse_dtype,
)

from .compare import same_bits
from .draw import Draw, Shape
from .entry import Arguments, Samples
from .philox import any_seed, long_words, uniform, words
from .values import among, positive

_SELU_DEPTH = 1.0507009873554805 * 1.6732632423543772
_random = partial(Samples, count=2, views=("transposed",), pytorch_dtypes=())


def _draw_size(draw: Draw) -> Arguments:
    return {"size": list(draw.shape()), "dtype": NAMES[draw.dtype], "seed": any_seed(draw)}


def _randint(low: int, high: int, size: Shape, dtype: str, seed: int) -> Array:
    steps = long_words(seed, math.prod(size)).astype(object) * (high - low) >> 64
    return np.array(steps + low, np.int64).astype(parse_dtype(dtype)).reshape(size)


def _draw_randint(draw: Draw) -> Arguments:
    least, greatest = (-200, 200) if is_float(draw.dtype) else map(int, RANGES[draw.dtype])
    greatest = min(greatest, 2**63 - 1)
    low = draw.pick(least, draw.integer(least, greatest))
    high = draw.pick(greatest, draw.integer(low, greatest)) + 1
    return {"low": low, "high": high, **_draw_size(draw)}


def _randperm(n: int, dtype: str, seed: int) -> Array:
    columns = max(math.ceil(math.sqrt(n)), 16)
    sides, keys = (max(-(-n // columns), 16), columns), words(seed, 12)
    cells, is_moving = np.arange(n), np.ones(n, bool)
    while is_moving.any():
        place = [*np.divmod(cells[is_moving], columns)]
        for number, key in enumerate(keys):
            at, mixed = number % 2, place[1 - number % 2].astype(np.uint32) + key
            mixed = (mixed ^ mixed >> 16) * np.uint32(0x85EBCA6B)
            mixed = (mixed ^ mixed >> 13) * np.uint32(0xC2B2AE35)
            place[at] = (place[at] + (mixed.astype(np.int64) * sides[at] >> 32)) % sides[at]
        cells[is_moving] = place[0] * columns + place[1]
        is_moving = cells >= n
    return cells.astype(parse_dtype(dtype))


def _draw_randperm(draw: Draw) -> Arguments:
    n = draw.size(40_000 if draw.dtype.itemsize > 2 else 128)
    return {"n": n, "dtype": NAMES[draw.dtype], "seed": any_seed(draw)}


def _standard_normal(size: Shape, dtype: Any, seed: int) -> Array:
    count, wide = math.prod(size), "float64" if dtype == float64 else "float32"
    area, turn = uniform((2, (count + 1) // 2), seed, wide).astype(float64)
    points = -np.sqrt(-2 * np.log1p(-area)) * [np.cos(math.tau * turn), np.sin(math.tau * turn)]
    return np.asarray(points.ravel()[:count].reshape(size))


def _randn(size: Shape, dtype: str, seed: int) -> Array:
    return _standard_normal(size, parse_dtype(dtype), seed)


def _normal(mean: Any, std: Any, seed: int) -> Array:
    noise = _standard_normal(mean.shape, mean.dtype, seed)
    return np.asarray(noise * np.asarray(std, float64) + mean.astype(float64))


def _near_normal(got: Array, expected: Any) -> str | None:
    """A normal number near zero is a cosine near zero, whose relative error is large."""
    tolerance = 1e-13 if got.dtype == float64 else 1e-5 if got.dtype == float32 else 2**-7
    is_near = np.allclose(
        got.astype(float64), expected.values.astype(float64), tolerance, tolerance
    )
    return None if is_near else "the numbers differ"


def _draw_normal(draw: Draw) -> Arguments:
    shape = draw.shape()
    std = draw.pick(2.5, draw.tensor(draw.broadcastable(shape), among(0, 0.5, 2)))
    return {"mean": draw.tensor(shape), "std": std, "seed": any_seed(draw)}


def _bernoulli(input: Array, seed: int, p: float | None = None) -> Array:
    drawn = uniform(input.shape, seed, "float64" if input.dtype == float64 else "float32")
    return np.asarray(drawn < (input.astype(drawn.dtype) if p is None else p)).astype(input.dtype)


def _draw_bernoulli(draw: Draw) -> Arguments:
    p = draw.maybe(0.25) if is_float(draw.dtype) else 0.25
    return {"input": draw.tensor(draw.shape(), among(0, 0.3, 1)), "p": p, "seed": any_seed(draw)}


def _multinomial(input: Array, num_samples: int, replacement: bool, seed: int) -> Array:
    if replacement or num_samples == 1:
        totals = input.cumsum(-1)[..., None, :]
        shares = uniform((*input.shape[:-1], num_samples, 1), seed, "float64") * totals[..., -1:]
        return np.asarray((totals <= shares).sum(-1))
    times = -np.log(uniform(input.shape, seed, "float64")) / input
    return np.argsort(times, -1)[..., :num_samples]


def _draw_multinomial(draw: Draw, replacement: bool) -> Arguments:
    rows, categories, samples = draw.sizes(5, 3000, 3000, products=1_000_000)
    return {
        "input": draw.tensor(draw.pick((categories,), (rows, categories)), positive),
        "num_samples": samples if replacement else min(samples + 1, categories),
        "replacement": replacement,
        "seed": any_seed(draw),
    }


def _dropout(
    leading: Callable[[int], int], is_alpha: bool, input: Array, p: float, training: bool, seed: int
) -> Array:
    """`leading` gives, for a rank, the number of dimensions along which the mask varies."""
    if not training or p in (0, 1):
        return input * (not training or not p)
    varying = leading(input.ndim)
    is_kept = uniform(input.shape[:varying] + (1,) * (input.ndim - varying), seed) >= p
    if not is_alpha:
        return np.asarray(input * is_kept / (1 - p))
    variance = (1 - p) * (1 + p * _SELU_DEPTH**2)
    return np.asarray((np.where(is_kept, input, -_SELU_DEPTH) + p * _SELU_DEPTH) / variance**0.5)


def _draw_dropout(draw: Draw, least_rank: int, most_rank: int | None) -> Arguments:
    return {
        "input": draw.tensor(draw.shape(least_rank)[:most_rank]),
        "p": draw.pick(0, 0.125, 0.125, 0.5, 0.75, 1),
        "training": draw.chance(0.9),
        "seed": any_seed(draw),
    }


def _dropout_samples(
    leading: Callable[[int], int],
    least_rank: int = 2,
    most_rank: int | None = None,
    *,
    is_alpha: bool = False,
) -> Samples:
    draw = partial(_draw_dropout, least_rank=least_rank, most_rank=most_rank)
    return _random(partial(_dropout, leading, is_alpha), [draw], dtypes=FLOATS)


SAMPLES = {
    "rand": _random(uniform, [_draw_size], same_bits, FLOATS),
    "randint": _random(_randint, [_draw_randint], same_bits, count=3),
    "randperm": _random(_randperm, [_draw_randperm], same_bits, NUMBERS),
    "randn": _random(_randn, [_draw_size], _near_normal, FLOATS),
    "normal": _random(
        lambda mean, std, seed: _normal(mean, std, seed).astype(mean.dtype),
        [_draw_normal],
        _near_normal,
        FLOATS,
        rounds=True,
        constants=("mean", "std"),
    ),
    "bernoulli": _random(_bernoulli, [_draw_bernoulli], same_bits),
    "multinomial": _random(
        _multinomial,
        [partial(_draw_multinomial, replacement=each) for each in (True, False)],
        dtypes=FLOATS,
        gradient_values=positive,
    ),
    "dropout": _dropout_samples(lambda rank: rank, 0),
    "dropout1d": _dropout_samples(lambda rank: rank - 1, 2, 3),
    "dropout2d": _dropout_samples(lambda rank: 2),
    "dropout3d": _dropout_samples(lambda rank: 2 if rank == 5 else 1),
    "alpha_dropout": _dropout_samples(lambda rank: rank, 0, is_alpha=True),
    "feature_alpha_dropout": _dropout_samples(lambda rank: 2, is_alpha=True),
}
