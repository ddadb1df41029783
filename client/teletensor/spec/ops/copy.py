"""Moving elements between layouts and dtypes."""

from ..declare.kinds import DTypeName, Operand
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import NAMES
from ..errors import DTypeError, ShapeError
from ..gradients import unchanged
from ..layout import broadcast_shapes

_TRANSPOSED = {"dtype": "int32", "shape": [3, 2], "strides": [1, 3], "data": [1, 2, 3, 4, 5, 6]}
_COLUMN = {"dtype": "int32", "shape": [2], "strides": [3], "offset": 1, "data": [1, 2, 3, 4, 5, 6]}


@op(example={"input": _TRANSPOSED})
def copy(input: Operand) -> Result:
    """The logical elements of `input`, row-major, bit for bit."""
    return Result(input.dtype, input.shape)


@op(example={"input": _COLUMN, "src": [0]})
def copy_(input: Operand, src: Operand) -> Result:
    """Write `src` through the layout of `input`, leaving the rest of its buffer alone.

    `src` broadcasts and has the dtype of `input`. Where the two overlap, `src` is read first.
    """
    if src.dtype != input.dtype:
        raise DTypeError(
            f"input is {NAMES[input.dtype]} but src is {NAMES[src.dtype]}; "
            f"cast src to {NAMES[input.dtype]}"
        )
    if broadcast_shapes(input=input.shape, src=src.shape) != input.shape:
        raise ShapeError(f"src {list(src.shape)} does not broadcast to input {list(input.shape)}")
    return Result(input.dtype, input.shape)


@op(example={"input": [-1.5, 0.0, 2.75], "dtype": "int32"})
def to_dtype(input: Operand, dtype: DTypeName) -> Result:
    """The logical elements of `input` in another dtype.

    Floats round to the nearest, and reach float16 and bfloat16 through float32. On their way to an
    integer dtype they are truncated toward zero; the result for NaN, or for a value beyond that
    dtype, is unspecified. Integers wrap, and whatever is not zero is true.
    """
    return Result(dtype, input.shape)


copy.gradient("input")(unchanged)
to_dtype.gradient("input")(unchanged)
