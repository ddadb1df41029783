"""From the body of a push to a `Model`."""

import mmap
import os
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from teletensor.spec.errors import ArgumentError

from ..conversion import ConversionLimits
from ..model import Model, ModelOptions
from . import structure
from .archive import Archive, inside_path
from .formats import other_format
from .graph import model_from_proto
from .refusals import invalid, quoted
from .tensors import ReadFile, no_files

# A zip archive starts with an entry, or, if it has none, with its end.
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
# The tag of `ir_version`, which every writer puts first.
_ONNX_START = b"\x08"
_MOST_PROTOBUF_BYTES = 2**31 - 1


def model_from_upload(
    file: BinaryIO, version: str, options: ModelOptions, limits: ConversionLimits
) -> Model:
    """`file` is an ONNX file, or a zip of one with its external data."""
    if os.fstat(file.fileno()).st_size == 0:
        raise invalid("the file is empty")
    mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    read_file: ReadFile
    if bytes(mapped[:4]) in _ZIP_SIGNATURES:
        archive = Archive(file, mapped, limits.most_bytes)
        proto = _parse(archive.read(archive.model_path), quoted(archive.model_path))
        read_file = archive.read_external
    else:
        proto, read_file = _parse(mapped, "the file"), _no_files
    model = model_from_proto(
        proto,
        version,
        read_file=read_file,
        most_bytes=limits.most_bytes,
        most_nodes=limits.most_nodes,
    )
    if options.max_batch is not None:
        _check_batching(model, proto)
    return model._replace(options=options)


def _no_files(location: str) -> memoryview:
    return no_files(inside_path(location, "the external data"))


def _parse(data: memoryview, what: str) -> onnx.ModelProto:
    if not data:
        raise invalid(f"{what} is empty")
    if kind := other_format(data):
        raise invalid(f"{what} is {kind}")
    if len(data) > _MOST_PROTOBUF_BYTES:
        raise invalid(f"{what} is over 2 GB, which ONNX allows only with external data")
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(data)
    except DecodeError as error:
        # Protobuf tells its reasons apart only in the message.
        if "alloc" in str(error):
            raise MemoryError from None
        if "MaxDepth" in str(error):
            raise structure.too_deep() from None
        is_onnx = data[:1] == _ONNX_START
        cause = "is truncated or damaged" if is_onnx else "does not start as an ONNX file does"
        raise invalid(f"{what} {cause}") from None
    return proto


def _check_batching(model: Model, proto: onnx.ModelProto) -> None:
    """Calls are joined along dimension 0, and one call's rows must not change another's."""
    for kind, tensors in (("input", model.inputs), ("output", model.outputs)):
        for name, _, shape in tensors:
            if shape is not None and (not shape or isinstance(shape[0], int)):
                has = f"a fixed dimension 0, of {shape[0]}" if shape else "no dimension 0"
                raise ArgumentError(f"max_batch cannot be set: the {kind} {quoted(name)} has {has}")
    # The file is searched, since the model may have this operator's body in its place.
    bodies = [proto.graph.node, *(function.node for function in proto.functions)]
    nodes = (node for body in bodies for node in structure.all_nodes(body))
    if any(node.op_type == "DynamicQuantizeLinear" for node in nodes):
        raise ArgumentError(
            "max_batch cannot be set: the model quantizes dynamically, so a row's result "
            "depends on the other rows"
        )
