"""From the caller's values to a new storage on the server."""

from typing import Any

from .._arrays import cast, to_operand
from .._lazy.state import ClientState, RemoteView
from ..spec.dtypes import DType
from ..spec.layout import HostView, Layout, View
from ..spec.numbers import NumberList, natural_dtype
from ..spec.ops import copy as copy_ops
from .calls import bind, enqueue, is_uploaded, upload


def values_as(data: Any, dtype: DType | None) -> HostView:
    """An array or a list in this dtype, else in its own. A list's numbers never wrap."""
    operand = to_operand(data)
    if not isinstance(operand, NumberList):
        return operand if dtype is None else cast(operand, dtype)
    dtype = natural_dtype([operand]) if dtype is None else dtype
    return View(dtype, Layout.row_major(operand.shape), operand.cast(dtype))


def store(state: ClientState, view: HostView, device: object) -> RemoteView:
    """The view's logical elements as they are now, in a new row-major storage."""
    fills_its_storage = view.layout.is_row_major() and view.layout.numel() == view.storage.size
    if fills_its_storage and is_uploaded(state, view):
        packed = View(view.dtype, Layout.row_major(view.shape), view.storage)
        return upload(state, packed, state.find_device(device))
    return enqueue(bind(copy_ops.copy, {"input": view}), device, state)[0]
