"""`connect` and `connect_async`."""

import enum
import os
from typing import TypeVar

import httpx

from ._client import AsyncClient, Client
from ._http.address import Verify
from ._http.connection import AsyncConnection, BlockingConnection
from ._lazy.state import ClientState
from .spec.errors import ArgumentError, shown

_DEFAULT_URL = "http://127.0.0.1:8000"
_DEFAULT_TIMEOUT_SECONDS = 300.0
_CONNECT_SECONDS = 10.0
# A longer timeout counts as none, since poll() takes milliseconds in 32 bits.
_LONGEST_SOCKET_SECONDS = 2e6

_Connection = TypeVar("_Connection", BlockingConnection, AsyncConnection)


class _Default(enum.Enum):
    TIMEOUT = enum.auto()


def connect(
    url: str | None = None,
    *,
    api_key: str | None = None,
    timeout: float | _Default | None = _Default.TIMEOUT,
    verify: Verify = True,
    http: httpx.Client | None = None,
    precision: str | None = None,
) -> Client:
    """A client for the server at `url`. Nothing is sent until its first call.

    `url` defaults to the base URL of `http`, then TELETENSOR_URL, then http://127.0.0.1:8000.
    `api_key` defaults to TELETENSOR_API_KEY. `timeout` is how many seconds the server may stay
    silent: 300 or that of `http` by default, and None for no limit. `verify` is False, an
    SSLContext, or a CA file to trust for this server alone, which defaults to TELETENSOR_CA_FILE.
    `http` is your own httpx client, which carries every request and stays open.
    `precision` is highest, high or medium: how far float32 products may round. It defaults to a
    model's own, then the server's.
    """
    if not isinstance(http, httpx.Client | None):
        raise ArgumentError(f"http must be an httpx.Client; got {type(http).__name__}")
    connection = _connection(BlockingConnection, url, api_key, timeout, verify, http)
    return Client(ClientState(connection, precision))


def connect_async(
    url: str | None = None,
    *,
    api_key: str | None = None,
    timeout: float | _Default | None = _Default.TIMEOUT,
    verify: Verify = True,
    http: httpx.AsyncClient | None = None,
    precision: str | None = None,
) -> AsyncClient:
    """As `connect`, for asyncio. Enter the result with `async with`, or await it."""
    if not isinstance(http, httpx.AsyncClient | None):
        raise ArgumentError(f"http must be an httpx.AsyncClient; got {type(http).__name__}")
    connection = _connection(AsyncConnection, url, api_key, timeout, verify, http)
    return AsyncClient(ClientState(connection, precision))


def _connection(
    kind: type[_Connection],
    url: str | None,
    api_key: str | None,
    timeout: float | _Default | None,
    verify: Verify,
    http: httpx.Client | httpx.AsyncClient | None,
) -> _Connection:
    if http is not None and verify is not True:
        raise ArgumentError("set `verify` on the httpx client that you pass as `http`")
    own_url = str(http.base_url) if http is not None else None
    url = url or own_url or os.environ.get("TELETENSOR_URL") or _DEFAULT_URL
    api_key = os.environ.get("TELETENSOR_API_KEY") if api_key is None else api_key
    timeouts = (
        http.timeout if http is not None and timeout is _Default.TIMEOUT else _timeouts(timeout)
    )
    return kind(url, api_key and api_key.strip(), timeouts, verify, http)


def _timeouts(seconds: float | _Default | None) -> httpx.Timeout:
    if seconds is _Default.TIMEOUT:
        seconds = _DEFAULT_TIMEOUT_SECONDS
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise ArgumentError(f"timeout must be a positive number of seconds; got {shown(seconds)}")
    if seconds is None or seconds > _LONGEST_SOCKET_SECONDS:
        return httpx.Timeout(None, connect=_CONNECT_SECONDS)
    return httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
