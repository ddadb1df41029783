"""Reducing axes, and the operators that run along one: scans and softmax."""

import math
from collections.abc import Callable

import numpy as np

from teletensor.spec.composite import created
from teletensor.spec.dtypes import RANGES, Array, float64, is_float
from teletensor.spec.gradients import widened
from teletensor.spec.value import Value

from .axes import along, axis_in
from .elementwise import cast_like
from .on_host import HostFunction
from .registry import Int, Ints, operator
from .values import constant

# It takes the data, the axes to reduce and whether to keep them, and may give another dtype.
Reduce = Callable[[Value, list[int], bool], Value]


def _reduced_axes(rank: int, axes: Ints | None, noop_with_empty_axes: int) -> list[int]:
    if not axes:
        return [] if noop_with_empty_axes else list(range(rank))
    return sorted({axis_in(each, rank) for each in set(axes)})


def _integers_on_host(ufunc: np.ufunc) -> HostFunction:
    """Floats are left to the device, whose order of adding decides their last bits."""

    def on_host(
        data: Array, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array | None:
        if data.dtype.kind != "i" or not data.size:
            return None
        reduced = tuple(_reduced_axes(data.ndim, axes, noop_with_empty_axes))
        return np.asarray(ufunc.reduce(data, reduced, data.dtype, keepdims=bool(keepdims)))

    return on_host


def _declare(name: str, reduce: Reduce, on_host: HostFunction | None = None) -> None:
    @operator(name, on_host=on_host)
    def reduction(
        data: Value, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Value:
        if reduced := _reduced_axes(data.ndim, axes, noop_with_empty_axes):
            return cast_like(reduce(data, reduced, bool(keepdims)), data)
        # With no axis to reduce, each element is still squared, or has its logarithm taken.
        return cast_like(reduce(data.reshape(-1, 1), [1], False), data).reshape(data.shape)


def _real(data: Value) -> Value:
    return widened(data) if is_float(data.dtype) else data.to_dtype(float64)


def _sum(data: Value, axes: list[int], keep: bool) -> Value:
    return data.sum(axes, keep)


def _mean(data: Value, axes: list[int], keep: bool) -> Value:
    if is_float(data.dtype):
        return data.mean(axes, keep)
    return _real(data).mean(axes, keep)


def _product(data: Value, axes: list[int], keep: bool) -> Value:
    data = widened(data) if len(axes) > 1 else data
    for axis in reversed(axes):
        data = data.prod(axis, keep)
    return data


def _extreme(is_greatest: bool) -> Reduce:
    def extreme(data: Value, axes: list[int], keep: bool) -> Value:
        if all(data.shape[axis] for axis in axes):
            return data.amax(axes, keep) if is_greatest else data.amin(axes, keep)
        low, high = (-math.inf, math.inf) if is_float(data.dtype) else RANGES[data.dtype]
        shape = [1 if axis in axes else size for axis, size in enumerate(data.shape)]
        neutral = constant(low if is_greatest else high, data.dtype).expand(shape)
        return neutral if keep else neutral.squeeze(axes)

    return extreme


_declare("ReduceSum", _sum, _integers_on_host(np.add))
_declare("ReduceProd", _product, _integers_on_host(np.multiply))
_declare("ReduceMax", _extreme(True), _integers_on_host(np.maximum))
_declare("ReduceMin", _extreme(False), _integers_on_host(np.minimum))
_declare("ReduceMean", _mean)
_declare("ReduceL1", lambda data, axes, keep: data.abs().sum(axes, keep))
_declare("ReduceL2", lambda data, axes, keep: _real(data).square().sum(axes, keep).sqrt())
_declare("ReduceSumSquare", lambda data, axes, keep: widened(data).square().sum(axes, keep))
_declare("ReduceLogSum", lambda data, axes, keep: _real(data).sum(axes, keep).log())
_declare("ReduceLogSumExp", lambda data, axes, keep: _real(data).logsumexp(axes, keep))


def _reversed(data: Value, axis: int) -> Value:
    return data[along(axis, slice(None, None, -1))]


def _declare_arg(name: str, op: str) -> None:
    @operator(name)
    def arg(data: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        at = axis_in(axis, data.ndim)
        found: Value = getattr(_reversed(data, at) if select_last_index else data, op)(
            at, bool(keepdims)
        )
        return data.shape[at] - 1 - found if select_last_index else found


_declare_arg("ArgMax", "argmax")
_declare_arg("ArgMin", "argmin")


def _declare_scan(name: str, op: str, neutral: int) -> None:
    @operator(name)
    def scan(x: Value, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Value:
        at = axis_in(axis, x.ndim)
        terms = _reversed(x, at) if reverse else x
        if exclusive and x.numel():
            terms = terms.pad([0, 0] * (x.ndim - 1 - at) + [1, -1], value=neutral)
        scanned = cast_like(getattr(terms, op)(at), x)
        return _reversed(scanned, at) if reverse else scanned


_declare_scan("CumSum", "cumsum", 0)
_declare_scan("CumProd", "cumprod", 1)


@operator("LogCumSumExp")
def log_cum_sum_exp(x: Value, *, axis: int = 0) -> Value:
    return x.logcumsumexp(axis_in(axis, x.ndim))


def log_softmax(x: Value, axis: int) -> Value:
    """ONNX's tests want the digits of a result near 0, which `log(1 + rest)` would round away."""
    if not x.numel():
        return x
    shifted = widened(x) - x.amax(axis, True)
    is_peak = shifted == 0
    rest = is_peak.where_cond(0, shifted.exp()).sum(axis, True) + (is_peak.sum(axis, True) - 1)
    return cast_like(shifted - rest.log1p(), x)


def _hardmax(x: Value, axis: int) -> Value:
    if not x.numel():
        return x
    places = created("arange", start=x.shape[axis]).view(-1, *[1] * (x.ndim - 1 - axis))
    return cast_like(x.argmax(axis, True) == places, x)


def _declare_softmax(name: str, function: Callable[[Value, int], Value]) -> None:
    @operator(name, since=13)
    def along_one_axis(x: Value, *, axis: int = -1) -> Value:
        return function(x, axis_in(axis, x.ndim))

    @operator(name, before=13)
    def along_the_last_axes(x: Value, *, axis: int = 1) -> Value:
        at = axis_in(axis, x.ndim)
        return function(x.flatten(at), at).reshape(x.shape)


_declare_softmax("Softmax", lambda x, axis: x.softmax(axis))
_declare_softmax("LogSoftmax", log_softmax)
_declare_softmax("Hardmax", _hardmax)
