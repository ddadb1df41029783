"""Private copies of stored files, which are safe to map into memory.

A mapping shows every later write to its file, and reading past a new end kills the process with
SIGBUS. Over NFS, so does a file that another machine has replaced. A snapshot has no name, so
nobody can change it, and the system frees it with its last mapping, even after a crash.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from io import BufferedRandom
from pathlib import Path
from typing import BinaryIO

from teletensor.spec.errors import OutOfMemoryError, OverloadedError

_BYTES_PER_COPY = 2**30


@contextlib.contextmanager
def snapshot(file: BinaryIO) -> Iterator[BufferedRandom]:
    """A copy of a file that was opened by its path. A mapping of it outlasts the context."""
    before = _size_and_time(file)
    try:
        copy = _filled(_unnamed_file(Path(file.name).parent), file)
    except OSError:
        copy = _in_temporary_folder(file)
    with copy:
        if _size_and_time(file) != before:
            raise being_written()
        yield copy


def being_written() -> OverloadedError:
    return OverloadedError("the stored file is being written to; try again")


def _size_and_time(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _unnamed_file(folder: Path) -> BufferedRandom:
    """NFS refuses this, as it should: there, other machines can reach a file that is unlinked."""
    if not hasattr(os, "O_TMPFILE"):
        raise OSError
    return open(os.open(folder, os.O_TMPFILE | os.O_RDWR | os.O_EXCL, 0o600), "r+b")


def _in_temporary_folder(file: BinaryIO) -> BufferedRandom:
    try:
        return _filled(tempfile.TemporaryFile(), file)
    except OSError as error:
        raise OutOfMemoryError(
            "the server could copy the stored file neither within its data folder (--data-dir) "
            f"nor to its temporary folder (TMPDIR): {error.strerror}"
        ) from None


def _filled(copy: BufferedRandom, file: BinaryIO) -> BufferedRandom:
    """`copy`, with the file's bytes, and open at its start. It is closed if that fails."""
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(copy)
        copied = 0
        # XFS and Btrfs share the blocks instead. Between two file systems, this may be refused.
        with contextlib.suppress(OSError, AttributeError):
            descriptors = file.fileno(), copy.fileno()
            while count := os.copy_file_range(*descriptors, _BYTES_PER_COPY, copied, copied):
                copied += count
        file.seek(copied)
        copy.seek(copied)
        shutil.copyfileobj(file, copy)
        copy.flush()
        copy.seek(0)
        on_failure.pop_all()
    return copy
