"""What must hold of each of our parsers for any bytes. A check may raise only our own errors."""

import base64 as standard_base64
import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import msgpack
import msgspec
import numpy as np
import safetensors
from safetensors.numpy import save

from teletensor.spec import base64, outline
from teletensor.spec.codec import JSON, MSGPACK, Codec
from teletensor.spec.errors import Error
from teletensor.spec.layout import View, as_array
from teletensor.spec.ops import OPS, Op
from teletensor.spec.safetensors import parse_header
from teletensor_service.api.access.keys import Keys
from teletensor_service.api.http import compression
from teletensor_service.api.routes.v2.arguments import op_arguments
from teletensor_service.api.routes.v2.request import parse_request

from .model_files import SEED_FILES, convert_or_refuse

_OPS = list(OPS.values())
_TENSOR = {"dtype": "float32", "shape": [3], "strides": [-1], "offset": 2}
_MOST_INFLATED_BYTES = 2**12


@contextlib.contextmanager
def miniature() -> Iterator[None]:
    """With these sizes, a few bytes take the paths, and cross the seams, of a large body."""
    pattern = outline._find_long_data.__self__.pattern.replace(b"%d" % outline._LONG_STRING, b"8")
    cutting = {"_LONG_STRING": 8, "_find_long_data": re.compile(pattern).search}
    with (
        mock.patch.multiple(outline, CUT_FROM_BYTES=8, _SLICE_BYTES=64, **cutting),
        mock.patch.multiple(outline, _TOKENS_PER_MATCH=4),
        mock.patch.multiple(base64, _SLICE_CHARS=16, _SLICE_BYTES=12),
        mock.patch.multiple(compression, _INPUT_BYTES=7, _OUTPUT_BYTES=13),
    ):
        outline._token_matchers.cache_clear()
        try:
            yield
        finally:
            outline._token_matchers.cache_clear()


