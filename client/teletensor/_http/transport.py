"""The blocking transport for plain HTTP/1.1: pooled sockets, and no copies of large bodies.

httpx costs several times a small op's whole round trip, and copies a large body repeatedly.
"""

import selectors
import socket
from collections.abc import Iterable
from typing import NamedTuple

from ..spec.codec import Buffer
from . import keepalive
from .framing import JOINED_BYTES, NoReplyError, Reply, new_scratch, read_reply, request_pieces

_MAX_IDLE_SOCKETS = 32
# poll needs no file descriptor of its own, but Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class _Connection(NamedTuple):
    socket: socket.socket
    scratch: memoryview

    def close(self) -> None:
        self.socket.close()


class SocketTransport:
    """Talks to one address. Threads may share it: a socket serves one request at a time."""

    def __init__(self, host: str, port: int) -> None:
        self._address = host, port
        self._idle = keepalive.IdleConnections[_Connection](_MAX_IDLE_SOCKETS)

    def send(
        self,
        head: bytes,
        body: Iterable[Buffer],
        connect_seconds: float | None,
        read_seconds: float | None,
    ) -> Reply:
        """Send a request, reading `body` again if it has to be resent. Raises OSError."""
        # The server may have closed an idle socket since; then a new one gets the request.
        if (idle := self._idle.take()) is not None:
            try:
                return self._exchange(idle, head, body, read_seconds)
            except NoReplyError:
                pass
        return self._exchange(self._connect(connect_seconds), head, body, read_seconds)

    def close(self) -> None:
        while (idle := self._idle.take()) is not None:
            idle.close()

    def __del__(self) -> None:
        self.close()

    def _connect(self, timeout: float | None) -> _Connection:
        connection = socket.create_connection(self._address, timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        keepalive.enable_keepalive(connection)
        return _Connection(connection, new_scratch())

    def _exchange(
        self, connection: _Connection, head: bytes, body: Iterable[Buffer], timeout: float | None
    ) -> Reply:
        # A socket left in mid-reply, by Ctrl-C too, must never serve another request.
        reusable = False
        try:
            if connection.socket.gettimeout() != timeout:
                connection.socket.settimeout(timeout)
            sent = _send(connection.socket, head, body)
            reply, keeps_alive = _receive(*connection)
            reusable = sent and keeps_alive
        finally:
            if reusable:
                self._idle.put(connection)
            else:
                connection.close()
        return reply


def _send(connection: socket.socket, head: bytes, body: Iterable[Buffer]) -> bool:
    """False if the server replied, or hung up, before the whole request had gone."""
    try:
        for piece in request_pieces(head, body):
            if len(piece) <= JOINED_BYTES:
                connection.sendall(piece)
            elif not _send_unless_answered(connection, memoryview(piece)):
                return False
    except ConnectionError:
        return False
    return True


def _send_unless_answered(connection: socket.socket, rest: memoryview) -> bool:
    """Like `sendall`, but False once a reply arrives, and each write restarts the timeout."""
    with _Selector() as selector:
        selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while rest:
            ready = selector.select(connection.gettimeout())
            if not ready:
                raise TimeoutError
            if ready[0][1] & selectors.EVENT_READ:
                if not connection.recv(16, socket.MSG_PEEK).startswith(b"HTTP/1.1 1"):
                    return False
                # An interim reply, after which the server still wants the body.
                selector.modify(connection, selectors.EVENT_WRITE)
            else:
                rest = rest[connection.send(rest) :]
    return True


def _receive(connection: socket.socket, scratch: memoryview) -> tuple[Reply, bool]:
    reader = read_reply(scratch)
    try:
        count = connection.recv_into(next(reader))
    except ConnectionError:
        count = 0
    try:
        while True:
            count = connection.recv_into(reader.send(count))
    except StopIteration as end:
        outcome: tuple[Reply, bool] = end.value
        return outcome
