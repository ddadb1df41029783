"""One request and its reply, as plain ASGI: FastAPI's request objects cost more than a small op."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Message as AsgiMessage
from starlette.types import Receive, Scope, Send

from teletensor.spec.codec import Body, Buffer, Codec, Message
from teletensor.spec.names import SESSION_HEADER, parse_name

from ...engine.memory.quotas import UNCOUNTED_BYTES
from ...engine.references import References
from ...engine.scheduling.context import ClientLeft, RequestContext
from ..observe.record import RECORD, RequestRecord
from ..service import Service
from .bodies import BUFFERED_BYTES, Headers, collect_body, read_body, send_body
from .compression import decompress, is_compressed
from .errors import error_response
from .negotiation import parse_query, reply_codec, request_codec

# Where a scope holds its connection's `Peer`.
PEER = "teletensor.peer"


class Exchange:
    # A handler may set these.
    reply_type: str | None = None
    reply_headers: Headers = ()

    def __init__(
        self, service: Service, scope: Scope, receive: Receive, query_names: Sequence[str]
    ) -> None:
        self.service, self._scope, self._receive = service, scope, receive
        self.path: dict[str, str] = scope["path_params"]
        self.record: RequestRecord = scope[RECORD]
        self.headers, self.owner = self.record.headers, self.record.owner
        self.limits = service.engine.limits
        # Triton's clients add whatever query their users give them.
        has_query = scope["query_string"] and not scope["path"].startswith("/v2")
        self.query = parse_query(scope["query_string"], query_names) if has_query else {}
        self.as_lists = "format" in self.query
        self.reply_codec = reply_codec(
            self.headers.get(b"content-type", b""), self.headers.get(b"accept", b"")
        )
        id = self.headers.get(SESSION_HEADER)
        self.context = RequestContext(
            service.executor,
            service.quotas,
            service.sessions,
            self.owner,
            None if id is None else parse_name("X-Session-Id", id.decode("latin-1")),
            self.record,
            scope[PEER],
        )

    async def receive(self) -> AsgiMessage:
        """A request that is still arriving keeps its session alive; one that stalls does not."""
        message = await self._receive()
        self.context.renew_lease()
        self.record.receive_seconds = perf_counter() - self.record.started_at
        return message

    def declared_bytes(self) -> int:
        """0 if the body comes in chunks."""
        return int(self.headers.get(b"content-length", 0))

    def request_codec(self) -> Codec:
        return request_codec(self.headers.get(b"content-type", b""))

    async def body(self) -> Buffer:
        encoding, declared = self.headers.get(b"content-encoding", b""), self.declared_bytes()
        is_plain = not is_compressed(encoding)
        if declared > UNCOUNTED_BYTES or not is_plain:
            self.context.join_queue()
        body = await read_body(self.receive, declared, self.limits, self.context)
        if is_plain:
            return body
        return await collect_body(decompress(body, encoding), self.limits, self.context)

    def references(self) -> References:
        return References(self.service.stores, self.owner, self.limits)

    async def reply(self, send: Send, body: Body) -> None:
        if body.size > BUFFERED_BYTES:
            self.context.reservation.keep_for_reply(body.size)
        else:
            self.context.reservation.release()
        media_type = self.reply_type or self.reply_codec.media_type
        is_encrypted = self._scope["scheme"] == "https"
        await send_body(send, media_type, body, self.reply_headers, is_encrypted=is_encrypted)


Handler = Callable[[Exchange], Awaitable[Body | Message]]


class _Endpoint:
    def __init__(
        self,
        service: Service,
        path: str,
        handlers: dict[str, Handler],
        opens: bool,
        query_names: Mapping[str, Sequence[str]],
    ) -> None:
        self._query_names = query_names
        self._service, self._opens, self._route = service, opens, path.replace(":path", "")
        self._handlers = {"HEAD": handlers["GET"], **handlers} if "GET" in handlers else handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[RECORD].route, exchange, method = self._route, None, scope["method"]
        try:
            exchange = Exchange(self._service, scope, receive, self._query_names.get(method, ()))
            if exchange.context.session_id is not None and not (self._opens and method == "POST"):
                exchange.context.session()
            try:
                reply = await self._handlers[method](exchange)
            finally:
                exchange.context.end_work()
            body = reply if isinstance(reply, Body) else exchange.reply_codec.encode(reply)
        except (ClientDisconnect, ClientLeft):
            return
        except Exception as error:
            response = error_response(error, scope)
        else:
            await exchange.reply(send, body)
            return
        finally:
            if exchange is not None:
                exchange.context.reservation.release()
        await response(scope, receive, send)


def route(
    service: Service,
    path: str,
    *,
    post_opens_session: bool = False,
    query_names: Mapping[str, Sequence[str]] | None = None,
    **by_method: Handler,
) -> Route:
    """Every request to it renews the session that it names, which must exist.

    `query_names` has, by method, the query parameters that a handler reads.
    """
    endpoint = _Endpoint(service, path, by_method, post_opens_session, query_names or {})
    return Route(path, endpoint, methods=list(by_method))
