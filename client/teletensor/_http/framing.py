"""HTTP/1.1 as bytes, with no I/O: what the blocking and async transports write and read."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import httptools

from ..spec.buffers import take_end_aligned
from ..spec.codec import Buffer

Headers = tuple[tuple[bytes, bytes], ...]

# Chunks up to this size are joined, to save system calls and packets.
JOINED_BYTES = 32 * 1024
_RECEIVE_BYTES = 16 * 1024
_MAX_HEAD_BYTES = 256 * 1024
# The status line and headers of our own server's 200 replies. A match skips the HTTP parser.
_match_usual_head = re.compile(
    rb"HTTP/1\.1 200 OK\r\ndate: [^\r]*\r\n"
    rb"content-type: ([^\r]*)\r\ncontent-length: ([0-9]{1,18})\r\n"
    rb"server-timing: [^\r]*\r\nx-request-id: [^\r]*\r\n\r\n"
).match

_Result = TypeVar("_Result")
# A reader yields a buffer to receive into, and is sent the count of bytes that came: 0 at the end
# of the stream. It raises OSError for a reply that is cut short or malformed.
Reader = Generator[memoryview, int, _Result]


class Reply(NamedTuple):
    status: int
    content_type: bytes
    content: Buffer
    # The other headers, by lower-case name. Our own server's usual reply has none of interest.
    headers: Mapping[bytes, bytes]


class NoReplyError(ConnectionError):
    """The connection ended before the first byte of a reply."""


def head_lines(method: str, target: bytes, headers: Headers) -> bytes:
    """The request line and these headers, without the empty line that ends a head."""
    fields = b"".join(b"%s: %s\r\n" % header for header in headers)
    return b"%s %s HTTP/1.1\r\n%s" % (method.encode(), target, fields)


def request_pieces(head: bytes, body: Iterable[Buffer]) -> Iterator[Buffer]:
    """What to write to the socket: small chunks joined, and large ones without a copy."""
    pending: list[Buffer] = [head]
    for chunk in body:
        if len(chunk) <= JOINED_BYTES:
            pending.append(chunk)
            continue
        if pending:
            yield b"".join(pending)
            pending = []
        yield chunk
    if pending:
        yield b"".join(pending)


def new_scratch() -> memoryview:
    """A connection's buffer for heads and small bodies. No reply keeps a view of it."""
    return memoryview(bytearray(_RECEIVE_BYTES))


def read_reply(scratch: memoryview) -> Reader[tuple[Reply, bool]]:
    """One reply, and whether its connection may carry another request."""
    count = yield scratch
    if not count:
        raise NoReplyError("the server closed the connection without replying")
    received = scratch[:count].tobytes()
    if usual := _match_usual_head(received):
        content: Buffer = received[usual.end() :]
        missing = int(usual[2]) - len(content)
        if missing:
            content = yield from _read_sized_body(content, int(usual[2]))
        return Reply(200, usual[1], content, {}), missing >= 0
    try:
        return (yield from _ReplyParser(scratch).read(received))
    except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
        raise OSError(f"the reply is not HTTP: {error}") from error


def _read_sized_body(received: Buffer, length: int) -> Reader[Buffer]:
    """A body of known length bypasses the parser, straight into its buffer."""
    if len(received) >= length:
        return received[:length]
    try:
        body = take_end_aligned(length).data
    except (MemoryError, ValueError):
        raise OSError(f"there is no memory for a reply of {length} bytes") from None
    body[: len(received)] = received
    rest = body[len(received) :]
    while rest:
        count = yield rest
        if not count:
            raise ConnectionError(f"the reply ended {len(rest)} bytes early")
        rest = rest[count:]
    return body


class _ReplyParser:
    """Reads any reply that is not our own server's usual one, such as an error or a proxy's."""

    def __init__(self, scratch: memoryview) -> None:
        self._scratch = scratch
        self._parts: list[bytes] = []
        self._length: int | None = None
        self._chunked = self._complete = False
        self._content_type = b""
        self._headers: dict[bytes, bytes] = {}

    def read(self, received: bytes) -> Reader[tuple[Reply, bool]]:
        parser, status = httptools.HttpResponseParser(self), 0
        while status < 200:
            self._complete = False
            while (end := received.find(b"\r\n\r\n")) < 0:
                if len(received) > _MAX_HEAD_BYTES or not b"HTTP/".startswith(received[:5]):
                    raise httptools.HttpParserError(f"it starts with {received[:20]!r}")
                received += yield from self._receive()
            parser.feed_data(received[: end + 4])
            received, status = received[end + 4 :], parser.get_status_code()
        keeps_alive = parser.should_keep_alive()
        if self._length is not None:
            keeps_alive &= len(received) <= self._length
            content = yield from _read_sized_body(received, self._length)
        else:
            parser.feed_data(received)
            while not self._complete:
                if self._chunked:
                    parser.feed_data((yield from self._receive()))
                elif count := (yield self._scratch):
                    self._parts.append(self._scratch[:count].tobytes())
                else:
                    break
            content = b"".join(self._parts)
        return Reply(status, self._content_type, content, self._headers), keeps_alive

    def _receive(self) -> Reader[bytes]:
        count = yield self._scratch
        if not count:
            raise ConnectionError("the reply ended early")
        return self._scratch[:count].tobytes()

    # The parser's callbacks.

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length":
            self._length = int(value)
        elif name == b"content-type":
            self._content_type = value
        elif name == b"transfer-encoding":
            self._chunked = True
        else:
            self._headers[name] = value

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        self._complete = True
