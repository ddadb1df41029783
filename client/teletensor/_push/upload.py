"""Storing a body under a name, unless the server has it already, and removing one."""

import base64
import hashlib
import os
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._http.connection import Request
from .._lazy.session import send_with_retries
from .._lazy.state import ClientState
from .._lazy.tasks import BlockingCall, Task
from ..spec.codec import Body, Buffer, Message
from ..spec.errors import ArgumentError, NotFoundError, ServerError

# Called with the stage, such as "Sending", the bytes done in it so far, and its total.
Progress = Callable[[str, int, int], None]
SENDING = "Sending"

_CHUNK_BYTES = 2**20


class Payload(NamedTuple):
    """The body of a push, which is never in memory as a whole."""

    # For the progress of the first pass, which finds the exact size.
    estimated_bytes: int
    # Each call starts at the first byte, and gives the same bytes.
    chunks: Callable[[], Iterator[Buffer]]


def file_payload(path: Path) -> Payload:
    size = os.path.getsize(path)
    return Payload(size, lambda: file_chunks(path, 0, size))


def bytes_payload(data: Buffer | bytearray) -> Payload:
    view = memoryview(data).cast("B")
    starts = range(0, len(view), _CHUNK_BYTES)
    return Payload(len(view), lambda: (view[at : at + _CHUNK_BYTES] for at in starts))


def file_chunks(path: Path, start: int, end: int) -> Iterator[bytes]:
    with open(path, "rb") as file:
        position = file.seek(start)
        while position < end:
            chunk = file.read(min(_CHUNK_BYTES, end - position))
            if not chunk:
                raise ArgumentError(f"{path} became shorter while it was read")
            yield chunk
            position += len(chunk)


def while_sending(callback: Callable[[int, int], None] | None) -> Progress:
    """A user's `progress` hears of one stage only."""

    def report(stage: str, done: int, size: int) -> None:
        if callback is not None and stage == SENDING:
            callback(done, size)

    return report


def with_query(route: str, *, shared: bool, **options: object) -> str:
    """An option that is None is left out."""
    given = {**options, "shared": "true" if shared else None}
    query = urllib.parse.urlencode({k: v for k, v in given.items() if v is not None})
    return f"{route}?{query}" if query else route


def push(
    state: ClientState,
    route: str,
    payload: Payload,
    options: Message,
    progress: Progress,
    *,
    shared: bool,
) -> Task[tuple[Message, bool]]:
    """The server's description, and whether the body had to be sent. An unset option is None."""
    digest, size = yield BlockingCall(lambda: _digest_and_size(payload, progress))
    try:
        description = yield from send_with_retries(Request("GET", with_query(route, shared=shared)))
    except (NotFoundError, ServerError):
        # ServerError means that the stored file is damaged, which a push repairs.
        description = {}
    # A shared file of the same version is no copy of the caller's own.
    wanted = {"version": digest.hex(), "shared": True if shared else None, **options}
    is_stored = all(description.get(field) == value for field, value in wanted.items())
    # Whoever may not share is to hear so, whatever the file.
    if is_stored and (not shared or (yield Request("GET", "/info"))["admin"]):
        return description, False
    yield from _run_queued_steps(state)
    headers = (
        (b"content-type", b"application/octet-stream"),
        (b"content-digest", b"sha-256=:%s:" % base64.b64encode(digest)),
    )
    body = Body(size, _ReportedChunks(payload, size, SENDING, progress))
    return (yield Request("PUT", with_query(route, shared=shared, **options), body, headers)), True


def listed(kind: str, *, shared: bool) -> Task[dict[str, Message]]:
    """`kind` is "models" or "weights"."""
    reply = yield from send_with_retries(Request("GET", with_query(f"/{kind}", shared=shared)))
    return dict(reply[kind])


def delete(state: ClientState, route: str, *, shared: bool) -> Task[None]:
    yield from _run_queued_steps(state)
    yield Request("DELETE", with_query(route, shared=shared))


def _run_queued_steps(state: ClientState) -> Task[None]:
    """They come earlier in the program, and may use the version that is about to go."""
    if state.session.queue.steps:
        yield from state.session.flush()


class _ReportedChunks:
    """Each iteration starts at the first byte, so the body can be resent."""

    def __init__(self, payload: Payload, size: int, stage: str, progress: Progress) -> None:
        self._payload, self._size, self._stage, self._progress = payload, size, stage, progress

    def __iter__(self) -> Iterator[Buffer]:
        done = 0
        for chunk in self._payload.chunks():
            yield chunk
            if done < self._size:
                done = min(done + len(chunk), self._size)
                self._progress(self._stage, done, self._size)


def _digest_and_size(payload: Payload, progress: Progress) -> tuple[bytes, int]:
    digest, size = hashlib.sha256(), 0
    for chunk in _ReportedChunks(payload, payload.estimated_bytes, "Checking", progress):
        digest.update(chunk)
        size += len(chunk)
    return digest.digest(), size
