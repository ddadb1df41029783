"""Making one plan of several that run one after another."""

from collections.abc import Sequence
from typing import Any

from teletensor.spec.layout import View

from ..backends.launches import ARENA, Buffer, Launch, MovableSlot, Packing, Plan
from .arena import place_temporaries


def concatenate_plans(
    parts: Sequence[tuple[Plan, Sequence[Buffer]]], count: int, results: range, alignment: int
) -> Plan:
    """Each plan comes with a buffer for each of its inputs and results.

    That is a temporary, or one of the new plan's `count` slots, of which some are `results`.
    """
    launches: list[Launch] = []
    packings: dict[tuple[Any, ...], Packing] = {}
    movable: dict[int, MovableSlot] = {}
    for plan, given in parts:
        slots: list[Buffer | None] = [*given]
        for each in plan.packings:
            sources: Any = tuple(slots[source.slot] for source in each.sources)
            # A packing is kept with its sources, and a temporary or a result has none yet.
            if any(e.slot == ARENA or e.slot in results for e in sources):
                assert each.is_optional
                slots.append(None)
            else:
                new = each._replace(sources=sources, buffer=Buffer(count + len(packings)))
                slots.append(packings.setdefault((each.key, sources), new).buffer)
        launches += _relocated(plan.launches, slots)
        for own, size, _ in plan.movable:
            if (slot := given[own].slot) != ARENA:
                size = max(size, movable[slot].bytes if slot in movable else 0)
                movable[slot] = MovableSlot(slot, size, is_result=slot in results)
    arena_bytes = place_temporaries(launches, alignment)
    return Plan(launches, arena_bytes, [*packings.values()], [*movable.values()])


def _relocated(launches: Sequence[Launch], slots: Sequence[Buffer | None]) -> list[Launch]:
    """The launches with these buffers in place of their slots, and with new temporaries."""
    temporaries: dict[Buffer, Buffer] = {}

    def relocated(pointer: Any) -> Any:
        if type(pointer) is not View or type(old := pointer.storage) is not Buffer:
            return pointer
        if old.slot != ARENA:
            new = slots[old.slot]
        elif (new := temporaries.get(old)) is None:
            new = temporaries[old] = Buffer(ARENA, old.bytes)
        return new and View(pointer.dtype, pointer.layout, new)

    return [each._replace(pointers=[*map(relocated, each.pointers)]) for each in launches]
