"""Resize, as one pass along each dimension that changes.

Where no op of ours places the elements as the node asks, the device computes their coordinates.
It does so in float32, as ONNX Runtime does, so that both choose the same nearest element.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from teletensor.spec.composite import created
from teletensor.spec.dtypes import RANGES, float32, int64, is_float
from teletensor.spec.errors import ArgumentError, ShapeError, shown
from teletensor.spec.gradients import widened
from teletensor.spec.layout import Shape, dimension
from teletensor.spec.ops.resample import pass_order
from teletensor.spec.value import Value

from .registry import HostArray, Ints, operator

Transformation = Literal[
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]

# A coordinate this near to halfway is a tie that float32 has rounded, as in ONNX Runtime.
_TIE = 1e-6
# The coefficient of `resize_dim`'s cubic.
_USUAL_CUBIC = -0.75


class _Pass(NamedTuple):
    dim: int
    length: int
    size: int
    # A float32 number.
    scale: float
    # The result's length before it is rounded to `size`.
    width: float
    # The part of the input that is read, as fractions of it.
    start: float = 0.0
    end: float = 1.0


class _Filter(NamedTuple):
    mode: Literal["nearest", "linear", "cubic"]
    coefficient: float
    antialias: int
    exclude_outside: int


@operator("Resize", since=11)
def resize(
    x: Value,
    roi: HostArray | None = None,
    scales: HostArray | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Shape | None = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = _USUAL_CUBIC,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Value:
    placing, dtype = coordinate_transformation_mode, x.dtype
    passes = _passes(x.shape, axes, scales, sizes, keep_aspect_ratio_policy)
    if is_cropped := placing == "tf_crop_and_resize":
        if roi is None or roi.shape != (2 * len(passes),):
            raise ShapeError(f"roi must hold {len(passes)} starts, and then as many ends")
        ends = zip(passes, *roi.reshape(2, -1).tolist(), strict=True)
        passes = [each._replace(start=start, end=end) for each, start, end in ends]
    by_dim = {each.dim: each for each in passes}
    shape = tuple(by_dim[dim].size if dim in by_dim else n for dim, n in enumerate(x.shape))
    if shape == x.shape and not is_cropped:
        return x
    if 0 in shape:
        return created("full", size=shape, fill_value=0, dtype=dtype)
    if mode != "nearest":
        x = widened(x) if is_float(dtype) else x.to_dtype(float32)
    filter = _Filter(mode, cubic_coeff_a, antialias, exclude_outside)
    ordered = [by_dim.get(dim % x.ndim) for dim in pass_order(x.shape, shape)]
    changing = [e for e in ordered if e and (e.scale, e.start, e.end) != (1, 0, 1)]
    for each in changing:
        if mode == "nearest":
            x = _nearest(x, each, placing, nearest_mode)
        else:
            x = _interpolated(x, each, placing, filter)
    for each in changing if is_cropped else ():
        places = _along(_coordinates(each, placing), each.dim, x)
        x = ((places < 0) | (places > each.length - 1)).where_cond(extrapolation_value, x)
    if x.dtype != dtype and not is_float(dtype):
        x = x.round().clamp(*map(float, RANGES[dtype]))
    return x.to_dtype(dtype)


def _passes(
    shape: Shape, axes: Shape | None, scales: HostArray | None, sizes: Shape | None, policy: Policy
) -> list[_Pass]:
    count = len(axes or shape)
    # Before opset 13, the one that is left out is empty.
    given = 0 if scales is None else scales.size, len(sizes or ())
    if not 0 < count <= len(shape) or given not in ((count, 0), (0, count)):
        raise ArgumentError(f"it needs either {count} scales or {count} sizes; got {list(given)}")
    dims = [dimension(shape, each) for each in axes or range(count)]
    if len(set(dims)) < count:
        raise ArgumentError(f"axes has a dimension twice: {shown(axes)}")
    lengths = [shape[dim] for dim in dims]
    if sizes:
        return _passes_to_sizes(dims, lengths, sizes, policy)
    factors = np.asarray(scales, float32).ravel().tolist()
    if not all(0 < each < 2**62 for each in factors):
        raise ArgumentError(f"scales must be positive and finite; got {shown(factors)}")
    return [
        _Pass(dim, n, n if scale == 1 else int(_rounded(_rounded(n) * scale)), scale, n * scale)
        for dim, n, scale in zip(dims, lengths, factors, strict=True)
    ]


def _passes_to_sizes(
    dims: Sequence[int], lengths: Sequence[int], sizes: Sequence[int], policy: Policy
) -> list[_Pass]:
    pairs = [*zip(lengths, sizes, strict=True)]
    if any(size < 0 or (size and not n) for n, size in pairs):
        raise ShapeError(f"cannot resize {list(lengths)} to {shown(list(sizes))}")
    factors = [size / n if n else 1.0 for n, size in pairs]
    if policy != "stretch":
        factors = [min(factors) if policy == "not_larger" else max(factors)] * len(dims)
        sizes = [int(factors[0] * n + 0.5) for n in lengths]
    return [
        _Pass(dim, n, size, _rounded(scale), size if policy == "stretch" else n * scale)
        for dim, n, size, scale in zip(dims, lengths, sizes, factors, strict=True)
    ]


def _rounded(number: float) -> float:
    return float(np.float32(number))


def _along(values: Value, dim: int, like: Value) -> Value:
    """With dimensions added, so that its last one lines up with `dim` of `like`."""
    return values.view(*values.shape, *[1] * (like.ndim - 1 - dim))


def _coordinates(p: _Pass, placing: Transformation) -> Value:
    """Where each element of the result lies in the input."""
    at, last = created("arange", start=p.size, dtype=float32), p.length - 1
    if placing == "asymmetric":
        return at / p.scale
    if placing == "tf_half_pixel_for_nn":
        return (at + 0.5) / p.scale
    if placing == "tf_crop_and_resize":
        if p.size == 1:
            return at + (p.start + p.end) / 2 * last
        return at * (p.end - p.start) * last / (p.size - 1) + p.start * last
    if placing == "align_corners":
        return at * last / (p.size - 1) if p.size > 1 else at
    if placing == "pytorch_half_pixel" and p.size == 1:
        return at
    centres = (at + 0.5) / p.scale
    if placing == "half_pixel_symmetric":
        centres = centres + p.length / 2 * (1 - p.size / p.width)
    return centres - 0.5


def _is_centred(p: _Pass, placing: Transformation) -> bool:
    """Whether the coordinates are those of "half_pixel"."""
    return (
        placing == "half_pixel"
        or (placing == "pytorch_half_pixel" and p.size > 1)
        or (placing == "half_pixel_symmetric" and p.size == p.width)
    )


def _nearest(x: Value, p: _Pass, placing: Transformation, rounding: Rounding) -> Value:
    is_even = _is_centred(p, placing) and rounding.startswith("round")
    is_even = is_even or (placing, rounding) == ("asymmetric", "floor")
    if is_even and p.scale.is_integer() and p.size == p.length * p.scale:
        repeated = (*x.shape[: p.dim + 1], int(p.scale), *x.shape[p.dim + 1 :])
        return x.unsqueeze(p.dim + 1).expand(repeated).flatten(p.dim, p.dim + 1)
    places = _coordinates(p, placing)
    if rounding.startswith("round"):
        # Adding a half to the coordinate itself would round it again.
        below = places.floor()
        past_half = places - below - 0.5
        is_up = past_half > _TIE if rounding == "round_prefer_floor" else past_half >= -_TIE
        places = below + is_up
    else:
        places = places.floor() if rounding == "floor" else places.ceil()
    return x.index_select(p.dim, places.to_dtype(int64).clamp(0, p.length - 1))


def _interpolated(x: Value, p: _Pass, placing: Transformation, filter: _Filter) -> Value:
    # Against aliasing, the filter is widened to the distance between the result's elements.
    narrowing = min(p.scale, 1.0) if filter.antialias else 1.0
    is_usual = filter.coefficient == _USUAL_CUBIC and not filter.exclude_outside
    if narrowing == 1 and (filter.mode == "linear" or is_usual):
        if _is_centred(p, placing):
            is_ratio = p.scale == _rounded(p.size / p.length)
            return x._resize_dim(p.dim, p.size, filter.mode, None if is_ratio else 1 / p.scale)
        if placing == "align_corners":
            return x._resize_dim(p.dim, p.size, filter.mode, align_corners=True)
    reach = math.ceil((1 if filter.mode == "linear" else 2) / narrowing)
    places = _coordinates(p, placing)
    # This and the weights are `[taps, size]`.
    read = created("arange", start=1 - reach, end=1 + reach)[:, None] + places.floor()
    weights = _weights((read - places).abs() * narrowing, filter)
    if filter.exclude_outside:
        weights = ((read < 0) | (read >= p.length)).where_cond(0, weights)
    if filter.exclude_outside or narrowing < 1:
        weights = weights / weights.sum(0)
    taps = x.index_select(p.dim, read.to_dtype(int64).clamp(0, p.length - 1).flatten())
    return (taps.unflatten(p.dim, read.shape) * _along(weights, p.dim, x)).sum(p.dim)


def _weights(distance: Value, filter: _Filter) -> Value:
    if filter.mode == "linear":
        return (1 - distance).clamp(0)
    a, far = filter.coefficient, distance.clamp(max=2)
    inner = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return (distance <= 1).where_cond(inner, a * (far - 1) * (far - 2).square())
