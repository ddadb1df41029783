"""The inputs, and the results that every contender must give for them."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array

Call = Callable[[Array], Array]
# Given an op's name, it opens a connection for one turn.
Contender = Callable[[str], AbstractContextManager[Call]]
AsyncCall = Callable[[Array], Awaitable[Array]]
AsyncContender = Callable[[str], AbstractAsyncContextManager[AsyncCall]]

TITLES = {
    "tiny": "clamp of 16 floats",
    "async": "tiny, awaited on asyncio's own loop",
    "conv": "conv1d of [1, 80, 3000] with [384, 80, 3]",
    "embedding": "448 ids in [51865, 384]",
    "bulk": "clamp of 64 MiB",
}
# Calls alternate between inputs, so that a reused buffer cannot pass for a new result.
_INPUTS = 2
# Of the largest value. Sums of floats differ with their order.
_CONV_TOLERANCE = 1e-5


class Case(NamedTuple):
    input: Array
    expected: Array
    tolerance: float = 0.0

    def accepts(self, result: Array) -> bool:
        if (result.dtype, result.shape) != (self.expected.dtype, self.expected.shape):
            return False
        if not self.tolerance:
            return np.array_equal(result, self.expected)
        error = result - self.expected
        return bool(np.abs(error, out=error).max() <= self.tolerance)


class Workload(NamedTuple):
    op: str
    cases: list[Case]


def make_weights() -> dict[str, Array]:
    """By the name of the op that uses each."""
    random = np.random.default_rng(0)
    shapes = {"conv1d": (384, 80, 3), "embedding": (51865, 384)}
    return {op: random.standard_normal(shape, np.float32) for op, shape in shapes.items()}


def make(name: str, weights: dict[str, Array]) -> Workload:
    random = np.random.default_rng(1)
    if name == "conv":
        inputs = random.standard_normal((_INPUTS, 1, 80, 3000), np.float32)
        return Workload("conv1d", [_conv_case(x, weights["conv1d"]) for x in inputs])
    if name == "embedding":
        table = weights["embedding"]
        inputs = random.integers(len(table), size=(_INPUTS, 448))
        return Workload("embedding", [Case(ids, table[ids]) for ids in inputs])
    inputs = random.standard_normal((_INPUTS, 2**24 if name == "bulk" else 16), np.float32)
    return Workload("clamp", [Case(x, x.clip(-1, 1)) for x in inputs])


def _conv_case(x: Array, kernel: Array) -> Case:
    padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), (1, 1)))
    taps = range(kernel.shape[2])
    expected = sum(kernel[:, :, tap] @ padded[:, :, tap : tap + x.shape[2]] for tap in taps)
    return Case(x, expected.astype(np.float32), _CONV_TOLERANCE * float(np.abs(expected).max()))
