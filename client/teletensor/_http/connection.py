"""Requests to one server: choosing the transport, and turning failures into our errors."""

import asyncio
import contextlib
import errno
import functools
import os
import ssl
import sys
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx

from ..spec import VERSION
from ..spec.buffers import take_end_aligned
from ..spec.codec import JSON, MSGPACK, Body, Buffer, Message
from ..spec.errors import ArgumentError, Error, TransportError, from_reply
from . import keepalive
from .address import TrustedCAs, Verify, find_proxy, find_trusted_cas, join, parse_url
from .backoff import Backoff
from .transport import Reply, SocketTransport

Headers = tuple[tuple[bytes, bytes], ...]

_MSGPACK = MSGPACK.media_type.encode()


class Request(NamedTuple):
    method: str
    path: str
    # A message is sent as msgpack. A `Body` must be iterable again, for a retry.
    body: Message | Body | None = None
    headers: Headers = ()
    # Seconds; overrides the connection's timeout.
    timeout: float | None = None
    # Whether it adds to `Stats.requests`.
    is_counted: bool = True


@dataclass
class Stats:
    # Requests sent, apart from those that open a session or renew its lease.
    requests: int = 0


class _Stream(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, chunks: Iterable[Any]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if isinstance(self._chunks, list | tuple):
            for chunk in self._chunks:
                yield chunk
            return
        # Any other iterable may read a file, which must not block the event loop.
        chunks = iter(self._chunks)
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk


class Connection:
    """The base of the blocking and async connections: headers, encoding and errors."""

    # httpx's `trace` hook, which must be async for an async client.
    _trace: Any

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: httpx.Timeout,
        verify: Verify,
        http: httpx.Client | httpx.AsyncClient | None,
    ) -> None:
        self._base = base = parse_url(url)
        # Messages must not show a password.
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        self.stats = Stats()
        self._url_of = functools.lru_cache(256)(functools.partial(join, base))
        self._target_of = functools.lru_cache(256)(lambda path: join(base, path).raw_path)
        self._timeout, self._closed = timeout, False
        self._headers: Headers = ((b"accept", _MSGPACK),)
        if http is None:
            agent = f"teletensor/{VERSION}".encode()
            self._headers += ((b"host", base.netloc), (b"user-agent", agent))
            # A request without this header allows a proxy to use any compression.
            self._headers += ((b"accept-encoding", b"identity"),)
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise ArgumentError("the API key may hold only printable ASCII characters")
            self._headers += ((b"authorization", f"Bearer {api_key}".encode()),)
        # The caller's own httpx client comes with its own proxy and certificates.
        self._proxy = None if http else find_proxy(base)
        self._trusted_cas = (
            TrustedCAs(True, "those of `http`") if http else find_trusted_cas(base, verify)
        )
        self._owns_client, self._pid = http is None, os.getpid()
        self._client: Any = http or self._new_client()

    def _new_client(self) -> Any:
        raise NotImplementedError

    def _new_httpx(self, client: Any, transport: Any) -> Any:
        proxy = self._proxy and self._proxy.url
        # Given a transport, a client does not look for proxies in the environment.
        return client(transport=transport(verify=self._trusted_cas.verify, proxy=proxy))

    def _prepare(self, request: Request) -> tuple[Headers, Iterable[Buffer], httpx.Timeout]:
        if self._closed or getattr(self._client, "is_closed", False):
            raise TransportError("the client is closed")
        if self._pid != os.getpid():
            if not self._owns_client:
                raise TransportError(
                    "your httpx client's connections belong to the parent process; "
                    "after a fork, connect again with a new one"
                )
            # The sockets are the parent's. Dropping our copies leaves its connections open.
            self._client, self._pid = self._new_client(), os.getpid()
        self.stats.requests += request.is_counted
        headers, body = self._headers + request.headers, request.body
        if isinstance(body, dict):
            body, headers = MSGPACK.encode(body), (*headers, (b"content-type", _MSGPACK))
        if request.method in ("POST", "PUT"):
            headers += ((b"content-length", b"%d" % (body.size if body else 0)),)
        timeout = self._timeout if request.timeout is None else httpx.Timeout(request.timeout)
        return headers, body.chunks if body else (), timeout

    def _httpx_request(
        self, request: Request, headers: Headers, chunks: Iterable[Buffer], timeout: httpx.Timeout
    ) -> httpx.Request:
        # `build_request` adds the httpx client's own headers and cookies.
        built = self._client.build_request(
            request.method, self._url_of(request.path), headers=headers, timeout=timeout
        )
        if self._owns_client:
            built.extensions["trace"] = self._trace
        return httpx.Request(
            built.method,
            built.url,
            headers=built.headers,
            stream=_Stream(chunks),
            extensions=built.extensions,
        )

    def _transport_error(self, error: Exception) -> TransportError:
        cause, os_error = str(error) or type(error).__name__, _os_error_behind(error)
        if is_timeout(error):
            cause = "timed out; connect(timeout=...) sets how long to wait"
        elif os_error is not None and os_error.errno == errno.ETIMEDOUT:
            cause = "the connection is dead: the host has stopped answering, or the network is down"
        elif isinstance(os_error, ssl.SSLCertVerificationError):
            cause += (
                f"; it was checked against {self._trusted_cas.source}. To trust a private CA, "
                "give its file as --ca-file, TELETENSOR_CA_FILE or connect(verify=...)"
            )
        elif self._proxy is None and ("refused" in cause or "attempts failed" in cause):
            cause += "; is `teletensor serve` running there?"
        through = f" through the proxy in {self._proxy.source}" if self._proxy else ""
        return TransportError(f"no reply from {self.url}{through}: {cause}")

    def _backoff(self, request: Request) -> Backoff:
        return Backoff(self._timeout.read if request.timeout is None else request.timeout)

    def _decode_reply(self, request: Request, reply: Reply) -> Message:
        status, content_type, content, headers = reply
        try:
            message = (MSGPACK if b"msgpack" in content_type else JSON).decode(content)
        except Error:
            message = None
        if status == 200 and message is not None:
            return message
        if message is not None and isinstance(message.get("code"), str):
            raise from_reply(status, message["code"], str(message.get("error")), message)
        answer = f"{self.url} answered {status}"
        if 300 <= status < 400 and b"location" in headers:
            target = _redirect_target(self._url_of(request.path), headers[b"location"])
            raise TransportError(
                f"{answer}, a redirect to {target!r}. The client follows none, so that the key "
                "goes only where you send it; connect to the server's final URL"
            )
        encoding = headers.get(b"content-encoding", b"identity").decode("latin-1")
        if encoding == "identity":
            answer += f" {bytes(content[:200]).decode(errors='replace')!r}"
            hint = "is that a teletensor server?"
        else:
            answer += f" with Content-Encoding {encoding[:50]!r}"
            hint = "the client cannot read that, so turn the proxy's compression off"
        if status < 400:
            raise TransportError(f"{answer}; {hint}")
        raise from_reply(status, None, answer)


