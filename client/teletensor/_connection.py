"""Requests to one server: choosing the transport, and turning failures into our errors."""

import functools
import ipaddress
import os
import ssl
import urllib.request

import httpx

from ._transport import Chunks, LeanTransport, reply_buffer
from .spec import VERSION
from .spec.codec import JSON, MSGPACK, Buffer, Message
from .spec.errors import ArgumentError, Error, TransportError, from_reply

Verify = bool | str | os.PathLike[str] | ssl.SSLContext


class Connection:
    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: httpx.Timeout,
        verify: Verify,
        http: httpx.Client | None,
    ) -> None:
        base = _parse_url(url)
        # Messages must not show a password.
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        self._url_of = functools.lru_cache(256)(functools.partial(_join, base))
        self._timeout, self._closed = timeout, False
        self._headers = [(b"accept", MSGPACK.media_type.encode())]
        if http is None:
            self._headers += [
                (b"host", base.netloc),
                (b"user-agent", f"teletensor/{VERSION}".encode()),
            ]
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise ArgumentError("the API key may hold only printable ASCII characters")
            self._headers.append((b"authorization", f"Bearer {api_key}".encode()))
        self._owns_sender = http is None
        proxied = _is_proxied(base)
        self._sender: httpx.Client | LeanTransport
        if http is not None:
            self._sender = http
        elif base.scheme == "https" or base.userinfo or proxied:
            self._sender = _stock_client(verify, proxied)
        else:
            self._sender = LeanTransport(base.host, base.port or 80, timeout)

    def request(self, method: str, path: str, message: Message | None = None) -> Message:
        if self._closed or (isinstance(self._sender, httpx.Client) and self._sender.is_closed):
            raise TransportError("the client is closed")
        headers, stream = self._headers, Chunks(())
        if message is not None:
            body = MSGPACK.encode(message)
            stream = Chunks(body.chunks)
            headers = [
                *headers,
                (b"content-type", MSGPACK.media_type.encode()),
                (b"content-length", b"%d" % body.size),
            ]
        request = httpx.Request(method, self._url_of(path), headers=headers, stream=stream)
        try:
            if isinstance(self._sender, LeanTransport):
                response = self._sender.handle_request(request)
                assert isinstance(response.stream, Chunks)
                (content,) = response.stream.chunks
            else:
                response, content = self._send_with(self._sender, request)
        except httpx.RequestError as error:
            raise TransportError(f"no reply from {self.url}: {self._cause(error)}") from error
        return self._read(response, content)

    def close(self) -> None:
        self._closed = True
        if self._owns_sender:
            self._sender.close()

    def _send_with(
        self, http: httpx.Client, request: httpx.Request
    ) -> tuple[httpx.Response, Buffer]:
        # Building it again brings in the client's own headers and cookies.
        built = http.build_request(
            request.method, request.url, headers=request.headers, timeout=self._timeout
        )
        full = httpx.Request(
            built.method,
            built.url,
            headers=built.headers,
            stream=request.stream,
            extensions=built.extensions,
        )
        response = http.send(full, stream=True)
        try:
            parts = list(response.iter_bytes())
        finally:
            response.close()
        content, filled = reply_buffer(sum(map(len, parts))), 0
        for part in parts:
            content[filled : filled + len(part)] = part
            filled += len(part)
        return response, content

    def _cause(self, error: httpx.RequestError) -> str:
        if isinstance(error, httpx.TimeoutException):
            return "timed out; connect(timeout=...) sets how long to wait"
        hint = "; is `teletensor serve` running there?" if "refused" in str(error) else ""
        return f"{error or type(error).__name__}{hint}"

    def _read(self, response: httpx.Response, content: Buffer) -> Message:
        status = response.status_code
        is_msgpack = "msgpack" in response.headers.get("content-type", "")
        try:
            message = (MSGPACK if is_msgpack else JSON).decode(content)
        except Error:
            message = None
        if status == 200 and message is not None:
            return message
        if message is not None and isinstance(message.get("code"), str):
            raise from_reply(status, message["code"], str(message.get("error")))
        answer = f"{self.url} answered {status} {bytes(content[:200]).decode(errors='replace')!r}"
        if status < 400:
            raise TransportError(f"{answer}; is that a teletensor server?")
        raise from_reply(status, None, answer)


def _parse_url(url: str) -> httpx.URL:
    text = str(url).strip()
    try:
        parsed = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL as error:
        raise ArgumentError(f"the server's URL is not valid: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise ArgumentError("the server's URL must look like http://host:8000 or https://host")
    return parsed


def _join(base: httpx.URL, path: str) -> httpx.URL:
    return base.copy_with(path=base.path.rstrip("/") + path)


def _is_proxied(url: httpx.URL) -> bool:
    """Whether the environment names a proxy for this URL. No proxy can reach our own loopback."""
    try:
        is_loopback = ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        is_loopback = url.host == "localhost"
    if is_loopback or not {url.scheme, "all"} & urllib.request.getproxies().keys():
        return False
    return not urllib.request.proxy_bypass(url.netloc.decode())


def _stock_client(verify: Verify, proxied: bool) -> httpx.Client:
    if isinstance(verify, str | os.PathLike):
        try:
            verify = ssl.create_default_context(cafile=verify)
        except OSError as error:
            raise ArgumentError(f"cannot read certificates from {verify}: {error}") from None
    # With a transport of its own, a client ignores the environment's proxies.
    return httpx.Client(
        verify=verify, transport=None if proxied else httpx.HTTPTransport(verify=verify)
    )
