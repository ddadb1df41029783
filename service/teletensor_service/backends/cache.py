"""Where compiled kernels are kept."""

import contextlib
import contextvars
import fcntl
import functools
import hashlib
import logging
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from . import host

_log = logging.getLogger("teletensor")
# Far longer than any kernel takes. A process that was suspended must not hold the others up.
_LONGEST_WAIT_SECONDS = 120
_POLL_SECONDS = 0.02
_DIGEST_BYTES = hashlib.sha256().digest_size
_may_compile = contextvars.ContextVar("may_compile", default=True)
_may_wait = contextvars.ContextVar("may_wait", default=True)


class NotCached(Exception):
    """The code would have to be compiled."""


def only_cached() -> contextlib.AbstractContextManager[None]:
    """Within it, `load_or_compile` raises `NotCached` where it would compile."""
    return _turned_off(_may_compile)


def without_waiting() -> contextlib.AbstractContextManager[None]:
    """Within it, `load_or_compile` raises `NotCached` where it would wait for another process."""
    return _turned_off(_may_wait)


@contextlib.contextmanager
def _turned_off(permission: contextvars.ContextVar[bool]) -> Iterator[None]:
    token = permission.set(False)
    try:
        yield
    finally:
        permission.reset(token)


def usable_folder(preferred: Path, name: str) -> Path:
    """The folder of this name under `preferred`. It is read even if it cannot be written."""
    folder = preferred / name
    if (writable := writable_folder(folder)) != folder:
        instead = f"kept in {writable}" if writable else "compiled at every start"
        _log.warning("Cannot write to %s (--cache-dir); what it lacks is %s.", preferred, instead)
    return folder


def load_or_compile(folder: Path | None, name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from the folder if it is there. Processes may share the folder."""
    if folder is not None and (code := _read(folder / name)) is not None:
        return code
    if folder is None or (writable := writable_folder(folder)) is None:
        _check_may_compile()
        with host.compiling():
            return make()
    entry = writable / name
    if (code := _read(entry)) is None:
        _check_may_compile()
        with turn_to_compile(entry):
            if (code := _read(entry)) is None:
                with host.compiling():
                    _write(entry, code := make())
    return code


def _check_may_compile() -> None:
    if not _may_compile.get():
        raise NotCached


@functools.cache
def writable_folder(folder: Path) -> Path | None:
    """The folder itself, else one of its name under the temporary folder."""
    for root in _roots(folder.parent):
        with contextlib.suppress(OSError):
            (root / folder.name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root / folder.name).close()
            return root / folder.name
    return None


def _read(entry: Path) -> bytes | None:
    """Each file starts with the digest of the rest, so a damaged one is as good as none."""
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return code if digest == hashlib.sha256(code).digest() else None


def _write(entry: Path, code: bytes) -> None:
    draft = entry.with_name(secrets.token_hex(8))
    try:
        draft.write_bytes(hashlib.sha256(code).digest() + code)
        os.replace(draft, entry)
    except OSError as error:
        _log.warning("cannot keep %s in the cache: %s", entry.name, error)
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def turn_to_compile(entry: Path) -> Iterator[None]:
    """Wait for any process that is compiling this entry, so that we find its result.

    This only saves work: entries are written atomically, so where locks fail we go without.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            # Anyone may delete the cache at any time.
            entry.parent.mkdir(exist_ok=True)
            lock = stack.enter_context(open(f"{entry}.lock", "ab"))
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while not _take(lock.fileno()) and time.monotonic() < deadline:
                if not _may_wait.get():
                    raise NotCached
                time.sleep(_POLL_SECONDS)
        yield


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _roots(preferred: Path) -> Iterator[Path]:
    yield preferred
    try:
        private = Path(tempfile.gettempdir(), f"teletensor-{os.getuid()}")
        private.mkdir(mode=0o700, exist_ok=True)
        status = private.lstat()
    except OSError:
        return
    # The cache holds code that we run, so nobody else may be able to write to it.
    if status.st_uid == os.getuid() and not status.st_mode & 0o077:
        yield private