class BlockingConnection(Connection):
    _trace = staticmethod(keepalive.keepalive_trace)

    def _new_client(self) -> SocketTransport | httpx.Client:
        base = self._base
        if base.scheme == "https" or base.userinfo or self._proxy:
            client: httpx.Client = self._new_httpx(httpx.Client, httpx.HTTPTransport)
            return client
        return SocketTransport(base.host, base.port or 80)

    def send(self, request: Request) -> Message:
        reply = self._send_once(request)
        if reply.status != 200:
            backoff = self._backoff(request)
            while (seconds := backoff.pause_after(reply)) is not None:
                time.sleep(seconds)
                reply = self._send_once(request)
        return self._decode_reply(request, reply)

    def _send_once(self, request: Request) -> Reply:
        headers, chunks, timeout = prepared = self._prepare(request)
        try:
            if type(self._client) is SocketTransport:
                target = self._target_of(request.path)
                fields = b"\r\n".join(map(b": ".join, headers))
                head = b"%s %s HTTP/1.1\r\n%s\r\n\r\n" % (request.method.encode(), target, fields)
                reply = self._client.send(head, chunks, timeout.connect, timeout.read)
            else:
                response = self._client.send(self._httpx_request(request, *prepared), stream=True)
                try:
                    reply = _to_reply(response, list(response.iter_bytes()))
                finally:
                    response.close()
        except _network_errors() as error:
            raise self._transport_error(error) from error
        return reply

    def close(self) -> None:
        self._closed = True
        if self._owns_client:
            self._client.close()


