"""uvicorn's HTTP/1.1 protocol, with two of its answers changed."""

from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from teletensor.spec.errors import ArgumentError

from .errors import error_body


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


class Protocol(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser = _DecliningParser(self)

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        """As JSON, like every other error."""
        body = error_body(ArgumentError("the request is not valid HTTP/1.1", "malformed_request"))
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
