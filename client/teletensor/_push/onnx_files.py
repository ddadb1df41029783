"""The body of a model's push: an ONNX file or a zip as it is, or a zip with external data."""

import contextlib
import io
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..spec.codec import Buffer
from ..spec.errors import ArgumentError
from .external_data import external_locations
from .sources import Source
from .upload import Payload, file_payload

# `ZipInfo` would record the system that runs this, and the version must not depend on that.
_UNIX = 3


def is_model(path: Path) -> bool:
    """Whether the file holds an ONNX model, or is a zip with one."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            return external_locations(file) is not None
        with contextlib.suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            return any(name.endswith(".onnx") for name in zipfile.ZipFile(file).namelist())
    return False


def model_payload(source: Source) -> Payload:
    """A file that is not ONNX goes as it is, and the server says what is wrong with it."""
    path = source.file or source.only_file(".onnx")
    if path is None:
        raise ArgumentError(
            f"found no .onnx file in {source.label}; name one, as in "
            f"{posixpath.join(source.label, 'onnx/model.onnx')}"
        )
    with open(path, "rb") as file:
        locations = None if file.read(2) == b"PK" else external_locations(file)
    if not locations:
        return file_payload(path)
    files = {path.name.removesuffix(".onnx") + ".onnx": file_payload(path)}
    for location in sorted(locations):
        found = source.named_by_file(location, "external data", "invalid_model")
        files.setdefault(posixpath.normpath(location), file_payload(found))
    return Payload(sum(each.estimated_bytes for each in files.values()), lambda: _zipped(files))


class _Pipe(io.RawIOBase):
    """Holds what `zipfile` writes until it is taken. As it cannot seek, each byte is final."""

    def __init__(self) -> None:
        self._written: list[Buffer] = []

    def write(self, data: Any) -> int:
        self._written.append(data)
        return len(data)

    def take(self) -> list[Buffer]:
        taken, self._written = self._written, []
        return taken


def _zipped(files: dict[str, Payload]) -> Iterator[Buffer]:
    """No times, modes or compression, so that the same files always give the same bytes."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, payload in files.items():
            info = zipfile.ZipInfo(name)
            info.create_system, info.file_size = _UNIX, payload.estimated_bytes
            with archive.open(info, "w") as entry:
                for chunk in payload.chunks():
                    entry.write(chunk)
                    yield from pipe.take()
    yield from pipe.take()
