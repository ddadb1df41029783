"""Reading and writing ASGI bodies, with as few copies as ASGI allows."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

from teletensor.spec.buffers import take_end_aligned
from teletensor.spec.codec import Body, Buffer

from ...engine import Limits
from ...engine.memory.quotas import HOST, UNCOUNTED_BYTES, Reservation

Headers = Sequence[tuple[bytes, bytes]]

# What a transport holds before it makes the sender wait.
BUFFERED_BYTES = 2**16
_ENCRYPTED_BYTES = 2**18
_WHAT = "the request body"


class BodyBuffer:
    """Collects a body, within the limits. `declared` is its size, or 0 if that is not known."""

    def __init__(self, limits: Limits, reservation: Reservation, declared: int = 0) -> None:
        self._limits, self._reservation = limits, reservation
        self._buffer, self._filled = memoryview(bytearray()), 0
        if declared:
            self._grow(declared, declared)

    def write(self, chunk: bytes) -> None:
        end = self._filled + len(chunk)
        if end > len(self._buffer):
            self._grow(end, min(end + end // 2, self._limits.max_body_bytes))
        self._buffer[self._filled : end] = chunk
        self._filled = end

    def whole(self) -> memoryview:
        return self._buffer[: self._filled]

    def _grow(self, needed: int, capacity: int) -> None:
        self._limits.check("max_body_bytes", needed, _WHAT)
        if capacity > UNCOUNTED_BYTES:
            self._reservation.reserve_stored(_WHAT, capacity - len(self._buffer), HOST)
        else:
            self._reservation.add_small(_WHAT, capacity - len(self._buffer))
        grown = take_end_aligned(capacity)
        grown[: self._filled] = np.frombuffer(self._buffer, np.uint8, self._filled)
        self._buffer = grown.data


async def read_body(
    receive: Receive, declared: int, limits: Limits, reservation: Reservation
) -> Buffer:
    """The whole body. `declared` is its Content-Length, or 0 if it comes in chunks."""
    limits.check("max_body_bytes", declared, _WHAT)
    # Refusing before the first `receive` spares a client that waits for 100 Continue the sending.
    buffer = BodyBuffer(limits, reservation, declared) if declared > UNCOUNTED_BYTES else None
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk: bytes = message["body"]
        if buffer is None:
            if not message["more_body"] and len(chunk) <= limits.max_body_bytes:
                return chunk
            buffer = BodyBuffer(limits, reservation, declared)
        buffer.write(chunk)
        if not message["more_body"]:
            return buffer.whole()


async def send_body(
    send: Send, media_type: str, body: Body, more_headers: Headers, *, is_encrypted: bool
) -> None:
    """Reply 200.

    `send` returns while the socket may still hold a chunk. It holds it by reference, which keeps
    the chunk's block out of the pool until the last byte has left.
    """
    headers = [(b"content-type", media_type.encode()), (b"content-length", b"%d" % body.size)]
    await send({"type": "http.response.start", "status": 200, "headers": [*headers, *more_headers]})
    # A last, empty chunk waits for the socket, so that a large reply counts until it has left.
    remaining = body.size + (body.size > BUFFERED_BYTES)
    for number, chunk in enumerate(_sliced(body.chunks) if is_encrypted else body.chunks, 1):
        remaining -= len(chunk)
        await send({"type": "http.response.body", "body": chunk, "more_body": remaining > 0})
        if not number % 8:
            # With a quick reader, `send` never waits, and nothing else would run.
            await asyncio.sleep(0)
    if remaining:
        await send({"type": "http.response.body"})


def _sliced(chunks: Iterable[Buffer]) -> Iterator[Buffer]:
    """TLS encrypts all that it is given at once, into a buffer that the transport cannot see."""
    for chunk in chunks:
        for start in range(0, len(chunk), _ENCRYPTED_BYTES):
            yield memoryview(chunk)[start : start + _ENCRYPTED_BYTES]
