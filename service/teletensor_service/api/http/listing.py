"""Tensors in replies, whose data may be wanted as lists of numbers."""

import itertools
import operator
import struct
from collections.abc import Iterable, Iterator

import msgspec

from teletensor.spec.codec import JSON, Message
from teletensor.spec.dtypes import Array
from teletensor.spec.layout import HostView, Shape
from teletensor.spec.numbers import to_list
from teletensor.spec.tensors import tensor_fields

from ...engine.memory.quotas import UNCOUNTED_BYTES
from .exchange import Exchange

_WORK_PER_ITEM = 32
# A float64 as text, in the list's own buffer and again in the reply's.
_BYTES_PER_ITEM = 2 * 25
# Making and encoding lists holds the GIL, so it goes in pieces of this many items.
_ITEMS_PER_PIECE = 2**15


def reserve_lists(exchange: Exchange, shapes: Iterable[Shape]) -> int:
    """The work of listing tensors of these shapes, if they are within the limits.

    The job that reads them waits for this memory, with its own.
    """
    items = sum(map(_items, shapes))
    exchange.limits.check("max_list_items", items, "the reply, as lists,")
    if (size := items * _BYTES_PER_ITEM) > UNCOUNTED_BYTES:
        exchange.context.reservation.request("the reply, as lists", size)
    return items * _WORK_PER_ITEM


def replied_fields(exchange: Exchange, view: HostView, *, with_layout: bool = False) -> Message:
    fields = tensor_fields(view, with_layout=with_layout)
    if exchange.as_lists:
        # Lists nest as the shape does, but a physical buffer stays flat, as does rank 0.
        is_flat = "strides" in fields or not view.shape
        array = view.storage if is_flat else view.storage.reshape(view.shape)
        fields["data"] = encoded_lists(array, as_json=exchange.reply_codec is JSON)
    return fields


def encoded_lists(array: Array, *, as_json: bool) -> msgspec.Raw:
    encoded = bytearray()
    for piece in _json_pieces(array) if as_json else _msgpack_pieces(array):
        encoded += piece
    return msgspec.Raw(memoryview(encoded))


def _items(shape: Shape) -> int:
    """Inner lists are items too."""
    return sum(itertools.accumulate(shape, operator.mul))


def _rows_per_piece(array: Array) -> int:
    """0 if a single row is too much."""
    return _ITEMS_PER_PIECE // (1 + _items(array.shape[1:]))


def _json_pieces(array: Array) -> Iterator[bytes]:
    rows = _rows_per_piece(array)
    yield b"["
    for start in range(0, len(array), rows or 1):
        if start:
            yield b","
        if rows:
            yield msgspec.json.encode(to_list(array[start : start + rows], strict_json=True))[1:-1]
        else:
            yield from _json_pieces(array[start])
    yield b"]"


def _msgpack_pieces(array: Array) -> Iterator[bytes]:
    rows = _rows_per_piece(array)
    yield _list_head(len(array))
    for start in range(0, len(array), rows or 1):
        if rows:
            listed = to_list(array[start : start + rows], strict_json=False)
            yield msgspec.msgpack.encode(listed)[len(_list_head(len(listed))) :]
        else:
            yield from _msgpack_pieces(array[start])


def _list_head(length: int) -> bytes:
    if length < 16:
        return bytes([0x90 + length])
    return struct.pack(">BH", 0xDC, length) if length < 2**16 else struct.pack(">BI", 0xDD, length)
