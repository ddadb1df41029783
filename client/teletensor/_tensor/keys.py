"""Taking apart a key such as `[0, :, rows, mask]`, by PyTorch's rules."""

from typing import Any, NamedTuple

import numpy as np

from ..spec import views
from ..spec.dtypes import INTEGERS, NAMES, Array, bool_, int64, uint8
from ..spec.errors import ArgumentError, DTypeError, IndexOutOfRangeError, shown
from ..spec.layout import Layout, Shape, as_array
from ..spec.ops.advanced_indexing import bad_wrapped_index
from ..spec.value import Value
from .storing import values_as

BASIC_TYPES = frozenset({int, slice, type(None), type(...)})
# PyTorch reads a shorter list as a tuple, if it holds more than numbers.
_LONG_LIST = 32


class Advanced(NamedTuple):
    """An array or a tensor in a key. A mask covers as many dimensions as it has, from `dim` on."""

    dim: int
    item: Array | Value


def split_key(layout: Layout, key: Any) -> tuple[Layout, list[Advanced]]:
    """The view that the key's basic items give, and the other items, for that view's dimensions."""
    items = [*map(_parsed, _items(key))]
    unnamed = len(layout.shape) - sum(map(_dims_taken, items))
    basic: list[Any] = []
    advanced, dim = [], 0
    for item in items:
        if not isinstance(item, np.ndarray | Value):
            basic.append(item)
            dim += unnamed if item is ... else type(item) is not int
        elif taken := _dims_taken(item):
            basic += [slice(None)] * taken
            advanced.append(Advanced(dim, item))
            dim += taken
        else:
            # A lone bool is a mask for a new dimension.
            basic.append(None)
            advanced.append(Advanced(dim, item[None]))
            dim += 1
    if unnamed < 0:
        raise IndexOutOfRangeError(
            f"too many indices for shape {list(layout.shape)}: they take "
            f"{len(layout.shape) - unnamed} dimensions"
        )
    view = views.index(layout, tuple(basic))
    for each in advanced:
        _check_fits(each, view.shape)
    return view, advanced


def _items(key: Any) -> Any:
    if isinstance(key, tuple):
        return key
    is_short_list = isinstance(key, list) and len(key) < _LONG_LIST
    if is_short_list and not all(isinstance(each, int | float | np.generic) for each in key):
        return key
    return (key,)


def _parsed(item: Any) -> Any:
    """A basic item, or else a tensor or an array of integers or bools."""
    if type(item) in BASIC_TYPES:
        return item
    if isinstance(item, Value):
        index: Array | Value = item
    elif isinstance(item, bool | list | tuple | range) or hasattr(item, "shape"):
        index = as_array(values_as(item, None))
        if not index.size and not hasattr(item, "shape"):
            index = index.astype(int64)
        if not index.ndim and index.dtype in INTEGERS:
            return int(index)
    elif hasattr(item, "__index__"):
        return views.integer("an index", item)
    else:
        raise ArgumentError(
            f"an index is an integer, a slice, '...', None, a list or a tensor; got {shown(item)}"
        )
    if index.dtype == uint8:
        raise DTypeError("a uint8 index is a mask to PyTorch, but not to NumPy; cast it")
    if index.dtype != bool_ and index.dtype not in INTEGERS:
        raise DTypeError(f"an index must be integers or bools; got {NAMES[index.dtype]}")
    return index


def _dims_taken(item: Any) -> int:
    if isinstance(item, np.ndarray | Value):
        return item.ndim if item.dtype == bool_ else 1
    return int(item is not None and item is not ...)


def _check_fits(item: Advanced, shape: Shape) -> None:
    """An array's indices are checked here, so that a bad one raises at once and spoils nothing."""
    dim, index = item
    if index.dtype == bool_:
        if index.shape != shape[dim : dim + index.ndim]:
            raise IndexOutOfRangeError(
                f"a mask of shape {list(index.shape)} does not match {list(shape)} from "
                f"dimension {dim} on"
            )
    elif isinstance(index, np.ndarray) and index.size:
        size = shape[dim]
        if int(index.min()) < -size or int(index.max()) >= size:
            place = np.argwhere((index < -size) | (index >= size))[0].tolist()
            raise bad_wrapped_index(int(index[tuple(place)]), place, dim, size)
