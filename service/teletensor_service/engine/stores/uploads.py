"""A file on its way into the data folder, where it appears whole or not at all."""

import contextlib
import errno
import fcntl
import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from teletensor.spec.errors import Error, OutOfMemoryError, ServerError

# No stored file's name starts with a dot.
_PREFIX = ".upload-"


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        message = f"the server cannot use its data folder (--data-dir): {error.strerror}"
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM)
        raise (OutOfMemoryError if is_full else ServerError)(message) from None


def remove_abandoned(folder: Path) -> None:
    """Remove what killed servers left. An upload is locked for as long as its server lives."""
    for path in folder.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()


class Upload:
    def __init__(self, folder: Path, check_size: Callable[[int], None]) -> None:
        self._check_size = check_size
        self.sha256, self.size, self.is_arriving = hashlib.sha256(), 0, True
        with disk_errors():
            folder.mkdir(parents=True, exist_ok=True)
            remove_abandoned(folder)
            while True:
                self.path = folder / f"{_PREFIX}{secrets.token_hex(8)}"
                self.file = self.path.open("x+b")
                fcntl.flock(self.file, fcntl.LOCK_EX)
                # Until it was locked, another server could take it for abandoned.
                if self.path.exists():
                    break
                self.file.close()

    def write(self, chunks: Iterable[bytes]) -> None:
        with disk_errors():
            for chunk in chunks:
                self.size += len(chunk)
                self._check_size(self.size)
                self.sha256.update(chunk)
                self.file.write(chunk)

    def completed(self) -> BinaryIO:
        """The file, with every byte on the disk."""
        self.file.flush()
        os.fsync(self.file.fileno())
        return self.file

    def rename(self, name: str) -> None:
        os.replace(self.path, self.path.with_name(name))
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def close(self) -> None:
        """Remove the file, unless it has been renamed."""
        self.is_arriving = False
        self.path.unlink(missing_ok=True)
        # Closing flushes, which fails again on a full disk.
        with contextlib.suppress(OSError):
            self.file.close()
