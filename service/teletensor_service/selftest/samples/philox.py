"""The random bits that every device must draw, in plain NumPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, parse_dtype

from .draw import Draw

_PRECISION = {"float16": 11, "bfloat16": 8, "float32": 24, "float64": 53}
_LOW = 2**32 - 1


def any_seed(draw: Draw) -> int:
    return draw.integer(-(2**63), 2**63 - 1)


def words(seed: Any, count: int) -> Array:
    """The first 32-bit words of Philox4x32-10, whose key is the seed and whose counter is 0 up."""
    key = int(seed) % 2**64
    a: Array = np.arange(-(-count // 4), dtype=np.uint64)
    b = c = d = np.zeros_like(a)
    for number in range(10):
        key_a, key_c = (
            (key + number * 0x9E3779B9) & _LOW,
            (key // 2**32 + number * 0xBB67AE85) & _LOW,
        )
        from_a, from_c = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            from_c >> 32 ^ b ^ key_a,
            from_c & _LOW,
            from_a >> 32 ^ d ^ key_c,
            from_a & _LOW,
        )
    return np.stack([a, b, c, d], -1).astype(np.uint32).ravel()[:count]


def long_words(seed: Any, count: int) -> Array:
    return words(seed, 2 * count).view(np.uint64)


def uniform(size: Sequence[int], seed: Any, dtype: str = "float32") -> Array:
    kind, count = parse_dtype(dtype), math.prod(size)
    bits = long_words(seed, count) if kind.itemsize == 8 else words(seed, count)
    kept = _PRECISION[kind.name]
    return np.asarray((bits >> (8 * bits.itemsize - kept)) / 2**kept).astype(kind).reshape(size)
