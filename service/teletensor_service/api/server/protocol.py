"""uvicorn's HTTP/1.1 protocol, with our errors, and bounds on what a connection may hold."""

import asyncio
import time
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from teletensor.spec.errors import ArgumentError, Error, RequestTimeoutError, TooLargeError

from ...engine import Limits
from ...engine.scheduling.context import Peer
from ..http.errors import error_body
from ..http.exchange import PEER
from ..observe.record import RECORD

# Longer than proxies keep an idle connection, so that they never reuse one that we have closed.
KEEP_ALIVE_SECONDS = 90

_MAX_HEAD_BYTES = 2**16
_JOINED_BYTES = 2**15
_MAX_PIPELINED = 1024
_PROGRESS_BYTES = 2**20
_TLS_GOODBYE_SECONDS = 2


class _DecliningParser(httptools.HttpRequestParser):
    """Declines `Upgrade`, which Java's HttpClient and `curl --http2` send with a plain request.

    httptools drops the body of such a request, so it is parsed again without that header.
    """

    def __init__(self, protocol: "Protocol") -> None:
        super().__init__(protocol)
        self.set_dangerous_leniencies(lenient_data_after_close=True)
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            protocol, method = self._protocol, self.get_method()
            if method == b"CONNECT":
                raise httptools.HttpParserError("CONNECT is for proxies") from None
            lines = [b"%s %s HTTP/%s" % (method, protocol.url, self.get_http_version().encode())]
            lines += [b"%s: %s" % header for header in protocol.headers if header[0] != b"upgrade"]
            protocol.parser = _DecliningParser(protocol)
            protocol.parser.feed_data(b"\r\n".join([*lines, b"", data[upgrade.args[0] :]]))


class _ReplyWriter:
    """The transport, for one reply. The head waits for the body, so that the client wakes once."""

    __slots__ = ("_head", "_is_past_head", "_transport", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._is_past_head = transport, b"", False
        self.close, self.is_closing = transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            if len(data) <= _JOINED_BYTES:
                self._transport.write(head + data)
            else:
                self._transport.writelines((head, data))
        elif self._is_past_head or data.startswith(STATUS_LINE[100]):
            self._transport.write(data)
        else:
            self._head, self._is_past_head = data, True


class Protocol(HttpToolsProtocol):
    def __init__(self, *args: Any, limits: Limits, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser, self._limits = _DecliningParser(self), limits
        self._is_arriving, self._peer = False, Peer()
        self._requests = self._body_bytes = 0
        # Since the last byte of a body, or the end of a head. The parser keeps all of these.
        self._head_bytes = 0
        # How far the connection had come when that last changed, and when that was.
        self._progress: tuple[int, ...] = ()
        self._progress_at = time.monotonic()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > self._limits.max_connections:
            # Turning the newest away would let idle sockets shut everyone out.
            others: list[Any] = list(self.connections)
            evicted = min(others, key=lambda each: (each._is_served(), each._progress_at))
            self.connections.discard(evicted)
            evicted.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._peer.leave()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES:
            self._refuse(TooLargeError(f"the request's head is above {_MAX_HEAD_BYTES} bytes"))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_arriving, self._requests, self._body_bytes = True, self._requests + 1, 0
        self.scope[PEER] = self._peer  # type: ignore[literal-required]

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise httptools.HttpParserError("too many requests wait for their replies")
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            if self.scope["method"] != "HEAD":
                self.cycle.transport = _ReplyWriter(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head_bytes, self._body_bytes = 0, self._body_bytes + len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_arriving, self._head_bytes = False, 0
        if not self.parser.should_upgrade():
            super().on_message_complete()
            if not self.pipeline:
                # Only a connection that is read shows that its client has left.
                self.flow.resume_reading()

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            # Without uvicorn's timer for an idle connection: `end_if_stalled` sees to that.
            self.flow.resume_reading()

    def send_400_response(self, msg: str) -> None:
        self._refuse(ArgumentError("the request is not valid HTTP/1.1", "malformed_request"))

    def end_if_stalled(self, now: float) -> None:
        """Call it every so often. A timer for each read and write would cost more."""
        unsent = self.transport.get_write_buffer_size()
        progress = self._requests, self._is_arriving, self._body_bytes // _PROGRESS_BYTES, unsent
        is_clients_turn = self._is_arriving and not self.flow.read_paused
        if progress != self._progress or (self._is_served() and not (is_clients_turn or unsent)):
            self._progress, self._progress_at = progress, now
        seconds, most = now - self._progress_at, self._limits.max_send_seconds
        if unsent and seconds > most:
            self.transport.abort()
        elif is_clients_turn and seconds > most:
            self._refuse(
                RequestTimeoutError(
                    f"neither the request's end nor another MiB of it came in {most} s "
                    "(max_send_seconds); the server's flag --max-send-seconds sets it"
                )
            )
        elif seconds > max(KEEP_ALIVE_SECONDS, most):
            self.transport.close()

    def shutdown(self) -> None:
        super().shutdown()
        if self.scheme == "https" and not self._is_served():
            # Closing waits half a minute for the goodbye of a client that is not listening.
            self.loop.call_later(_TLS_GOODBYE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        self._progress = ()
        super().resume_writing()

    def _is_served(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse(self, error: Error) -> None:
        """As JSON, like every other error, unless this request has had its reply."""
        if self.transport.is_closing():
            return
        is_ours = self.cycle is not None and self.cycle.scope is self.scope
        if not (is_ours and self._is_arriving and self.cycle.response_started):
            body = error_body(error)
            self.transport.write(
                b"%scontent-type: application/json\r\ncontent-length: %d\r\n"
                b"connection: close\r\n\r\n%s" % (STATUS_LINE[error.status or 400], len(body), body)
            )
            record: Any = is_ours and self._is_arriving and self.scope.get(RECORD)
            if record:
                record.status, record.code = error.status, error.code
        self.transport.close()
