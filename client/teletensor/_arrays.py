"""Users' arrays and lists, and their dtypes, as the wire has them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .spec.dtypes import (
    NAMES,
    Array,
    DType,
    bfloat16,
    bool_,
    convert_into,
    parse_dtype,
    uint8,
)
from .spec.errors import ArgumentError, DTypeError, Error, TransportError, shown
from .spec.layout import HostView, Layout, View, as_array
from .spec.numbers import NumberList
from .spec.tensors import FIELDS, parse_tensor

# Any bytes are valid elements of these, which is not so for bool.
_NUMBER_DTYPES = {name: dtype for dtype, name in NAMES.items() if dtype != bool_}


def to_numpy(value: Any) -> Array:
    """A NumPy array over the memory of an array from any library."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ArgumentError("a mask cannot be sent; fill the array first, with .filled(value)")
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        return _from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"cannot read this {type(value).__name__}: {error}") from error


def _from_dlpack(tensor: Any) -> Array:
    if type(tensor).__module__.partition(".")[0] == "torch":
        # PyTorch exports no tensor that records gradients, and NumPy imports no bfloat16.
        tensor = tensor.detach()
        if tensor.is_neg():
            # DLPack would drop this lazy sign. Writing to the copy would not reach the tensor.
            negated = _from_dlpack(tensor.resolve_neg())
            negated.flags.writeable = False
            return negated
        if str(tensor.dtype) == "torch.bfloat16":
            return np.from_dlpack(tensor.view(tensor.new_empty(0).short().dtype)).view(bfloat16)
    elif hasattr(tensor, "__array__") and str(getattr(tensor, "dtype", "")) == "bfloat16":
        return np.asarray(tensor)
    return np.from_dlpack(tensor)


def to_view(array: Array) -> HostView:
    """The array in whichever form is smaller: as it lies in memory, with no copy, or row-major."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = array.dtype
    if dtype not in NAMES:
        raise DTypeError(f"{dtype} is not supported; cast to one of {', '.join(NAMES.values())}")
    size = dtype.itemsize
    if not array.flags.c_contiguous and not any(step % size for step in array.strides):
        strides = tuple(step // size for step in array.strides)
        low, high = Layout(array.shape, strides).span()
        if high - low <= array.size:
            lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in strides)]
            physical = as_strided(lowest.view(uint8), ((high - low) * size,), (1,)).view(dtype)
            return View(dtype, Layout(array.shape, strides, -low), physical)
    return View(dtype, Layout.row_major(array.shape), array.ravel())


def to_operand(value: Any) -> HostView | NumberList:
    """An array keeps its dtype, as does a list of arrays. Plain numbers have none yet."""
    first = value = list(value) if isinstance(value, range) else value
    if not isinstance(value, list | tuple | int | float) and not _is_array(value):
        raise ArgumentError(f"expected an array or a nested list; got {shown(value)}")
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if not _is_array(first) or (isinstance(first, np.generic) and first is not value):
        return NumberList.parse(value)
    if first is not value and _holds_a_gradient(value):
        raise ArgumentError(
            "a list would cut its Tensors off from their gradients; use tt.stack, or detach() them"
        )
    return to_view(to_numpy(value))


def _holds_a_gradient(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_a_gradient, value))
    return getattr(value, "requires_grad", False) is True


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def to_dtype(dtype: Any) -> DType:
    """The dtype that a NumPy dtype or type, a name, or a PyTorch dtype stands for."""
    if isinstance(dtype, np.dtype | type):
        found = np.dtype(dtype).newbyteorder("=")
        if found not in NAMES:
            raise DTypeError(f"{found} is not supported; use one of {', '.join(NAMES.values())}")
        return found
    return parse_dtype(str(dtype))


def cast(view: HostView, dtype: DType) -> HostView:
    """Cast as the op `to_dtype` does. The layout stays, so a broadcast is not laid out."""
    if view.dtype == dtype:
        return view
    converted = np.empty(view.storage.size, dtype)
    convert_into(converted, view.storage)
    return View(dtype, view.layout, converted)


def from_reply(fields: Any) -> Array:
    """A reply's tensor object as a writable, aligned array."""
    if (array := _from_plain_reply(fields)) is not None:
        return array
    try:
        # A newer server may add fields.
        view = parse_tensor({name: fields.get(name) for name in FIELDS})
    except (Error, AttributeError) as error:
        raise TransportError(f"the reply holds no valid tensor: {error}") from error
    array = as_array(view)
    return array if array.flags.aligned else array.copy()


def _from_plain_reply(fields: Any) -> Array | None:
    """A short cut for the usual tensor, whose binary data is row-major. None for any other."""
    try:
        dtype, shape = _NUMBER_DTYPES[fields["dtype"]], tuple(fields["shape"])
        array = np.frombuffer(fields["data"], dtype).reshape(shape)
    except (KeyError, TypeError, ValueError):
        return None
    if len(fields) != 3 or array.shape != shape:
        return None
    return array if array.flags.behaved else array.copy()


def from_replies(listed: Iterable[Any]) -> list[Array]:
    """The arrays share the reply's memory, so a small one is copied, lest it keep that alive."""
    arrays = [from_reply(each) for each in listed]
    half = sum([each.nbytes for each in arrays]) // 2
    return [each if each.nbytes >= half else each.copy() for each in arrays]
