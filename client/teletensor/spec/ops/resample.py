"""Resampling: each element of the result is a weighted sum of a window of the input.

Interpolation and average pooling are separable, so both come down to a pass along one dimension at
a time. A pass is a banded matrix, and its gradient is the same pass, transposed.
"""

import math
from typing import Annotated, Any, NamedTuple

from ..composite import composite
from ..declare.kinds import (
    Count,
    Dim,
    Dims,
    Flag,
    Kind,
    Operand,
    Scalar,
    Size,
    choice,
    kind_of,
)
from ..declare.meta import Result
from ..declare.registry import op
from ..dtypes import FLOATS
from ..errors import ArgumentError, ShapeError, shown
from ..gradients import widened
from ..layout import MAX_COUNT, Shape, dimension
from ..numbers import parse_number
from ..value import Value
from ..windows import check_padded_length, per_dim

# How a pass finds its windows and their weights. resample.cu has the same numbers.
NEAREST, NEAREST_EXACT, LINEAR, CUBIC, AREA, POOL = range(6)
_METHODS = {
    "nearest": NEAREST,
    "nearest-exact": NEAREST_EXACT,
    "linear": LINEAR,
    "cubic": CUBIC,
    "area": AREA,
}
# Those of `interpolate`'s modes that take one number of dimensions: that number, and the method.
_FIXED_RANKS = {
    "linear": (1, "linear"),
    "bilinear": (2, "linear"),
    "bicubic": (2, "cubic"),
    "trilinear": (3, "linear"),
}
# The work of finding one weight, which a pass over few lines does for almost every product.
_WEIGHT_WORK = 32


class Windows(NamedTuple):
    """The windows of a pass that is not transposed, which has `out_length` of them."""

    method: int
    length: int
    out_length: int
    # The most elements in a window.
    taps: int
    # The rest are as `pool_dim`'s. A divisor of 0 stands for none.
    stride: int = 1
    padding: int = 0
    count_include_pad: int = 0
    divisor: int = 0


class Resampling(NamedTuple):
    dim: int
    is_transposed: bool
    windows: Windows
    # Element o of an interpolation lies at `step * (o + centre) - centre` in the input.
    step: float = 0.0
    centre: float = 0.0


def _lengths(input: Operand, dim: int, size: int, transposed: bool) -> tuple[int, int, int]:
    """The dimension, and the lengths before and after the pass that is not transposed."""
    if not input.ndim:
        raise ShapeError("input needs a dimension to resample")
    dim = dimension(input.shape, dim)
    length, out_length = (size, input.shape[dim]) if transposed else (input.shape[dim], size)
    if not length:
        raise ShapeError(f"an empty dimension cannot be resampled; got {list(input.shape)}")
    if length * out_length > MAX_COUNT:
        raise ShapeError(f"the lengths {length} and {out_length} overflow when multiplied")
    return dim, length, out_length


