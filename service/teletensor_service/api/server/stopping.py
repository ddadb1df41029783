"""Stopping the server: it waits for the requests in flight, until it is told to cancel them."""

import asyncio
import os
import signal
import threading

from ...engine.failures import Failure
from ...engine.stores.sessions import CANCELLED
from ..observe.notices import log
from ..service import Service

_CANCELLED = Failure(CANCELLED.code, "the server is stopping, and has cancelled its work")
# For the cancelled requests' replies to leave. Compiling, or a stuck device, may take far longer.
_LAST_SECONDS = 1.0
_MOST_LISTED = 8


class Shutdown:
    def __init__(self, service: Service, seconds: float | None) -> None:
        """`seconds` is how long it may wait. Make it on the event loop."""
        self._service, self._seconds, self._loop = service, seconds, asyncio.get_running_loop()

    def on_signal(self, number: int) -> None:
        """It may be called between any two bytecodes of the event loop."""
        was_stopping, self._service.is_stopping = self._service.is_stopping, True
        if was_stopping and number == signal.SIGINT:
            # A normal exit would wait for the work that is in flight.
            os._exit(1)
        self._loop.call_soon_threadsafe(self._cancel if was_stopping else self._begin)

    def _begin(self) -> None:
        if self._seconds is not None:
            self._loop.call_later(self._seconds, self._cancel)
            # The loop may end sooner, and leave the process waiting for a compiler's thread.
            _exit_after(self._seconds + _LAST_SECONDS)
        if self._service.in_flight:
            limit = "" if self._seconds is None else f" for at most {self._seconds:g} s"
            log(f"Stopping: waiting{limit} for {self._in_flight()}. A second SIGTERM cancels that.")

    def _cancel(self) -> None:
        _exit_after(_LAST_SECONDS)
        if self._service.in_flight:
            log(f"Stopping: cancelling {self._in_flight()}.")
        self._service.sessions.cancel_all(_CANCELLED)

    def _in_flight(self) -> str:
        sessions, count = self._service.sessions, self._service.in_flight
        busy = [
            f"{owner}/{session.handle}: {session.running or 'waiting'}"
            for owner in sessions.defaults
            for session in sessions.of(owner)
            if session.queued
        ]
        listed = ", ".join(busy[:_MOST_LISTED]) + ", ..." * (len(busy) > _MOST_LISTED)
        return f"{count} request{'s' * (count > 1)}" + (f" ({listed})" if busy else "")


def _exit_after(seconds: float) -> None:
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), os._exit, (0,))
    timer.daemon = True
    timer.start()
