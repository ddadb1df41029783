"""Every failure, as the same JSON object."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from teletensor.spec.errors import Error, from_reply, shown

from ...engine.failures import as_error
from ..observe.record import RECORD

_HEADERS: dict[int | None, dict[str, str]] = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def error_body(error: Error) -> bytes:
    # A user's text may hold half a surrogate pair, which UTF-8 cannot.
    message = str(error).encode(errors="backslashreplace").decode()
    return msgspec.json.encode({"error": message, "code": error.code, **error._fields})


def error_response(cause: Exception, scope: Scope) -> Response:
    error = as_error(cause, scope[RECORD].id.decode())
    scope[RECORD].code = error.code
    headers = _HEADERS.get(error.status)
    return Response(error_body(error), error.status or 500, headers, "application/json")


async def handle_exception(request: Request, cause: Exception) -> Response:
    if not isinstance(cause, HTTPException):
        return error_response(cause, request.scope)
    path, headers = shown(request.scope["path"]), cause.headers or {}
    messages = {
        404: f"there is no route {path}; /docs lists them",
        405: f"{path} takes {headers.get('Allow', 'GET')}, not {request.method}",
    }
    message = messages.get(cause.status_code, cause.detail)
    response = error_response(from_reply(cause.status_code, None, message), request.scope)
    response.headers.update(headers)
    return response
