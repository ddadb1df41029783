"""Matrix products."""

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import NUMBERS, Array, DType, float32, is_float

from .draw import Draw
from .entry import PYTORCH_NUMBERS, Arguments, Samples
from .values import not_negative


def _linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    product: Array = input.copy() @ weight.copy().T
    return product if bias is None else product + bias


def _with_nan_and_infinity(rng: Generator, dtype: DType, count: int) -> Array:
    numbers = not_negative(rng, dtype, count)
    if is_float(dtype) and count:
        numbers[rng.integers(count, size=2)] = np.nan, np.inf
    return numbers


def _draw_matmul(draw: Draw) -> Arguments:
    products = 60_000_000 if draw.dtype == float32 else 2_000_000
    *batch, m, k, n = draw.sizes(3, 9, 700, 1500, 700, products=products, may_be_empty=True)
    batch = batch[draw.integer(0, 2) :]
    left = (k,) if draw.chance(0.15) else (*draw.broadcastable(batch), m, k)
    right = (k,) if draw.chance(0.2) else (*draw.broadcastable(batch), k, n)
    values = _with_nan_and_infinity if draw.chance(0.12) else not_negative
    return {"input": draw.tensor(left, values), "other": draw.tensor(right, not_negative)}


def _draw_linear(draw: Draw) -> Arguments:
    products = 20_000_000 if is_float(draw.dtype) else 2_000_000
    *lead, k, n = draw.sizes(3, 300, 1200, 900, products=products, may_be_empty=True)
    # Among nine sums or more, some are large enough for a relative error to have meaning.
    return {
        "input": draw.tensor((*lead[draw.integer(0, 2) :], k)),
        "weight": draw.tensor((n + 8, k)),
        "bias": draw.maybe(draw.tensor((n + 8,))),
    }


def _matmul_cases(draw: Draw) -> dict[str, Arguments]:
    return {
        "batched": {"input": draw.tensor((2, 15, 20)), "other": draw.tensor((2, 20, 13))[:, ::-1]},
        "a long vector": {"input": draw.tensor((300, 5)).T, "other": draw.tensor((300,))},
    }


def _linear_cases(draw: Draw) -> dict[str, Arguments]:
    shapes = {"input": (14, 24), "weight": (70, 24), "bias": (70,)}
    return {"rows": {name: draw.tensor(shape) for name, shape in shapes.items()}}


SAMPLES = {
    "matmul": Samples(
        # NumPy's matmul is many times faster on row-major copies.
        lambda input, other: input.copy() @ other.copy(),
        [_draw_matmul],
        dtypes=NUMBERS,
        count=16,
        float32_count=150,
        pytorch_dtypes=PYTORCH_NUMBERS,
        cases=_matmul_cases,
    ),
    "linear": Samples(
        _linear,
        [_draw_linear],
        dtypes=NUMBERS,
        count=15,
        float32_count=40,
        pytorch_dtypes=PYTORCH_NUMBERS,
        cases=_linear_cases,
    ),
}
