"""Reducing some dimensions to one value.

Every rule gives its kernel the reduced dimensions, in order and counted from the front. The
kernel's dtype is the one to cast the input to.
"""

import math

from ..dtypes import NAMES, NUMBERS, DType, int64, is_float
from ..errors import ArgumentError, DTypeError, ShapeError
from ..layout import Shape
from .declare import op
from .kinds import Dim, Dims, DTypeName, Flag, Operand, dimension
from .meta import Result, summed_bytes

_EXAMPLE = {"input": [[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]], "dim": -1}
# For each element of the result: a sum and a mean, in float64.
_TEMPORARY_BYTES = 16


def _reduced(
    input: Operand, dim: Shape | int | None, keepdim: bool, dtype: DType, *, needs_one: bool = False
) -> Result:
    named = (dim,) if isinstance(dim, int) else dim or range(input.ndim)
    dims = sorted(dimension(input.shape, each) for each in named)
    if len(set(dims)) < len(dims):
        raise ArgumentError(f"dim names a dimension twice; got {list(named)}")
    sizes = [size for number, size in enumerate(input.shape) if number in dims]
    if needs_one and 0 in sizes:
        raise ShapeError(f"an empty dimension has no extreme; got {list(input.shape)}")
    kept = [
        1 if n in dims else size for n, size in enumerate(input.shape) if keepdim or n not in dims
    ]
    reduced, depth = tuple(dims[: input.ndim]), max(math.prod(sizes), 1)
    temporary = math.prod(kept) * _TEMPORARY_BYTES
    return Result(dtype, tuple(kept), reduced, depth, is_summed=True, temporary_bytes=temporary)


@op(example=_EXAMPLE)
def sum(
    input: Operand, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Result:
    """The sum over `dim`, which is one dimension, several, or by default all.

    The input is first cast to `dtype`. By default that is int64 for integers and bools.
    """
    natural = input.dtype if is_float(input.dtype) else int64
    return _reduced(input, dim, keepdim, natural if dtype is None else dtype)


@op(example=_EXAMPLE)
def mean(
    input: Operand, dim: Dims | None = None, keepdim: Flag = False, dtype: DTypeName | None = None
) -> Result:
    """The mean over `dim`, as for `sum`. Integers need a float `dtype`."""
    dtype = input.dtype if dtype is None else dtype
    if not is_float(dtype):
        raise DTypeError(f"a mean needs floats; got {NAMES[dtype]}. Give a float dtype")
    return _reduced(input, dim, keepdim, dtype)


@op(example=_EXAMPLE)
def amax(input: Operand, dim: Dims | None = None, keepdim: Flag = False) -> Result:
    """The greatest element over `dim`, as for `sum`. Any NaN gives NaN."""
    return _reduced(input, dim, keepdim, input.dtype, needs_one=True)


@op(example=_EXAMPLE)
def amin(input: Operand, dim: Dims | None = None, keepdim: Flag = False) -> Result:
    """The least element over `dim`, as for `sum`. Any NaN gives NaN."""
    return _reduced(input, dim, keepdim, input.dtype, needs_one=True)


@op(example=_EXAMPLE, dtypes=NUMBERS)
def argmax(input: Operand, dim: Dim | None = None, keepdim: Flag = False) -> Result:
    """The index along `dim` of the first NaN, else of the first greatest element.

    With no `dim`, the index counts through all elements, row-major.
    """
    result = _reduced(input, dim, keepdim, int64, needs_one=True)
    # Any other dimension is moved last.
    is_last = dim is None or dimension(input.shape, dim) >= input.ndim - 1
    moved = 0 if is_last else input.layout.numel() * summed_bytes(input.dtype)
    return result._replace(kernel_dtype=input.dtype, temporary_bytes=result.temporary_bytes + moved)


@op(example=_EXAMPLE, dtypes=NUMBERS)
def argmin(input: Operand, dim: Dim | None = None, keepdim: Flag = False) -> Result:
    """As `argmax`, for the least element."""
    return argmax.rule(input, dim, keepdim)
