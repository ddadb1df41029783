"""The queue, the storages and the failures of one client. No I/O, and no lock.

Any thread may `add` a step or a storage, and any finalizer may add to `dead`: each is one atomic
append. The rest belongs to one exclusive task at a time. That task can be dropped between any two
bytecodes, so a step stays in the queue until its batch is settled, and settling may be repeated.
"""

import itertools

from ..spec.codec import Message
from ..spec.errors import Error, SessionGoneError
from .steps import Failure, Record, Step, trace_failures


class Batch:
    """The front of the queue, which is sent as it is until the server's answer is known."""

    def __init__(self, steps: list[Step], later: list[Step], dead: list[Record]) -> None:
        self.steps = steps
        self.sent, self.spoiled = trace_failures(steps)
        self.dead = dead
        self.freed, self.still_used = _split_by_use(dead, later)
        self.is_answered = False

    def request(self) -> Message:
        steps = [step.fields for step in self.sent]
        return {"free": [record.id for record in self.freed], "steps": steps}


def _split_by_use(dead: list[Record], steps: list[Step]) -> tuple[list[Record], list[Record]]:
    """Those that none of the steps uses, and the rest."""
    if not steps:
        return dead, []
    used = {record for step in steps for record in step.writes + step.reads}
    return [each for each in dead if each not in used], [each for each in dead if each in used]


class Ledger:
    def __init__(self) -> None:
        self.queue: list[Step] = []
        # The sum of the queue's loads. Threads may race on it: it only decides when to send.
        self.load = 0.0
        self.dead: list[Record] = []
        # A weak reference calls back only if it is itself alive.
        self._records: set[Record] = set()
        self._numbers = itertools.count()
        # Oldest first.
        self._unraised: dict[Failure, None] = {}

    def add_storage(self, held: object) -> Record:
        """A record that joins `dead` when `held` dies."""
        # A finalizer written in Python could swallow a Ctrl-C, and lose the free.
        record = Record(held, self.dead.append)
        record.id, record.failure, record.is_resident = f"t{next(self._numbers)}", None, False
        self._records.add(record)
        return record

    def add_step(self, step: Step) -> None:
        self.queue.append(step)
        self.load += step.load

    def next_batch(self, max_load: float) -> Batch:
        # In this order: a storage cannot die before the steps that use it are queued.
        dead, queued = self.dead[:], self.queue[:]
        count = len(queued)
        if sum([step.load for step in queued]) > max_load:
            loads = itertools.accumulate(step.load for step in queued)
            count = max(sum(load <= max_load for load in loads), 1)
        return Batch(queued[:count], queued[count:], dead)

    def unused_ids(self) -> list[str]:
        """Those that can be freed at any time, outside a batch."""
        dead, queued = self.dead[:], self.queue[:]
        return [record.id for record in _split_by_use(dead, queued)[0]]

    def settle(self, batch: Batch) -> None:
        for step in batch.steps:
            for record in step.writes:
                record.is_resident = True
        for record, failure in batch.spoiled.items():
            record.failure = record.failure or failure
            self._note(failure)
        self._records.difference_update(batch.freed)
        if batch.steps and self.queue[:1] == batch.steps[:1]:
            del self.queue[: len(batch.steps)]
        if self.dead[: len(batch.dead)] == batch.dead:
            self.dead[: len(batch.dead)] = batch.still_used
        self.load = sum([step.load for step in self.queue[:]])

    def lose_resident(self) -> None:
        """The server's session has ended. Steps that need nothing from it can run in the next."""
        failure = Failure(
            SessionGoneError(
                "this tensor ended with its session: the server restarted, or the lease ran out. "
                "Make it again; the client and its weights go on working"
            )
        )
        for record in self._records.copy():
            if record.is_resident and record.failure is None:
                if record() is not None:
                    self._note(failure)
                record.failure = failure

    def lose_all(self, cause: str) -> None:
        failure = Failure(SessionGoneError(cause))
        failure.was_raised = True
        for record in self._records.copy():
            record.failure = failure
        self.queue, self.load, self._records, self._unraised = [], 0.0, set(), {}
        self.dead = []

    def to_raise(self, failure: Failure) -> Error:
        failure.was_raised = True
        self._unraised.pop(failure, None)
        return failure.error()

    def unraised(self) -> list[Failure]:
        return list(self._unraised.copy())

    def _note(self, failure: Failure) -> None:
        if not failure.was_raised:
            self._unraised[failure] = None
