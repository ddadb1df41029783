"""A plan as a list of calls to CUDA, which each run makes with its own addresses, or replays.

A run only queues its launches. Its arena goes back to the pool as soon as it ends or is stopped,
which is safe because all kernels go to one stream: see gpu.py.
"""

import operator
from collections.abc import Generator, Sequence
from typing import Any

from teletensor.spec.dtypes import Array, uint8

from ..launches import NUMBERS, Buffer, ErrorSlot, Launch, Plan, byte_offset
from ..protocol import Deadline, DeferredError
from .arrays import DeviceArray
from .calls import ERRORS, FIRST_CONSTANT, Call, FallbackCall, Pointer, link_call
from .error_slots import SLOT_BYTES, ErrorSlots
from .gpu import Gpu
from .graphs import Graphs, replayable_parts
from .library import Fallback
from .pool import ARENAS

_ADDRESS = operator.attrgetter("address")


class CudaExecutable:
    __slots__ = (
        "_arena_bytes",
        "_calls",
        "_constants",
        "_error_slots",
        "_gpu",
        "_graphs",
        "_parts",
    )

    def __init__(
        self, plan: Plan, gpu: Gpu, error_slots: ErrorSlots, graphs: Graphs | None = None
    ) -> None:
        """Without `graphs`, it always makes plain launches."""
        self._gpu, self._error_slots, self._graphs = gpu, error_slots, graphs
        self._arena_bytes = plan.arena_bytes
        # The index of each constant's base, and its storage, by that storage's id. The call's
        # numbers are among them, if a launch reads them through a pointer.
        constants: dict[int, tuple[int, Any]] = {}
        self._calls = [_link(gpu, each, constants) for each in plan.launches]
        self._constants = [storage for _, storage in reversed(constants.values())]
        # A graph would repeat the numbers of the run that it was captured in.
        has_numbers = any(type(each) is Buffer for each in self._constants)
        is_plain = graphs is None or has_numbers or any(each.takes_numbers for each in self._calls)
        # The stretches of launches that a graph can stand for, by the number of their first.
        self._parts = {} if is_plain else replayable_parts(self._calls, plan.movable)

    def run(
        self, storages: Sequence[DeviceArray], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        gpu = self._gpu
        bases = [0 if each is None else each.address for each in storages]
        # The constants and the arena come first, so a run without room for them queues nothing.
        # These names keep their memory until the run ends.
        if self._constants:
            constants = self._upload_constants(numbers)
            bases += map(_ADDRESS, constants)
        if self._arena_bytes:
            arena = gpu.allocate(uint8, self._arena_bytes, ARENAS)
            bases += 0, arena.address
        else:
            bases += 0, 0
        errors: list[DeferredError] = []
        calls, parts, position, end = self._calls, self._parts, 0, len(self._calls)
        while position < end:
            if position:
                yield
            with gpu:
                try:
                    while True:
                        if position in parts and self._replay(position, storages, bases, errors):
                            position += len(parts[position].calls)
                        else:
                            call = calls[position]
                            if call.error_slots:
                                bases[ERRORS] = self._error_slots.take(call.error_slots, errors)
                            call.queue(bases, numbers, gpu.stream)
                            position += 1
                        if position == end or deadline.has_passed():
                            break
                finally:
                    # It is read last, since running out of error slots ends an epoch.
                    epoch = gpu.epoch
                    for each in storages:
                        if each is not None:
                            each.epoch = epoch
        return errors

    def _replay(
        self,
        position: int,
        storages: Sequence[DeviceArray],
        bases: list[int],
        errors: list[DeferredError],
    ) -> bool:
        assert self._graphs is not None
        return self._graphs.replay(self._parts[position], storages, bases, errors)

    def _upload_constants(self, numbers: Any) -> list[DeviceArray]:
        return [
            self._gpu.upload(numbers) if type(each) is Buffer else self._gpu.upload_constant(each)
            for each in self._constants
        ]


def _link(gpu: Gpu, launch: Launch, constants: dict[int, tuple[int, Any]]) -> Call:
    if type(function := launch.function) is not Fallback:
        return link_call(gpu, launch, _pointers(launch, constants))
    calls = [_link(gpu, each, constants) for each in function.launches]
    plain = [_link(gpu, each, constants) for each in function.plain]
    return FallbackCall(gpu, function.path, calls, plain)


def _pointers(launch: Launch, constants: dict[int, tuple[int, Any]]) -> list[Pointer]:
    """It adds the launch's constants to `constants`."""
    pointers, error_bytes = [], 0
    for position, each in enumerate(launch.pointers):
        if each is None:
            continue
        if type(each) is ErrorSlot:
            pointers.append((position, ERRORS, error_bytes))
            error_bytes += SLOT_BYTES
        elif type(storage := each.storage) is Buffer and storage.slot != NUMBERS:
            pointers.append((position, storage.slot, storage.offset + byte_offset(each)))
        else:
            base, _ = constants.setdefault(id(storage), (FIRST_CONSTANT - len(constants), storage))
            pointers.append((position, base, byte_offset(each)))
    return pointers
