"""Message bodies in JSON and msgpack, without copying tensor data where the encoding allows."""

import json
import math
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from . import base64
from .dtypes import Array
from .errors import ArgumentError, TooLargeError
from .outline import (
    BYTES_PER_ITEM,
    CUT_FROM_BYTES,
    STAND_IN_TYPE,
    Outline,
    outline_json,
    outline_msgpack,
)

Buffer = bytes | memoryview
Message = dict[str, Any]

# Replaces a large array during encoding. It is random and never sent, so no data holds it.
_PLACEHOLDER = os.urandom(16)
_MAX_MSGPACK_BYTES = 2**32 - 1
# The fields that hold lists of tensors, among which is each op's `list_name`.
_TENSOR_LISTS = frozenset({"steps", "fetch", "outputs", "inputs", "tensors", "indices", "operands"})
# How many objects deep a tensor lies at most.
_DEEPEST_TENSOR = 4


class Body(NamedTuple):
    """An HTTP body in pieces, with its total size in bytes."""

    size: int
    chunks: Iterable[Buffer]


class Codec(NamedTuple):
    media_type: str
    # Cuts the large tensor data out of a body and counts the items left, up to the given number.
    outline: Callable[[Buffer, float], Outline]
    # Parses an outline's text, and puts the data that was cut out back in its place.
    parse: Callable[[Buffer, dict[Any, memoryview]], Message]
    # NumPy arrays in the message become binary data, and must not change until it is sent.
    encode: Callable[[Message], Body]

    def decoded_bytes(self, data: dict[Any, memoryview]) -> int:
        """Bytes that an outline's data takes once decoded. msgpack's is used in place."""
        return sum(map(len, data.values())) * 3 // 4 if self is JSON else 0

    def decode(self, body: Buffer) -> Message:
        """Outline and parse a body with no limit on its items, so it must be small or trusted."""
        if len(body) < CUT_FROM_BYTES:
            return self.parse(body, {})
        text, data, _ = self.outline(body, math.inf)
        return self.parse(text, data)


def _outline_json(body: Buffer, max_items: float) -> Outline:
    if json.detect_encoding(bytes(body[:4])).startswith("utf-8"):
        return outline_json(body, max_items)
    items = max(outline_json(body, max_items).items, len(body) // BYTES_PER_ITEM)
    return Outline(body, {}, items)


def _parse_json(text: Buffer, data: dict[Any, memoryview]) -> Message:
    encoding = json.detect_encoding(bytes(text[:4]))
    try:
        if encoding != "utf-8":
            text = str(text, encoding).encode()
        try:
            message = msgspec.json.decode(text)
        except msgspec.DecodeError:
            # This also takes bare NaN and Infinity, and the raw line breaks of `$(base64 file)`.
            message = json.loads(str(text, "utf-8"), strict=False, parse_float=_parse_float)
    except (ValueError, RecursionError) as error:
        looks_binary = len(text) > 0 and 0x80 <= text[0] <= 0x8F
        hint = "; for msgpack, send Content-Type: application/msgpack" if looks_binary else ""
        raise _malformed("JSON", text, error, hint) from None
    if data:
        _restore_data(message, data, _DEEPEST_TENSOR)
    return _require_object(message)


def _parse_float(text: str) -> float | str:
    """A number too large for float64 stays text, so that it is not mistaken for infinity."""
    number = float(text)
    return number if math.isfinite(number) else text


def _restore_data(fields: object, data: dict[Any, memoryview], depth: int) -> None:
    """Replace each placeholder by its data, once only, so that a forged one cannot multiply it."""
    if type(fields) is not dict or not depth:
        return
    for name, value in fields.items():
        if type(value) is dict:
            _restore_data(value, data, depth - 1)
        elif type(value) is list and name in _TENSOR_LISTS:
            for each in value:
                _restore_data(each, data, depth - 1)
        elif type(value) is str and name == "data" and value in data:
            fields[name] = base64.JsonString(data.pop(value))


def _parse_msgpack(text: Buffer, data: dict[Any, memoryview]) -> Message:
    def restore_data(code: int, content: memoryview) -> object:
        if code == STAND_IN_TYPE and bytes(content) in data:
            return data.pop(bytes(content))
        return msgspec.msgpack.Ext(code, bytes(content))

    try:
        message = msgspec.msgpack.decode(text, ext_hook=restore_data if data else None)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _malformed("msgpack", text, error) from None
    return _require_object(message)


def _require_object(message: object) -> Message:
    if not isinstance(message, dict):
        raise ArgumentError("the body must be an object of named arguments", "malformed_request")
    return message


def _malformed(encoding: str, body: Buffer, error: Exception, hint: str = "") -> ArgumentError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    message = f"the body is not {encoding}: {cause if len(body) else 'it is empty'}{hint}"
    return ArgumentError(message, "malformed_request")


def _split(encode: Callable[..., bytes], message: Message) -> tuple[list[bytes], list[memoryview]]:
    """The encoded message, cut open at each large array, and the bytes of those arrays."""
    large: list[memoryview] = []

    def set_aside_if_large(array: Array) -> memoryview | msgspec.Raw:
        data = array.view(np.uint8).data
        if len(data) < CUT_FROM_BYTES:
            return data
        large.append(data)
        return msgspec.Raw(_PLACEHOLDER)

    encoded = encode(message, enc_hook=set_aside_if_large)
    return (encoded.split(_PLACEHOLDER) if large else [encoded]), large


def _encode_json(message: Message) -> Body:
    texts, large = _split(msgspec.json.encode, message)
    if not large:
        return Body(len(texts[0]), texts)

    def chunks() -> Iterator[Buffer]:
        opening = texts[0]
        for data, text in zip(large, texts[1:], strict=True):
            yield opening + b'"'
            yield from base64.encode(data)
            opening = b'"' + text
        yield opening

    data_size = sum(base64.encoded_size(len(data)) + 2 for data in large)
    return Body(sum(map(len, texts)) + data_size, chunks())


def _encode_msgpack(message: Message) -> Body:
    texts, large = _split(msgspec.msgpack.encode, message)
    chunks: list[Buffer] = []
    for text, data in zip(texts, large, strict=False):
        if len(data) > _MAX_MSGPACK_BYTES:
            raise TooLargeError(f"msgpack carries tensors below 4 GiB; got {len(data)} bytes")
        chunks += (text + struct.pack(">BI", 0xC6, len(data)), data)
    if texts[-1]:
        chunks.append(texts[-1])
    return Body(sum(map(len, chunks)), chunks)


JSON = Codec("application/json", _outline_json, _parse_json, _encode_json)
MSGPACK = Codec("application/msgpack", outline_msgpack, _parse_msgpack, _encode_msgpack)
