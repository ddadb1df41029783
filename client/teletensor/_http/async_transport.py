"""The async transport for plain HTTP/1.1: a pool of connections on one event loop."""

import asyncio
import weakref
from collections.abc import Iterable

from ..spec.codec import Buffer
from . import keepalive
from .async_connect import open_socket
from .async_protocol import HttpProtocol
from .failures import closed_error
from .framing import NoReplyError, Reply

# As in httpx. Further requests wait their turn, so many tasks cannot use up the file descriptors.
_MAX_CONNECTIONS = 100


class AsyncSocketTransport:
    """Talks to one address. The tasks of one loop may share it."""

    def __init__(self, host: str, port: int) -> None:
        self._address, self._is_closed = (host, port), False
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle = keepalive.IdleConnections[HttpProtocol](_MAX_CONNECTIONS)
        self._connections = weakref.WeakSet[HttpProtocol]()
        self._openings = set[asyncio.Task[HttpProtocol]]()

    async def send(
        self,
        head: bytes,
        body: Iterable[Buffer],
        connect_seconds: float | None,
        read_seconds: float | None,
    ) -> Reply:
        """As the blocking transport's `send`. Cancelling it closes the request's connection."""
        if self._slots.locked():
            async with asyncio.timeout(read_seconds):
                await self._slots.acquire()
        else:
            await self._slots.acquire()
        try:
            connection = self._idle.take()
            while connection is not None and not connection.is_open:
                connection = self._idle.take()
            is_new = connection is None
            while True:
                connection = connection or await self._connect(connect_seconds)
                try:
                    reply = await connection.exchange(head, body, read_seconds)
                except NoReplyError:
                    # The server may close an idle connection just as the request is sent.
                    if is_new:
                        raise
                    connection, is_new = None, True
                else:
                    if connection.is_open:
                        self._idle.put(connection)
                    return reply
        finally:
            self._slots.release()

    async def aclose(self) -> None:
        """Requests that are under way, or waiting for their turn, raise `TransportError`."""
        self._is_closed = True
        for opening in self._openings:
            opening.cancel()
        for connection in list(self._connections):
            connection.close(closed_error())
        # The loop closes the sockets on its next turn.
        await asyncio.sleep(0)

    async def _connect(self, timeout: float | None) -> HttpProtocol:
        if self._is_closed:
            raise closed_error()
        # It is a task, so that `aclose` can end it without cancelling the caller.
        self._openings.add(opening := asyncio.create_task(self._open(timeout)))
        try:
            connection = await opening
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not self._is_closed or (caller is not None and caller.cancelling()):
                raise
        finally:
            self._openings.discard(opening)
        if self._is_closed:
            raise closed_error()
        return connection

    async def _open(self, timeout: float | None) -> HttpProtocol:
        async with asyncio.timeout(timeout):
            opened = await open_socket(*self._address)
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(lambda: HttpProtocol(opened), sock=opened)
        self._connections.add(connection)
        return connection
