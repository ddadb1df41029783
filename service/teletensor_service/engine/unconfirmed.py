"""How a failure spreads: a step fails with the first cause among its operands, else with its own.

A GPU checks values itself, and answers late. Waiting for it after each op would leave it idle, so
later steps run on whatever it wrote, and are spoiled afterwards if need be. Nothing may read the
results of such unconfirmed steps back before `settle`.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

from teletensor.spec.graph import Node

from ..backends.protocol import Backend, DeferredError
from .failures import Failure
from .memory.storage import Storage
from .stores.graphs import changed_views


@dataclass(slots=True)
class _Step:
    number: int
    op: str
    # For each operand that is or may be spoiled, its failure or the unconfirmed step that wrote it.
    causes: list[Failure | int]
    own: Failure | Sequence[DeferredError]
    # These are weak, so that a freed storage still goes after its last use.
    results: list[weakref.ref[Storage]]


class UnconfirmedSteps(list[_Step]):
    __slots__ = ("_last_writers", "busy", "failures", "goes_on", "lost")

    def __init__(self, failures: dict[int, Failure] | None) -> None:
        """`failures` is filled in by step number, in order. With none, a failure ends the job."""
        self.failures, self.goes_on = {} if failures is None else failures, failures is not None
        # The devices that steps have been queued on.
        self.busy: set[Backend] = set()
        # By a storage's id: the storage, since its id may pass to another, and the step's number.
        self._last_writers: dict[int, tuple[weakref.ref[Storage], int]] = {}
        # It is set once a device has failed to answer.
        self.lost: Failure | None = None

    def note(self, number: int, node: Node, own: Failure | Sequence[DeferredError]) -> None:
        """After a step has been launched."""
        writers = self._last_writers
        causes: list[Failure | int] = []
        for each in node.operands:
            if each is not None and type(storage := each.storage) is Storage:
                if storage.failure is not None:
                    causes.append(storage.failure)
                elif (written := writers.get(id(storage))) and written[0]() is storage:
                    causes.append(written[1])
        if causes or own:
            results = []
            for each in changed_views(node):
                results.append(result := weakref.ref(each.storage))
                writers[id(each.storage)] = result, number
            self.append(_Step(number, node.op.name, causes, own, results))

    def fail(self, number: int, node: Node, own: Failure) -> None:
        """What the step read may have been nonsense, which is then the first cause."""
        waits = bool(self)
        self.note(number, node, own)
        self.settle(waits=waits)

    def settle(self, *, waits: bool = True) -> None:
        """Wait for the devices, and spoil the results of the steps that have failed."""
        try:
            for backend in self.busy if waits else ():
                backend.synchronize()
        except Exception as cause:
            self.lost = Failure.of(cause)
        for step in self:
            if failure := self.lost or self._first_cause(step):
                self.failures[step.number] = failure
                for result in step.results:
                    if storage := result():
                        storage.spoil(failure)
        self.clear()
        self._last_writers.clear()

    def _first_cause(self, step: _Step) -> Failure | None:
        for cause in step.causes:
            if failure := cause if isinstance(cause, Failure) else self.failures.get(cause):
                return failure
        if isinstance(step.own, Failure):
            return step.own
        for each in step.own:
            if each.error:
                return Failure.in_op(step.op, each.error)
        return None
