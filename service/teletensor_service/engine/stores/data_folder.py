"""The data folder: each owner's named files, at DATA/KIND/OWNER/NAME.safetensors, and their quotas.

The folder is the only state, and other servers may share it.
"""

import contextlib
import os
import re
import tempfile
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

from teletensor.spec.errors import OverloadedError
from teletensor.spec.names import NAME_PATTERN

from ..limits import Limits
from .uploads import Upload

# Which file a path leads to, and in which state. Unlike the mtime, `cp -p` cannot set the ctime.
Identity = tuple[int, int, int, int]

# In place of an owner, for the files that all owners share. No owner's name can start with @.
SHARED = "@shared"
SUFFIX = ".safetensors"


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
        for path in sorted((self.path / kind.subfolder / owner).glob(f"*{SUFFIX}")):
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
            upload.rename(name + SUFFIX)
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
