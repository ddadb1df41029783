"""A request's body as a file in the data folder."""

import base64
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

from starlette.requests import ClientDisconnect

from teletensor.spec.errors import ArgumentError

from ...engine.stores.files import FileStore
from ...engine.stores.uploads import Upload
from .compression import is_compressed
from .exchange import Exchange

# How much of an upload is held before it is written.
_WRITTEN_BYTES = 4 * 2**20


@contextlib.asynccontextmanager
async def new_file(
    exchange: Exchange, store: FileStore[Any], holder: str, name: str, declared_bytes: int = 0
) -> AsyncIterator[Upload]:
    """An empty file, which is removed at the end unless the store has put it in place."""
    upload = await exchange.context.run_blocking(store.begin, holder, name, declared_bytes)
    try:
        yield upload
    finally:
        await exchange.context.run_blocking(upload.close)


@contextlib.asynccontextmanager
async def received_file(
    exchange: Exchange, store: FileStore[Any], holder: str, name: str
) -> AsyncIterator[Upload]:
    """As `new_file`, with the whole body in it."""
    is_compressed(exchange.headers.get(b"content-encoding", b""), allowed=False)
    exchange.context.join_queue()
    async with new_file(exchange, store, holder, name, exchange.declared_bytes()) as upload:
        await _receive_into(upload, exchange)
        _check_digest(upload, exchange.headers.get(b"content-digest", b""))
        yield upload


async def _receive_into(upload: Upload, exchange: Exchange) -> None:
    more = True
    while more:
        chunks, size = [], 0
        while more and size < _WRITTEN_BYTES:
            message = await exchange.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message["body"])
            size, more = size + len(message["body"]), message["more_body"]
        await exchange.context.run_blocking(upload.write, chunks)


def _check_digest(upload: Upload, header: bytes) -> None:
    """`Content-Digest`, as RFC 9530 has it. Other algorithms are ignored."""
    promised = re.search(rb"\bsha-256=:([^:]*):", header)
    if promised and promised[1] != base64.b64encode(upload.sha256.digest()):
        raise ArgumentError(
            "the file does not have the SHA-256 that Content-Digest gives; "
            "it changed while it was sent, or on the way"
        )
