"""Reading and writing ASGI bodies, with as few copies as ASGI allows."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

from teletensor.spec.buffers import take_end_aligned
from teletensor.spec.codec import Body, Buffer

from ...engine import Limits
from ...engine.memory.quotas import HOST, UNCOUNTED_BYTES
from ...engine.scheduling.context import RequestContext
from ...engine.waiting import wait_for_memory

Headers = Sequence[tuple[bytes, bytes]]

# What a transport holds before it makes the sender wait.
BUFFERED_BYTES = 2**16
_ENCRYPTED_BYTES = 2**18
_WHAT = "the request body"


class BodyBuffer:
    """Collects a body, within the limits."""

    def __init__(self, limits: Limits, context: RequestContext) -> None:
        self._limits, self._context = limits, context
        self._buffer, self._filled, self._capacity = memoryview(bytearray()), 0, 0

    async def make_room(self, size: int, *, is_last: bool = False) -> None:
        """For `size` more bytes, and for some beyond them unless they are the last."""
        needed, reservation = self._filled + size, self._context.reservation
        if needed <= self._capacity:
            return
        self._limits.check("max_body_bytes", needed, _WHAT)
        capacity = needed if is_last else min(needed + needed // 2, self._limits.max_body_bytes)
        more = capacity - self._capacity
        if capacity <= UNCOUNTED_BYTES:
            reservation.add_small(_WHAT, more)
        else:
            reservation.request(_WHAT, more, pooled=more)
        if reservation.wanted:
            # If bodies filled the memory, none of their requests would have room for its result.
            reservation.headroom = int(min(more, reservation.room(HOST) / 2))
            self._context.join_queue()
            await wait_for_memory(self._context)
        self._capacity = capacity

    def write(self, chunk: bytes) -> None:
        """There must be room for it."""
        if len(self._buffer) < self._capacity:
            grown = take_end_aligned(self._capacity)
            grown[: self._filled] = np.frombuffer(self._buffer, np.uint8, self._filled)
            self._buffer = grown.data
        end = self._filled + len(chunk)
        self._buffer[self._filled : end] = chunk
        self._filled = end

    def fill(self, chunks: Iterable[bytes]) -> bytes | None:
        """Write them while there is room. Returns the first that does not fit, if any."""
        for chunk in chunks:
            if self._filled + len(chunk) > self._capacity:
                return chunk
            self.write(chunk)
        return None

    def whole(self) -> memoryview:
        return self._buffer[: self._filled]


async def read_body(
    receive: Receive, declared: int, limits: Limits, context: RequestContext
) -> Buffer:
    """The whole body. `declared` is its Content-Length, or 0 if it comes in chunks."""
    limits.check("max_body_bytes", declared, _WHAT)
    buffer = None
    if declared > UNCOUNTED_BYTES:
        # A refusal before the first `receive` spares the sending, with 100 Continue.
        buffer = BodyBuffer(limits, context)
        await buffer.make_room(declared, is_last=True)
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk: bytes = message["body"]
        if buffer is None:
            if not message["more_body"] and len(chunk) <= limits.max_body_bytes:
                return chunk
            buffer = BodyBuffer(limits, context)
            await buffer.make_room(declared, is_last=True)
        if not declared:
            await buffer.make_room(len(chunk))
        buffer.write(chunk)
        if not message["more_body"]:
            return buffer.whole()


async def collect_body(chunks: Iterator[bytes], limits: Limits, context: RequestContext) -> Buffer:
    """A body whose chunks take long to make, as in decompressing."""
    buffer, rest = BodyBuffer(limits, context), chunks
    while (chunk := await context.run_blocking(buffer.fill, rest)) is not None:
        await buffer.make_room(len(chunk))
        rest = itertools.chain([chunk], chunks)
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
