"""A zip of an ONNX file with its external data. It is read in place: nothing is extracted."""

import contextlib
import copy
import posixpath
import re
import stat
import struct
import sys
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from teletensor.spec.errors import Error, TooLargeError

from .formats import LFS_POINTER, PYTORCH_FILE, is_lfs_pointer
from .refusals import invalid, quoted

_CHUNK_BYTES = 2**22
# The fixed part of an entry's own header, which ends in the lengths of its name and its extras.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ENCRYPTED_FLAG = 1
_MOST_LISTED = 4


def inside_path(path: str, what: str, folder: str = "") -> str:
    """The path from the root of the upload, in one spelling whichever system wrote it."""
    plain = unicodedata.normalize("NFC", path.replace("\\", "/"))
    joined = posixpath.normpath(posixpath.join(folder, plain))
    if re.match(r"/|[A-Za-z]:", plain) or joined.split("/")[0] == "..":
        raise invalid(f"{what} {quoted(path)} points outside the upload")
    return joined


class Archive:
    def __init__(self, file: BinaryIO, mapped: memoryview, most_bytes: int) -> None:
        """`mapped` has the bytes of `file`."""
        self._mapped, self._most_bytes = mapped, most_bytes
        with _zip_errors():
            try:
                # macOS writes names in UTF-8 without the flag that says so.
                self._zip = zipfile.ZipFile(file, metadata_encoding="utf-8")
            except UnicodeDecodeError:
                self._zip = zipfile.ZipFile(file)
        self._entries: dict[str, zipfile.ZipInfo] = {}
        for entry in self._zip.infolist():
            path = inside_path(entry.filename, "the archive's entry")
            if stat.S_ISLNK(entry.external_attr >> 16):
                raise invalid(
                    f"the archive's entry {quoted(path)} is a symbolic link, "
                    "which may point outside the upload"
                )
            if entry.filename.endswith(("/", "\\")) or _is_litter(path):
                continue
            if self._entries.setdefault(path, entry) is not entry:
                raise invalid(f"the archive has two entries named {quoted(path)}")
        self.model_path = self._find_model()
        self._check_size(sum(entry.file_size for entry in self._entries.values()))
        self._unpacked: dict[str, memoryview] = {}
        self._unpacked_bytes = 0

    def read_external(self, location: str) -> memoryview:
        """A tensor's location starts from the folder of the ONNX file."""
        path = inside_path(location, "the external data", posixpath.dirname(self.model_path))
        if path not in self._unpacked:
            if path not in self._entries:
                raise invalid(f"its external data {quoted(path)} is missing from the archive")
            self._unpacked[path] = self.read(path)
            if is_lfs_pointer(self._unpacked[path]):
                raise invalid(f"its external data {quoted(path)} is {LFS_POINTER}")
        return self._unpacked[path]

    def read(self, path: str) -> memoryview:
        entry = self._entries[path]
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise invalid(f"the archive's entry {quoted(path)} is encrypted")
        # For the other methods, Python's zipfile cannot bound what one read unpacks.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise invalid(
                f"the archive's entry {quoted(path)} is compressed with another method than deflate"
            )
        with _zip_errors():
            is_stored = entry.compress_type == zipfile.ZIP_STORED
            data = self._in_place(entry) if is_stored else self._inflated(entry)
        self._unpacked_bytes += len(data)
        self._check_size(self._unpacked_bytes)
        return data

    def _find_model(self) -> str:
        found = [path for path in self._entries if path.lower().endswith(".onnx")]
        if len(found) == 1:
            return found[0]
        if found:
            listed = ", ".join(map(quoted, found[:_MOST_LISTED]))
            listed += ", ..." * (len(found) > _MOST_LISTED)
            raise invalid(f"the zip archive has several .onnx files ({listed}); it must have one")
        if any(posixpath.basename(path) == "data.pkl" for path in self._entries):
            raise invalid(f"it is {PYTORCH_FILE}")
        raise invalid("the zip archive has no .onnx file")

    def _in_place(self, entry: zipfile.ZipInfo) -> memoryview:
        # Opening it checks the entry's own header.
        self._zip.open(entry).close()
        lengths = _LOCAL_HEADER.unpack_from(self._mapped, entry.header_offset)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        data = self._mapped[start : start + entry.compress_size]
        if zlib.crc32(data) != entry.CRC:
            raise zipfile.BadZipFile
        return data

    def _inflated(self, entry: zipfile.ZipInfo) -> memoryview:
        # The declared size may be a lie, so the bytes are counted as they come.
        unbounded = copy.copy(entry)
        unbounded.file_size = sys.maxsize
        data = bytearray()
        with self._zip.open(unbounded) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                self._check_size(self._unpacked_bytes + len(data) + len(chunk))
                data += chunk
        return memoryview(data).toreadonly()

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise TooLargeError(
                f"the archive unpacks to more than the {self._most_bytes} bytes "
                "that are left of the disk quota"
            )


def _is_litter(path: str) -> bool:
    """macOS adds a twin of each file, for its attributes. Other litter is never read."""
    parts = path.split("/")
    return "__MACOSX" in parts or parts[-1].startswith("._")


@contextlib.contextmanager
def _zip_errors() -> Iterator[None]:
    damage = zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError
    # An offset that is out of range fails in `seek`, as one of these.
    bad_offsets = OSError, OverflowError, ValueError
    try:
        yield
    except Error:
        raise
    except (*damage, *bad_offsets):
        raise invalid("the zip archive is truncated or damaged") from None
