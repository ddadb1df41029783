"""Loading the files of one kind from the data folder.

Servers replace a file and never change it, but an operator may, so what is loaded lies in a
snapshot of its file.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import BinaryIO, Generic, TypeVar

from teletensor.spec.errors import NotFoundError, ServerError, unknown
from teletensor.spec.names import parse_name

from .data_folder import SUFFIX, DataFolder, FileKind, Identity, identity_of
from .snapshots import being_written
from .uploads import Upload, disk_errors, remove_abandoned

Loaded = TypeVar("Loaded")
# A file that has not changed for this long is no longer being written to.
_SETTLED_SECONDS, _POLL_SECONDS = 1.0, 0.02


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
        return f"{self._root}/{owner}/{self._checked(name)}{SUFFIX}"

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
