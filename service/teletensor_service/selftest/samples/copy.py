"""Moving elements between layouts and dtypes."""

from functools import partial

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import ALL, HALVES, NAMES, Array, DType, is_float, parse_dtype

from .compare import same_bits, same_values
from .draw import Draw
from .entry import EVERY_VIEW, Arguments, Samples
from .values import any_bits, special


def cast(input: Array, dtype: DType) -> Array:
    """As in PyTorch, the 16-bit floats are reached through float32."""
    via = input.astype(np.float32) if input.dtype in HALVES or dtype in HALVES else input
    return via.astype(dtype)


def _draw_copy_into(draw: Draw) -> Arguments:
    shape = draw.shape(most=400_000)
    src = draw.tensor(draw.pick(shape, draw.broadcastable(shape)), any_bits)
    return {"input": draw.tensor(shape, writable=True), "src": src}


def _draw_cast(draw: Draw, source: DType) -> Arguments:
    def in_range(rng: Generator, dtype: DType, count: int) -> Array:
        return rng.uniform(-100 * (draw.dtype.kind == "i"), 100, count).astype(dtype)

    # A float beyond an integer dtype has no defined result.
    values = in_range if is_float(source) and draw.dtype.kind in "iu" else special
    input = draw.tensor(draw.shape(most=50_000), values, draw.other_dtype(source))
    return {"input": input, "dtype": NAMES[draw.dtype]}


SAMPLES = {
    "copy": Samples(
        lambda input: input,
        [lambda draw: {"input": draw.tensor(draw.shape(most=400_000), any_bits)}],
        same_bits,
        count=60,
        pytorch=lambda torch, input: input.clone(),
        pytorch_dtypes=ALL,
        views=EVERY_VIEW,
        shape=(7, 70, 80),
    ),
    "copy_": Samples(
        lambda input, src: np.broadcast_to(src, input.shape),
        [_draw_copy_into],
        same_bits,
        count=60,
        pytorch=lambda torch, input, src: input.copy_(src),
        pytorch_dtypes=ALL,
        views=EVERY_VIEW,
        shape=(7, 70, 80),
    ),
    "to_dtype": Samples(
        lambda input, dtype: cast(input, parse_dtype(dtype)),
        [partial(_draw_cast, source=each) for each in ALL],
        same_values,
        count=4,
        pytorch=lambda torch, input, dtype: input.to(dtype),
        pytorch_dtypes=ALL,
    ),
}
