"""From the caller's values to a new storage on the server."""

from typing import Any

from .._arrays import cast, natural_dtype, to_operand
from .._lazy.state import ClientState, RemoteView
from ..spec.dtypes import DType, bool_, float64, is_float
from ..spec.layout import HostView, Layout, View
from ..spec.numbers import NumberList
from ..spec.ops import copy as copy_ops
from .calls import UPLOADED_ABOVE_BYTES, bind, enqueue, upload


def values_as(data: Any, dtype: DType | None) -> HostView:
    """An array or numbers in this dtype, else their own. Listed numbers are never wrapped."""
    operand = to_operand(data)
    if not isinstance(operand, NumberList):
        return operand if dtype is None else cast(operand, dtype)
    dtype = natural_dtype([operand]) if dtype is None else dtype
    if dtype == bool_:
        elements = operand.to_array(float64) != 0
    elif float in operand.kinds and not is_float(dtype):
        elements = operand.truncated().to_array(dtype)
    else:
        elements = operand.to_array(dtype)
    return View(dtype, Layout.row_major(operand.shape), elements)


def store(state: ClientState, view: HostView, device: object) -> RemoteView:
    """The view's logical elements as they are now, in a new row-major storage."""
    fills_its_storage = view.layout.is_row_major() and view.layout.numel() == view.storage.size
    if fills_its_storage and view.storage.nbytes > UPLOADED_ABOVE_BYTES and state.can_block:
        packed = View(view.dtype, Layout.row_major(view.shape), view.storage)
        return upload(state, packed, state.find_device(device))
    return enqueue(bind(copy_ops.copy, {"input": view}), device, state)