class AsyncConnection(Connection):
    _trace = staticmethod(keepalive.async_keepalive_trace)
    _loop: asyncio.AbstractEventLoop | None = None

    def _new_client(self) -> Any:
        return self._new_httpx(httpx.AsyncClient, httpx.AsyncHTTPTransport)

    async def send(self, request: Request) -> Message:
        reply, backoff = await self._send_once(request), self._backoff(request)
        while (seconds := backoff.pause_after(reply)) is not None:
            await asyncio.sleep(seconds)
            reply = await self._send_once(request)
        return self._decode_reply(request, reply)

    async def _send_once(self, request: Request) -> Reply:
        """Shielded from cancellation, which would make httpx lose a pooled connection for good."""
        self._bind_to_running_loop()
        built = self._httpx_request(request, *self._prepare(request))
        self._exchanges.add(exchange := asyncio.create_task(self._exchange(built)))
        exchange.add_done_callback(self._forget)
        try:
            reply = await asyncio.shield(exchange)
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller is not None and caller.cancelling():
                raise
            raise TransportError("the client is closed") from None
        except _network_errors() as error:
            raise self._transport_error(error) from error
        return reply

    async def close(self) -> None:
        self._bind_to_running_loop()
        self._closed = True
        for exchange in self._exchanges:
            exchange.cancel()
        if self._owns_client:
            await self._client.aclose()

    def _bind_to_running_loop(self) -> None:
        """Make a new httpx client if the event loop has changed: sockets belong to one loop."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            if self._loop is not None and self._owns_client:
                self._client = self._new_client()
            self._loop, self._exchanges = loop, set[asyncio.Task[Reply]]()

    async def _exchange(self, request: httpx.Request) -> Reply:
        response = await self._client.send(request, stream=True)
        try:
            return _to_reply(response, [part async for part in response.aiter_bytes()])
        finally:
            await response.aclose()

    def _forget(self, exchange: "asyncio.Task[Reply]") -> None:
        self._exchanges.discard(exchange)
        # asyncio would log an error that nobody has looked at.
        if not exchange.cancelled():
            exchange.exception()


def _network_errors() -> tuple[type[Exception], ...]:
    # httpx lets socksio's own error through when a SOCKS proxy's answer is malformed.
    socksio = sys.modules.get("socksio")
    return OSError, httpx.RequestError, *([socksio.SOCKSError] if socksio else [])


def is_timeout(error: BaseException) -> bool:
    """Whether the caller's `timeout` ran out, as opposed to the kernel giving the peer up."""
    if not isinstance(error, TimeoutError | httpx.TimeoutException):
        return False
    os_error = _os_error_behind(error)
    return os_error is None or os_error.errno != errno.ETIMEDOUT


def _os_error_behind(error: BaseException | None) -> OSError | None:
    """The socket's own error, which httpx wraps several times over."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error


def _redirect_target(url: httpx.URL, location: bytes) -> str:
    """A redirect's URL, without its password or its query, which may hold a sign-in token."""
    text = location.decode(errors="replace")
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        text = str(url.join(text).copy_with(userinfo=b""))
    return text.partition("?")[0][:200]


def _to_reply(response: httpx.Response, parts: list[bytes]) -> Reply:
    content, filled = take_end_aligned(sum(map(len, parts))).data, 0
    for part in parts:
        content[filled : filled + len(part)] = part
        filled += len(part)
    headers = {name.lower(): value for name, value in response.headers.raw}
    if headers.get(b"content-encoding") in (b"gzip", b"deflate"):
        # httpx has already decompressed the parts.
        del headers[b"content-encoding"]
    return Reply(response.status_code, headers.pop(b"content-type", b""), content, headers)
