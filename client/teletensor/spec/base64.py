"""Base64, in slices that stay in cache and let go of the GIL, and in the forms people send."""

import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
import pybase64

from .buffers import POOL
from .dtypes import Array
from .errors import ArgumentError

_SLICE_CHARS = 2**19
_SLICE_BYTES = _SLICE_CHARS // 4 * 3
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class JsonString(NamedTuple):
    """A string still lying in a JSON body, with its quotes and escapes."""

    quoted: memoryview


def decode(text: str | JsonString) -> Array:
    """The bytes of standard or URL-safe base64, which may be wrapped and may lack its padding."""
    if isinstance(text, JsonString):
        decoded = _decode_standard(text.quoted[1:-1])
        if decoded is not None:
            return decoded
        try:
            text = msgspec.json.decode(text.quoted, type=str)
        except ValueError:
            raise ArgumentError("data is not base64: it is not even valid UTF-8") from None
    plain = text.encode("ascii", "replace").translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    decoded = _decode_standard(memoryview(plain + b"=" * (-len(plain) % 4)))
    if decoded is not None:
        return decoded
    if stray := re.search(r"[^A-Za-z0-9+/_= \t\r\n-]", text):
        cause = f"it has {stray[0]!r} at character {stray.start()}"
    elif b"=" in plain:
        cause = "it goes on after its padding; join the bytes first, then encode them"
    else:
        cause = "its length leaves one character over, so it may be cut short"
    raise ArgumentError(f"data is not base64: {cause}")


def _decode_standard(text: memoryview) -> Array | None:
    if len(text) % 4:
        return None
    decoded = POOL.take(len(text) // 4 * 3 - bytes(text[-2:]).count(b"="))
    filled = 0
    for start in range(0, len(text), _SLICE_CHARS):
        try:
            part = pybase64.b64decode(text[start : start + _SLICE_CHARS], validate=True)
        except binascii.Error:
            return None
        if len(part) != min(_SLICE_BYTES, decoded.size - filled):
            return None
        decoded[filled : filled + len(part)] = np.frombuffer(part, np.uint8)
        filled += len(part)
    return decoded


def encoded_size(size: int) -> int:
    return (size + 2) // 3 * 4


def encode(data: memoryview) -> Iterator[bytes]:
    for start in range(0, len(data), _SLICE_BYTES):
        yield pybase64.b64encode(data[start : start + _SLICE_BYTES])
