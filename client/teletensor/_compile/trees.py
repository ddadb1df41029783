"""Arguments and results: tensors and plain values, in tuples, lists, dicts and dataclasses."""

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._autograd.mode import is_enabled
from .._autograd.tape import NoGradRoot
from .._tensor.tensor import Tensor


def signature(value: Any, tensors: list[Tensor]) -> Hashable:
    """All of a value that a trace may depend on. Its tensors are appended to `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return tensor_signature(value)
    kind: Any = type(value)
    if isinstance(value, tuple | list):
        return kind, *[signature(each, tensors) for each in value]
    if isinstance(value, float | np.floating):
        # As numbers, 0.0 equals -0.0, and a NaN equals nothing.
        return kind, repr(value)
    if isinstance(value, Mapping):
        keys = signature(tuple(value), [])
        return kind, keys, *[signature(each, tensors) for each in value.values()]
    if hasattr(kind, "__dataclass_fields__") and (parts := parts_of(value)):
        return kind, signature(parts[0], tensors)
    return kind, value


def tensor_signature(tensor: Tensor) -> Hashable:
    view = tensor._view
    storage, (shape, strides, _) = view.storage, view.layout
    root = tensor._root or storage.root
    gradient: object = root is not None and root.node is not None
    if type(root) is NoGradRoot and is_enabled.get():
        gradient = NoGradRoot
    return view.dtype, shape, strides, storage.device, storage.client_state.session, gradient


def aliasing(tensors: Sequence[Tensor]) -> Hashable:
    """For each tensor, the first that shares its storage, and the first that it is."""
    if len({each._view.storage for each in tensors}) == len(tensors):
        return None
    first: dict[object, int] = {}
    return tuple(
        (first.setdefault(each._view.storage, number), first.setdefault(id(each), number))
        for number, each in enumerate(tensors)
    )


def parts_of(value: Any) -> tuple[list[Any], Callable[..., Any]] | None:
    """A container's items, and a function that makes one like it of others. Else None."""
    kind = type(value)
    if isinstance(value, tuple | list):
        return [*value], kind if hasattr(kind, "_fields") else lambda *items: kind(items)
    if isinstance(value, Mapping):
        empty = copy.copy(value) if isinstance(value, dict) else {}
        empty.clear()
        return [*value.values()], functools.partial(_filled, empty, operator.setitem, [*value])
    if _is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(value)]
        empty = _filled(value, object.__setattr__, names, *[None] * len(names))
        make = functools.partial(_filled, empty, object.__setattr__, names)
        return [getattr(value, name) for name in names], make
    return None


def _is_dataclass(kind: type) -> bool:
    """One that compares by identity is a value like any other object."""
    return dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__


def _filled(empty: Any, assign: Callable[..., None], keys: list[Any], *items: Any) -> Any:
    container = copy.copy(empty)
    for key, item in zip(keys, items, strict=True):
        assign(container, key, item)
    return container


def mapped(function: Callable[[Tensor], Any], value: Any) -> Any:
    """The value, with the function's result in place of each tensor."""
    if isinstance(value, Tensor):
        return function(value)
    if (parts := parts_of(value)) is None:
        return value
    items, make = parts
    return make(*[mapped(function, each) for each in items])
