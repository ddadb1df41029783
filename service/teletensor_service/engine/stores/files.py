"""The data folder: each owner's named files, at DATA/KIND/OWNER/NAME.safetensors.

The folder is the only state, and other servers may share it. They replace a file and never change
it, but an operator may, so what is loaded lies in a snapshot of its file.
"""

import contextlib
import os
import re
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Generic, NamedTuple, TypeVar

from teletensor.spec.errors import NotFoundError, OverloadedError, ServerError, unknown
from teletensor.spec.names import NAME_PATTERN, parse_name

from ..limits import Limits
from .snapshots import being_written
from .uploads import Upload, disk_errors, remove_abandoned

Loaded = TypeVar("Loaded")
# Which file a path leads to, and in which state. Unlike the mtime, `cp -p` cannot set the ctime.
Identity = tuple[int, int, int, int]

# In place of an owner, for the files that all owners share. No owner's name can start with @.
SHARED = "@shared"
_SUFFIX = ".safetensors"
# A file that has not changed for this long is no longer being written to.
_SETTLED_SECONDS, _POLL_SECONDS = 1.0, 0.02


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
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def _is_changing(descriptor: int, opened_as: Identity) -> bool:
    """Whether the file has changed since it was opened, or does so before it has settled."""
    # A file server's clock may be ahead of ours.
    age = max(time.time() - os.stat(descriptor).st_ctime, 0)
    settled_at = time.monotonic() + _SETTLED_SECONDS - age
    while identity_of(descriptor) == opened_as:
        if time.monotonic() >= settled_at:
            return False
        time.sleep(_POLL_SECONDS)
    return True


class DataFolder:
    """It keeps an owner's files of all kinds, and its uploads, within one quota."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self._limits = path, limits
        self._uploads: dict[str, weakref.WeakSet[Upload]] = {}
        self._counting = threading.Lock()
        # Held from the last check of an owner's quota until the file is in place.
        self._placing: dict[str, threading.Lock] = {}

    def why_unwritable(self) -> str | None:
        """It makes no folder, since a server that is sent no file leaves nothing behind."""
        nearest = next(each for each in (self.path, *self.path.parents) if os.path.lexists(each))
        kinds = [self.path / kind.subfolder for kind in (WEIGHT_SETS, MODELS)]
        for folder in {each if os.path.lexists(each) else nearest for each in kinds}:
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                return f"{folder}: {error.strerror}"
        return None

    def most_bytes(self, owner: str) -> int:
        most: int = getattr(self._limits, _quota_of(owner))
        return most

    def sizes(self, kind: FileKind, owner: str) -> dict[str, int]:
        sizes = {}
        for path in sorted((self.path / kind.subfolder / owner).glob(f"*{_SUFFIX}")):
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch(NAME_PATTERN, path.stem):
                    sizes[path.stem] = path.stat().st_size
        return sizes

    def begin(self, kind: FileKind, owner: str, name: str, declared_bytes: int) -> Upload:
        others = self.others_bytes(kind, owner, name)
        self._check_quota(owner, others + declared_bytes)
        uploads = self._uploads.setdefault(owner, weakref.WeakSet())

        def check_size(size: int) -> None:
            self._check_quota(owner, others + size)
            with self._counting:
                arriving = sum(each.size for each in uploads if each.is_arriving)
            # Together they could otherwise fill the disk many times over.
            if arriving > self.most_bytes(owner):
                raise OverloadedError("the owner's other uploads take up its quota; try again")

        upload = Upload(self.path / kind.subfolder / owner, check_size)
        with self._counting:
            uploads.add(upload)
        return upload

    def place(self, kind: FileKind, owner: str, name: str, upload: Upload) -> Identity:
        """Make a completed upload the file of this name."""
        descriptor = upload.file.fileno()
        with self._placing.setdefault(owner, threading.Lock()):
            others = self.others_bytes(kind, owner, name)
            self._check_quota(owner, others + os.stat(descriptor).st_size)
            upload.rename(name + _SUFFIX)
        return identity_of(descriptor)

    def others_bytes(self, kind: FileKind, owner: str, name: str) -> int:
        """What the owner has beside this file. Raises if there is no room for one more."""
        sizes = {each: self.sizes(each, owner) for each in (WEIGHT_SETS, MODELS)}
        sizes[kind].pop(name, None)
        count, what = len(sizes[kind]) + 1, "with this one, the owner"
        self._limits.check("max_weight_sets", count, what, f"{kind.noun}s")
        return sum(sum(each.values()) for each in sizes.values())

    def _check_quota(self, owner: str, size: int) -> None:
        whose = "the shared folder" if owner == SHARED else "in weight sets and models, the owner"
        self._limits.check(_quota_of(owner), size, f"with this file, {whose}")


def _quota_of(owner: str) -> str:
    return "max_shared_bytes" if owner == SHARED else "max_weights_bytes"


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
        # The snapshot of a removed file holds on to its disk space.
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
    def _opened(self, owner: str, name: str) -> Iterator[tuple[BinaryIO, Identity]]:
        """A file that `cp` has only half written looks damaged, but is worth another try."""
        with self._existing(owner, name), open(self._path(owner, name), "rb") as file:
            identity = identity_of(file.fileno())
            try:
                yield file, identity
            except ServerError:
                if _is_changing(file.fileno(), identity):
                    raise being_written() from None
                raise

    @contextlib.contextmanager
    def _existing(self, owner: str, name: str) -> Iterator[None]:
        with disk_errors():
            try:
                yield
            except (FileNotFoundError, NotADirectoryError):
                message = unknown(self._kind.noun, name, self.sizes(owner))
                raise NotFoundError(message, self._kind.unknown_code) from None
