"""The error slots to which kernels report a bad value. They are read once for a whole batch."""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import uint64

from ..launches import ERROR_WORDS, ErrorSlot
from ..protocol import DeferredError
from .gpu import DeviceArray, Gpu

SLOTS = 4096
_CLEAN = 2**64 - 1


class Faults:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._slots: DeviceArray | None = None
        self._waiting: list[tuple[DeferredError, ErrorSlot]] = []

    def watch(self, slot: ErrorSlot) -> tuple[Any, DeferredError]:
        """The slot's address for the next launch, and what `collect` will make of it."""
        if len(self._waiting) == SLOTS:
            self.collect()
        if self._slots is None:
            self._slots = self._gpu.allocate(uint64, SLOTS * ERROR_WORDS)
            self._gpu.fill_bytes(self._slots, 0xFF)
        number, deferred = len(self._waiting), DeferredError()
        self._waiting.append((deferred, slot))
        return self._slots.pointer + number * ERROR_WORDS * uint64.itemsize, deferred

    def collect(self) -> None:
        """Wait for the GPU, and fill in every deferred error."""
        waiting, self._waiting = self._waiting, []
        if self._slots is None or not waiting:
            self._gpu.synchronize()
            return
        # Unless they prove clean, the next launch gets new slots.
        slots, self._slots = self._slots, None
        words = np.empty((len(waiting), ERROR_WORDS), uint64)
        self._gpu.read(words.reshape(-1), slots, 0)
        faulty = np.flatnonzero(words[:, 0] != _CLEAN).tolist()
        for number in faulty:
            deferred, slot = waiting[number]
            deferred.error = slot.error(words[number].tolist())
        if not faulty:
            self._slots = slots
