"""Queued steps, the storages that they use, and how a failure spreads between them."""

import asyncio
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from ..spec.codec import Message
from ..spec.errors import Error, from_reply

# A thread or an asyncio task. A strong reference would keep the tensors of a task's result alive.
Caller = weakref.ref[Any]


def current_thread() -> Caller:
    return weakref.ref(threading.current_thread())


def current_task() -> Caller:
    try:
        return weakref.ref(asyncio.current_task() or threading.current_thread())
    except RuntimeError:
        return current_thread()


class Failure:
    """Why a storage is spoiled. Each reader gets a new exception, with its own traceback."""

    def __init__(self, error: Error, caller: Caller | None = None) -> None:
        self._reply = error.status, error.code, str(error)
        # The one that queued the step; None for a failure that concerns them all.
        self.caller = caller
        self.was_raised = False

    def error(self) -> Error:
        return from_reply(*self._reply)

    def concerns(self, caller: Caller) -> bool:
        """Once its own caller has ended, any other may hear of it."""
        own = None if self.caller is None else self.caller()
        if own is None or own is caller():
            return True
        return not own.is_alive() if isinstance(own, threading.Thread) else bool(own.done())


class Record(weakref.ref[Any]):
    """What the session knows of a storage. It refers weakly to what the user's tensors hold.

    Steps hold records, so an intermediate result is freed by the batch that makes it.
    """

    __slots__ = ("failure", "id", "is_resident")
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    id: str
    failure: Failure | None
    # Whether the server has it, so that it ends with the server's session.
    is_resident: bool


class Step:
    __slots__ = ("caller", "failure", "fields", "load", "reads", "site", "writes")

    def __init__(
        self,
        fields: Message,
        reads: list[Record],
        writes: list[Record],
        load: float,
        site: tuple[str, int],
        caller: Caller,
    ) -> None:
        self.fields, self.reads, self.writes = fields, reads, writes
        # Its share of a full batch.
        self.load = load
        # The user's file and line.
        self.site = site
        self.caller = caller
        self.failure: Failure | None = None

    def fail(self, error: Error) -> None:
        file, line = self.site
        error.args = (f"{error} (queued at {file}:{line})",)
        self.failure = Failure(error, self.caller)


def fail_users_of_its_set(refused: Step, steps: Iterable[Step]) -> None:
    """Its weight set is gone. The server would refuse the others one request at a time."""
    if len(gone := _weight_sets(refused)) == 1:
        for step in steps:
            if gone <= _weight_sets(step):
                step.failure = refused.failure


def _weight_sets(step: Step) -> set[tuple[str, str]]:
    args = step.fields["args"]
    weights = [each for each in (*args.values(), *args.get("tensors", ())) if type(each) is dict]
    return {(w["weight"].partition("/")[0], w["version"]) for w in weights if "weight" in w}


def trace_failures(steps: Iterable[Step]) -> tuple[list[Step], dict[Record, Failure]]:
    """The steps that nothing spoils, and the first cause for each storage that the rest spoil."""
    sound: list[Step] = []
    spoiled: dict[Record, Failure] = {}
    for step in steps:
        failure = None
        for record in step.reads:
            failure = failure or record.failure or spoiled.get(record)
        failure = failure or step.failure
        if failure is None:
            sound.append(step)
        else:
            for record in step.writes:
                spoiled.setdefault(record, failure)
    return sound, spoiled
