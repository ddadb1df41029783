"""What the engine knows of a request: its owner, its memory, and what it waits for."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, Protocol, TypeVar

from teletensor.spec.errors import OverloadedError

from ..limits import above
from ..memory.quotas import Quotas, Reservation
from ..stores.sessions import Session, Sessions, session_gone
from .executor import Executor

Value = TypeVar("Value")


class ClientLeft(Exception):
    """Nobody waits for the reply any more."""


class Times(Protocol):
    queue_seconds: float
    compute_seconds: float


class RequestContext:
    is_queued = False
    # The session that it has found, and the one whose lock it holds.
    _session: Session | None = None
    _locked: Session | None = None

    def __init__(
        self,
        executor: Executor,
        quotas: Quotas,
        sessions: Sessions,
        owner: str,
        session_id: str | None,
        times: Times,
        has_client_left: Callable[[], bool],
    ) -> None:
        self.executor, self._sessions, self._limits = executor, sessions, quotas.limits
        self.owner, self.account, self.session_id = owner, quotas.accounts[owner], session_id
        self.reservation = Reservation(quotas, self.account)
        self.times, self._has_client_left = times, has_client_left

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

    def drop_if_client_left(self) -> None:
        if self._has_client_left():
            raise ClientLeft

    def session(self) -> Session:
        """The request's session, with its lease renewed. Its tensors need `lock_session`."""
        sessions, id = self._sessions, self.session_id
        found = sessions.default(self.owner) if id is None else sessions.find(self.owner, id)
        self._session = found
        return found

    def renew_lease(self) -> None:
        if self._session is not None:
            self._session.renew()

    async def lock_session(self) -> Session:
        """Wait for the session's earlier requests. The lock is held until the reply is ready."""
        session, asked_at = self.session(), perf_counter()
        if session.lock.locked():
            self.join_queue()
        await session.lock.acquire()
        self._locked = session
        self.times.queue_seconds += perf_counter() - asked_at
        if session.is_closed:
            raise session_gone(session.id)
        return session

    async def run_blocking(self, function: Callable[..., Value], *args: Any) -> Value:
        """For work that is slow and needs no device, such as the disk's."""
        return await self.executor.run_blocking(function, *args, owner=self.owner)

    def end_work(self) -> None:
        """Leave the queue, and unlock the session. The reservation ends with the reply."""
        self.account.queued -= self.is_queued
        if self._locked is not None:
            self._sessions.book(self.account, self._locked)
            self._locked.renew()
            self._locked.lock.release()
