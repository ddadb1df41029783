"""A plan as a list of CuPy calls, which each run makes with its own addresses."""

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any

from teletensor.spec.dtypes import Array, uint8

from ..launches import Buffer, ErrorSlot, Plan, Tensor, byte_offset
from ..protocol import Deadline, DeferredError
from .faults import Faults
from .functions import MEMCPY
from .gpu import DeviceArray, Gpu


class CudaExecutable:
    __slots__ = ("_arena_bytes", "_calls", "_faults", "_gpu")

    def __init__(self, plan: Plan, gpu: Gpu, faults: Faults) -> None:
        self._gpu, self._faults, self._arena_bytes = gpu, faults, plan.arena_bytes
        # Each has the function, the place of each of its pointers, and its values.
        self._calls: list[tuple[Callable[..., None], list[Any], Sequence[Any]]] = []
        for function, grid, pointers, values in plan.launches:
            call: Callable[..., None] = gpu.copy_bytes
            if function is not MEMCPY:
                launch = gpu.function(function.program, function.name)
                call = functools.partial(launch, grid, function.threads)
            self._calls.append((call, [_place(each) for each in pointers], values))

    def run(
        self, storages: Sequence[DeviceArray], deadline: Deadline
    ) -> Generator[None, None, Sequence[DeferredError]]:
        # The arena's slot is -1. An arena of no bytes has a null pointer, which nothing reads.
        bases = [each.pointer for each in storages]
        bases.append(
            self._gpu.allocate(uint8, self._arena_bytes).pointer if self._arena_bytes else None
        )
        errors: list[DeferredError] = []
        for number, (call, places, values) in enumerate(self._calls):
            if number and deadline.has_passed():
                yield
            call(*[each and self._pointer(each, bases, errors) for each in places], *values)
        return errors

    def _pointer(self, place: Any, bases: list[Any], errors: list[DeferredError]) -> Any:
        if type(place) is ErrorSlot:
            pointer, error = self._faults.watch(place)
            errors.append(error)
            return pointer
        base, offset = place
        start = bases[base] if type(base) is int else self._gpu.upload(base).pointer
        return start + offset if offset else start


def _place(pointer: Tensor | ErrorSlot | None) -> tuple[int | Array, int] | ErrorSlot | None:
    """A tensor becomes its slot, or its host array if it is a constant, and an offset in bytes."""
    if pointer is None or isinstance(pointer, ErrorSlot):
        return pointer
    storage = pointer.storage
    if type(storage) is Buffer:
        return storage.slot, storage.offset + byte_offset(pointer)
    return storage, byte_offset(pointer)
