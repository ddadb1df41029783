"""The error slots to which shaders report a bad index. They are read once for a whole batch.

Metal has few 64-bit atomics, so a slot differs from an `ErrorSlot`'s usual words. It has a 32-bit
word for each bit of the value: see `report_bad_index` in wgsl/indices.wgsl.
"""

import threading
from collections.abc import Sequence

from teletensor.spec.dtypes import uint8, uint32

from ..launches import ErrorSlot
from ..protocol import DeferredError
from .gpu import Gpu
from .pool import DeviceArray

_WORDS = 64
# It is also a multiple of every adapter's alignment for bindings.
SLOT_BYTES = _WORDS * uint32.itemsize
_MOST_UNREAD_RUNS = 1024


class ErrorSlots:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        # For each run, the memory of its slots, and what they stand for.
        self._unread: list[tuple[DeviceArray, Sequence[ErrorSlot], Sequence[DeferredError]]] = []

    def watch(self, memory: DeviceArray, slots: Sequence[ErrorSlot]) -> list[DeferredError]:
        """An error for each slot of a run that has been submitted. `collect` fills them in."""
        errors = [DeferredError() for _ in slots]
        self._unread.append((memory, slots, errors))
        if len(self._unread) > _MOST_UNREAD_RUNS:
            self.collect()
        return errors

    def collect(self) -> None:
        """Wait for all that is submitted. If the read fails, nothing is forgotten."""
        gpu = self._gpu
        with self._lock, gpu:
            runs = self._unread[:]
            if not runs:
                # Unlike wgpu's own wait, a read notices a lost device.
                gpu.read_bytes(gpu.placeholder, 0, 1)
                return
            words = iter(self._read([memory for memory, _, _ in runs]))
            for _, slots, errors in runs:
                for slot, deferred, own in zip(slots, errors, words, strict=False):
                    if own[0]:
                        bits = sum((word & 1) << number for number, word in enumerate(own))
                        deferred.error = slot.describe(2**31 - 1 - (own[0] >> 1), bits)
            del self._unread[: len(runs)]

    def _read(self, memories: list[DeviceArray]) -> list[list[int]]:
        """The words of each slot, in one transfer."""
        device, size = self._gpu.device, sum(each.size for each in memories)
        joined = device.create_buffer(size=size, usage="COPY_SRC|COPY_DST")
        encoder, offset = device.create_command_encoder(), 0
        for each in memories:
            encoder.copy_buffer_to_buffer(each.block.buffer, 0, joined, offset, each.size)
            offset += each.size
        self._gpu.submit(encoder)
        data = self._gpu.read_bytes(joined, 0, size)
        words: list[list[int]] = data.view(uint32).reshape(-1, _WORDS).tolist()
        return words

    def allocate(self, count: int) -> DeviceArray:
        """Memory for so many slots, which the caller clears."""
        return self._gpu.allocate(uint8, count * SLOT_BYTES)
