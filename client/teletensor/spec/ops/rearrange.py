"""Ops that copy elements to other places, and compute nothing."""

import math
from collections.abc import Sequence

from ..composite import composite
from ..declare.kinds import Dim, Dims
from ..errors import ArgumentError, ShapeError
from ..gradients import filled
from ..layout import Shape, check_shape, dimension
from ..value import Value

_MATRIX = [[1, 2, 3], [4, 5, 6]]
_PAIR = {"tensors": [[1, 2], [3, 4]]}


def _reversed(input: Value, dims: Sequence[int]) -> Value:
    flipped = [dimension(input.shape, dim) for dim in dims]
    if len(set(flipped)) < len(flipped):
        raise ArgumentError(f"dims names a dimension twice; got {list(dims)}")
    return input[(*(slice(None, None, -1 if d in flipped else 1) for d in range(input.ndim)), ...)]


def _check_rank(input: Value, least: int) -> None:
    if input.ndim < least:
        raise ShapeError(f"input needs at least {least} dimensions; got {list(input.shape)}")


@composite(example={"input": _MATRIX, "dims": [1]})
def flip(input: Value, dims: Dims) -> Value:
    """A copy with these dimensions reversed. `input[::-1]` is the same as a view."""
    return _reversed(input, dims)


@composite(example={"input": _MATRIX})
def fliplr(input: Value) -> Value:
    """`flip` of the second dimension."""
    _check_rank(input, 2)
    return input[:, ::-1]


@composite(example={"input": _MATRIX})
def flipud(input: Value) -> Value:
    """`flip` of the first dimension."""
    _check_rank(input, 1)
    return input[::-1]


@composite(example={"input": _MATRIX})
def rot90(input: Value, k: Dim = 1, dims: Dims = (0, 1)) -> Value:
    """`input`, turned `k` quarter turns from the first of `dims` toward the second."""
    _check_rank(input, 2)
    if len({dimension(input.shape, dim) for dim in dims}) != 2 or len(dims) != 2:
        raise ArgumentError(f"dims must name two dimensions; got {list(dims)}")
    flipped = _reversed(input, [(), dims[1:], dims, dims[:1]][k % 4])
    return flipped.transpose(*dims) if k % 2 else flipped


@composite(example={"input": _MATRIX, "shifts": 1, "dims": 1})
def roll(input: Value, shifts: Dims, dims: Dims = ()) -> Value:
    """Shift the elements along each of `dims`, or else as if flat. They wrap round."""
    if len(shifts) != max(len(dims), 1):
        raise ArgumentError(f"shifts {list(shifts)} must have one for each of dims {list(dims)}")
    rolled = input if dims and input.ndim else input.reshape(input.numel())
    for shift, dim in zip(shifts, dims or (0,), strict=True):
        size = rolled.size(dim)
        if size and shift % size:
            front, back = rolled.split([size - shift % size, shift % size], dim)
            rolled = rolled.cat([back, front], dim)
    return rolled.reshape(input.shape)


@composite(example={"input": _MATRIX, "repeats": [1, 2]})
def repeat(input: Value, repeats: Dims) -> Value:
    """`input`, so many times over along each dimension. Further ones are added in front."""
    if len(repeats) < input.ndim or min(repeats, default=0) < 0:
        raise ShapeError(
            f"repeats must have a count for each dimension of {list(input.shape)}, and none "
            f"negative; got {list(repeats)}"
        )
    sizes = (1,) * (len(repeats) - input.ndim) + input.shape
    shape = tuple(count * size for count, size in zip(repeats, sizes, strict=True))
    check_shape(shape)
    # Each repeated dimension gets one of stride 0 in front of it.
    dims = [d for n, size in zip(repeats, sizes, strict=True) for d in ((1, n), (size, size))]
    own, spread = ([each[side] for each in dims if each[1] != 1] for side in (0, 1))
    return input.view(own).expand(spread).clone().view(shape)


@composite(example={"input": _MATRIX, "dims": [2]})
def tile(input: Value, dims: Dims) -> Value:
    """As `repeat`, but the counts that are left out in front are 1."""
    return input.repeat((1,) * (input.ndim - len(dims)) + dims)


@composite(example={"input": [1, 2]})
def diag_embed(input: Value, offset: Dim = 0, dim1: Dim = -2, dim2: Dim = -1) -> Value:
    """Matrices in `dim1` and `dim2` that are zero, but for the last dimension on a diagonal."""
    _check_rank(input, 1)
    side = input.shape[-1] + abs(offset)
    check_shape(shape := (*input.shape[:-1], side, side))
    matrices = filled(input, shape, 0)
    matrices.diagonal(offset, -2, -1).copy_(input)
    return matrices.movedim((-2, -1), (dim1, dim2))


@composite(example={"input": _MATRIX})
def diag(input: Value, diagonal: Dim = 0) -> Value:
    """A matrix's diagonal, or the matrix that has a vector as its diagonal."""
    if input.ndim not in (1, 2):
        raise ShapeError(f"input must be a vector or a matrix; got {list(input.shape)}")
    return input.diagonal(diagonal) if input.ndim == 2 else input.diag_embed(diagonal)


@composite(example={"input": _MATRIX})
def diagflat(input: Value, offset: Dim = 0) -> Value:
    """The matrix that has all the elements of `input` on one diagonal."""
    return input.reshape(input.numel()).diag_embed(offset)


@composite(example=_PAIR)
def hstack(tensors: list[Value]) -> Value:
    """`cat` along the second dimension, or along the only one."""
    return tensors[0].cat(Value.atleast_1d(tensors), int(tensors[0].ndim > 1))


@composite(example=_PAIR)
def vstack(tensors: list[Value]) -> Value:
    """`cat` along the first dimension. A vector is a row."""
    return tensors[0].cat(Value.atleast_2d(tensors))


@composite(example=_PAIR)
def dstack(tensors: list[Value]) -> Value:
    """`cat` along the third dimension, which vectors and matrices are given."""
    return tensors[0].cat(Value.atleast_3d(tensors), 2)


@composite(example=_PAIR)
def column_stack(tensors: list[Value]) -> Value:
    """`cat` along the second dimension. A vector is a column."""
    return tensors[0].cat([each.view(_as_column(each.shape)) for each in tensors], 1)


def _as_column(shape: Shape) -> Shape:
    return shape if len(shape) > 1 else (math.prod(shape), 1)
