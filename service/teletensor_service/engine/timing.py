"""Timing each launch of a plan."""

import math
import time
from collections.abc import Generator, Sequence
from typing import Any

from teletensor.spec.dtypes import Array, uint8
from teletensor.spec.layout import View

from ..backends.launches import ARENA, Buffer, Launch, Plan
from ..backends.protocol import Backend, Deadline, DeferredError, Executable
from ..planner.cache import CachedPlan

# The timed runs. Weights are packed in the second run, and each launch reports its fastest.
ROUNDS = 5


def report(plans: Sequence["TimedPlan"]) -> dict[str, Any]:
    """For plans that run one after another."""
    timed = (pair for each in plans for pair in zip(each.plan.launches, each.seconds, strict=True))
    return {
        "launches": [_described(launch, seconds) for launch, seconds in timed],
        "arena_bytes": max([each.plan.arena_bytes for each in plans], default=0),
        "packed_bytes": sum(each.packed_bytes for each in plans),
    }


class TimedPlan(CachedPlan):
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
