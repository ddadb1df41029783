"""A socket transport for plain HTTP/1.1: pooled sockets, and no copies of large bodies.

httpx costs several times a small op's whole round trip, and copies a large body repeatedly.
"""

import re
import selectors
import socket
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import httptools

from ..spec.buffers import take_end_aligned
from ..spec.codec import Buffer
from . import keepalive

# Chunks up to this size are joined, to save system calls and packets.
_JOINED_BYTES = 32 * 1024
_RECEIVE_BYTES = 16 * 1024
_MAX_HEAD_BYTES = 256 * 1024
_MAX_IDLE_SOCKETS = 32
# poll needs no file descriptor of its own, but Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# The status line and headers of our own server's 200 replies. A match skips the HTTP parser.
_match_usual_head = re.compile(
    rb"HTTP/1\.1 200 OK\r\ndate: [^\r]*\r\n"
    rb"content-type: ([^\r]*)\r\ncontent-length: ([0-9]{1,18})\r\n"
    rb"server-timing: [^\r]*\r\nx-request-id: [^\r]*\r\n\r\n"
).match


class Reply(NamedTuple):
    status: int
    content_type: bytes
    content: Buffer
    # The other headers, by lower-case name. Our own server's usual reply has none of interest.
    headers: Mapping[bytes, bytes]


class SocketTransport:
    """Talks to one address. Threads may share it: a socket serves one request at a time."""

    def __init__(self, host: str, port: int) -> None:
        self._address = host, port
        # Idle sockets with the time of their last reply, newest last. The time is the wall clock's,
        # since the monotonic clock stops while a laptop sleeps.
        self._idle: deque[tuple[socket.socket, float]] = deque()

    def send(
        self,
        head: bytes,
        body: Iterable[Buffer],
        connect_seconds: float | None,
        read_seconds: float | None,
    ) -> Reply:
        """Send a request, reading `body` again if it has to be resent. Raises OSError."""
        try:
            # The server may have closed an idle socket since; then a new one gets the request.
            if (idle := self._take_idle()) is not None:
                try:
                    return self._exchange(idle, head, body, read_seconds)
                except _NoReplyError:
                    pass
            return self._exchange(self._connect(connect_seconds), head, body, read_seconds)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise OSError(f"the reply is not HTTP: {error}") from error

    def close(self) -> None:
        while (idle := self._take_idle()) is not None:
            idle.close()

    def __del__(self) -> None:
        self.close()

    def _take_idle(self) -> socket.socket | None:
        """The newest idle socket. Any that a NAT may have forgotten by now is closed instead."""
        try:
            while True:
                connection, idle_since = self._idle.pop()
                if 0 <= time.time() - idle_since < keepalive.IDLE_SECONDS:
                    return connection
                connection.close()
        except IndexError:
            return None

    def _connect(self, timeout: float | None) -> socket.socket:
        connection = socket.create_connection(self._address, timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        keepalive.enable_keepalive(connection)
        return connection

    def _exchange(
        self, connection: socket.socket, head: bytes, body: Iterable[Buffer], timeout: float | None
    ) -> Reply:
        # A socket left in mid-reply, by Ctrl-C too, must never serve another request.
        reusable = False
        try:
            if connection.gettimeout() != timeout:
                connection.settimeout(timeout)
            try:
                sent = _send(connection, head, body)
            except ConnectionError:
                # A server that refuses a body may reply, or hang up, before it has all been sent.
                sent = False
            reply = _ReplyReader(connection)
            content = reply.read()
            reusable = sent and reply.keeps_alive and len(self._idle) < _MAX_IDLE_SOCKETS
        finally:
            if reusable:
                self._idle.append((connection, time.time()))
            else:
                connection.close()
        return Reply(reply.status, reply.content_type, content, reply.headers)


class _NoReplyError(ConnectionError):
    """The connection ended before the first byte of a reply."""


def _send(connection: socket.socket, head: bytes, body: Iterable[Buffer]) -> bool:
    """False if the reply came before the whole request had gone."""
    pending: list[Buffer] = [head]
    for chunk in body:
        if len(chunk) <= _JOINED_BYTES:
            pending.append(chunk)
            continue
        connection.sendall(b"".join(pending))
        pending = []
        if not _send_unless_answered(connection, memoryview(chunk)):
            return False
    if pending:
        connection.sendall(b"".join(pending))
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


class _ReplyReader:
    """Reads one reply. A body of known length bypasses the parser, straight into its buffer."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._parts: list[bytes] = []
        self._length: int | None = None
        self._chunked = self._complete = self.keeps_alive = False
        self.status, self.content_type = 0, b""
        self.headers: dict[bytes, bytes] = {}

    def read(self) -> Buffer:
        try:
            received = self._connection.recv(_RECEIVE_BYTES)
        except ConnectionError:
            received = b""
        if not received:
            raise _NoReplyError("the server closed the connection without replying")
        if usual := _match_usual_head(received):
            self.status, self.content_type, self.keeps_alive = 200, usual[1], True
            return self._read_sized_body(received[usual.end() :], int(usual[2]))
        parser = httptools.HttpResponseParser(self)
        while self.status < 200:
            self._complete = False
            while (end := received.find(b"\r\n\r\n")) < 0:
                if len(received) > _MAX_HEAD_BYTES or not b"HTTP/".startswith(received[:5]):
                    raise httptools.HttpParserError(f"it starts with {received[:20]!r}")
                received += self._receive()
            parser.feed_data(received[: end + 4])
            received, self.status = received[end + 4 :], parser.get_status_code()
        self.keeps_alive = parser.should_keep_alive()
        if self._length is not None:
            return self._read_sized_body(received, self._length)
        parser.feed_data(received)
        while not self._complete:
            if self._chunked:
                parser.feed_data(self._receive())
            elif part := self._connection.recv(_RECEIVE_BYTES):
                self._parts.append(part)
            else:
                break
        return b"".join(self._parts)

    def _read_sized_body(self, received: bytes, length: int) -> Buffer:
        if len(received) >= length:
            self.keeps_alive &= len(received) == length
            return received[:length]
        try:
            body = take_end_aligned(length).data
        except (MemoryError, ValueError):
            raise OSError(f"there is no memory for a reply of {length} bytes") from None
        body[: len(received)] = received
        rest = body[len(received) :]
        while rest:
            count = self._connection.recv_into(rest)
            if not count:
                raise ConnectionError(f"the reply ended {len(rest)} bytes early")
            rest = rest[count:]
        return body

    def _receive(self) -> bytes:
        received = self._connection.recv(_RECEIVE_BYTES)
        if not received:
            raise ConnectionError("the reply ended early")
        return received

    # The parser's callbacks.

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length":
            self._length = int(value)
        elif name == b"content-type":
            self.content_type = value
        elif name == b"transfer-encoding":
            self._chunked = True
        else:
            self.headers[name] = value

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        self._complete = True
