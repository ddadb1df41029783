"""Requests to one server: choosing the transport, and turning failures into our errors."""

import asyncio
import contextlib
import errno
import functools
import os
import ssl
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx

from ..spec import VERSION
from ..spec.codec import JSON, MSGPACK, Body, Message
from ..spec.errors import ArgumentError, Error, TransportError, from_reply
from . import keepalive
from .address import TrustedCAs, Verify, find_proxy, find_trusted_cas, join, parse_url
from .async_transport import AsyncSocketTransport
from .backoff import Backoff
from .failures import closed_error, is_timeout, network_errors, os_error_behind
from .framing import Headers, Reply, head_lines
from .httpx_transport import BodyStream, ShieldedRequests, send_blocking
from .transport import SocketTransport

__all__ = ["AsyncConnection", "BlockingConnection", "Headers", "Request", "Stats", "is_timeout"]

_MSGPACK = MSGPACK.media_type.encode()
_MSGPACK_HEADERS = ((b"content-type", _MSGPACK),)
_NO_BODY = Body(0, ())
_METHODS_WITH_BODY = ("POST", "PUT")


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


class Connection:
    """The base of the blocking and async connections: headers, encoding and errors."""

    # httpx's `trace` hook, which must be async for an async client.
    _trace: Any
    # The classes of our own transport, of httpx's client and of httpx's transport.
    _classes: tuple[Any, Any, Any]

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
        self._head_lines = functools.lru_cache(256)(
            functools.partial(_head_lines, base, self._headers)
        )
        # The caller's own httpx client comes with its own proxy and certificates.
        self._proxy = None if http else find_proxy(base)
        self._trusted_cas = (
            TrustedCAs(True, "those of `http`") if http else find_trusted_cas(base, verify)
        )
        self._owns_client, self._pid = http is None, os.getpid()
        self._uses_httpx = bool(http or self._proxy or base.userinfo or base.scheme == "https")
        self._client: Any = http or self._new_client()

    def _new_client(self) -> Any:
        own_transport, client, transport = self._classes
        if not self._uses_httpx:
            return own_transport(self._base.host, self._base.port or 80)
        proxy = self._proxy and self._proxy.url
        # Given a transport, a client does not look for proxies in the environment.
        return client(transport=transport(verify=self._trusted_cas.verify, proxy=proxy))

    def _prepare(self, request: Request) -> tuple[Headers, Body, httpx.Timeout]:
        """The request's own headers, its encoded body and its timeout."""
        if self._closed or (self._uses_httpx and self._client.is_closed):
            raise closed_error()
        if self._pid != os.getpid():
            if not self._owns_client:
                raise TransportError(
                    "your httpx client's connections belong to the parent process; "
                    "after a fork, connect again with a new one"
                )
            # The sockets are the parent's. Dropping our copies leaves its connections open.
            self._client, self._pid = self._new_client(), os.getpid()
        self.stats.requests += request.is_counted
        headers, body = request.headers, request.body
        if isinstance(body, dict):
            body, headers = MSGPACK.encode(body), headers + _MSGPACK_HEADERS
        timeout = self._timeout if request.timeout is None else httpx.Timeout(request.timeout)
        return headers, body or _NO_BODY, timeout

    def _send_directly(self, request: Request) -> Any:
        """The reply through our own transport, which is awaitable if that is the async one."""
        headers, body, timeout = self._prepare(request)
        lines = self._head_lines(request.method, request.path, headers)
        if request.method in _METHODS_WITH_BODY:
            head = b"%scontent-length: %d\r\n\r\n" % (lines, body.size)
        else:
            head = lines + b"\r\n"
        return self._client.send(head, body.chunks, timeout.connect, timeout.read)

    def _httpx_request(self, request: Request) -> httpx.Request:
        headers, body, timeout = self._prepare(request)
        headers = self._headers + headers
        if request.method in _METHODS_WITH_BODY:
            headers += ((b"content-length", b"%d" % body.size),)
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
            stream=BodyStream(body.chunks),
            extensions=built.extensions,
        )

    def _transport_error(self, error: Exception) -> TransportError:
        cause, os_error = str(error) or type(error).__name__, os_error_behind(error)
        if is_timeout(error):
            cause = "timed out; connect(timeout=...) sets how long to wait"
        elif os_error is not None and os_error.errno == errno.ETIMEDOUT:
            cause = "the connection is dead: the host has stopped answering, or the network is down"
        elif isinstance(os_error, ssl.SSLCertVerificationError):
            cause += (
                f"; it was checked against {self._trusted_cas.source}. To trust a private CA, "
                "give its file as --ca-file, TELETENSOR_CA_FILE or connect(verify=...)"
            )
        elif self._proxy is None and (
            isinstance(os_error, ConnectionRefusedError) or "attempts failed" in cause
        ):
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
            text = str(message.get("error"))
            if text.startswith("there is no route"):
                text += f". Is the URL wrong, or the server older than this client, {VERSION}?"
            raise from_reply(status, message["code"], text, message)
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
    _classes = SocketTransport, httpx.Client, httpx.HTTPTransport

    def send(self, request: Request) -> Message:
        reply = self._send_once(request)
        if reply.status != 200:
            backoff = self._backoff(request)
            while (seconds := backoff.pause_after(reply)) is not None:
                time.sleep(seconds)
                reply = self._send_once(request)
        return self._decode_reply(request, reply)

    def _send_once(self, request: Request) -> Reply:
        try:
            if self._uses_httpx:
                built = self._httpx_request(request)
                return send_blocking(self._client, built)
            reply: Reply = self._send_directly(request)
        except Error:
            raise
        except network_errors() as error:
            raise self._transport_error(error) from error
        return reply

    def close(self) -> None:
        self._closed = True
        if self._owns_client:
            self._client.close()


class AsyncConnection(Connection):
    _trace = staticmethod(keepalive.async_keepalive_trace)
    _classes = AsyncSocketTransport, httpx.AsyncClient, httpx.AsyncHTTPTransport
    _loop: asyncio.AbstractEventLoop | None = None

    async def send(self, request: Request) -> Message:
        reply = await self._send_once(request)
        if reply.status != 200:
            backoff = self._backoff(request)
            while (seconds := backoff.pause_after(reply)) is not None:
                await asyncio.sleep(seconds)
                reply = await self._send_once(request)
        return self._decode_reply(request, reply)

    async def _send_once(self, request: Request) -> Reply:
        self._bind_to_running_loop()
        try:
            if self._uses_httpx:
                built = self._httpx_request(request)
                return await self._shielded.send(self._client, built)
            reply: Reply = await self._send_directly(request)
        except Error:
            raise
        except network_errors() as error:
            raise self._transport_error(error) from error
        return reply

    async def close(self) -> None:
        self._bind_to_running_loop()
        self._closed = True
        self._shielded.cancel()
        if self._owns_client:
            await self._client.aclose()

    def _bind_to_running_loop(self) -> None:
        """Make a new transport if the event loop has changed: sockets belong to one loop."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            if self._loop is not None and self._owns_client:
                self._client = self._new_client()
            self._loop, self._shielded = loop, ShieldedRequests()


def _head_lines(base: httpx.URL, common: Headers, method: str, path: str, own: Headers) -> bytes:
    return head_lines(method, join(base, path).raw_path, common + own)


def _redirect_target(url: httpx.URL, location: bytes) -> str:
    """A redirect's URL, without its password or its query, which may hold a sign-in token."""
    text = location.decode(errors="replace")
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        text = str(url.join(text).copy_with(userinfo=b""))
    return text.partition("?")[0][:200]
