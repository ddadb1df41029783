"""The open sessions of every owner, and their leases."""

import time
from collections import defaultdict
from collections.abc import Callable

from teletensor.spec.errors import ArgumentError, SessionGoneError

from ..failures import Failure
from ..memory.quotas import Account, Quotas
from .sessions import Session, session_gone

_KILLED = Failure("cancelled", "the session was killed, and its work cancelled")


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
