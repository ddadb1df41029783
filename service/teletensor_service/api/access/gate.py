"""What every request passes, before and after its route."""

from collections.abc import Callable, Sequence
from time import perf_counter

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from teletensor.spec.errors import Error, OverloadedError

from ..http.errors import error_response
from ..observe.record import RECORD, RequestRecord
from ..service import Service
from .policy import Access

# Called with each finished request, and its seconds.
Observer = Callable[[Scope, RequestRecord, float], None]

_HEALTH = frozenset(f"{v}/health/{check}" for v in ("", "/v2") for check in ("live", "ready"))
_PAGES = frozenset({"/", "/docs", "/openapi.json", "/status"})
_EXPOSED = ["Server-Timing", "X-Request-Id", "Retry-After", "Inference-Header-Content-Length"]


class Gate:
    def __init__(
        self, app: ASGIApp, service: Service, access: Access, observers: Sequence[Observer]
    ) -> None:
        self._app, self._service, self._access, self._observers = app, service, access, observers
        # It answers a browser's preflight, which carries no key, by itself.
        self._for_pages = CORSMiddleware(
            self._admit, access.origins, ["*"], ["*"], expose_headers=_EXPOSED
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        record, path = RequestRecord(scope, send), scope["path"]
        try:
            try:
                self._access.check_sender(record.headers, is_open_route=_is_open(path))
            except Error as error:
                await error_response(error, scope)(scope, receive, record.send)
                return
            origin = record.headers.get(b"origin")
            is_from_page = origin is not None and self._access.allows(origin)
            await (self._for_pages if is_from_page else self._admit)(scope, receive, record.send)
        finally:
            seconds = perf_counter() - record.started_at
            for observe in self._observers:
                observe(scope, record, seconds)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, record, path = self._service, scope[RECORD], scope["path"]
        if _is_open(path):
            await self._app(scope, receive, send)
            return
        try:
            record.owner = self._access.owner_of(record.headers)
            record.role = self._access.role_of(record.owner)
            if service.is_stopping and not _is_served_while_stopping(scope["method"], path):
                raise OverloadedError("the server is stopping", "not_ready")
        except Error as error:
            await error_response(error, scope)(scope, receive, send)
            return
        service.in_flight += 1
        try:
            await self._app(scope, receive, send)
        finally:
            service.in_flight -= 1


def _is_served_while_stopping(method: str, path: str) -> bool:
    """These show the work that holds up a shutdown, or end it."""
    if method == "DELETE":
        return path == "/session" or path.startswith("/sessions/")
    return path in ("/metrics", "/usage", "/session/cancel")


def _is_open(path: str) -> bool:
    return path in _HEALTH or path in _PAGES or path.startswith("/docs/")