def _result(input: Operand, size: int, r: Resampling) -> Result:
    shape = (*input.shape[: r.dim], size, *input.shape[r.dim + 1 :])
    weights = r.windows.out_length * min(r.windows.taps, r.windows.length)
    least = (weights + size) * _WEIGHT_WORK if math.prod(shape) else 0
    return Result(input.dtype, shape, r, weights // max(size, 1) + 1, least_work=least)


@op(example={"input": [0, 4], "dim": 0, "size": 4}, dtypes=FLOATS, internal=True)
def resize_dim(
    input: Operand,
    dim: Dim,
    size: Size,
    mode: Annotated[str, choice(*_METHODS)] = "linear",
    step: Scalar | None = None,
    align_corners: Flag = False,
    transposed: Flag = False,
) -> Result:
    """One pass of `interpolate`: any one dimension, resampled to `size`.

    `step` is the distance in `input` between neighbours in the result, by default the ratio of the
    lengths. With `transposed`, this is the gradient of the pass from `size` to the input's length.
    """
    dim, length, out_length = _lengths(input, dim, size, transposed)
    method, ratio = _METHODS[mode], length / max(out_length, 1)
    if step is not None and not 0 < step <= MAX_COUNT:
        raise ArgumentError(f"step must be positive and finite; got {shown(step)}")
    if align_corners and method not in (LINEAR, CUBIC):
        raise ArgumentError(f"align_corners needs a linear or a cubic mode; got {mode!r}")
    if align_corners:
        step = (length - 1) / (out_length - 1) if out_length > 1 else 0
    taps = {LINEAR: 2, CUBIC: 4, AREA: math.ceil(ratio) + 1}.get(method, 1)
    windows, centre = Windows(method, length, out_length, taps), 0.0 if align_corners else 0.5
    step = ratio if step is None else float(step)
    return _result(input, size, Resampling(dim, transposed, windows, step, centre))


@op(
    example={"input": [1, 3, 5], "dim": 0, "size": 2, "kernel_size": 2},
    dtypes=FLOATS,
    internal=True,
)
def pool_dim(
    input: Operand,
    dim: Dim,
    size: Size,
    kernel_size: Count,
    stride: Count = 1,
    padding: Size = 0,
    count_include_pad: Flag = True,
    divisor: Dim | None = None,
    transposed: Flag = False,
) -> Result:
    """One pass of average pooling: the means of the first `size` windows along any one dimension.

    Each window must reach into `input`. `divisor` replaces the number of its elements. With
    `transposed`, this is the gradient of the pass from `size` to the input's length.
    """
    dim, length, out_length = _lengths(input, dim, size, transposed)
    check_padded_length(length + 2 * padding)
    if divisor == 0:
        raise ArgumentError("the divisor may not be zero")
    if padding >= kernel_size or (out_length - 1) * stride - padding >= length:
        raise ShapeError(f"some of the {out_length} windows miss all the {length} elements")
    counting = int(count_include_pad), divisor or 0
    windows = Windows(POOL, length, out_length, kernel_size, stride, padding, *counting)
    return _result(input, size, Resampling(dim, transposed, windows))


def _transposed(r: Resampling) -> dict[str, Any]:
    size = r.windows.out_length if r.is_transposed else r.windows.length
    return {"dim": r.dim, "size": size, "transposed": not r.is_transposed}


@resize_dim.gradient("input")
def _resize_gradient(
    grad: Value, mode: str, step: float | None, align_corners: bool, params: Resampling
) -> Value:
    return grad._resize_dim(
        mode=mode, step=step, align_corners=align_corners, **_transposed(params)
    )


@pool_dim.gradient("input")
def _pool_gradient(grad: Value, params: Resampling) -> Value:
    w = params.windows
    return grad._pool_dim(
        kernel_size=w.taps,
        stride=w.stride,
        padding=w.padding,
        count_include_pad=bool(w.count_include_pad),
        divisor=w.divisor or None,
        **_transposed(params),
    )


def pass_order(shape: Shape, sizes: Shape) -> list[int]:
    """The order in which to resize the last dimensions, which are counted from the end.

    A pass along the very last is the slowest, so it runs where the tensor is smallest.
    """
    dims = [*range(-len(sizes), -1)]
    shrinking = [dim for dim in dims if sizes[dim] <= shape[dim]]
    return [*shrinking, -1, *(dim for dim in reversed(dims) if dim not in shrinking)]


def _parse_factors(value: object) -> tuple[float, ...]:
    values = value if isinstance(value, list) else [value]
    factors = tuple(parse_number(each) for each in values[:4])
    if not all(1 / MAX_COUNT <= each <= MAX_COUNT for each in factors):
        raise ArgumentError(f"must be positive and finite; got {shown(value)}")
    return tuple(map(float, factors))


_NUMBER = kind_of(Scalar).schema
_FACTORS = Kind(
    "numbers", _parse_factors, {"anyOf": [_NUMBER, {"type": "array", "items": _NUMBER}]}
)
_MODES = choice("nearest", "nearest-exact", *_FIXED_RANKS, "area")


@composite(example={"input": [[[0, 4]]], "scale_factor": 2, "mode": "linear"}, dtypes=FLOATS)
def interpolate(
    input: Value,
    size: Dims | None = None,
    scale_factor: Annotated[tuple[float, ...], _FACTORS] | None = None,
    mode: Annotated[str, _MODES] = "nearest",
    align_corners: Flag | None = None,
    recompute_scale_factor: Flag | None = None,
    antialias: Flag = False,
) -> Value:
    """Resize the one to three dimensions after `[batch, channels]`, to `size` or by `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"`, `"area"`, or one for the number of dimensions:
    `"linear"`, `"bilinear"` or `"bicubic"`, or `"trilinear"`. With `align_corners`, the first and
    the last elements keep their places. A scale factor gives the spacing of the new elements too,
    unless `recompute_scale_factor` takes that from the rounded size. `antialias` must be false.
    """
    rank = input.ndim - 2
    wanted, method = _FIXED_RANKS.get(mode, (min(max(rank, 1), 3), mode))
    if rank != wanted:
        raise ShapeError(f"mode {mode!r} needs {wanted + 2} dimensions; got {list(input.shape)}")
    if align_corners is not None and mode not in _FIXED_RANKS:
        raise ArgumentError(f"align_corners needs a linear or a cubic mode; got {mode!r}")
    if antialias:
        raise ArgumentError("antialias is not supported; mode 'area' also shrinks without aliasing")
    if size is not None and recompute_scale_factor:
        raise ArgumentError("recompute_scale_factor needs a scale_factor, and no size")
    sizes, steps = _sizes_and_steps(input.shape[2:], size, scale_factor)
    if 0 in (*input.shape[2:], *sizes):
        raise ShapeError(f"sizes must be at least 1; got {list(input.shape)} to {list(sizes)}")
    x = widened(input)
    for dim in pass_order(input.shape, sizes):
        step = None if recompute_scale_factor else steps[dim]
        # As in PyTorch, only the cubic mode heeds a scale factor that leaves the size unchanged.
        if sizes[dim] != x.shape[dim] or (method == "cubic" and step not in (None, 1)):
            x = x._resize_dim(dim, sizes[dim], method, step, bool(align_corners))
    return x.to_dtype(input.dtype)


def _sizes_and_steps(
    lengths: Shape, size: Shape | None, factors: tuple[float, ...] | None
) -> tuple[Shape, tuple[float | None, ...]]:
    rank = len(lengths)
    if size is not None and factors is None:
        return per_dim("size", size, rank), (None,) * rank
    if size is not None or factors is None:
        raise ArgumentError("give either size or scale_factor")
    if len(factors) not in (1, rank):
        raise ArgumentError(f"scale_factor must be one number or {rank}; got {list(factors)}")
    factors *= rank // len(factors)
    sizes = tuple(int(length * each) for length, each in zip(lengths, factors, strict=True))
    return sizes, tuple(1 / each for each in factors)
