"""The error slots to which kernels report a bad value. They are read once for a whole batch.

Jobs that take turns share the slots, so one job's `collect` fills in the others' errors too.
"""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import uint64

from ..launches import ERROR_WORDS, ErrorSlot
from ..protocol import DeferredError
from .gpu import DeviceArray, Gpu

SLOTS = 4096
_CLEAN = 2**64 - 1


class ErrorSlots:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._memory: DeviceArray | None = None
        # There is an entry for each slot that has been handed out, in the slots' order.
        self._waiting: list[tuple[DeferredError, ErrorSlot]] = []

    def take(self, slot: ErrorSlot) -> tuple[Any, DeferredError]:
        """A clean slot's address for the next launch, and the error that `collect` fills in."""
        if len(self._waiting) == SLOTS:
            self.collect()
        if self._memory is None:
            memory = self._gpu.allocate(uint64, SLOTS * ERROR_WORDS)
            self._gpu.fill_bytes(memory, 0xFF)
            self._memory = memory
        number, deferred = len(self._waiting), DeferredError()
        self._waiting.append((deferred, slot))
        return self._memory.pointer + number * ERROR_WORDS * uint64.itemsize, deferred

    def collect(self) -> None:
        """Wait for the GPU, and fill in every deferred error.

        If the read fails, nothing is forgotten: a paused job must still learn of its bad values.
        """
        if self._memory is None or not self._waiting:
            self._gpu.synchronize()
            return
        words = np.empty((len(self._waiting), ERROR_WORDS), uint64)
        self._gpu.read(words.reshape(-1), self._memory, 0)
        waiting, self._waiting = self._waiting, []
        for number in np.flatnonzero(words[:, 0] != _CLEAN).tolist():
            # The next launch gets new slots, since these are no longer clean.
            self._memory = None
            deferred, slot = waiting[number]
            deferred.error = slot.error(words[number].tolist())
