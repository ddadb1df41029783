"""Drawing random numbers.

Each element follows from the seed and from its own row-major position, by the counter-based
generator Philox4x32-10. So neither the threads nor the device change the bits.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..composite import composite, created
from ..declare.kinds import (
    ELEMENT_OR_TENSOR,
    Count,
    Dims,
    DTypeName,
    Flag,
    Integer,
    Operand,
    Scalar,
    Size,
)
from ..declare.meta import Result
from ..declare.registry import op
from ..declare.seeds import Seed, SeedValue
from ..dtypes import (
    FLOATS,
    NAMES,
    NUMBERS,
    RANGES,
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int64,
    is_float,
)
from ..errors import ArgumentError, DTypeError, ShapeError
from ..gradients import widened, zeros_like
from ..layout import Layout, Shape, View, broadcast_shapes, check_shape
from ..value import Value

SIGNIFICANT_BITS = {float16: 11, bfloat16: 8, float32: 24, float64: 53}
# The inner-loop steps of drawing one number, and of finding one element of a permutation.
_DRAW_DEPTH, _PERMUTATION_DEPTH = 8, 16
# Each of the steps of sorting compares and moves an element.
_SORT_STEP_COST = 8
# This is PyTorch's limit too. It bounds the time of the task that adds up a row.
_MOST_CATEGORIES = 2**24


def float_dtype(dtype: DType | None) -> DType:
    """The dtype of an op that makes floats from no tensor."""
    if dtype is not None and not is_float(dtype):
        raise DTypeError(f"dtype must be a float; got {NAMES[dtype]}")
    return float32 if dtype is None else dtype


def check_probability(name: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ArgumentError(f"{name} must be from 0 to 1; got {p}")


def _check_holds(dtype: DType, least: int, greatest: int) -> None:
    exact = 2 ** SIGNIFICANT_BITS.get(dtype, 0)
    low, high = (-exact, exact) if is_float(dtype) else RANGES[dtype]
    low, high = max(low, -(2**63)), min(high, 2**63 - 1)
    if least < low or greatest > high:
        raise ArgumentError(
            f"cannot draw {least} to {greatest} in {NAMES[dtype]}, only {int(low)} to {int(high)}"
        )


@op(example={"size": [2, 3], "seed": 1}, dtypes=FLOATS)
def rand(size: Dims, dtype: DTypeName | None = None, seed: Seed | None = None) -> Result:
    """Uniform numbers from 0 to just below 1. The dtype is float32 by default."""
    return Result(float_dtype(dtype), size, depth=_DRAW_DEPTH)


@op(example={"low": 1, "high": 7, "size": [5], "seed": 1})
def randint(
    low: Integer,
    high: Integer,
    size: Dims,
    dtype: DTypeName | None = None,
    seed: Seed | None = None,
) -> Result:
    """Uniform integers from `low` to just before `high`. The dtype is int64 by default."""
    dtype = int64 if dtype is None else dtype
    if low >= high:
        raise ArgumentError(f"low must be below high; got {low} and {high}")
    _check_holds(dtype, low, high - 1)
    # The kernels take the least value, and the greatest step up from it.
    numbers = np.array([low % 2**64, high - 1 - low], np.uint64)
    return Result(dtype, size, depth=_DRAW_DEPTH, numbers=numbers)


@op(example={"n": 5, "seed": 1}, dtypes=NUMBERS)
def randperm(n: Size, dtype: DTypeName | None = None, seed: Seed | None = None) -> Result:
    """The integers from 0 to just before `n`, in a random order. The dtype is int64 by default."""
    dtype = int64 if dtype is None else dtype
    if dtype == bool_:
        raise DTypeError("dtype may not be bool")
    _check_holds(dtype, 0, n - 1)
    return Result(dtype, (n,), depth=_PERMUTATION_DEPTH)


def _standard_normal(shape: Shape, dtype: DType, seed: Value | None) -> Value:
    """By Box and Muller's method: two uniform numbers give both coordinates of a point."""
    check_shape(shape)
    count, wide = math.prod(shape), float64 if dtype == float64 else float32
    area, turn = created("rand", size=(2, (count + 1) // 2), dtype=wide, seed=seed)
    radius = ((1 - area).log() * -2).sqrt()
    quarters = area._new(View(wide, Layout((2, 1), (1, 1)), np.array([0.5, 0.75], wide)))
    points = radius * ((turn - quarters) * math.tau).cos()
    return points.flatten()[:count].view(shape)


@composite(example={"size": [2, 3], "seed": 1}, dtypes=FLOATS)
def randn(size: Dims, dtype: DTypeName | None = None, seed: SeedValue | None = None) -> Value:
    """Normal numbers with mean 0 and variance 1. The dtype is float32 by default."""
    dtype = float_dtype(dtype)
    return _standard_normal(size, dtype, seed).to_dtype(dtype)


@composite(example={"mean": [0.0, 10.0], "std": 2, "seed": 1}, dtypes=FLOATS)
def normal(
    mean: Annotated[Any, ELEMENT_OR_TENSOR] = 0.0,
    std: Annotated[Any, ELEMENT_OR_TENSOR] = 1.0,
    size: Dims | None = None,
    dtype: DTypeName | None = None,
    seed: SeedValue | None = None,
) -> Value:
    """Normal numbers with this mean and standard deviation, which are numbers or tensors.

    Tensors broadcast, and set the shape and the dtype; two numbers need `size` instead. A negative
    `std` is an error if it is a number, and counts by its magnitude in a tensor. The gradient is
    zero, as in PyTorch.
    """
    tensors = {name: x for name, x in (("mean", mean), ("std", std)) if isinstance(x, Value)}
    if not isinstance(std, Value) and not std >= 0:
        raise ArgumentError(f"std must be at least 0; got {std}")
    if bool(tensors) == (size is not None) or (tensors and dtype is not None):
        raise ArgumentError("give size and dtype only if mean and std are numbers, and then size")
    if size is None:
        size = broadcast_shapes(**{name: each.shape for name, each in tensors.items()})
        dtype = next(iter(tensors.values())).dtype
    dtype = float_dtype(dtype)
    drawn: Value = _standard_normal(size, dtype, seed) * std + mean
    return drawn.to_dtype(dtype)


@normal.gradient()
def _normal_gradients(grad: Value) -> dict[str, Value]:
    return dict.fromkeys(("mean", "std"), zeros_like(grad))


@composite(example={"input": [0.0, 0.5, 1.0], "seed": 1})
def bernoulli(input: Value, p: Scalar | None = None, seed: SeedValue | None = None) -> Value:
    """1 with the probability in each element of `input`, and otherwise 0.

    With `p`, that is every element's probability, and `input` gives only the shape and the dtype.
    A `p` outside 0 to 1 is an error, but an element acts as the nearer of the two, and NaN as 0.
    """
    if p is not None:
        check_probability("p", p)
    elif not is_float(input.dtype):
        raise DTypeError(f"probabilities must be floats; got {NAMES[input.dtype]}")
    dtype = float64 if input.dtype == float64 else float32
    uniform = created("rand", size=input.shape, dtype=dtype, seed=seed)
    return (uniform < (widened(input) if p is None else p)).to_dtype(input.dtype)


@bernoulli.gradient("input")
def _bernoulli_gradient(grad: Value) -> Value:
    return zeros_like(grad)


class Sampling(NamedTuple):
    rows: int
    categories: int
    samples: int
    # Whether a row's samples must differ. A lone sample needs no such care.
    is_distinct: bool


@op(example={"input": [0.1, 0.0, 0.9], "num_samples": 2, "seed": 1}, dtypes=FLOATS)
def multinomial(
    input: Operand, num_samples: Count, replacement: Flag = False, seed: Seed | None = None
) -> Result:
    """Indices into a vector of weights, or into each row of a matrix, drawn in their proportions.

    The weights need not add up to 1. It is an error if one is negative, NaN or infinite, or if all
    of a row's are zero. Without `replacement` no index is drawn twice, and a row needs
    `num_samples` weights above zero.
    """
    if input.ndim not in (1, 2) or not 0 < input.shape[-1] <= _MOST_CATEGORIES:
        raise ShapeError(
            f"input must be [N] or [rows, N], with N from 1 to {_MOST_CATEGORIES}; "
            f"got {list(input.shape)}"
        )
    *lead, categories = input.shape
    if num_samples > categories and not replacement:
        raise ArgumentError(
            f"cannot draw {num_samples} samples from {categories} categories without replacement"
        )
    rows, is_distinct = math.prod(lead), num_samples > 1 and not replacement
    steps = _SORT_STEP_COST * categories.bit_length()
    return Result(
        int64,
        (*lead, num_samples),
        Sampling(rows, categories, num_samples, is_distinct),
        interim=rows * categories,
        least_work=rows * steps * (categories if is_distinct else num_samples),
    )
