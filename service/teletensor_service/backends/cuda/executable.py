"""A plan as a list of CuPy calls, which each run makes with its own addresses.

A run only queues its launches. Its arena and its constants go back to the pool as soon as it ends
or is stopped, which is safe because all work goes to one stream: see gpu.py.
"""

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any

from teletensor.spec.dtypes import Array, uint8

from ..launches import ARENA, NUMBERS, Buffer, ErrorSlot, Plan, Tensor, byte_offset
from ..protocol import Deadline, DeferredError
from .error_slots import ErrorSlots
from .functions import MEMCPY
from .gpu import DeviceArray, Gpu
from .structs import ByValue

# A tensor's address is an index into the run's base pointers, and an offset in bytes. The bases are
# the slots' storages, then the constants from last to first, and then the arena.
_Address = tuple[int, int] | ErrorSlot | None


class CudaExecutable:
    __slots__ = ("_arena_bytes", "_calls", "_constants", "_error_slots", "_gpu")

    def __init__(self, plan: Plan, gpu: Gpu, error_slots: ErrorSlots) -> None:
        self._gpu, self._error_slots, self._arena_bytes = gpu, error_slots, plan.arena_bytes
        # Each constant's index among the base pointers, and its storage, by that storage's id. The
        # call's numbers are among them, if a launch reads them through a pointer.
        self._constants: dict[int, tuple[int, Any]] = {}
        self._calls: list[tuple[Callable[[tuple[Any, ...]], None], list[_Address], Any]] = []
        for function, grid, pointers, values, _ in plan.launches:
            call: Callable[[tuple[Any, ...]], None] = gpu.queue_copy
            if function is not MEMCPY:
                kernel = gpu.function(function.program, function.name)
                call = functools.partial(kernel, grid, (function.threads,))
            self._calls.append((call, [self._address(each) for each in pointers], values))

    def run(
        self, storages: Sequence[DeviceArray], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        # The constants and the arena come first, so a run without room for them queues nothing.
        gpu, bases = self._gpu, [each.pointer for each in storages]
        for _, storage in reversed(self._constants.values()):
            elements: Any = numbers if type(storage) is Buffer else storage
            bases.append(gpu.upload(elements).pointer)
        # An arena of no bytes has a null pointer, which nothing reads.
        bases.append(gpu.allocate(uint8, self._arena_bytes).pointer if self._arena_bytes else None)
        errors: list[DeferredError] = []
        for number, (call, addresses, values) in enumerate(self._calls):
            if number and deadline.has_passed():
                yield
            pointers = []
            for address in addresses:
                pointer = None
                if isinstance(address, ErrorSlot):
                    pointer, error = self._error_slots.take(address)
                    errors.append(error)
                elif address is not None:
                    base, offset = address
                    pointer = bases[base] + offset if offset else bases[base]
                pointers.append(pointer)
            packed = [each.packed(numbers) if type(each) is ByValue else each for each in values]
            # Another job may have made another GPU current during a pause.
            with gpu:
                call((*pointers, *packed))
        return errors

    def _address(self, pointer: Tensor | ErrorSlot | None) -> _Address:
        if pointer is None or isinstance(pointer, ErrorSlot):
            return pointer
        storage, constants = pointer.storage, self._constants
        if type(storage) is Buffer and storage.slot != NUMBERS:
            return storage.slot, storage.offset + byte_offset(pointer)
        index, _ = constants.setdefault(id(storage), (ARENA - 1 - len(constants), storage))
        return index, byte_offset(pointer)
