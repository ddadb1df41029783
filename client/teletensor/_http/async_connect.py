"""Opening a TCP socket on an event loop, with Happy Eyeballs (RFC 8305), which uvloop lacks."""

import asyncio
import itertools
import socket
from typing import Any

from . import keepalive

# How long an address has to itself before the next one is tried beside it.
_HEAD_START_SECONDS = 0.25


async def open_socket(host: str, port: int) -> socket.socket:
    """A socket to the first of the host's addresses that answers. Raises OSError."""
    untried = await _resolve(host, port)
    attempts: set[asyncio.Task[socket.socket]] = set()
    errors: list[BaseException] = []
    try:
        while untried or attempts:
            if untried:
                attempts.add(asyncio.create_task(_connect(*untried.pop(0))))
            seconds = _HEAD_START_SECONDS if untried else None
            done, _ = await asyncio.wait(attempts, timeout=seconds, return_when="FIRST_COMPLETED")
            for attempt in done:
                attempts.remove(attempt)
                if (error := attempt.exception()) is None:
                    return attempt.result()
                errors.append(error)
    finally:
        for attempt in attempts:
            if not (attempt.cancel() or attempt.cancelled() or attempt.exception()):
                attempt.result().close()
    # A refusal says the most: other addresses often fail only for want of an IPv6 route.
    raise max(errors, key=lambda error: isinstance(error, ConnectionRefusedError))


async def _resolve(host: str, port: int) -> list[tuple[int, Any]]:
    """Each address with its family. The families take turns, in case one of them is broken."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    by_family: dict[int, list[tuple[int, Any]]] = {}
    for family, *_, address in found:
        by_family.setdefault(family, []).append((family, address))
    return [each for turn in itertools.zip_longest(*by_family.values()) for each in turn if each]


async def _connect(family: int, address: Any) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        keepalive.enable_keepalive(connection)
    except BaseException:
        connection.close()
        raise
    return connection
