"""The stored form of a model: one safetensors file, with the graph as JSON in its metadata.

docs/operate/model-files.md describes the format. Every later release must open version 1, so the
structs here are the format's own, and do not follow changes to `Model`.
"""

import contextlib
import math
import mmap
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import msgspec
import numpy as np

from teletensor.spec.dtypes import NAMES, Array, bool_, parse_dtype
from teletensor.spec.errors import Error, ServerError, TooLargeError, shown
from teletensor.spec.safetensors import (
    MAX_PARSED_HEADER_BYTES,
    Entry,
    make_header,
    parse_header_with_metadata,
)

from .model import Branch, Model, ModelOptions, OnnxNode, TensorType

_FORMAT = "teletensor-model"
_FORMAT_VERSION = 1
# A tensor whose size is a multiple of this many bytes starts on such a boundary: a cache line.
_ALIGNMENT = 64
_CHECKED_BYTES = 2**20


class _Escaped(msgspec.Struct, omit_defaults=True):
    """An attribute that JSON has no form for: a tensor's key, or "nan", "inf" or "-inf"."""

    tensor: str | None = None
    float: str = ""


_Scalar = int | float | str | _Escaped


class _Node(msgspec.Struct, omit_defaults=True):
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    name: str = ""
    attributes: dict[str, _Scalar | tuple[_Scalar, ...]] = {}
    branches: "tuple[_Branch, ...]" = ()


class _Branch(msgspec.Struct):
    nodes: list[_Node]
    outputs: tuple[str, ...]


