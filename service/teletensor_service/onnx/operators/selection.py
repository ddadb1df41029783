"""Picking elements by their values. For most of these, the data decides the result's size."""

from teletensor.spec.composite import created
from teletensor.spec.dtypes import bool_, int64
from teletensor.spec.errors import ShapeError
from teletensor.spec.value import Value

from .axes import axis_in
from .registry import Int, operator
from .values import constant


@operator("TopK")
def top_k(
    x: Value, k: Int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    values, indices = x.topk(k, axis_in(axis, x.ndim), bool(largest))
    return values, indices


def _count_true(x: Value) -> Value:
    return x.to_dtype(bool_).sum()


@operator("NonZero", size=_count_true)
def non_zero(count: Int, x: Value) -> Value:
    return x.to_dtype(bool_).nonzero_static(count).t()


@operator("Compress", size=lambda data, condition, axis=None: _count_true(condition))
def compress(count: Int, data: Value, condition: Value, *, axis: int | None = None) -> Value:
    if condition.ndim != 1:
        raise ShapeError(f"condition must be a vector; got {list(condition.shape)}")
    places = condition.nonzero_static(count)[:, 0]
    if axis is None:
        return data.flatten().index_select(0, places)
    return data.index_select(axis_in(axis, data.ndim), places)


def _slices(x: Value, axis: int | None) -> tuple[Value, int]:
    return (x.flatten(), 0) if axis is None else (x, axis_in(axis, x.ndim))


def _ranks(x: Value, axis: int) -> Value:
    """For each slice, the place of its value among the distinct ones, in ascending order."""
    ranks: Value = x.unique(return_inverse=True, dim=axis, size=0)[1]
    return ranks


def _count_unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> Value:
    x, at = _slices(x, axis)
    return _ranks(x, at).amax() + 1 if x.shape[at] else constant(0, int64)


@operator("Unique", size=_count_unique)
def unique(count: Int, x: Value, *, axis: int | None = None, sorted: int = 1) -> tuple[Value, ...]:
    x, at = _slices(x, axis)
    inverse, zeros = _ranks(x, at), constant(0, int64).expand(count)
    firsts = zeros.scatter_reduce(0, inverse, created("arange", start=x.shape[at]), "amin", False)
    if not sorted:
        firsts, order = firsts.sort()
        inverse = order.argsort().index_select(0, inverse)
    return x.index_select(at, firsts), firsts, inverse, zeros.scatter_add(0, inverse, 1)
