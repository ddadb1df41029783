"""The files of external data that an ONNX file names, found without the onnx package.

This walks protobuf's wire format, and seeks past the tensors' data. It checks nothing more than it
must: the server does that.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

# For each message of onnx.proto, the fields that can lead to a tensor, by number.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {
        **dict.fromkeys((5, 10), "tensor"),
        **dict.fromkeys((6, 11), "graph"),
        **dict.fromkeys((22, 23), "sparse tensor"),
    },
    "sparse tensor": {1: "tensor", 2: "tensor"},
}
# A tensor's fields, and the value of `data_location` that puts its data in another file.
_EXTERNAL_DATA, _DATA_LOCATION, _EXTERNAL = 13, 14, 1
# The fields of an entry of `external_data`.
_KEY, _VALUE = 1, 2
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
# No file system takes a longer path.
_MAX_TEXT_BYTES = 4096


class _MalformedError(Exception):
    pass


def external_locations(file: BinaryIO) -> set[str] | None:
    """None if the file is not a whole protobuf message with a graph in it."""
    locations: set[str] = set()
    pending, has_graph = [("model", range(file.seek(0, os.SEEK_END)))], False
    try:
        while pending:
            kind, span = pending.pop()
            if kind == "tensor":
                locations.update(_locations_of_tensor(file, span))
                continue
            has_graph |= kind == "graph"
            for number, value in _fields(file, span):
                if number in _CHILDREN[kind] and isinstance(value, range):
                    pending.append((_CHILDREN[kind][number], value))
    except _MalformedError:
        return None
    return locations if has_graph else None


def _locations_of_tensor(file: BinaryIO, span: range) -> list[str]:
    locations, is_external = [], False
    for number, value in _fields(file, span):
        if number == _DATA_LOCATION:
            is_external = value == _EXTERNAL
        elif number == _EXTERNAL_DATA and isinstance(value, range):
            entry = dict(_fields(file, value))
            if _text(file, entry.get(_KEY)) == "location":
                locations.append(_text(file, entry.get(_VALUE)))
    return locations if is_external else []


def _fields(file: BinaryIO, span: range) -> Iterator[tuple[int, int | range]]:
    """Each field's number, and its integer or the positions of its bytes. Floats are skipped."""
    position = span.start
    while position < span.stop:
        file.seek(position)
        number, wire_type = divmod(_varint(file), 8)
        if number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_BYTES):
            raise _MalformedError
        value = _FIXED_BYTES.get(wire_type) or _varint(file)
        start = file.tell()
        position = start if wire_type == _VARINT else start + value
        if position > span.stop:
            raise _MalformedError
        if wire_type not in _FIXED_BYTES:
            yield number, value if wire_type == _VARINT else range(start, position)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _MalformedError


def _text(file: BinaryIO, span: int | range | None) -> str:
    if not isinstance(span, range):
        return ""
    file.seek(span.start)
    return file.read(min(len(span), _MAX_TEXT_BYTES)).decode(errors="replace")
