"""Closing the sessions of a `multiprocessing` worker, which `atexit` does not reach.

A forked worker ends in `os._exit`, and leaving `with Pool()` sends every worker SIGTERM. Either
way its tensors would count against the owner's quota until their lease ran out.
"""

import _thread
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

# How long SIGTERM may be held up by a server that does not answer.
_GRACE_SECONDS = 3.0

_is_registered = False
_sigterm: "_SigtermHandler | None" = None


def call_at_worker_exit(close: Callable[[], None]) -> None:
    """In a worker, call `close` when it ends or gets SIGTERM. Only the first call registers."""
    global _is_registered, _sigterm
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None:
        return
    # While a spawned worker imports the main module, it has its name but no parent yet.
    is_named = multiprocessing.current_process().name != "MainProcess"
    if not (is_named or multiprocessing.parent_process()):
        return
    # A spawned worker that ends by itself does run `atexit`.
    if not _is_registered and multiprocessing.get_start_method(allow_none=True) != "spawn":
        _is_registered = True
        _add_finalizer(close)
    if _sigterm is None and _SigtermHandler.can_install():
        _sigterm = _SigtermHandler(close)


def _add_finalizer(close: Callable[[], None]) -> None:
    from multiprocessing import util

    def close_after_threads() -> None:
        while running := _other_threads():
            running[0].join()
        close()

    def finalize() -> None:
        # Before Python 3.13, finalizers run first, and threads are asked to end only afterwards.
        if _other_threads():
            threading.Thread(target=close_after_threads, daemon=False).start()
        else:
            close()

    def register(_: object) -> None:
        # The lowest priority goes last, so the program's own finalizers can use their tensors.
        util.Finalize(None, finalize, exitpriority=-sys.maxsize)

    register(None)
    # A fork server's worker clears its finalizers after it has imported the main module.
    util.register_after_fork(close, register)


def _other_threads() -> list[threading.Thread]:
    """The other threads that the process waits for before it exits."""
    own = threading.current_thread(), threading.main_thread()
    return [each for each in threading.enumerate() if not each.daemon and each not in own]


class _SigtermHandler:
    """Closes the sessions, and then ends the process as SIGTERM would have.

    Python runs a handler only between the main thread's bytecodes, so a long or blocked C call
    could make `Pool.terminate` wait forever. A thread therefore hears of the signal too, through
    the wakeup pipe, and ends the process if the handler has not.
    """

    @staticmethod
    def can_install() -> bool:
        """False if the program has a use of its own for SIGTERM or for the wakeup pipe."""
        if os.name != "posix" or threading.current_thread() is not threading.main_thread():
            return False
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            return False
        wakeup_fd = signal.set_wakeup_fd(-1)
        signal.set_wakeup_fd(wakeup_fd)
        return wakeup_fd == -1

    def __init__(self, close: Callable[[], None]) -> None:
        self._close = close
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        threading.Thread(target=self._watch, name="teletensor-sigterm", daemon=True).start()
        signal.set_wakeup_fd(self._writer)
        signal.signal(signal.SIGTERM, self)

    def __call__(self, number: int, frame: Any) -> None:
        if not self._is_installed():
            # The program's own handler is calling its predecessor, and decides when to exit.
            return
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            self._close_in_time()
        finally:
            signal.raise_signal(signal.SIGTERM)

    def uninstall(self) -> None:
        if self._is_installed():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (wakeup_fd := signal.set_wakeup_fd(-1)) != self._writer:
            signal.set_wakeup_fd(wakeup_fd)
        os.close(self._reader)
        os.close(self._writer)

    def _is_installed(self) -> bool:
        return signal.getsignal(signal.SIGTERM) is self

    def _watch(self) -> None:
        while numbers := os.read(self._reader, 64):
            if signal.SIGTERM in numbers and self._is_installed():
                # The handler uninstalls itself as it starts.
                time.sleep(0.2)
                if self._is_installed():
                    try:
                        self._close_in_time()
                    finally:
                        os._exit(128 + signal.SIGTERM)

    def _close_in_time(self) -> None:
        # On a thread of its own, since the interrupted code may hold a lock that closing needs.
        # That may be a lock of `threading` itself, so the thread is started without that module.
        closed = _thread.allocate_lock()
        closed.acquire()

        def close() -> None:
            try:
                self._close()
            finally:
                closed.release()

        try:
            _thread.start_new_thread(close, ())
        except RuntimeError:
            # Python 3.12 starts no thread while it runs `atexit`.
            close()
        closed.acquire(timeout=_GRACE_SECONDS)


def _reset_in_child() -> None:
    """The child has no watching thread, and its signals must not reach its parent's pipe."""
    global _is_registered, _sigterm
    if _sigterm is not None:
        _sigterm.uninstall()
    _is_registered, _sigterm = False, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
