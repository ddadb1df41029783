"""Keeping connections: idle ones for reuse, and TCP keepalive to notice a dead host or NAT.

The kernel does the work, so a request pays nothing. A busy server's kernel still answers the
probes, so a long op is left to run, and the probes keep a NAT's entry alive meanwhile.
"""

import contextlib
import socket
import time
from collections import deque
from typing import Any, Generic, Protocol, TypeVar

# An idle connection is not reused after this long, which is also httpx's default.
IDLE_SECONDS = 5.0
PROBE_SECONDS = 10
# This matches how long the server, by default, waits for a client that stops reading a reply.
DEAD_AFTER_SECONDS = 60


class _Closable(Protocol):
    def close(self) -> None: ...


_Connection = TypeVar("_Connection", bound=_Closable)


class IdleConnections(Generic[_Connection]):
    """Connections between requests. Threads may share it: a deque's `pop` is atomic."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Each with the time of its last reply, newest last. The time is the wall clock's, since
        # the monotonic clock stops while a laptop sleeps.
        self._idle: deque[tuple[_Connection, float]] = deque()

    def put(self, connection: _Connection) -> None:
        if len(self._idle) < self._limit:
            self._idle.append((connection, time.time()))
        else:
            connection.close()

    def take(self) -> _Connection | None:
        """The newest one. Any that a NAT may have forgotten by now is closed instead."""
        try:
            while True:
                connection, idle_since = self._idle.pop()
                if 0 <= time.time() - idle_since < IDLE_SECONDS:
                    return connection
                connection.close()
        except IndexError:
            return None


def enable_keepalive(connection: socket.socket) -> None:
    """Reads and writes fail with ETIMEDOUT once the peer is silent for `DEAD_AFTER_SECONDS`."""
    options = {
        "TCP_KEEPIDLE": PROBE_SECONDS,
        # macOS's name for TCP_KEEPIDLE.
        "TCP_KEEPALIVE": PROBE_SECONDS,
        "TCP_KEEPINTVL": PROBE_SECONDS,
        "TCP_KEEPCNT": DEAD_AFTER_SECONDS // PROBE_SECONDS - 1,
        # No probe is sent while data is unacknowledged. On Linux this bounds that wait, in ms.
        "TCP_USER_TIMEOUT": DEAD_AFTER_SECONDS * 1000,
    }
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in options.items():
        # No operating system has all of these options.
        with contextlib.suppress(AttributeError, OSError):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def keepalive_trace(event: str, info: dict[str, Any]) -> None:
    """A `trace` hook that enables keepalive. httpx ignores `socket_options` with a proxy."""
    if event.endswith(".connect_tcp.complete"):
        enable_keepalive(info["return_value"].get_extra_info("socket"))


async def async_keepalive_trace(event: str, info: dict[str, Any]) -> None:
    keepalive_trace(event, info)
