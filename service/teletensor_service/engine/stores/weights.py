"""Weight sets: the safetensors files at DATA/weights/OWNER/SET.safetensors, mapped into memory."""

import hashlib
import mmap
import os
import threading
from typing import BinaryIO, NamedTuple

import numpy as np

from teletensor.spec.dtypes import bool_
from teletensor.spec.errors import ArgumentError, Error, ServerError, shown
from teletensor.spec.layout import Layout, View
from teletensor.spec.safetensors import parse_header

from ..memory.storage import Weight
from .data_folder import WEIGHT_SETS, DataFolder, Identity
from .sharing import SharingFileStore
from .snapshots import snapshot
from .uploads import Upload, disk_errors

_SCANNED_BYTES = 2**20
# Each takes about 600 bytes. Past this, the oldest sets are read again when they are next used.
_MOST_LOADED_TENSORS = 2**19


class WeightSet(NamedTuple):
    version: str
    tensors: dict[str, View[Weight]]


class WeightStore(SharingFileStore[WeightSet]):
    def __init__(self, folder: DataFolder) -> None:
        super().__init__(folder, WEIGHT_SETS)
        # Held to load or replace an owner's set, so that no file is read again for its version.
        self._changing: dict[str, threading.Lock] = {}
        self.tidy_up()

    def if_loaded(self, owner: str, name: str) -> WeightSet | None:
        """The owner's set of this name, or else the shared one. It is quick."""
        return self._if_current_for(owner, name)

    def load(self, owner: str, name: str) -> WeightSet:
        """Reads the whole file, for its version, unless this process has seen it before."""
        if loaded := self.if_loaded(owner, name):
            return loaded
        holder = self.holder(owner, name)
        with self._changing.setdefault(holder, threading.Lock()):
            return self.if_loaded(holder, name) or self._read(holder, name)

    def finish(self, owner: str, name: str, upload: Upload) -> WeightSet:
        """Check the upload, and put it in place."""
        path = self._path(owner, name)
        with disk_errors(), snapshot(upload.completed()) as copy:
            loaded = WeightSet(upload.sha256.hexdigest(), _map(copy))
            with self._changing.setdefault(owner, threading.Lock()):
                self._remember(path, self._folder.place(WEIGHT_SETS, owner, name, upload), loaded)
        return loaded

    def _read(self, owner: str, name: str) -> WeightSet:
        with self._opened(owner, name) as (file, identity), snapshot(file) as copy:
            try:
                tensors = _map(copy)
            except Error as error:
                raise ServerError(
                    f"the stored weight set {name!r} is damaged; push it again. It is {error}"
                ) from None
            copy.seek(0)
            loaded = WeightSet(hashlib.file_digest(copy, "sha256").hexdigest(), tensors)
        self._remember(self._path(owner, name), identity, loaded)
        return loaded

    def _remember(self, path: str, identity: Identity, loaded: WeightSet) -> None:
        self._loaded.pop(path, None)
        self._loaded[path] = identity, loaded
        sets = list(self._loaded.items())
        count = sum(len(each.tensors) for _, (_, each) in sets)
        for older, (_, each) in sets[:-1]:
            if count > _MOST_LOADED_TENSORS:
                self._loaded.pop(older, None)
                count -= len(each.tensors)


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
