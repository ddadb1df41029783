"""The thread that runs one device's jobs, one at a time, since each uses all of the device.

A running job pauses at its deadline, which comes soon if others wait.
"""

import queue
import threading
from collections import deque
from time import monotonic
from typing import NamedTuple, Protocol

from ...backends.protocol import Deadline
from ..stores.sessions import Share
from .fair_queue import TURN_SECONDS, FairQueue

# How often a job that has the device to itself pauses, to show progress and book its time.
_PROGRESS_SECONDS = 0.5
# How long it keeps the device while another job of its own session waits.
_SESSION_TURN_SECONDS = 2 * TURN_SECONDS


class Ticket(Protocol):
    """A request's place in a worker's queue."""

    owner: str
    # Its session's share of the device.
    share: Share
    deadline: Deadline

    def take_turn(self) -> None:
        """Run up to the deadline. It raises nothing, and calls `Worker.end_turn` once."""


class Queue(NamedTuple):
    # The owner whose job has the device.
    running: str | None
    # The number of jobs, by owner.
    waiting: dict[str, int]


class Worker:
    def __init__(self, name: str) -> None:
        self._queue = FairQueue[Ticket]()
        # These are about to stop, and so go before all others.
        self._interrupted: deque[Ticket] = deque()
        self._lock = threading.Lock()
        # One for each ticket. A ThreadPoolExecutor's futures would double the cost of a hop.
        self._signals: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._running: Ticket | None = None
        # Of the running turn: its start, how far it has been charged, and its deadline.
        self._started_at = self._charged_to = self._ends_at = 0.0
        self.job_count = 0
        threading.Thread(target=self._serve, name=f"teletensor-{name}", daemon=True).start()

    def add(self, ticket: Ticket, work: float) -> None:
        with self._lock:
            now, running = monotonic(), self._running
            if running is not None:
                self._charge(running, now)
            self._queue.add(ticket, ticket.owner, ticket.share, work, now)
            self.job_count += 1
            if running is not None:
                self._shorten_turn(running, now)
        self._signals.put(None)

    def interrupt(self, ticket: Ticket) -> None:
        """Have the ticket reach its next pause at once, whether it runs or waits."""
        with self._lock:
            if self._queue.remove(ticket, ticket.owner, ticket.share):
                self._interrupted.append(ticket)
            elif ticket is not self._running:
                return
            if self._running is not None:
                self._ends_at = 0.0
                self._running.deadline.set(-1)

    def may_go_on(self, ticket: Ticket) -> bool:
        """Whether the running ticket may start on more work without queueing for it."""
        return monotonic() < self._ends_at and not (
            self._queue and self._queue.has_jobs_of(ticket.owner, ticket.share)
        )

    def end_turn(self, ticket: Ticket) -> None:
        with self._lock:
            self._charge(ticket, monotonic())
            self._running = None

    def is_idle(self) -> bool:
        return self._running is None and not self._queue

    def stalled_seconds(self) -> float:
        """How long the running job has shown no progress."""
        return 0.0 if self._running is None else monotonic() - self._started_at

    def queue(self) -> Queue:
        with self._lock:
            running = self._running
            return Queue(None if running is None else running.owner, self._queue.lengths())

    def _serve(self) -> None:
        while True:
            self._signals.get()
            self._begin_turn().take_turn()

    def _begin_turn(self) -> Ticket:
        with self._lock:
            ticket = self._interrupted.popleft() if self._interrupted else self._queue.pop()
            self._started_at = self._charged_to = now = monotonic()
            self._running, self._ends_at = ticket, now + _PROGRESS_SECONDS
            ticket.deadline.set(_PROGRESS_SECONDS)
            if self._queue or self._interrupted:
                self._shorten_turn(ticket, now)
        return ticket

    def _charge(self, running: Ticket, now: float) -> None:
        self._queue.charge(running.owner, running.share, now - self._charged_to)
        self._charged_to = now

    def _shorten_turn(self, running: Ticket, now: float) -> None:
        owner, share = running.owner, running.share
        ends_at = now if self._interrupted else now + self._queue.seconds_left(owner, share)
        if self._queue.has_jobs_of(owner, share):
            ends_at = min(ends_at, self._started_at + _SESSION_TURN_SECONDS)
        if ends_at < self._ends_at:
            self._ends_at = ends_at
            running.deadline.set(ends_at - now)
