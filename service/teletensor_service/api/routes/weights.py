"""`/weights`."""

import base64
import re

from starlette.requests import ClientDisconnect

from teletensor.spec.codec import Message
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import ArgumentError

from ...engine.stores.uploads import Upload
from ...engine.stores.weights import WeightSet
from ..http.compression import is_compressed
from ..http.exchange import Exchange

# How much of an upload is held before it is written.
_WRITTEN_BYTES = 4 * 2**20


async def list_sets(exchange: Exchange) -> Message:
    service = exchange.service
    sizes = await exchange.context.run_blocking(service.weights.sizes, exchange.owner)
    return {"weights": {name: {"bytes": size} for name, size in sizes.items()}}


async def describe_set(exchange: Exchange) -> Message:
    service, name = exchange.service, exchange.path["set"]
    exchange.context.join_queue()
    return _described(
        await exchange.context.run_blocking(service.weights.load, exchange.owner, name)
    )


async def delete_set(exchange: Exchange) -> Message:
    service = exchange.service
    await exchange.context.run_blocking(
        service.weights.delete, exchange.owner, exchange.path["set"]
    )
    return {}


async def put_set(exchange: Exchange) -> Message:
    weights, run_blocking = exchange.service.weights, exchange.context.run_blocking
    owner, name = exchange.owner, exchange.path["set"]
    is_compressed(exchange.headers.get(b"content-encoding", b""), allowed=False)
    exchange.context.join_queue()
    upload = await run_blocking(weights.begin, owner, name, exchange.declared_bytes())
    try:
        await _receive_into(upload, exchange)
        _check_digest(upload, exchange.headers.get(b"content-digest", b""))
        return _described(await run_blocking(weights.finish, owner, name, upload))
    finally:
        await run_blocking(upload.close)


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


def _described(weights: WeightSet) -> Message:
    tensors = {
        name: {"dtype": NAMES[view.dtype], "shape": view.shape}
        for name, view in weights.tensors.items()
    }
    return {"version": weights.version, "tensors": tensors}
