"""Distinct elements, and membership."""

import functools
import math
import operator
from typing import Annotated, NamedTuple

from ..composite import composite
from ..counting import size_or_count
from ..declare.kinds import ELEMENT_OR_TENSOR, Dim, Flag, Size
from ..dtypes import bool_, int64, result_type
from ..errors import ArgumentError, ShapeError
from ..gradients import repeated
from ..layout import dimension
from ..numbers import Number
from ..value import Value

Elements = Annotated[Value | Number, ELEMENT_OR_TENSOR]

# Comparing with so many elements in turn is quicker than searching among them.
_MOST_COMPARED = 16
_EXAMPLE = {"input": [3, 3, 1, 3], "return_inverse": True, "return_counts": True}
_RESULTS = "values", "inverse_indices", "counts"
_SEVERAL_IF = "return_inverse", "return_counts"


class _Groups(NamedTuple):
    """Slices along `dim`, among which equal neighbours form a group."""

    slices: Value
    dim: int
    # For each slice, whether it starts a group.
    is_first: Value
    # Where each slice was before it was sorted. It is None if they were not.
    order: Value | None = None


def _starts(keys: Value) -> Value:
    """Whether each element differs from the one before it in the first dimension."""
    first = repeated(keys, True, bool_, keys[:1].shape)
    return keys.cat([first, keys[1:] != keys[:-1]])


def _rows(input: Value, dim: int) -> Value:
    """A row for each slice along `dim`."""
    if not input.ndim or (input.shape[dim] and not input.numel()):
        raise ShapeError(f"the slices along dim need elements; got shape {list(input.shape)}")
    moved = input.movedim(dim, 0)
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


def _consecutive_groups(input: Value, dim: int | None) -> _Groups:
    if dim is None or input.ndim == 1:
        flat = input.flatten()
        return _Groups(flat, dimension(flat.shape, dim or 0), _starts(flat))
    at = dimension(input.shape, dim)
    return _Groups(input, at, _starts(_rows(input, at)).any(1))


def _sorted_groups(input: Value, dim: int | None) -> _Groups:
    if dim is None or input.ndim == 1:
        ordered, order = input.flatten().sort(dim or 0)
        return _Groups(ordered, 0, _starts(ordered), order)
    at = dimension(input.shape, dim)
    keys, order = _row_keys(_rows(input, at)).sort(0)
    return _Groups(input.index_select(at, order), at, _starts(keys), order)


def _row_keys(rows: Value) -> Value:
    """A key for each row, which orders the rows as a dictionary orders words.

    Each round replaces the elements by their ranks in their columns, and joins the columns in
    pairs. So a wide matrix takes few sorts.
    """
    while rows.shape[1] > 1:
        ordered, order = rows.sort(0)
        ranks = order.scatter(0, order, _starts(ordered).cumsum(0)).pad([0, rows.shape[1] % 2])
        rows = ranks[:, ::2] * (len(rows) + 1) + ranks[:, 1::2]
    return rows.flatten()


def _results(
    groups: _Groups, size: int | None, inverse_shape: tuple[int, ...] | None, return_counts: bool
) -> dict[str, Value]:
    slices, dim, is_first, order = groups
    count, size = len(is_first), size_or_count(size, is_first.sum)
    starts = is_first.nonzero_static(size + 1, count)[:, 0]
    results = {"values": slices.index_select(dim, starts[:size].clamp(max=max(count - 1, 0)))}
    if inverse_shape is not None:
        numbers = is_first.cumsum(0) - 1
        if order is not None:
            numbers = repeated(order, 0, int64, order.shape).scatter(0, order, numbers)
        results["inverse_indices"] = numbers.view(inverse_shape)
    if return_counts:
        results["counts"] = starts[1:] - starts[:size]
    return results


@composite(example=_EXAMPLE | {"size": 2}, results=_RESULTS, several_if=_SEVERAL_IF)
def unique(
    input: Value,
    sorted: Flag = True,
    return_inverse: Flag = False,
    return_counts: Flag = False,
    dim: Dim | None = None,
    size: Size | None = None,
) -> dict[str, Value]:
    """The distinct elements, or slices along `dim`, in ascending order. Each NaN is distinct.

    `return_inverse` adds each element's place among them, and `return_counts` how often each
    occurs. With `size` they are cut to that many, or padded with the last, whose count is then 0.
    """
    groups, shape = _sorted_groups(input, dim), input.shape if dim is None else (-1,)
    return _results(groups, size, shape if return_inverse else None, return_counts)


@composite(example=_EXAMPLE | {"size": 3}, results=_RESULTS, several_if=_SEVERAL_IF)
def unique_consecutive(
    input: Value,
    return_inverse: Flag = False,
    return_counts: Flag = False,
    dim: Dim | None = None,
    size: Size | None = None,
) -> dict[str, Value]:
    """As `unique`, but nothing is sorted, so only equal neighbours become one."""
    groups, shape = _consecutive_groups(input, dim), input.shape if dim is None else (-1,)
    return _results(groups, size, shape if return_inverse else None, return_counts)


@composite(example={"elements": [1, 2, 3], "test_elements": [3, 1]})
def isin(
    elements: Elements, test_elements: Elements, assume_unique: Flag = False, invert: Flag = False
) -> Value:
    """Whether each of `elements` is among `test_elements`, or with `invert`, whether it is not.

    Either may be a number. `assume_unique` changes nothing.
    """
    if not isinstance(test_elements, Value):
        if not isinstance(elements, Value):
            raise ArgumentError("one of 'elements' and 'test_elements' must be a tensor")
        found = elements == test_elements
    elif not isinstance(elements, Value):
        found = (test_elements == elements).any()
    else:
        dtype = result_type([(each.dtype, each.ndim) for each in (elements, test_elements)], [])
        found = _is_among(elements.to_dtype(dtype), test_elements.to_dtype(dtype).flatten())
    return ~found if invert else found


def _is_among(elements: Value, vector: Value) -> Value:
    if not vector.numel():
        return repeated(elements, False, bool_, elements.shape)
    if len(vector) <= _MOST_COMPARED:
        return functools.reduce(operator.or_, (elements == each for each in vector))
    ordered = vector.sort().values
    return ordered.take(ordered[:-1].searchsorted(elements)) == elements
