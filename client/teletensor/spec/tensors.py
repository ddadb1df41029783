"""The tensor object of the wire format: its fields to a checked view, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import base64
from .dtypes import NAMES, Array, DType, bool_, parse_dtype
from .errors import ArgumentError, Error, LayoutError, shown, unknown
from .layout import MAX_COUNT, MAX_RANK, HostView, Layout, Shape, View, check_shape
from .numbers import NumberList, parse_integer

FIELDS = ("dtype", "shape", "strides", "offset", "data")


def parse_tensor(fields: Mapping[str, Any]) -> HostView:
    """A view that lies wholly inside a writable storage. Binary data is used where it lies."""
    for name in fields:
        if name not in FIELDS:
            raise ArgumentError(unknown("tensor field", name, (*FIELDS, "id", "weight")))
    for name in ("dtype", "data"):
        if fields.get(name) is None:
            raise ArgumentError(f"the tensor has no {name!r}")
    dtype, data, has_layout = parse_dtype(fields["dtype"]), fields["data"], gives_layout(fields)
    numbers = NumberList.parse(data) if isinstance(data, list) else None
    if fields.get("shape") is not None:
        shape = parse_shape(fields["shape"])
    elif numbers is not None and not has_layout:
        shape = numbers.shape
    else:
        raise ArgumentError("the tensor has no 'shape', which only plain nested lists may omit")
    if numbers is not None and not has_layout:
        _check_nesting(numbers.shape, shape)
    storage = _binary_elements(data, dtype) if numbers is None else numbers.to_array(dtype)
    if has_layout:
        return View(dtype, parse_layout(shape, fields, storage.size), storage)
    if storage.size != math.prod(shape):
        raise LayoutError(
            f"shape {list(shape)} needs {math.prod(shape)} elements of {NAMES[dtype]} "
            f"but data holds {storage.size}"
        )
    return View(dtype, Layout.row_major(shape), storage)


def gives_layout(fields: object) -> bool:
    """Whether this is a tensor object with `strides` or `offset`."""
    if not isinstance(fields, dict):
        return False
    return fields.get("strides") is not None or fields.get("offset") is not None


def parse_shape(sizes: object) -> Shape:
    shape = parse_counts("shape", sizes)
    check_shape(shape)
    return shape


def parse_layout(shape: Shape, fields: Mapping[str, Any], count: int) -> Layout:
    """The layout that `strides` and `offset` give, in a storage of `count` elements."""
    strides, offset = fields.get("strides"), fields.get("offset")
    offset = 0 if offset is None else _parse_count("offset", offset)
    if strides is None:
        layout = Layout.row_major(shape, offset)
    else:
        layout = Layout(shape, parse_counts("strides", strides), offset)
    layout.check_within(count)
    return layout


def tensor_fields(view: HostView, *, with_layout: bool = False) -> dict[str, Any]:
    """The wire object, with the storage itself as `data`, which comes last."""
    fields: dict[str, Any] = {"dtype": NAMES[view.dtype], "shape": view.shape}
    layout = view.layout
    if with_layout or view.storage.size != layout.numel() or not layout.is_row_major():
        fields["strides"], fields["offset"] = layout.strides, layout.offset
    fields["data"] = view.storage
    return fields


def _binary_elements(data: object, dtype: DType) -> Array:
    if isinstance(data, memoryview | bytes):
        raw = np.frombuffer(data, np.uint8)
        if not raw.flags.writeable:
            raw = raw.copy()
    elif isinstance(data, str | base64.JsonString):
        raw = base64.decode(data)
    else:
        raise ArgumentError(f"data must be base64, binary or a list; got {shown(data)}")
    if raw.size % dtype.itemsize:
        raise LayoutError(
            f"data holds {raw.size} bytes, which is not a whole number of "
            f"{dtype.itemsize}-byte {NAMES[dtype]} elements"
        )
    if dtype is bool_ and raw.max(initial=0) > 1:
        index = int(raw.argmax())
        raise ArgumentError(f"byte {index} of data is {raw[index]}, but a bool is 0 or 1")
    return raw.view(dtype)


def _check_nesting(nesting: Shape, shape: Shape) -> None:
    """Refuse to read a list of rows as rows of another length: it is likely a transpose."""
    nested_sizes = [size for size in nesting if size != 1]
    if len(nested_sizes) > 1 and 0 not in nesting and nested_sizes != [n for n in shape if n != 1]:
        raise LayoutError(f"data is nested as {list(nesting)} but shape is {list(shape)}")


def parse_counts(name: str, values: object) -> Shape:
    if not isinstance(values, list):
        raise ArgumentError(f"{name} must be a list of integers; got {shown(values)}")
    if len(values) > MAX_RANK:
        raise LayoutError(f"a tensor has at most {MAX_RANK} dimensions; {name} has {len(values)}")
    for value in values:
        if type(value) is not int or not -MAX_COUNT <= value <= MAX_COUNT:
            return tuple([_parse_count(name, value) for value in values])
    return tuple(values)


def _parse_count(name: str, value: object) -> int:
    try:
        count = parse_integer(value)
    except Error as error:
        error.prefix(name)
        raise
    if abs(count) > MAX_COUNT:
        raise LayoutError(f"{name}: {shown(count)} overflows; the most is {MAX_COUNT}")
    return count
