"""Requests through httpx, which carries TLS, proxies, passwords and the caller's own client."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

import httpx

from ..spec.buffers import take_end_aligned
from .async_protocol import is_in_memory, read_on_threads
from .failures import closed_error
from .framing import Reply


class BodyStream(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, chunks: Iterable[Any]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    async def __aiter__(self) -> AsyncIterator[Any]:
        if is_in_memory(self._chunks):
            for chunk in self._chunks:
                yield chunk
        else:
            async for chunk in read_on_threads(self._chunks):
                yield chunk


def send_blocking(client: httpx.Client, request: httpx.Request) -> Reply:
    response = client.send(request, stream=True)
    try:
        return _to_reply(response, list(response.iter_bytes()))
    finally:
        response.close()


class ShieldedRequests:
    """Async requests that outlive a cancellation, which would make httpx lose a connection."""

    def __init__(self) -> None:
        self._exchanges = set[asyncio.Task[Reply]]()

    async def send(self, client: httpx.AsyncClient, request: httpx.Request) -> Reply:
        self._exchanges.add(exchange := asyncio.create_task(_exchange(client, request)))
        exchange.add_done_callback(self._forget)
        try:
            return await asyncio.shield(exchange)
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller is not None and caller.cancelling():
                raise
            raise closed_error() from None

    def cancel(self) -> None:
        for exchange in self._exchanges:
            exchange.cancel()

    def _forget(self, exchange: "asyncio.Task[Reply]") -> None:
        self._exchanges.discard(exchange)
        # asyncio would log an error that nobody has looked at.
        if not exchange.cancelled():
            exchange.exception()


async def _exchange(client: httpx.AsyncClient, request: httpx.Request) -> Reply:
    response = await client.send(request, stream=True)
    try:
        return _to_reply(response, [part async for part in response.aiter_bytes()])
    finally:
        await response.aclose()


def _to_reply(response: httpx.Response, parts: list[bytes]) -> Reply:
    content, filled = take_end_aligned(sum(map(len, parts))).data, 0
    for part in parts:
        content[filled : filled + len(part)] = part
        filled += len(part)
    headers = {name.lower(): value for name, value in response.headers.raw}
    if headers.get(b"content-encoding") in (b"gzip", b"deflate"):
        # httpx has already decompressed the parts.
        del headers[b"content-encoding"]
    return Reply(response.status_code, headers.pop(b"content-type", b""), content, headers)
