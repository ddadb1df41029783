"""What the entries of the elementwise ops share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from teletensor.spec.dtypes import (
    ALL,
    INTEGERS,
    Array,
    DType,
    bool_,
    float16,
    float32,
    float64,
    int16,
    int32,
    is_float,
    uint8,
)

from .compare import by_element, same_values, widened
from .draw import Draw, Shape
from .entry import Arguments, Samples
from .values import Values, among, finite, special

# All these ops share one kernel on each device, and the arithmetic ops try its every path. The
# others need few calls, in a dtype of each kind.
FEW_DTYPES = bool_, uint8, int32, float16, float32, float64
light = partial(Samples, count=2, tried_dtypes=FEW_DTYPES)


def as_floats(x: Array) -> Array:
    """Integers and bools are rounded to float32 first, as in PyTorch."""
    return widened(x if is_float(x.dtype) else x.astype(float32))


def draw_one(draw: Draw, **options: Any) -> Arguments:
    return {"input": draw.tensor(draw.shape(), special), **options}


def two_shapes(draw: Draw) -> tuple[Shape, Shape]:
    """They are equal, or one broadcasts to the other."""
    shape = draw.shape()
    smaller = draw.broadcastable(shape)
    return draw.pick((shape, shape), (shape, shape), (shape, smaller), (smaller, shape))


def draw_two(
    draw: Draw, values: Values = special, second: str = "other", **options: Any
) -> Arguments:
    shape, other_shape = two_shapes(draw)
    return {
        "input": draw.tensor(shape, values),
        second: draw.tensor(other_shape, values),
        **options,
    }


def often_equal(rng: Generator, dtype: DType, count: int) -> Array:
    """A third of the elements are 0 or 1, so that two operands often tie."""
    numbers, ties = special(rng, dtype, count), among(0, 1)(rng, dtype, count)
    return np.where(rng.random(count) < 1 / 3, ties, numbers)


def _above_the_least(rng: Generator, dtype: DType, count: int) -> Array:
    numbers = finite(rng, dtype, count)
    return np.where(numbers == np.iinfo(dtype).min, dtype.type(1), numbers)


def draw_divided(draw: Draw, second: str = "other", **options: Any) -> Arguments:
    """PyTorch cannot divide an integer by zero, nor the least integer by -1."""
    values = _above_the_least, among(1, 2, 3, 7, 50, -1, -2, -5)
    above, below = values if draw.dtype in INTEGERS else (special, special)
    shape, other_shape = two_shapes(draw)
    return {"input": draw.tensor(shape, above), second: draw.tensor(other_shape, below), **options}


def within_one(rng: Generator, dtype: DType, count: int) -> Array:
    """Floats that keep clear of 0 and 1, where the inverse functions end."""
    return rng.uniform(0.1, 0.9, count).astype(dtype)


def exact_unary(function: Callable[[Array], Any], dtypes: Sequence[DType] = ALL) -> Samples:
    """The entry of an op whose results are exact."""
    return light(lambda input: function(input), [draw_one], same_values, dtypes)


def exact_binary(
    function: Callable[[Array, Array], Any],
    dtypes: Sequence[DType] = ALL,
    second: str = "other",
    **fields: Any,
) -> Samples:
    """The entry of an op whose results are exact, and which treats equal operands specially."""
    draws = [partial(draw_two, values=often_equal, second=second)]
    return light(lambda **given: function(*given.values()), draws, same_values, dtypes, **fields)


def real_function(
    function: Callable[..., Any],
    dtypes: Sequence[DType] = ALL,
    options: Sequence[Arguments] = (),
    tried_dtypes: Sequence[DType] = (int16, float16, float32, float64),
    **fields: Any,
) -> Samples:
    """The entry of a function of one real number. It is also called with each set of `options`."""
    return light(
        lambda input, **given: function(as_floats(input), **given),
        [draw_one, *(partial(draw_one, **each) for each in options)],
        by_element,
        dtypes,
        tried_dtypes=tried_dtypes,
        **fields,
    )


def real_of_two(
    function: Callable[[Array, Array], Any], dtypes: Sequence[DType] = ALL, **fields: Any
) -> Samples:
    return light(
        lambda input, other: function(as_floats(input), as_floats(other)),
        [partial(draw_two, values=often_equal)],
        by_element,
        dtypes,
        **fields,
    )
