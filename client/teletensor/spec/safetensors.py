"""The header of a safetensors file. The safetensors library hides the offsets that mmap needs."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from .dtypes import DType, bfloat16, bool_, parse_dtype
from .errors import ArgumentError, DTypeError, Error, TooLargeError, shown
from .layout import Shape, check_shape

_LENGTH_BYTES = 8
_DTYPE_NAMES = {bool_: "BOOL", bfloat16: "BF16"}
# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
# Our lower limit, since parsing a header holds the GIL. It has room for about 100,000 tensors.
MAX_PARSED_HEADER_BYTES = 2**24
# Files that people mistake for weights, by their first bytes.
_OTHER_FORMATS = {
    (b"version ",): "a Git LFS pointer, not the file that it stands for; run `git lfs pull`",
    (b"<!DOCTYP", b"<!doctyp", b"<html"): "a web page; download the file, not the page about it",
    (b"PK\x03\x04",): "a zip archive, as torch.save and numpy.savez write; convert it",
    (b"\x80\x02\x8a\x0a",): "a pickle from torch.save; convert it",
    (b"GGUF",): "a GGUF file; convert it",
    (b"\x93NUMPY",): "a NumPy array file; convert it",
    (b"\x1f\x8b\x08",): "a gzip file; unpack it",
    (
        b'{"',
        b"{\n",
        b"{\r\n",
    ): "JSON, such as the index of a sharded model; use teletensor push",
}


class Entry(NamedTuple):
    dtype: DType
    shape: Shape
    # In bytes, from the start of the file.
    start: int
    end: int


class _Fields(msgspec.Struct):
    dtype: str
    shape: Shape
    data_offsets: tuple[int, int]


def parse_header(read: Callable[[int], bytes], file_bytes: int) -> dict[str, Entry]:
    """The tensors, which cover the rest of the file exactly. `read` starts at its first byte."""
    return parse_header_with_metadata(read, file_bytes)[0]


def parse_header_with_metadata(
    read: Callable[[int], bytes], file_bytes: int
) -> tuple[dict[str, Entry], msgspec.Raw]:
    """The tensors, and the JSON of `__metadata__`."""
    start = read(_LENGTH_BYTES)
    header_bytes = int.from_bytes(start, "little")
    data_start = _LENGTH_BYTES + header_bytes
    if header_bytes > _MAX_HEADER_BYTES or file_bytes < _LENGTH_BYTES:
        for signatures, description in _OTHER_FORMATS.items():
            if start.startswith(signatures):
                raise _invalid(f"it looks like {description}")
        raise _invalid("it does not start with the length of a header")
    if data_start > file_bytes:
        raise _invalid(f"it is truncated, to {file_bytes} bytes, inside its header")
    if header_bytes > MAX_PARSED_HEADER_BYTES:
        raise TooLargeError(
            f"the file's header has {header_bytes} bytes, above the limit of "
            f"{MAX_PARSED_HEADER_BYTES}; split its tensors into several sets"
        )
    try:
        header = msgspec.json.decode(read(header_bytes), type=dict[str, msgspec.Raw])
        metadata = header.pop("__metadata__", msgspec.Raw(b"{}"))
        fields = {name: msgspec.json.decode(raw, type=_Fields) for name, raw in header.items()}
    except (ValueError, RecursionError) as error:
        raise _invalid(f"its header is corrupt: {error}") from None
    entries = {name: _entry(name, each, data_start) for name, each in fields.items()}
    covered = data_start
    for name, entry in sorted(entries.items(), key=lambda item: (item[1].start, item[1].end)):
        if entry.start != covered:
            raise _invalid(f"{shown(name)} does not start where the tensor before it ends")
        covered = entry.end
    if covered != file_bytes:
        state = "truncated" if file_bytes < covered else "too long"
        raise _invalid(f"it is {state}: its header describes {covered} bytes, not {file_bytes}")
    return entries, metadata


def make_header(
    tensors: Mapping[str, tuple[DType, Shape]],
    metadata: Mapping[str, str] | None = None,
    alignment: int = _LENGTH_BYTES,
) -> bytes:
    """The header, with its length in front, of a file whose tensors follow in this order."""
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * dtype.itemsize
        dtype_name = _DTYPE_NAMES.get(dtype) or f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        header[name] = _Fields(dtype_name, shape, (start, end))
    text = msgspec.json.encode(header)
    text += b" " * (-(_LENGTH_BYTES + len(text)) % alignment)
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text


def _entry(name: str, fields: _Fields, data_start: int) -> Entry:
    try:
        dtype = parse_dtype(fields.dtype)
    except Error:
        raise DTypeError(
            f"{shown(name)} has the dtype {shown(fields.dtype)}, which is not supported"
        ) from None
    try:
        check_shape(fields.shape)
    except Error as error:
        raise _invalid(f"{shown(name)}: {error}") from None
    start, end = fields.data_offsets
    needed = math.prod(fields.shape) * dtype.itemsize
    if end - start != needed:
        raise _invalid(f"{shown(name)} needs {needed} bytes but has {shown(end - start)}")
    return Entry(dtype, fields.shape, data_start + start, data_start + end)


def _invalid(cause: str) -> ArgumentError:
    return ArgumentError(f"not a valid safetensors file: {cause}")
