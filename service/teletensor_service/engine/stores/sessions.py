"""A session: one client's tensors and graphs, and its requests under way."""

import asyncio
import secrets
import time
from collections import defaultdict
from typing import Any, Protocol

from teletensor.spec.errors import SessionGoneError

from ..failures import Failure
from ..memory.quotas import HOST
from ..memory.storage import Resident, counted_bytes
from .graphs import StoredGraph

DEFAULT_OWNER = "default"
CANCELLED = Failure("cancelled", "the session's work was cancelled")
_BYTES_PER_ERROR = 300


class Share:
    """One owner's or one session's use of one device, as its fair queue counts it."""

    __slots__ = ("virtual_time",)

    def __init__(self) -> None:
        self.virtual_time = 0.0


class WaitingRequest(Protocol):
    def interrupt(self) -> None: ...

    def is_awaited(self) -> bool: ...

    def running_op(self) -> str | None: ...


class Session:
    def __init__(self, id: str | None) -> None:
        """`id` is None for an owner's default session."""
        self.id, self.opened_at = id, time.monotonic()
        # Its name for operators. The id is a secret.
        self.handle = "default" if id is None else secrets.token_hex(4)
        # Its requests that wait or run, but for those that the event loop answers at once.
        self.requests: set[WaitingRequest] = set()
        self.shares, self.device_seconds = defaultdict[str, Share](Share), 0.0
        # A request stops if this has been replaced since it arrived, or its `seq` is at most this.
        self.cancellation, self.cancelled_seq = CANCELLED, 0
        # A request holds it for as long as it uses the fields below.
        self.lock = asyncio.Lock()
        # Change it only through `store` and `free`.
        self.tensors: dict[str, Resident] = {}
        # Likewise through `store_graph` and `free_graph`. Each counts as a tensor, on the host.
        self.graphs: dict[str, StoredGraph] = {}
        # What its owner's account has yet to learn: bytes by device, and the number of tensors.
        self.growth: dict[str, int] = {}
        self.booked_tensors = self._booked_bytes = 0
        # The latest numbered batch, and its steps' errors.
        self.seq = 0
        self.errors: list[dict[str, Any]] = []
        self.error_bytes, self.is_closed = 0, False
        self.renew()

    def renew(self) -> None:
        self.renewed_at = time.monotonic()

    def cancel(self, why: Failure = CANCELLED) -> None:
        """Stop every request that has arrived."""
        self.cancellation = Failure(*why)
        self.interrupt()

    def cancel_batches(self, seq: int) -> None:
        """Stop those up to this number, even if they have yet to arrive."""
        self.cancelled_seq = max(self.cancelled_seq, seq)
        self.interrupt()

    def interrupt(self) -> None:
        for request in self.requests:
            request.interrupt()

    @property
    def running(self) -> str | None:
        """The op that it has begun and not finished."""
        return next(filter(None, (each.running_op() for each in self.requests)), None)

    @property
    def queued(self) -> int:
        return len(self.requests)

    @property
    def bytes(self) -> int:
        """Of its tensors, graphs and kept errors, on all devices. It needs no lock."""
        return self._booked_bytes + sum(self.growth.copy().values())

    def mark_booked(self, tensors: int) -> None:
        self._booked_bytes, self.growth, self.booked_tensors = self.bytes, {}, tensors

    def stored_bytes(self) -> int:
        return sum(map(counted_bytes, self.tensors.values()))

    def store(self, id: str, view: Resident) -> None:
        self.free(id)
        self.tensors[id], device = view, view.storage.backend.device
        self.growth[device] = self.growth.get(device, 0) + counted_bytes(view)

    def free(self, id: str) -> None:
        if view := self.tensors.pop(id, None):
            device = view.storage.backend.device
            self.growth[device] = self.growth.get(device, 0) - counted_bytes(view)

    def store_graph(self, id: str, graph: StoredGraph) -> None:
        self.free_graph(id)
        self.graphs[id] = graph
        self.growth[HOST] = self.growth.get(HOST, 0) + graph.bytes

    def free_graph(self, id: str) -> None:
        if graph := self.graphs.pop(id, None):
            self.growth[HOST] = self.growth.get(HOST, 0) - graph.bytes

    def count_errors(self) -> None:
        """Kept errors count against the quota as tensors do, since a batch can have thousands."""
        if self.errors or self.error_bytes:
            size = sum(_BYTES_PER_ERROR + len(each["error"]) for each in self.errors)
            self.growth[HOST] = self.growth.get(HOST, 0) + size - self.error_bytes
            self.error_bytes = size

    def free_all(self) -> None:
        self.errors = []
        self.count_errors()
        for id in list(self.tensors):
            self.free(id)
        for id in list(self.graphs):
            self.free_graph(id)


def session_gone(id: str | None) -> SessionGoneError:
    return SessionGoneError(
        f"there is no session {id!r}: it was closed, its lease ran out, or the server restarted; "
        "POST /session opens one"
    )
