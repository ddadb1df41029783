"""Timing each launch of a graph's plan, with no effect on the session."""

import dataclasses
import math
import time
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from teletensor.spec.dtypes import Array, uint8
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import View
from teletensor.spec.ops.copy import copy

from ...backends.launches import ARENA, Buffer, Launch, Plan
from ...backends.protocol import Backend, Deadline, DeferredError, Executable
from ...planner.cache import CachedPlan
from ..engine import Engine
from ..job import Job
from ..memory.storage import Storage, flat
from ..references import References
from ..stores.graphs import GraphCall, StoredGraph
from ..stores.sessions import Session
from .call import check_call

# The timed runs. Weights are packed in the second run, and each launch reports its fastest.
_ROUNDS = 5


class ExplainJob(Job):
    """Calls the graph a few times, each time on new copies of the tensors that it writes to."""

    def __init__(
        self,
        engine: Engine,
        session: Session,
        stored: StoredGraph,
        references: References,
        request: Mapping[str, Any],
    ) -> None:
        call = check_call(stored, references, request)
        self._plans: dict[bool, CachedPlan] = {}
        nodes = [node for _ in range(_ROUNDS) for node in self._round(engine, call)]
        engine.limits.check("max_batch_work", sum(e.meta.cost for e in nodes), "the explanation")
        super().__init__(Graph((), nodes, ()), session)
        self.unplanned_steps = self._steps = len(stored.graph.nodes)

    def _round(self, engine: Engine, call: GraphCall) -> list[Node]:
        copies = {each.storage: engine.check(copy, {"input": flat(each)}) for each in call.written}

        def copied(view: Any) -> View[Any]:
            made = copies.get(view.storage) if type(view.storage) is Storage else None
            return View(view.dtype, view.layout, made.results[0].storage) if made else view

        backend = call.graph.backend
        results = [View(e.dtype, e.layout, Storage(backend, e.storage.size)) for e in call.results]
        again = dataclasses.replace(
            call,
            operands=[*map(copied, call.operands)],
            results=results,
            written=[*map(copied, call.written)],
        )
        return [*copies.values(), again]

    def plan_call(self, call: GraphCall, *, folds: bool = True) -> CachedPlan:
        if folds not in self._plans:
            plan = call.graph.new_plan(call.specialization, folds=folds)
            self._plans[folds] = self._timed = _TimedPlan(call.graph.backend, plan)
        return self._plans[folds]

    def changes_session(self) -> bool:
        return False

    def report(self) -> dict[str, Any]:
        plan, timed = self._timed.plan, self._timed
        return {
            "steps": self._steps,
            "launches": [*map(_described, plan.launches, timed.seconds)],
            "arena_bytes": plan.arena_bytes,
            "packed_bytes": timed.packed_bytes,
        }


class _TimedPlan(CachedPlan):
    """It is its own executable, which links each launch alone and waits for it."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        super().__init__(backend, plan)
        self.seconds, self.packed_bytes = [math.inf] * len(plan.launches), 0
        # Each launch alone, and the slots that it uses.
        self._linked: list[tuple[Executable, list[int]]] = []

    def link(self) -> Executable:
        return self

    def run(
        self, storages: Sequence[Any], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        backend, plan, errors = self.backend, self.plan, list[DeferredError]()
        made = (each for each in plan.packings if storages[each.buffer.slot] is not None)
        self.packed_bytes = sum(each.bytes for each in made)
        if not self._linked:
            alone = map(_alone, plan.launches)
            self._linked = [(backend.link(Plan([each], 0)), slots) for each, slots in alone]
        arena = backend.allocate(uint8, max(plan.arena_bytes, 1))
        for number, (executable, slots) in enumerate(self._linked):
            own = [arena if slot == ARENA else storages[slot] for slot in slots]
            backend.synchronize()
            seconds, started_at = 0.0, time.perf_counter()
            running = executable.run(own, deadline)
            try:
                while True:
                    next(running)
                    seconds += time.perf_counter() - started_at
                    yield
                    started_at = time.perf_counter()
            except StopIteration as end:
                errors += end.value
            backend.synchronize()
            seconds += time.perf_counter() - started_at
            self.seconds[number] = min(self.seconds[number], seconds)
            if deadline.has_passed():
                yield
        return errors


def _alone(launch: Launch) -> tuple[Launch, list[int]]:
    """The launch on slots of its own, and the plan's slots that they stand for.

    One is for the arena, which must outlast it. Passing every slot would add to its time.
    """
    slots: dict[int, int] = {}

    def moved(pointer: Any) -> Any:
        buffer = pointer.storage if type(pointer) is View else None
        if type(buffer) is not Buffer or (buffer.slot < 0 and buffer.slot != ARENA):
            return pointer
        in_slot = Buffer(slots.setdefault(buffer.slot, len(slots)))
        in_slot.offset = buffer.offset
        return View(pointer.dtype, pointer.layout, in_slot)

    return launch._replace(pointers=[*map(moved, launch.pointers)]), [*slots]


def _described(launch: Launch, seconds: float) -> dict[str, Any]:
    assert launch.origin is not None
    views = (each for each in launch.pointers if type(each) is View)
    tensors = {(each.storage, each.layout): each for each in views if type(each.storage) is Buffer}
    spans = [(each, *each.layout.span()) for each in tensors.values()]
    return {
        "ops": launch.origin.ops,
        "label": launch.origin.label,
        "shape": launch.origin.shape,
        "kernel": str(getattr(launch.function, "name", launch.function)),
        "bytes": sum(
            min(e.layout.numel(), high - low) * e.dtype.itemsize for e, low, high in spans
        ),
        "seconds": seconds,
    }
