"""The error slots to which kernels report a bad value. They are read once for a whole batch.

All jobs share the slots, so one job's `collect` fills in the errors of those before it too.
"""

import threading
from collections.abc import Sequence

import numpy as np

from teletensor.spec.dtypes import Array, uint8, uint64

from ..launches import ERROR_WORDS, ErrorSlot
from ..protocol import DeferredError
from .arrays import DeviceArray
from .gpu import Gpu
from .staging import pinned

SLOTS = 4096
SLOT_BYTES = ERROR_WORDS * uint64.itemsize
# Each byte of a slot that nothing has reported to.
CLEAN_BYTE = 0xFF
_CLEAN_WORD = 2**64 - 1


class ErrorSlots:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        # The slots, and their copy on the host. They are allocated on first use and then kept, so
        # that a full GPU can still check indices.
        self._memory: DeviceArray | None = None
        self._address = self._copy_address = 0
        self._copy = np.empty((0, ERROR_WORDS), uint64)
        self._needs_cleaning = True
        # There is an entry for each slot that has been handed out, in the slots' order.
        self._taken: list[tuple[DeferredError, ErrorSlot]] = []
        # The copies of so many have been queued, and so many have been looked at. The first count
        # changes inside `with gpu`, and the second under the lock.
        self._copied = self._read = 0
        self._lock = threading.Lock()

    def take(self, slots: Sequence[ErrorSlot], errors: list[DeferredError]) -> int:
        """The address of clean slots side by side, for work that is queued in the same `with gpu`.

        It adds to `errors` one for each, which `collect` fills in.
        """
        if (count := len(self._taken)) + len(slots) > SLOTS:
            self.collect()
        if count == self._read:
            self._start_again()
            count = 0
        for slot in slots:
            errors.append(deferred := DeferredError())
            self._taken.append((deferred, slot))
        return self._address + count * SLOT_BYTES

    def _start_again(self) -> None:
        """Every slot that was handed out has been read."""
        gpu = self._gpu
        with self._lock:
            self._taken, self._copied, self._read = [], 0, 0
        if self._memory is None:
            memory = gpu.allocate(uint8, SLOTS * SLOT_BYTES)
            self._copy_address, copy = pinned(gpu.runtime, memory.size)
            self._copy = copy.view(uint64).reshape(SLOTS, ERROR_WORDS)
            self._memory, self._address = memory, memory.address
        if self._needs_cleaning:
            gpu.fill_bytes(self._memory, CLEAN_BYTE)
            self._needs_cleaning = False

    def collect(self) -> None:
        """Wait for all that is queued, and fill in its deferred errors.

        If the read fails, nothing is forgotten: a paused job must still learn of its bad values.
        """
        gpu, runtime = self._gpu, self._gpu.runtime
        with gpu:
            taken, count = self._taken, len(self._taken)
            if count > self._copied:
                start, size = self._copied * SLOT_BYTES, (count - self._copied) * SLOT_BYTES
                sides = self._copy_address + start, self._address + start
                runtime.memcpyAsync(*sides, size, runtime.memcpyDeviceToHost, gpu.stream)
                self._copied = count
            end = gpu.end_epoch()
        gpu.wait_for(end)
        with self._lock:
            # Another thread may have read them, and the slots may have been handed out anew since.
            if taken is self._taken and count > self._read:
                self._fill_in(taken[self._read : count], self._copy[self._read : count])
                self._read = count

    def _fill_in(self, taken: list[tuple[DeferredError, ErrorSlot]], words: Array) -> None:
        for number, first in enumerate(words[:, 0].tolist()):
            if first != _CLEAN_WORD:
                self._needs_cleaning = True
                deferred, slot = taken[number]
                deferred.error = slot.error(words[number].tolist())
