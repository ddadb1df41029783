"""Giving each temporary an allocation of its own, whose bounds the machine then checks.

In an arena, a kernel that overran one temporary would land unnoticed in the next.
"""

from teletensor.spec.dtypes import uint8
from teletensor.spec.layout import View
from teletensor_service.backends.launches import ARENA, Buffer, Plan


class _WithoutArena:
    def __init__(self, backend, link, plan):
        self._backend, self._link, self._plan = backend, link, plan

    def run(self, storages, deadline, numbers=None):
        storages, buffers = [*storages], {}

        def moved(pointer):
            buffer = pointer.storage if type(pointer) is View else None
            if type(buffer) is not Buffer or buffer.slot != ARENA:
                return pointer
            if buffer not in buffers:
                buffers[buffer] = Buffer(len(storages))
                storages.append(self._backend.allocate(uint8, buffer.bytes))
            return View(pointer.dtype, pointer.layout, buffers[buffer])

        launches = [
            each._replace(pointers=[*map(moved, each.pointers)]) for each in self._plan.launches
        ]
        return self._link(Plan(launches, 0)).run(storages, deadline, numbers)


def separate_temporaries(engine):
    """Change how the engine's default device links plans, and return the engine."""
    backend = engine.devices.default
    link = backend.link
    backend.link = lambda plan: _WithoutArena(backend, link, plan)
    return engine
