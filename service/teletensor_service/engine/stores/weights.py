"""Weight sets: the safetensors files at DATA/weights/OWNER/SET.safetensors, mapped into memory.

The folder is the only state, and other servers may share it. A file is never changed, only
replaced, so a mapping keeps showing the version that it was made from.
"""

import contextlib
import hashlib
import mmap
import os
import re
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from teletensor.spec.dtypes import bool_
from teletensor.spec.errors import (
    ArgumentError,
    Error,
    NotFoundError,
    OverloadedError,
    ServerError,
    shown,
    unknown,
)
from teletensor.spec.layout import Layout, View
from teletensor.spec.names import NAME_PATTERN, parse_name
from teletensor.spec.safetensors import parse_header

from ..limits import Limits
from ..memory.storage import Weight
from .uploads import Upload, disk_errors, remove_abandoned

_SUFFIX = ".safetensors"
_SCANNED_BYTES = 2**20
# Each takes about 600 bytes. Past this, the oldest sets are read again when they are next used.
_MOST_LOADED_TENSORS = 2**19

# Which file a path leads to. A mapping keeps its inode's number from being used again.
_Identity = tuple[int, int, int, int]


class WeightSet(NamedTuple):
    version: str
    tensors: dict[str, View[Weight]]


def default_data_dir() -> Path:
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(home, "teletensor")


class WeightStore:
    """`if_loaded` is quick. The other methods may wait for the disk, on any thread."""

    def __init__(self, data_dir: Path, limits: Limits) -> None:
        self._root, self._limits = data_dir / "weights", limits
        self._loaded: dict[str, tuple[_Identity, WeightSet]] = {}
        # Held to load or replace an owner's set, so that no file is read again for its version.
        self._changing: dict[str, threading.Lock] = {}
        self._uploads: dict[str, weakref.WeakSet[Upload]] = {}
        self._counting = threading.Lock()
        self.tidy_up()

    def if_loaded(self, owner: str, name: str) -> WeightSet | None:
        return self._if_current(self._path(owner, name))

    def tidy_up(self) -> None:
        """After the other servers, which may have been killed in an upload or removed a set."""
        for folder in self._root.glob("*"):
            remove_abandoned(folder)
        # A mapping holds on to the disk space of a removed file.
        for path in list(self._loaded):
            self._if_current(path)

    def load(self, owner: str, name: str) -> WeightSet:
        """Reads the whole file, for its version, unless this process has seen it before."""
        if loaded := self.if_loaded(owner, name):
            return loaded
        with self._changing.setdefault(owner, threading.Lock()):
            return self.if_loaded(owner, name) or self._read(owner, name)

    def sizes(self, owner: str) -> dict[str, int]:
        """The bytes of each set."""
        sizes = {}
        for path in sorted((self._root / owner).glob(f"*{_SUFFIX}")):
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch(NAME_PATTERN, path.stem):
                    sizes[path.stem] = path.stat().st_size
        return sizes

    def delete(self, owner: str, name: str) -> None:
        path = self._path(owner, name)
        with self._existing(owner, name):
            os.unlink(path)
        self._loaded.pop(path, None)

    def begin(self, owner: str, name: str, declared_bytes: int) -> Upload:
        """Somewhere to write the set's next version, for `finish`. The caller closes it."""
        folder = Path(self._path(owner, name)).parent
        others = self._others_bytes(owner, name)
        self._check_quota(others + declared_bytes)
        uploads = self._uploads.setdefault(owner, weakref.WeakSet())

        def check_size(size: int) -> None:
            self._check_quota(others + size)
            with self._counting:
                arriving = sum(each.size for each in uploads if each.is_arriving)
            # Together they could otherwise fill the disk many times over.
            if arriving > self._limits.max_weights_bytes:
                raise OverloadedError("the owner's other uploads take up its quota; try again")

        upload = Upload(folder, check_size)
        with self._counting:
            uploads.add(upload)
        return upload

    def finish(self, owner: str, name: str, upload: Upload) -> WeightSet:
        """Check the upload, and put it in place."""
        path = self._path(owner, name)
        with disk_errors():
            file = upload.completed()
            loaded = WeightSet(upload.sha256.hexdigest(), _map(file))
            with self._changing.setdefault(owner, threading.Lock()):
                self._check_quota(self._others_bytes(owner, name) + upload.size)
                upload.move_to(path)
                self._remember(path, _identity(os.fstat(file.fileno())), loaded)
        return loaded

    def _if_current(self, path: str) -> WeightSet | None:
        identity, loaded = self._loaded.get(path, (None, None))
        with contextlib.suppress(OSError):
            if identity == _identity(os.stat(path)):
                return loaded
        self._loaded.pop(path, None)
        return None

    def _read(self, owner: str, name: str) -> WeightSet:
        path = self._path(owner, name)
        with self._existing(owner, name), open(path, "rb") as file:
            identity = _identity(os.fstat(file.fileno()))
            try:
                tensors = _map(file)
            except Error as error:
                raise ServerError(
                    f"the stored weight set {name!r} is damaged; push it again. It is {error}"
                ) from None
            file.seek(0)
            loaded = WeightSet(hashlib.file_digest(file, "sha256").hexdigest(), tensors)
        self._remember(path, identity, loaded)
        return loaded

    def _path(self, owner: str, name: str) -> str:
        return f"{self._root}/{owner}/{parse_name('the name of a weight set', name)}{_SUFFIX}"

    @contextlib.contextmanager
    def _existing(self, owner: str, name: str) -> Iterator[None]:
        with disk_errors():
            try:
                yield
            except (FileNotFoundError, NotADirectoryError):
                message = unknown("weight set", name, self.sizes(owner))
                raise NotFoundError(message, "unknown_weight") from None

    def _others_bytes(self, owner: str, name: str) -> int:
        """Raises if there is no room for one more set beside them."""
        sizes = [size for other, size in self.sizes(owner).items() if other != name]
        self._limits.check("max_weight_sets", len(sizes) + 1, "with this one, the owner")
        return sum(sizes)

    def _remember(self, path: str, identity: _Identity, loaded: WeightSet) -> None:
        self._loaded.pop(path, None)
        self._loaded[path] = identity, loaded
        sets = list(self._loaded.items())
        count = sum(len(each.tensors) for _, (_, each) in sets)
        for older, (_, each) in sets[:-1]:
            if count > _MOST_LOADED_TENSORS:
                self._loaded.pop(older, None)
                count -= len(each.tensors)

    def _check_quota(self, size: int) -> None:
        self._limits.check("max_weights_bytes", size, "with this file, the folder of weight sets")


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _map(file: BinaryIO) -> dict[str, View[Weight]]:
    file.seek(0)
    entries = parse_header(file.read, os.fstat(file.fileno()).st_size)
    mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    tensors = {}
    for name, (dtype, shape, start, end) in entries.items():
        if dtype == bool_:
            _check_bools(file, name, start, end)
        tensors[name] = View(dtype, Layout.row_major(shape), Weight(mapped[start:end].view(dtype)))
    return tensors


def _check_bools(file: BinaryIO, name: str, start: int, end: int) -> None:
    file.seek(start)
    for at in range(start, end, _SCANNED_BYTES):
        if file.read(min(_SCANNED_BYTES, end - at)).translate(None, b"\0\1"):
            raise ArgumentError(
                f"not a valid safetensors file: {shown(name)} holds a bool that is not 0 or 1"
            )
