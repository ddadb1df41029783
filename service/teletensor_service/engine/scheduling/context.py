"""What the engine knows of a request: its owner, its memory, and whether it should stop."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol, TypeVar

from teletensor.spec.errors import OverloadedError

from ...backends.protocol import NEVER, Compilation, Deadline
from ..failures import Failure
from ..limits import above
from ..memory.quotas import Quotas
from ..memory.reservation import Reservation
from ..stores.session_registry import Sessions
from ..stores.sessions import CANCELLED, Session, session_gone
from .executor import Executor

Value = TypeVar("Value")


class ClientLeft(Exception):
    """Nobody waits for the reply any more."""


_CLIENT_LEFT = Failure("client_left", "the client has left")


def exception_for(why_stop: Failure) -> Exception:
    return ClientLeft() if why_stop is _CLIENT_LEFT else why_stop.error()


class Times(Protocol):
    queue_seconds: float
    compute_seconds: float


class RunningJob(Protocol):
    def changes_session(self) -> bool: ...

    def running_op(self) -> str | None: ...


class Peer:
    """The client at the other end of a connection."""

    has_left = False
    # Its request, from when that first waits.
    request: "RequestContext | None" = None

    def leave(self) -> None:
        self.has_left = True
        if self.request is not None:
            self.request.renew_lease()
            self.request.interrupt()


class RequestContext:
    is_queued = False
    # The number of its batch, and the name of the model that it calls.
    seq: int | None = None
    model: str | None = None
    model_seconds = 0.0
    job: RunningJob | None = None
    # While it computes for other requests too, this says whether it must outlast its own client.
    is_still_needed: Callable[[], bool] | None = None
    # Whether other calls of its model may be waiting for it to end.
    is_in_line = False
    # What runs on the event loop is short, and never pauses.
    deadline = NEVER
    # It may have to stop, and has not looked yet. Whatever it waits for sets `on_interrupt`.
    is_interrupted = False
    on_interrupt: Callable[[], object] | None = None
    # The session that it has found, and the one whose lock it holds.
    _session: Session | None = None
    _locked: Session | None = None
    _has_waited = False

    def __init__(
        self,
        executor: Executor,
        quotas: Quotas,
        sessions: Sessions,
        owner: str,
        session_id: str | None,
        times: Times,
        peer: Peer,
    ) -> None:
        self.executor, self._sessions, self._limits = executor, sessions, quotas.limits
        self.owner, self.account, self.session_id = owner, quotas.accounts[owner], session_id
        self.reservation = Reservation(quotas, self.account)
        self.times, self.peer = times, peer
        # The session whose time it uses, and whose cancellation stops it.
        self.billed_session = sessions.defaults[owner]
        self._earlier_cancellation = self.billed_session.cancellation

    def join_queue(self) -> None:
        """Before it first waits, and so before it changes anything: a refused client may resend."""
        if self.is_queued:
            return
        if self.account.queued >= self._limits.max_queue:
            raise OverloadedError(
                f"the server is busy: with this one, the owner has {self.account.queued + 1} "
                f"requests in the queue, {above('max_queue', self._limits.max_queue)}"
            )
        self.is_queued = True
        self.account.queued += 1

    def begin_waiting(self) -> None:
        """For the server, not for its own body. From now on it can be interrupted."""
        if not self._has_waited:
            self.join_queue()
            self._has_waited, self.peer.request = True, self
            self.billed_session.requests.add(self)

    def own_deadline(self) -> Deadline:
        if self.deadline is NEVER:
            self.deadline = Deadline()
        return self.deadline

    def book_seconds(self, seconds: float) -> None:
        self.times.compute_seconds += seconds
        self.billed_session.device_seconds += seconds
        self.executor.usage.owners[self.owner] += seconds

    def running_op(self) -> str | None:
        job = self.job
        return None if job is None else job.running_op()

    def is_awaited(self) -> bool:
        return not self.peer.has_left

    def interrupt(self) -> None:
        """Have it ask `why_stop` as soon as it can."""
        self.is_interrupted = True
        if self.on_interrupt is not None:
            self.on_interrupt()

    def why_stop(self) -> Failure | None:
        """What changes a session goes on without its client, which may come back for the result."""
        session, self.is_interrupted = self.billed_session, False
        if session.cancellation is not self._earlier_cancellation:
            return session.cancellation
        if self.seq is not None and self.seq <= session.cancelled_seq:
            return CANCELLED
        if session.is_closed:
            return Failure.of(session_gone(session.id))
        if self.peer.has_left and not self._outlasts_client():
            return _CLIENT_LEFT
        return None

    def _outlasts_client(self) -> bool:
        if self.is_still_needed is not None:
            return self.is_still_needed()
        return self.job is not None and self.job.changes_session()

    def check(self) -> None:
        if (why := self.why_stop()) is not None:
            raise exception_for(why)

    def drop_if_client_left(self) -> None:
        if self.peer.has_left:
            raise ClientLeft

    def drop_if_abandoned(self) -> None:
        """For a wait that no cancel may end, since a batch has yet to use up its `seq`."""
        self.drop_if_client_left()
        if self.billed_session.is_closed:
            raise session_gone(self.billed_session.id)

    async def wait(self, future: "asyncio.Future[Any]") -> None:
        """Until the future is done, or the request should stop. It never cancels the future."""
        self.begin_waiting()
        woken = asyncio.Event()

        def wake(_: object = None) -> None:
            woken.set()

        self.on_interrupt = wake
        future.add_done_callback(wake)
        try:
            while not future.done() and self.why_stop() is None:
                await woken.wait()
                woken.clear()
        finally:
            self.on_interrupt = None
            future.remove_done_callback(wake)

    async def compile(self, compilation: Compilation) -> None:
        """It returns early if the request should stop."""
        if self.why_stop() is None:
            await self.wait(future := self.executor.compile(compilation))
            if future.done():
                future.result()

    def session(self) -> Session:
        """The request's session, with its lease renewed. Its tensors need `lock_session`."""
        sessions, id = self._sessions, self.session_id
        found = sessions.default(self.owner) if id is None else sessions.find(self.owner, id)
        if self._session is None and id is not None:
            self.billed_session, self._earlier_cancellation = found, found.cancellation
        self._session = found
        return found

    def renew_lease(self) -> None:
        if self._session is not None:
            self._session.renew()

    async def lock_session(self) -> Session:
        """Wait for the session's earlier requests. The lock is held until the reply is ready."""
        session, asked_at = self.session(), perf_counter()
        if session.lock.locked():
            self.begin_waiting()
        self.reservation.is_blocked = True
        await session.lock.acquire()
        self.reservation.is_blocked = False
        self._locked = session
        self.times.queue_seconds += perf_counter() - asked_at
        if session.is_closed:
            raise session_gone(session.id)
        return session

    def blocks_others(self) -> bool:
        return self._locked is not None or self.is_in_line

    async def run_blocking(self, function: Callable[..., Value], *args: Any) -> Value:
        """For work that is slow and needs no device, such as the disk's."""
        return await self.executor.run_blocking(function, *args, owner=self.owner)

    def end_work(self) -> None:
        """Leave the queue, and unlock the session. The reservation ends with the reply."""
        self.account.queued -= self.is_queued
        if self._has_waited:
            self.peer.request = None
            self.billed_session.requests.discard(self)
            self.renew_lease()
        if self.model is not None:
            self.executor.usage.add_model_call(self.owner, self.model, self.model_seconds)
        if self._locked is not None:
            self._sessions.book(self.account, self._locked)
            self._locked.renew()
            self._locked.lock.release()
