"""One connection of the async transport, as an asyncio protocol.

A request's task writes, and the loop's callbacks read, so a refusal is heard during an upload.
The first of a reply, an error and a timeout settles the exchange, and wakes the task.
"""

import asyncio
import contextlib
import math
import socket
from collections.abc import AsyncIterator, Iterable
from typing import Any

from ..spec.codec import Buffer
from . import keepalive
from .framing import NoReplyError, Reader, Reply, new_scratch, read_reply, request_pieces

# The most that is written between two turns of the loop. It also bounds what Python 3.11's own
# loop copies, which is the part of a write that the socket did not take.
_WRITE_BYTES = 512 * 1024


class HttpProtocol(asyncio.BufferedProtocol):
    """Serves one request at a time, and closes itself when it has been idle for too long."""

    _transport: asyncio.Transport

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._loop = connection, asyncio.get_running_loop()
        self.is_open = True
        # `_reader` is set while a reply is expected, and `_outcome` once it has been settled.
        self._reader: Reader[tuple[Reply, bool]] | None = None
        self._outcome: tuple[Reply, bool] | Exception | None = None
        self._buffer = self._scratch = new_scratch()
        self._has_reply_begun = self._is_writing_paused = False
        self._waiter: asyncio.Future[None] | None = None
        # A timer for each request would cost more than its parsing. So a request only moves the
        # deadline, and one timer sets itself again until it finds that the deadline has passed.
        self._timeout = self._deadline = self._timer_due = math.inf
        self._timer: asyncio.TimerHandle | None = None
        # A proxy may refuse, or hang up, as soon as it accepts: before the first request is sent.
        self._expect_reply()

    async def exchange(self, head: bytes, body: Iterable[Buffer], timeout: float | None) -> Reply:
        """Afterwards the connection is either closed or ready for another request."""
        self._timeout = timeout or math.inf
        if self._reader is None and self._outcome is None:
            self._expect_reply()
        reusable = False
        try:
            sent = await self._send(head, body)
            while self._outcome is None:
                await self._wait()
            if isinstance(self._outcome, Exception):
                raise self._outcome
            reply, keeps_alive = self._outcome
            reusable = sent and keeps_alive and self.is_open
            return reply
        finally:
            self._reader = self._outcome = None
            if reusable:
                self._set_deadline(keepalive.IDLE_SECONDS)
            else:
                self.close()

    def close(self, error: Exception | None = None) -> None:
        """Drop what is unsent. An exchange that is under way raises `error`."""
        if error is not None:
            self._settle(error)
        if self.is_open and not self._loop.is_closed():
            self._transport.abort()
        self.is_open = False

    def _expect_reply(self) -> None:
        self._reader, self._has_reply_begun = read_reply(self._scratch), False
        self._buffer = next(self._reader)

    async def _send(self, head: bytes, body: Iterable[Buffer]) -> bool:
        """False if the exchange was settled before the whole request had gone."""
        pieces = request_pieces(head, body)
        if is_in_memory(body):
            for piece in pieces:
                if not await self._write(piece):
                    return False
            return True
        self._deadline = math.inf
        async for piece in read_on_threads(pieces):
            if not await self._write(piece):
                return False
            # The time that a file takes to read is not the server's silence.
            self._deadline = math.inf
        return True

    async def _write(self, piece: Buffer) -> bool:
        is_large = len(piece) > _WRITE_BYTES
        for start in range(0, len(piece), _WRITE_BYTES):
            if self._outcome is not None or self._transport.is_closing():
                return False
            self._transport.write(
                memoryview(piece)[start : start + _WRITE_BYTES] if is_large else piece
            )
            if is_large and not self._is_writing_paused:
                self._deadline = math.inf
                await asyncio.sleep(0)
            while self._is_writing_paused:
                if self._outcome is not None:
                    return False
                await self._wait()
        return True

    def _wait(self) -> "asyncio.Future[None]":
        """Resolves when the exchange is settled, or when the socket has taken what was written."""
        self._set_deadline(self._timeout)
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _settle(self, outcome: tuple[Reply, bool] | Exception) -> None:
        if self._reader is not None:
            self._reader, self._outcome, self._buffer = None, outcome, self._scratch
            self._wake()

    def _set_deadline(self, seconds: float) -> None:
        self._deadline = self._loop.time() + seconds
        if self._deadline < self._timer_due:
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self.is_open:
            self._timer_due = min(self._deadline, self._loop.time() + keepalive.IDLE_SECONDS)
            self._timer = self._loop.call_at(self._timer_due, self._check_deadline)

    def _check_deadline(self) -> None:
        if self._loop.time() < self._deadline:
            self._set_timer()
        else:
            self.close(TimeoutError())

    def _receive_waiting_bytes(self) -> None:
        with contextlib.suppress(OSError):
            while self._reader is not None:
                self.buffer_updated(self._socket.recv_into(self._buffer))

    # The loop's callbacks.

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        # Writing then pauses until the socket has taken all, so nothing piles up in the loop.
        transport.set_write_buffer_limits(0)
        self._set_deadline(keepalive.IDLE_SECONDS)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._reader is None:
            self.close()
            return
        self._has_reply_begun = True
        try:
            self._buffer = self._reader.send(nbytes)
        except StopIteration as end:
            self._settle(end.value)
        except OSError as error:
            self.close(error)
        else:
            self._deadline = self._loop.time() + self._timeout

    def eof_received(self) -> None:
        self.buffer_updated(0)
        self.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        if self._timer is not None:
            self._timer.cancel()
        if isinstance(error, ConnectionError):
            # A failed write stops the loop's reading, though the server may have replied before
            # it hung up. The socket stays open until this callback returns.
            self._receive_waiting_bytes()
            if not self._has_reply_begun:
                error = None
        self._settle(error or NoReplyError("the server closed the connection without replying"))

    def pause_writing(self) -> None:
        self._is_writing_paused = True

    def resume_writing(self) -> None:
        self._is_writing_paused = False
        self._wake()


def is_in_memory(body: Iterable[Buffer]) -> bool:
    """Any other iterable may read a file, which must not block the event loop."""
    return isinstance(body, (list, tuple))


async def read_on_threads(body: Iterable[Buffer]) -> AsyncIterator[Buffer]:
    chunks = iter(body)
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
