"""Every failure, as the same JSON object."""

import logging

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from teletensor.spec.buffers import POOL
from teletensor.spec.errors import Error, OutOfMemoryError, ServerError, from_reply, shown

_log = logging.getLogger("teletensor")


def error_body(error: Error) -> bytes:
    return msgspec.json.encode({"error": str(error), "code": error.code})


def error_response(cause: Exception) -> Response:
    headers = {}
    if isinstance(cause, Error):
        error = cause
    elif isinstance(cause, MemoryError):
        POOL.clear()
        error = OutOfMemoryError(f"the server is out of memory: {cause}".removesuffix(": "))
    else:
        _log.error("a request failed", exc_info=cause)
        error = ServerError("the server failed; its log has the cause")
    if error.status in (429, 503):
        headers["retry-after"] = "1"
    return Response(error_body(error), error.status or 500, headers, "application/json")


async def handle_exception(request: Request, cause: Exception) -> Response:
    if not isinstance(cause, HTTPException):
        return error_response(cause)
    path, headers = shown(request.scope["path"]), cause.headers or {}
    messages = {
        404: f"there is no route {path}; /docs lists them",
        405: f"{path} takes {headers.get('Allow')}, not {request.method}",
    }
    message = messages.get(cause.status_code, cause.detail)
    response = error_response(from_reply(cause.status_code, None, message))
    response.headers.update(headers)
    return response
