"""Telling what went wrong with a request, whichever transport carried it."""

import errno
import sys

import httpx

from ..spec.errors import TransportError


def closed_error() -> TransportError:
    return TransportError("the client is closed")


def network_errors() -> tuple[type[Exception], ...]:
    # httpx lets socksio's own error through when a SOCKS proxy's answer is malformed.
    socksio = sys.modules.get("socksio")
    return OSError, httpx.RequestError, *([socksio.SOCKSError] if socksio else [])


def is_timeout(error: BaseException) -> bool:
    """Whether the caller's `timeout` ran out, as opposed to the kernel giving the peer up."""
    if not isinstance(error, TimeoutError | httpx.TimeoutException):
        return False
    os_error = os_error_behind(error)
    return os_error is None or os_error.errno != errno.ETIMEDOUT


def os_error_behind(error: BaseException | None) -> OSError | None:
    """The socket's own error, which httpx wraps several times over."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error
