"""The data folder: each owner's named files, at DATA/KIND/OWNER/NAME.safetensors.

The folder is the only state, and other servers may share it. A file is never changed, only
replaced, so a mapping keeps showing the version that it was made from.
"""

import contextlib
import os
import re
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from teletensor.spec.errors import NotFoundError, OverloadedError, unknown
from teletensor.spec.names import NAME_PATTERN, parse_name

from ..limits import Limits
from .uploads import Upload, disk_errors, remove_abandoned

Loaded = TypeVar("Loaded")
# Which file a path leads to. A mapping keeps its inode's number from being used again.
Identity = tuple[int, int, int, int]

_SUFFIX = ".safetensors"


class FileKind(NamedTuple):
    subfolder: str
    noun: str
    # The error code for a name that has no file.
    unknown_code: str


WEIGHT_SETS = FileKind("weights", "weight set", "unknown_weight")
MODELS = FileKind("models", "model", "unknown_model")


def default_data_dir() -> Path:
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(home, "teletensor")


def identity_of(file: str | int) -> Identity:
    """Of a path or a descriptor."""
    status = os.stat(file)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class DataFolder:
    """It keeps an owner's files of all kinds, and its uploads, within one quota."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self._limits = path, limits
        self._uploads: dict[str, weakref.WeakSet[Upload]] = {}
        self._counting = threading.Lock()
        # Held from the last check of an owner's quota until the file is in place.
        self._placing: dict[str, threading.Lock] = {}

    def sizes(self, kind: FileKind, owner: str) -> dict[str, int]:
        sizes = {}
        for path in sorted((self.path / kind.subfolder / owner).glob(f"*{_SUFFIX}")):
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch(NAME_PATTERN, path.stem):
                    sizes[path.stem] = path.stat().st_size
        return sizes

    def begin(self, kind: FileKind, owner: str, name: str, declared_bytes: int) -> Upload:
        others = self.others_bytes(kind, owner, name)
        self._check_quota(others + declared_bytes)
        uploads = self._uploads.setdefault(owner, weakref.WeakSet())

        def check_size(size: int) -> None:
            self._check_quota(others + size)
            with self._counting:
                arriving = sum(each.size for each in uploads if each.is_arriving)
            # Together they could otherwise fill the disk many times over.
            if arriving > self._limits.max_weights_bytes:
                raise OverloadedError("the owner's other uploads take up its quota; try again")

        upload = Upload(self.path / kind.subfolder / owner, check_size)
        with self._counting:
            uploads.add(upload)
        return upload

    def place(self, kind: FileKind, owner: str, name: str, upload: Upload) -> Identity:
        """Make a completed upload the file of this name."""
        descriptor = upload.file.fileno()
        with self._placing.setdefault(owner, threading.Lock()):
            self._check_quota(self.others_bytes(kind, owner, name) + os.stat(descriptor).st_size)
            upload.rename(name + _SUFFIX)
        return identity_of(descriptor)

    def others_bytes(self, kind: FileKind, owner: str, name: str) -> int:
        """What the owner has beside this file. Raises if there is no room for one more."""
        sizes = {each: self.sizes(each, owner) for each in (WEIGHT_SETS, MODELS)}
        sizes[kind].pop(name, None)
        count, what = len(sizes[kind]) + 1, "with this one, the owner"
        self._limits.check("max_weight_sets", count, what, f"{kind.noun}s")
        return sum(sum(each.values()) for each in sizes.values())

    def _check_quota(self, size: int) -> None:
        what = "with this file, in weight sets and models, the owner"
        self._limits.check("max_weights_bytes", size, what)


class FileStore(Generic[Loaded]):
    """The files of one kind, and what has been loaded from them.

    A method may wait for the disk, on any thread, unless it says that it is quick.
    """

    def __init__(self, folder: DataFolder, kind: FileKind) -> None:
        self._folder, self._kind, self._root = folder, kind, folder.path / kind.subfolder
        self._loaded: dict[str, tuple[Identity, Loaded]] = {}

    def tidy_up(self) -> None:
        """After the other servers, which may have been killed in an upload or removed a file."""
        for folder in self._root.glob("*"):
            remove_abandoned(folder)
        # A mapping holds on to the disk space of a removed file.
        for path in list(self._loaded):
            self._if_current(path)

    def sizes(self, owner: str) -> dict[str, int]:
        """The bytes of each file."""
        return self._folder.sizes(self._kind, owner)

    def delete(self, owner: str, name: str) -> None:
        path = self._path(owner, name)
        with self._existing(owner, name):
            os.unlink(path)
        self._loaded.pop(path, None)

    def begin(self, owner: str, name: str, declared_bytes: int) -> Upload:
        """Somewhere to write the file's next version. The caller closes it."""
        return self._folder.begin(self._kind, owner, self._checked(name), declared_bytes)

    def _if_current(self, path: str) -> Loaded | None:
        """What has been loaded from the file that is now at this path. It costs one `stat`."""
        identity, loaded = self._loaded.get(path, (None, None))
        with contextlib.suppress(OSError):
            if identity == identity_of(path):
                return loaded
        self._loaded.pop(path, None)
        return None

    def _checked(self, name: str) -> str:
        return parse_name(f"the name of a {self._kind.noun}", name)

    def _path(self, owner: str, name: str) -> str:
        return f"{self._root}/{owner}/{self._checked(name)}{_SUFFIX}"

    @contextlib.contextmanager
    def _existing(self, owner: str, name: str) -> Iterator[None]:
        with disk_errors():
            try:
                yield
            except (FileNotFoundError, NotADirectoryError):
                message = unknown(self._kind.noun, name, self.sizes(owner))
                raise NotFoundError(message, self._kind.unknown_code) from None