def _ours(parse: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return parse(*arguments)
    except Error:
        return None


def _theirs(parse: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return parse(*arguments, **options)
    except Exception:
        return None


def _outlined(codec: Codec, body: bytes) -> Any:
    text, data, items = codec.outline(memoryview(bytearray(body)), float("inf"))
    message = _ours(codec.parse, text, data)
    assert _count(message) <= items + 1, "the outline counted too few items"
    return message


def _count(value: object) -> int:
    if type(value) is dict or type(value) is list:
        return 1 + sum(map(_count, value.values() if type(value) is dict else value))
    return 1


def _same(ours: Any, theirs: Any) -> bool:
    if type(ours) is base64.JsonString:
        return json.loads(f'"{str(ours.escaped, "utf-8")}"', strict=False) == theirs
    if type(ours) is dict and type(theirs) is dict:
        return len(ours) == len(theirs) and all(map(_same, ours.items(), theirs.items()))
    if type(ours) in (list, tuple) and type(theirs) in (list, tuple):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if type(ours) is str and type(theirs) is float:
        return float(ours) == theirs
    # Data that lies where no tensor can stays cut out.
    if type(ours) is str and re.fullmatch(r"@\d+", ours):
        return type(theirs) is str
    return repr(bytes(ours) if type(ours) is memoryview else ours) == repr(theirs)


def _is_deep(body: bytes, openers: bytes) -> bool:
    """Each parser, and the comparison, has a depth of its own at which it gives up."""
    return len(body) - len(body.translate(None, openers)) > 100


def check_json(body: bytes) -> None:
    if _is_deep(body, b"[{"):
        _ours(JSON.decode, body)
        return
    ours = _outlined(JSON, body)
    theirs = _theirs(lambda: json.loads(body.decode(json.detect_encoding(body)), strict=False))
    if type(theirs) is not dict:
        # What is cut out is checked only when it is used.
        assert ours is None or JSON.outline(body, float("inf")).data
    elif ours is None:
        # A quote within data, which is no base64 anyway, ends the cut early.
        assert b'\\"' in body
    elif b"@" not in body and b"\\u0040" not in body:
        assert _same(ours, theirs)


def check_msgpack(body: bytes) -> None:
    if _is_deep(body, bytes([*range(0x81, 0xA0), *range(0xDC, 0xE0)])):
        _ours(MSGPACK.decode, body)
        return
    ours, extensions = _outlined(MSGPACK, body), []
    # Without extensions and with text for keys, both libraries give the same objects.
    theirs = _theirs(msgpack.unpackb, body, ext_hook=lambda *each: extensions.append(each))
    if type(theirs) is dict and not extensions and "Timestamp" not in repr(theirs):
        has_binary_key = re.search(r"""['"]: """, repr(theirs)) and "b'" in repr(theirs)
        assert _same(ours, theirs) or (ours is None and has_binary_key)
    if ours is not None and bytes([outline.STAND_IN_TYPE]) not in body:
        assert _theirs(msgspec.msgpack.decode, body) is not None


def check_base64(data: bytes) -> None:
    assert b"".join(base64.encode(memoryview(data))) == standard_base64.b64encode(data)
    forms: list[tuple[Any, Any]] = [(data.decode("latin-1"),) * 2]
    if b'"' not in data:
        text = _theirs(json.loads, f'"{data.decode("latin-1")}"', strict=False)
        forms.append((base64.JsonString(memoryview(data)), text))
    for given, text in forms:
        ours = _ours(base64.decode, given)
        theirs = None if text is None else _theirs(_plain_base64, text)
        assert (None if ours is None else ours.tobytes()) == theirs


def _plain_base64(text: str) -> bytes:
    digits = re.fullmatch("([A-Za-z0-9+/_-]*)=*", re.sub("[ \t\r\n]", "", text))[1]
    return standard_base64.urlsafe_b64decode(digits + "=" * (-len(digits) % 4))


def check_binding(data: bytes) -> None:
    """The first two bytes pick the op."""
    codec = JSON if data[2:3] == b"{" else MSGPACK
    if data and (arguments := _ours(codec.decode, data[2:])):
        _check_call(_OPS[int.from_bytes(data[:2]) % len(_OPS)], arguments)


def _check_call(op: Op, arguments: dict[str, Any]) -> None:
    if call := _ours(op.bind, arguments):
        for view in call.arguments.values():
            # NumPy refuses a view that leaves its buffer.
            assert type(view) is not View or as_array(view).shape == view.shape


def check_v2(data: bytes) -> None:
    """The first two bytes pick the op, and a NUL ends the JSON."""
    text, _, binary = data[2:].partition(b"\0")
    if data and (message := _ours(JSON.decode, text)):
        op = _OPS[int.from_bytes(data[:2]) % len(_OPS)]
        request = _ours(parse_request, message, memoryview(binary))
        if request and (arguments := _ours(op_arguments, op, request)) is not None:
            _check_call(op, arguments)


def check_safetensors(data: bytes) -> None:
    """A NUL ends the header, whose length would seldom survive a mutation."""
    header, _, tensors = data.partition(b"\0")
    for file in (data, len(header).to_bytes(8, "little") + header + tensors):
        ours = _ours(parse_header, io.BytesIO(file).read, len(file))
        theirs = _theirs(safetensors.deserialize, file)
        for entry in (ours or {}).values():
            assert 8 <= entry.start <= entry.end <= len(file)
            np.frombuffer(file[entry.start : entry.end], entry.dtype).reshape(entry.shape)
        if ours is not None and theirs is not None:
            found = {name: ([*e.shape], file[e.start : e.end]) for name, e in ours.items()}
            assert found == {name: (each["shape"], bytes(each["data"])) for name, each in theirs}


def check_decompression(data: bytes) -> None:
    for encoding, bits in compression.ENCODINGS.items():
        for body in (data, zlib.compress(data, wbits=bits) * 2):
            ours = _ours(_inflated, body, encoding)
            theirs = _theirs(_inflated_at_once, body, bits)
            assert ours == theirs or (ours is None and len(theirs) > _MOST_INFLATED_BYTES)


def _inflated(body: bytes, encoding: bytes) -> bytes:
    plain = bytearray()
    for chunk in compression.decompress(body, encoding):
        plain.extend(chunk)
        if len(plain) > _MOST_INFLATED_BYTES:
            raise Error("enough")
    return bytes(plain)


def _inflated_at_once(body: bytes, bits: int) -> bytes:
    inflater = zlib.decompressobj(bits)
    plain, rest = inflater.decompress(body), inflater.unused_data
    if not inflater.eof:
        raise EOFError
    return plain + (_inflated_at_once(rest, bits) if rest else b"")


def check_keys(data: bytes) -> None:
    """The last line is the header, and the others are the keys."""
    *lines, header = data.split(b"\n")
    given = [line.decode(errors="surrogateescape") for line in lines]
    if (keys := _ours(Keys, given)) is not None:
        pairs = (each.strip().split(":", 1) for each in given)
        owners = {pair[-1].encode(): pair[0] if len(pair) > 1 else "default" for pair in pairs}
        sent = re.fullmatch(rb"(?is)bearer \s*(.*?)\s*", header)
        assert _ours(keys.owner_of, header) == (sent and owners.get(sent[1]))


def check_model_file(data: bytes) -> None:
    """A model that is not refused defines each name once, before its use, and can be stored."""
    convert_or_refuse(data)


def _with_op(name: str, body: bytes) -> bytes:
    return list(OPS).index(name).to_bytes(2) + body


def _json(message: object) -> bytes:
    return json.dumps(message).encode()


_AS_TEXT = {"input": {**_TENSOR, "data": "AAAAAAAAgD8AAABA"}, "min": -1.5}
_AS_BINARY = {"input": {**_TENSOR, "data": bytes(12)}, "min": -1.5}
_V2_INPUT = {"name": "input", "datatype": "FP32", "shape": [2]}
_V2_BINARY = {
    "inputs": [{**_V2_INPUT, "parameters": {"binary_data_size": 8}}],
    "outputs": [{"name": "output", "parameters": {"binary_data": True}}],
    "parameters": {"dim": "[0]", "binary_data_output": False},
}
_V2_LISTED = {"id": "a", "inputs": [{**_V2_INPUT, "name": "tensors[0]", "data": [1, 2]}]}
_FILE = save({"a": np.ones((1, 2), np.float32), "b": np.zeros(0, bool)}, {"format": "np"})
_HEADER_END = 8 + int.from_bytes(_FILE[:8], "little")

# Each check, with inputs that its parser accepts.
CHECKS: dict[Callable[[bytes], None], list[bytes]] = {
    check_json: [_json(_AS_TEXT), _json({"steps": [{"args": _AS_TEXT}], "fetch": [[1, None]]})],
    check_msgpack: [msgpack.packb(_AS_BINARY), msgpack.packb({"a": [_AS_BINARY, "b" * 40] * 9})],
    check_base64: [b"AAAAAAAAgD8AAABAAABAQA==", rb"AAAA\/AAA\u002BgD8\nAAABAAAB-_A"],
    check_binding: [
        *(_with_op(name, _json(op.example)) for name, op in OPS.items()),
        _with_op("clamp_", _json(_AS_TEXT)),
        _with_op("clamp", msgpack.packb(_AS_BINARY)),
    ],
    check_v2: [_with_op("sum", _json(_V2_BINARY) + bytes(9)), _with_op("cat", _json(_V2_LISTED))],
    check_safetensors: [_FILE, _FILE[8:_HEADER_END] + b"\0" + _FILE[_HEADER_END:]],
    check_model_file: SEED_FILES,
    check_decompression: [gzip.compress(b"abc" * 30, mtime=0), zlib.compress(b"abc" * 30)],
    check_keys: [b"ann:first\nsecond\nBearer first", b"ann:a:b\nbob:c\nbearer  a:b "],
}
