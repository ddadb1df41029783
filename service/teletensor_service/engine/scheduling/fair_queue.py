"""Whose job runs next on a device, and for how long. This is fair queueing, on two levels.

Each owner has a virtual time: the seconds that it has had of the device. The owner with the least
goes next, and among its sessions the same rule holds. Time that went unused is not saved up, beyond
a little. Within a session, short jobs overtake long ones.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection
from typing import Generic, TypeVar

from ..stores.sessions import Share

Job = TypeVar("Job")

# How far a running job may get ahead of those that wait.
TURN_SECONDS = 0.01
# How far a newcomer starts behind the others. It is more than a turn, so it need not wait for one.
CREDIT_SECONDS = 0.05
# A job lets shorter ones pass for about ten times as long as it will take itself, but not for ever.
_PATIENCE_SECONDS_PER_WORK = 1e-10
_LONGEST_PATIENCE_SECONDS = 30.0


class _Level:
    """The shares that compete with each other: all the owners', or those of an owner's sessions."""

    def __init__(self) -> None:
        # The least virtual time among those that run or wait. It never goes back.
        self._now = 0.0

    def admit(self, share: Share) -> None:
        share.virtual_time = max(share.virtual_time, self._now - CREDIT_SECONDS)

    def charge(self, share: Share, seconds: float, waiting: Collection[Share]) -> None:
        share.virtual_time = least = share.virtual_time + seconds
        if waiting:
            least = min(least, _first(waiting).virtual_time)
        self._now = max(self._now, least)


class _Owner(Share, Generic[Job]):
    def __init__(self) -> None:
        super().__init__()
        self.sessions = _Level()
        # For each session that has jobs, a heap of (when it is due, its number, the job).
        self.waiting: dict[Share, list[tuple[float, int, Job]]] = {}


class FairQueue(Generic[Job]):
    """It has no lock and no clock. A session is given by its share, which the caller keeps."""

    def __init__(self) -> None:
        self._level, self._numbers = _Level(), itertools.count()
        self._owners = defaultdict[str, _Owner[Job]](_Owner)
        self._waiting: dict[_Owner[Job], str] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, job: Job, owner: str, session: Share, work: float, now: float) -> None:
        own = self._owners[owner]
        self._level.admit(own)
        own.sessions.admit(session)
        due = now + min(work * _PATIENCE_SECONDS_PER_WORK, _LONGEST_PATIENCE_SECONDS)
        heapq.heappush(own.waiting.setdefault(session, []), (due, next(self._numbers), job))
        self._waiting[own] = owner

    def pop(self) -> Job:
        own = min(self._waiting, key=_virtual_time)
        session = _first(own.waiting)
        job = heapq.heappop(own.waiting[session])[2]
        self._drop_if_empty(own, session)
        return job

    def remove(self, job: Job, owner: str, session: Share) -> bool:
        """Whether the job was in the queue."""
        own = self._owners[owner]
        heap = own.waiting.get(session, [])
        kept = [each for each in heap if each[2] is not job]
        if len(kept) == len(heap):
            return False
        own.waiting[session] = sorted(kept)
        self._drop_if_empty(own, session)
        return True

    def charge(self, owner: str, session: Share, seconds: float) -> None:
        own = self._owners[owner]
        self._level.charge(own, seconds, self._waiting)
        own.sessions.charge(session, seconds, own.waiting)

    def seconds_left(self, owner: str, session: Share) -> float:
        """How long the session may go on running before another's job should."""
        own = self._owners[owner]
        return min(_lag(own, self._waiting), _lag(session, own.waiting)) + TURN_SECONDS

    def has_jobs_of(self, owner: str, session: Share) -> bool:
        return session in self._owners[owner].waiting

    def lengths(self) -> dict[str, int]:
        """The number of jobs of each owner that has any."""
        return {name: sum(map(len, own.waiting.values())) for own, name in self._waiting.items()}

    def _drop_if_empty(self, own: _Owner[Job], session: Share) -> None:
        if not own.waiting[session]:
            del own.waiting[session]
            if not own.waiting:
                del self._waiting[own]


def _virtual_time(share: Share) -> float:
    return share.virtual_time


def _first(shares: Collection[Share]) -> Share:
    return min(shares, key=_virtual_time)


def _lag(share: Share, waiting: Collection[Share]) -> float:
    """How far the share is behind the first of the others."""
    others = [each.virtual_time for each in waiting if each is not share]
    return min(others) - share.virtual_time if others else float("inf")
