"""The queued steps, the storages and the failures of one client. No I/O, and no lock.

Any thread may add a step or a storage, and any finalizer may add to `dead`: each is one atomic
append. All else is done under the session's lock, by one task at a time. Ctrl-C can drop that task
between any two bytecodes. So a step stays queued until its batch is settled, which means that the
server's answer is applied here, and settling a batch twice does no harm.
"""

import itertools

from ..spec.codec import Message
from ..spec.errors import Error, SessionGoneError, from_reply
from .steps import Failure, ModelStep, Step, StorageRecord, propagate_failures


class SentBatch:
    """The steps and frees of one `POST /run`. It is resent unchanged until the server answers."""

    def __init__(self, steps: list[Step], later: list[Step], dead: list[StorageRecord]) -> None:
        self.steps = steps
        # Steps that a failure has already spoiled are not sent.
        self.sent, self.spoiled = propagate_failures(steps)
        self.model_step = None
        if steps and type(last := steps[-1]) is ModelStep and last.failure is None:
            self.model_step = last
            # It goes even with a spoiled input, since only the server knows its results' shapes.
            if self.sent[-1:] != [last]:
                self.sent.append(last)
        self.dead = dead
        self.freed, self.still_used = _split_by_use(dead, later)
        # A batch with a `seq` runs once, and makes the server refuse any upload sent before it.
        self.is_numbered = bool(self.sent or self.freed)
        self.is_answered = False

    def request(self) -> Message:
        steps = [step.fields for step in self.sent]
        request: Message = {"free": [record.id for record in self.freed], "steps": steps}
        if self.model_step is not None:
            request["describe"] = [record.id for record in self.model_step.writes]
        return request

    def fail_steps(self, errors: list[Message]) -> None:
        """A caller's cancelled steps share one failure, so that its `sync` raises only once."""
        cancelled: dict[int, Failure | None] = {}
        for each in errors:
            step = self.sent[each["step"]]
            step.fail(from_reply(None, each["code"], each["error"]))
            if each["code"] == "cancelled":
                step.failure = cancelled.setdefault(id(step.caller), step.failure)
        self.spoiled = propagate_failures(self.steps)[1]


def _split_by_use(
    dead: list[StorageRecord], steps: list[Step]
) -> tuple[list[StorageRecord], list[StorageRecord]]:
    """The dead storages that none of the steps uses, and those that some step does."""
    if not steps:
        return dead, []
    used = {record for step in steps for record in step.writes + step.reads}
    return [each for each in dead if each not in used], [each for each in dead if each in used]


class StepQueue:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        # The sum of the steps' loads. Threads may race on it: it only decides when to send.
        self.load = 0.0
        # Storages that no tensor holds any more, and that the server has yet to free.
        self.dead: list[StorageRecord] = []
        # Keeps each record alive, since a weak reference that has died calls no callback.
        self._records: set[StorageRecord] = set()
        self._numbers = itertools.count()
        # Failures that no call has raised yet, as an ordered set, oldest first.
        self._unraised: dict[Failure, None] = {}

    def add_storage(self, storage: object) -> StorageRecord:
        """A new record, which is appended to `dead` when `storage` is collected."""
        # A finalizer written in Python could swallow a Ctrl-C, and lose the free.
        record = StorageRecord(storage, self.dead.append)
        record.id, record.failure, record.is_resident = f"t{next(self._numbers)}", None, False
        self._records.add(record)
        return record

    def add_step(self, step: Step) -> None:
        self.steps.append(step)
        self.load += step.load

    def next_batch(self, max_load: float) -> SentBatch:
        # Copy `dead` first: every step that uses a dead storage was queued before it died.
        dead, queued = self.dead[:], self.steps[:]
        count = len(queued)
        if sum([step.load for step in queued]) > max_load:
            loads = itertools.accumulate(step.load for step in queued)
            count = max(sum(load <= max_load for load in loads), 1)
        if ModelStep in (kinds := [*map(type, queued)]):
            count = min(count, kinds.index(ModelStep) + 1)
        return SentBatch(queued[:count], queued[count:], dead)

    def unused_ids(self) -> list[str]:
        """The ids of dead storages that no queued step uses, so any request may free them."""
        dead, queued = self.dead[:], self.steps[:]
        return [record.id for record in _split_by_use(dead, queued)[0]]

    def settle(self, batch: SentBatch) -> None:
        """Record an answered batch's outcome, and take its steps and frees off the queue."""
        for step in batch.steps:
            for record in step.writes:
                record.is_resident = True
        for record, failure in batch.spoiled.items():
            record.failure = record.failure or failure
            self._add_unraised(failure)
        self._records.difference_update(batch.freed)
        if batch.steps and self.steps[:1] == batch.steps[:1]:
            del self.steps[: len(batch.steps)]
        if self.dead[: len(batch.dead)] == batch.dead:
            self.dead[: len(batch.dead)] = batch.still_used
        self.load = sum([step.load for step in self.steps[:]])

    def fail_resident(self) -> None:
        """Spoil the storages of a session that has ended. Other steps can run in the next one."""
        failure = Failure(
            SessionGoneError(
                "this tensor ended with its session: the server restarted, the lease ran out, or "
                "`teletensor kill` closed it. "
                "Make it again; the client and its weights go on working"
            )
        )
        for record in self._records.copy():
            if record.is_resident and record.failure is None:
                if record() is not None:
                    self._add_unraised(failure)
                record.failure = failure

    def fail_all(self, cause: str) -> None:
        failure = Failure(SessionGoneError(cause))
        failure.was_raised = True
        for record in self._records.copy():
            record.failure = failure
        self.steps, self.load, self._records, self._unraised = [], 0.0, set(), {}
        self.dead = []

    def mark_raised(self, failure: Failure) -> Error:
        failure.was_raised = True
        self._unraised.pop(failure, None)
        return failure.error()

    def unraised(self) -> list[Failure]:
        return list(self._unraised.copy())

    def _add_unraised(self, failure: Failure) -> None:
        if not failure.was_raised:
            self._unraised[failure] = None
