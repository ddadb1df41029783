"""A plan as dispatches, which each run encodes into one command buffer.

Every tensor is bound as writable, because WebGPU forbids one dispatch to bind a buffer both ways,
and a plan's temporaries share one. Each binding covers only the bytes that its view reaches.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from teletensor.spec.dtypes import Array

from ..dims import ceil_div
from ..launches import ARENA, NUMBERS, Buffer, ErrorSlot, Launch, Plan, byte_offset
from ..protocol import Deadline, DeferredError
from .adapters import LIMITS
from .error_slots import SLOT_BYTES, ErrorSlots
from .gpu import Gpu
from .pool import DeviceArray
from .shaders import PACK_BYTES, uniform_bytes

# A run's list of storages ends with its constants, its error slots, its numbers and its arena.
_ERRORS, _FIRST_CONSTANT = -3, -4
_MOST_ACROSS = LIMITS["max-compute-workgroups-per-dimension"]
# A dispatch keeps this many bind groups, for runs that get other buffers from the pool.
_MOST_BIND_GROUPS = 16


class _Range(NamedTuple):
    """Where a pointer lies in one of a run's storages, in bytes."""

    slot: int
    low: int
    high: int
    # Its first logical element, which lies past `low` if a stride is negative.
    first: int
    itemsize: int


class _Dispatch:
    def __init__(self, gpu: Gpu, launch: Launch, ranges: list[_Range]) -> None:
        self._gpu, self._launch, self._ranges = gpu, launch, ranges
        self._slots = [*dict.fromkeys(each.slot for each in ranges if each.high > each.low)]
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        # The last uniform buffer, with the starts that it holds. Only views' offsets change them.
        self._uniform: tuple[list[int] | None, Any] = None, None
        self.pipeline = gpu.pipeline(launch.function)
        down = ceil_div(launch.grid, _MOST_ACROSS)
        self.grid = ceil_div(launch.grid, down), down

    def bind_group(self, storages: Sequence[DeviceArray]) -> Any:
        key = tuple([(storages[slot].block.number, storages[slot].offset) for slot in self._slots])
        if (group := self._bind_groups.get(key)) is None:
            if len(self._bind_groups) >= _MOST_BIND_GROUPS:
                self._bind_groups.clear()
            with self._gpu:
                group = self._bind_groups[key] = self._new_bind_group(storages)
        return group

    def _new_bind_group(self, storages: Sequence[DeviceArray]) -> Any:
        """A binding starts on the adapter's alignment, and the shader is told what is left."""
        gpu, launch, resources, starts = self._gpu, self._launch, [], []
        for slot, low, high, first, itemsize in self._ranges:
            if high == low:
                resources.append({"buffer": gpu.placeholder})
                starts.append(0)
                continue
            block, base = storages[slot].block, storages[slot].offset
            offset = (base + low) // gpu.alignment * gpu.alignment
            size = ceil_div(base + high - offset, PACK_BYTES) * PACK_BYTES
            resources.append({"buffer": block.buffer, "offset": offset, "size": size})
            starts.append((base + first - offset) // itemsize)
        held, uniform = self._uniform
        if held != starts:
            data = uniform_bytes(launch, self.grid[0], starts)
            uniform = gpu.device.create_buffer(size=len(data), usage="UNIFORM|COPY_DST")
            gpu.device.queue.write_buffer(uniform, 0, data)
            self._uniform = starts, uniform
        numbered = enumerate([uniform, *resources])
        entries = [{"binding": number, "resource": each} for number, each in numbered]
        return gpu.device.create_bind_group(layout=gpu.layouts(len(resources))[0], entries=entries)


class WebGpuExecutable:
    def __init__(self, plan: Plan, gpu: Gpu, error_slots: ErrorSlots) -> None:
        self._gpu, self._error_slots, self._arena_bytes = gpu, error_slots, plan.arena_bytes
        self._errors: list[ErrorSlot] = []
        # Each constant's place among a run's storages, and its array, by that array's id.
        self._constants: dict[int, tuple[int, Array]] = {}
        self._reads_numbers = False
        self._dispatches = [
            _Dispatch(gpu, each, [*map(self._range, each.pointers)]) for each in plan.launches
        ]

    def _range(self, pointer: Any) -> _Range:
        if type(pointer) is ErrorSlot:
            start = len(self._errors) * SLOT_BYTES
            self._errors.append(pointer)
            return _Range(_ERRORS, start, start + SLOT_BYTES, start, 1)
        storage, itemsize = pointer.storage, pointer.dtype.itemsize
        if type(storage) is Buffer:
            slot, base = storage.slot, storage.offset
            self._reads_numbers |= slot == NUMBERS
            if slot == ARENA:
                self._gpu.check_size(storage.bytes)
        else:
            new = _FIRST_CONSTANT - len(self._constants), storage
            slot, base = self._constants.setdefault(id(storage), new)[0], 0
        low, high = (base + each * itemsize for each in pointer.layout.span())
        return _Range(slot, low, high, base + byte_offset(pointer), itemsize)

    def run(
        self, storages: Sequence[DeviceArray], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        """It can pause only while it finds its bind groups, and so before anything is submitted."""
        if not self._dispatches:
            return ()
        gpu, errors = self._gpu, self._errors
        bound: list[Any] = [
            *storages,
            *(gpu.upload_constant(each) for _, each in reversed(self._constants.values())),
            self._error_slots.allocate(len(errors)) if errors else None,
            gpu.upload(numbers) if self._reads_numbers and numbers is not None else None,
            gpu.allocate_arena(self._arena_bytes) if self._arena_bytes else None,
        ]
        groups: list[Any] = []
        for each in self._dispatches:
            if groups and deadline.has_passed():
                yield
            groups.append(each.bind_group(bound))
        with gpu:
            encoder = gpu.device.create_command_encoder()
            if errors:
                encoder.clear_buffer(bound[_ERRORS].block.buffer)
            # Metal takes a command buffer of its own for each pass, so there is only one.
            commands = encoder.begin_compute_pass()
            for each, group in zip(self._dispatches, groups, strict=True):
                commands.set_pipeline(each.pipeline)
                commands.set_bind_group(0, group)
                commands.dispatch_workgroups(*each.grid)
            commands.end()
            gpu.submit(encoder)
        return self._error_slots.watch(bound[_ERRORS], errors) if errors else ()
