"""Sessions: whose tensors are whose, and for how long."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol

from teletensor.spec.errors import ArgumentError, SessionGoneError

from ..failures import Failure
from ..memory.quotas import HOST, Account, Quotas
from ..memory.storage import Resident, counted_bytes
from .graphs import StoredGraph

DEFAULT_OWNER = "default"
CANCELLED = Failure("cancelled", "the session's work was cancelled")
_KILLED = Failure("cancelled", "the session was killed, and its work cancelled")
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


class Sessions:
    """Used from the event loop only."""

    def __init__(
        self,
        quotas: Quotas,
        lease_seconds: float,
        *,
        require_id: bool = False,
        is_abandoned: Callable[[str], bool] | None = None,
    ) -> None:
        """`is_abandoned` may know from a session's id that its client has ended."""
        self._is_abandoned = is_abandoned or (lambda id: False)
        self._quotas, self.lease_seconds, self._require_id = quotas, lease_seconds, require_id
        # By owner, and then by id.
        self._leased = defaultdict[str, dict[str, Session]](dict)
        # By owner. A request that names no session is billed to its owner's.
        self.defaults = defaultdict[str, Session](lambda: Session(None))
        self.closed_count = 0

    def open(self, owner: str, id: str) -> Session:
        try:
            return self.find(owner, id)
        except SessionGoneError:
            account, limits = self._quotas.accounts[owner], self._quotas.limits
        if account.sessions >= limits.max_sessions:
            self.close_expired()
        limits.check("max_sessions", account.sessions + 1, "with this one, the owner")
        account.sessions += 1
        session = self._leased[owner][id] = Session(id)
        return session

    def find(self, owner: str, id: str) -> Session:
        """The session, with its lease renewed."""
        session = self._leased[owner].get(id)
        if session is None or self._has_expired(session):
            self.close(owner, id)
            raise session_gone(id)
        session.renew()
        return session

    def default(self, owner: str) -> Session:
        if self._require_id:
            raise ArgumentError(
                "this server keeps tensors only in sessions (--require-session); "
                "open one with POST /session, and send its id as X-Session-Id"
            )
        return self.defaults[owner]

    def of(self, owner: str) -> list[Session]:
        """The open ones, after the default one if that has been used."""
        default = self.defaults.get(owner)
        leased = [*self._leased.get(owner, {}).values()]
        if default is not None and (default.device_seconds or default.requests):
            return [default, *leased]
        return leased

    async def kill(self, owner: str, handle: str) -> bool:
        """Cancel and close the session, if there is one. The default session is only emptied."""
        found = [each for each in self.of(owner) if each.handle == handle]
        for session in found:
            session.cancel(_KILLED)
            if session.id is not None:
                self.close(owner, session.id)
            else:
                async with session.lock:
                    session.free_all()
                    self.book(self._quotas.accounts[owner], session)
        return bool(found)

    def cancel_all(self, why: Failure) -> None:
        for session in (*self.defaults.values(), *self._all_leased()):
            session.cancel(why)

    def close(self, owner: str, id: str) -> None:
        """It does not wait for the session's lock: a running job stops at its next pause."""
        if session := self._leased[owner].pop(id, None):
            account = self._quotas.accounts[owner]
            session.is_closed = True
            session.interrupt()
            account.sessions -= 1
            self.closed_count += 1
            if not session.lock.locked():
                self.book(account, session)

    def book(self, account: Account, session: Session) -> None:
        """Before unlocking a session. One that was closed meanwhile loses its tensors now."""
        if session.is_closed:
            session.free_all()
        if session.growth:
            count = len(session.tensors) + len(session.graphs)
            self._quotas.book(account, session.growth, count - session.booked_tensors)
            session.mark_booked(count)

    def close_expired(self) -> None:
        for owner, own in self._leased.items():
            for id, session in list(own.items()):
                if self._has_expired(session) or self._is_abandoned(id):
                    self.close(owner, id)

    def seconds_to_stop(self) -> float:
        """Until the first lease runs out under which work goes on with no client."""
        now = time.monotonic()
        left = (each for each in self._all_leased() if each.requests and not _is_awaited(each))
        return min((each.renewed_at - now for each in left), default=0.0) + self.lease_seconds

    def _all_leased(self) -> list[Session]:
        return [each for own in self._leased.values() for each in own.values()]

    def _has_expired(self, session: Session) -> bool:
        is_late = time.monotonic() - session.renewed_at > self.lease_seconds
        return is_late and not _is_awaited(session)


def _is_awaited(session: Session) -> bool:
    """A client that waits for a reply is alive, even if it sends nothing."""
    return any(each.is_awaited() for each in session.requests)
