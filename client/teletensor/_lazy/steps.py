"""Queued steps, the storages that they use, and how a failure spreads between them."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..spec.codec import Message
from ..spec.errors import Error, from_reply

# The thread or asyncio task that queued a step. A strong reference would keep
# the tensors of a finished task's result alive.
Caller = weakref.ref[Any]


def current_thread() -> Caller:
    return weakref.ref(threading.current_thread())


def current_task() -> Caller:
    try:
        return weakref.ref(asyncio.current_task() or threading.current_thread())
    except RuntimeError:
        return current_thread()


class Failure:
    """A failed step's error, held until someone reads a storage that the step has spoiled.

    A storage is spoiled if the step that makes or writes it fails, or reads a spoiled storage.
    Each reader gets a new exception, with its own traceback.
    """

    def __init__(self, error: Error, caller: Caller | None = None) -> None:
        self._reply = error.status, error.code, str(error)
        # Who queued the step. None if no one step is at fault, as when the session has ended.
        self.caller = caller
        self.was_raised = False

    def error(self) -> Error:
        return from_reply(*self._reply)

    def is_raised_by(self, caller: Caller) -> bool:
        """Whether this caller's `sync` raises it: it queued the step, or whoever did has ended."""
        own = None if self.caller is None else self.caller()
        if own is None or own is caller():
            return True
        return not own.is_alive() if isinstance(own, threading.Thread) else bool(own.done())


class StorageRecord(weakref.ref[Any]):
    """The session's record of one `RemoteStorage`, and a weak reference to it.

    Steps hold records and not storages, so an intermediate result can die while it is still queued,
    and be freed by the batch that makes it.
    """

    __slots__ = ("failure", "id", "is_resident")
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    id: str
    failure: Failure | None
    # Whether the storage exists on the server yet. If so, it is lost when the session there ends.
    is_resident: bool


class Step:
    """One queued op: its wire `fields`, and the storages that it reads and writes."""

    __slots__ = ("caller", "failure", "fields", "load", "reads", "site", "writes")

    def __init__(
        self,
        fields: Message,
        reads: list[StorageRecord],
        writes: list[StorageRecord],
        load: float,
        site: tuple[str, int],
        caller: Caller,
    ) -> None:
        self.fields, self.reads, self.writes = fields, reads, writes
        # The fraction of a batch that the step fills, summed over steps, work and inline bytes.
        self.load = load
        # The file and line of the user's call, for error messages.
        self.site = site
        self.caller = caller
        self.failure: Failure | None = None

    def fail(self, error: Error) -> None:
        file, line = self.site
        error.args = (f"{error} (queued at {file}:{line})",)
        self.failure = Failure(error, self.caller)


class RemoteGraph:
    """A graph's wire form. Its id is freed on the server when it dies, as a storage's is."""

    def __init__(self, body: Message, add_storage: Callable[[object], StorageRecord]) -> None:
        self.body, self.id = body, add_storage(self).id
        # The lease of the session that has been sent it.
        self.lease: object = None


class GraphStep(Step):
    """The call of a graph, which is sent ahead of the first batch that needs it."""

    __slots__ = ("graph",)

    graph: RemoteGraph


class ModelStep(Step):
    """The call of a model. It ends its batch, whose reply describes what it writes."""

    # For each of `writes`, its dtype, shape and device, or None. Empty until a reply has come.
    described: Sequence[Any] = ()


def fail_steps_with_same_weights(refused: Step, steps: Iterable[Step]) -> None:
    """Fail the steps that use the replaced or deleted weight set that `refused` uses.

    The server would otherwise refuse them one request at a time.
    """
    if len(gone := _weight_sets(refused)) == 1:
        for step in steps:
            if gone <= _weight_sets(step):
                step.failure = refused.failure


def _weight_sets(step: Step) -> set[tuple[str, str]]:
    if type(step) in (GraphStep, ModelStep):
        # A graph may use other sets than its arguments name, and a model may itself be replaced.
        return set()
    values = step.fields["args"].values()
    listed = (each for value in values if type(value) is list for each in value)
    weights = [each for each in (*values, *listed) if type(each) is dict]
    return {(w["weight"].partition("/")[0], w["version"]) for w in weights if "weight" in w}


def propagate_failures(steps: Iterable[Step]) -> tuple[list[Step], dict[StorageRecord, Failure]]:
    """The steps that can run, and the first failure of each storage that the others spoil."""
    runnable: list[Step] = []
    spoiled: dict[StorageRecord, Failure] = {}
    for step in steps:
        failure = None
        for record in step.reads:
            failure = failure or record.failure or spoiled.get(record)
        failure = failure or step.failure
        if failure is None:
            runnable.append(step)
        else:
            for record in step.writes:
                spoiled.setdefault(record, failure)
    return runnable, spoiled