class _TensorType(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None


class _Graph(msgspec.Struct):
    opset: int
    inputs: list[_TensorType]
    outputs: list[_TensorType]
    nodes: list[_Node]
    # The key of each constant's tensor in the file.
    constants: dict[str, str]


class _Options(msgspec.Struct):
    precision: str | None = None
    max_batch: int | None = None


class _Metadata(msgspec.Struct):
    """The safetensors format allows only strings here."""

    format: str
    format_version: str
    version: str
    options: str
    graph: str
    graph_crc32: str
    # A file without it is not checked.
    tensors_crc32: str = ""


def write_model(model: Model, file: BinaryIO, most_bytes: int | None = None) -> None:
    """Write to an empty file. If that would take more than `most_bytes`, nothing is written."""
    tensors: dict[str, Array] = {}
    constants = {name: _add_tensor(array, tensors) for name, array in model.constants.items()}
    inputs, outputs = (
        [_TensorType(each.name, NAMES[each.dtype], each.shape) for each in types]
        for types in (model.inputs, model.outputs)
    )
    nodes = _stored_nodes(model.nodes, tensors)
    graph = msgspec.json.encode(_Graph(model.opset, inputs, outputs, nodes, constants))
    options = msgspec.json.encode(_Options(model.options.precision, model.options.max_batch))
    # The format allows no padding between tensors, so only their order can align them.
    order = sorted(tensors, key=lambda key: -math.gcd(tensors[key].nbytes, _ALIGNMENT))
    checksums = _crc([graph]), _crc(_bytes_of(tensors[key]) for key in order)
    metadata = _Metadata(
        _FORMAT, str(_FORMAT_VERSION), model.version, options.decode(), graph.decode(), *checksums
    )
    layouts = {key: (tensors[key].dtype, tensors[key].shape) for key in order}
    header = make_header(layouts, msgspec.structs.asdict(metadata), _ALIGNMENT)
    if len(header) > MAX_PARSED_HEADER_BYTES:
        raise TooLargeError(
            f"the model's graph takes {len(header)} bytes without its tensors, "
            f"above the limit of {MAX_PARSED_HEADER_BYTES}"
        )
    size = len(header) + sum(array.nbytes for array in tensors.values())
    if most_bytes is not None and size > most_bytes:
        raise TooLargeError(
            f"the stored model would take {size} bytes, and {most_bytes} are left of the disk quota"
        )
    file.write(header)
    for key in order:
        file.write(_bytes_of(tensors[key]))
    file.flush()


def read_description(file: BinaryIO) -> Model:
    """The model without its nodes and constants. Only the header is read."""
    return _read_header(file)[0]


def read_model(file: BinaryIO) -> Model:
    """The constants lie in a mapping of the file, which lasts after the file is closed."""
    model, graph, entries, checksum = _read_header(file)
    # Reading, unlike going through the mapping, adds no pages to the process.
    if checksum and checksum != _crc(iter(lambda: file.read(_CHECKED_BYTES), b"")):
        raise _damaged("its tensors do not match their checksum")
    mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    with _reading_metadata():
        tensors = {
            key: mapped[start:end].view(dtype).reshape(shape)
            for key, (dtype, shape, start, end) in entries.items()
        }
        bools = (array.view(np.uint8) for array in tensors.values() if array.dtype == bool_)
        if any(array.max(initial=0) > 1 for array in bools):
            raise _damaged("it holds a bool that is not 0 or 1")
        constants = {name: tensors[key] for name, key in graph.constants.items()}
        return model._replace(nodes=_loaded_nodes(graph.nodes, tensors), constants=constants)


def _read_header(file: BinaryIO) -> tuple[Model, _Graph, dict[str, Entry], str]:
    """The description, the graph, and the tensors' places and checksum. The tensors come next."""
    file.seek(0)
    try:
        entries, raw = parse_header_with_metadata(file.read, os.fstat(file.fileno()).st_size)
    except Error as error:
        raise _damaged(f"it is {error}") from None
    with _reading_metadata():
        metadata = _parse_metadata(raw)
        graph = msgspec.json.decode(metadata.graph, type=_Graph)
        options = msgspec.json.decode(metadata.options, type=_Options)
        inputs, outputs = (
            [TensorType(each.name, parse_dtype(each.dtype), each.shape) for each in types]
            for types in (graph.inputs, graph.outputs)
        )
    chosen = ModelOptions(options.precision, options.max_batch)
    model = Model(metadata.version, graph.opset, inputs, outputs, (), {}, chosen)
    return model, graph, entries, metadata.tensors_crc32


@contextlib.contextmanager
def _reading_metadata() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise _damaged(f"it lacks the tensor {shown(error.args[0])}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(f"its metadata is corrupt: {error}") from None


def _parse_metadata(raw: msgspec.Raw) -> _Metadata:
    # A later version may have other fields, so these two are looked at first.
    fields = msgspec.json.decode(raw, type=dict[str, str])
    if fields.get("format") != _FORMAT:
        raise _damaged("it is a safetensors file that holds no model")
    if (version := int(fields.get("format_version", ""))) != _FORMAT_VERSION:
        raise ServerError(
            f"the model is stored in format version {shown(version)}, and this server reads only "
            f"version {_FORMAT_VERSION}; upgrade the server, or push the model again"
        )
    metadata = msgspec.convert(fields, _Metadata)
    if _crc([metadata.graph.encode()]) != metadata.graph_crc32:
        raise _damaged("its graph does not match its checksum")
    return metadata


def _crc(chunks: Iterable[bytes | memoryview]) -> str:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _bytes_of(tensor: Array) -> memoryview:
    return tensor.ravel().view(np.uint8).data


def _add_tensor(array: Array, tensors: dict[str, Array]) -> str:
    """Keys are numbers, since a model may give its tensor any name, even `__metadata__`."""
    key = str(len(tensors))
    tensors[key] = array
    return key


def _stored_nodes(nodes: Sequence[OnnxNode], tensors: dict[str, Array]) -> list[_Node]:
    stored = []
    for node in nodes:
        attributes = {name: _escape(value, tensors) for name, value in node.attributes.items()}
        branches = tuple(_Branch(_stored_nodes(b.nodes, tensors), b.outputs) for b in node.branches)
        stored.append(
            _Node(node.op_type, node.inputs, node.outputs, node.name, attributes, branches)
        )
    return stored


def _loaded_nodes(nodes: list[_Node], tensors: dict[str, Array]) -> list[OnnxNode]:
    loaded = []
    for node in nodes:
        attributes = {name: _unescape(value, tensors) for name, value in node.attributes.items()}
        branches = tuple(Branch(_loaded_nodes(b.nodes, tensors), b.outputs) for b in node.branches)
        loaded.append(
            OnnxNode(node.op_type, node.name, node.inputs, node.outputs, attributes, branches)
        )
    return loaded


def _escape(value: Any, tensors: dict[str, Array]) -> Any:
    if isinstance(value, tuple):
        return tuple(_escape(each, tensors) for each in value)
    if isinstance(value, np.ndarray):
        return _Escaped(tensor=_add_tensor(value, tensors))
    if isinstance(value, float) and not math.isfinite(value):
        return _Escaped(float=str(value))
    return value


def _unescape(value: Any, tensors: dict[str, Array]) -> Any:
    if isinstance(value, tuple):
        return tuple(_unescape(each, tensors) for each in value)
    if isinstance(value, _Escaped):
        return float(value.float) if value.tensor is None else tensors[value.tensor]
    return value


def _damaged(cause: str) -> ServerError:
    return ServerError(f"the stored model is damaged, so push it again: {cause}")
