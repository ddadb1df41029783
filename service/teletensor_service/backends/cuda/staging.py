"""Transfers through two pinned buffers: the host works on one while the GPU works on the other."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array

# This is the default stream.
STREAM = 0
BUFFER_BYTES = 4 * 2**20
_ALIGNMENT = 256


class _Buffer(NamedTuple):
    address: int
    memory: Array
    # The event is recorded after the buffer's last transfer.
    event: int


class Staging:
    """One GPU's pinned buffers. One thread at a time may use them, while that GPU is current."""

    def __init__(self, runtime: Any) -> None:
        self._runtime = runtime
        # Writes go to the first buffer, and the two change places when it is full.
        self._buffers: list[_Buffer] = []
        # Small writes lie side by side, so that none waits for the one before it.
        self._filled = 0

    def write(self, target: int, elements: Array) -> None:
        runtime, data = self._runtime, elements.view(np.uint8)
        self._pin()
        for start in range(0, data.size, BUFFER_BYTES):
            part = data[start : start + BUFFER_BYTES]
            if self._filled + part.size > BUFFER_BYTES:
                runtime.eventRecord(self._buffers[0].event, STREAM)
                self._buffers.reverse()
                runtime.eventSynchronize(self._buffers[0].event)
                self._filled = 0
            buffer, at = self._buffers[0], self._filled
            buffer.memory[at : at + part.size] = part
            kind = runtime.memcpyHostToDevice
            runtime.memcpyAsync(target + start, buffer.address + at, part.size, kind, STREAM)
            self._filled += part.size + -part.size % _ALIGNMENT

    def read(self, elements: Array, source: int) -> None:
        """Fill `elements`. The stream's order keeps this from overtaking the writes before it."""
        runtime, data = self._runtime, elements.view(np.uint8)
        self._pin()
        parts = [data[at : at + BUFFER_BYTES] for at in range(0, data.size, BUFFER_BYTES)]

        def request(number: int) -> None:
            buffer, origin = self._buffers[number % 2], source + number * BUFFER_BYTES
            kind = runtime.memcpyDeviceToHost
            runtime.memcpyAsync(buffer.address, origin, parts[number].size, kind, STREAM)
            runtime.eventRecord(buffer.event, STREAM)

        for number in range(min(len(parts), 2)):
            request(number)
        for number, part in enumerate(parts):
            buffer = self._buffers[number % 2]
            runtime.eventSynchronize(buffer.event)
            part[:] = buffer.memory[: part.size]
            if number + 2 < len(parts):
                request(number + 2)
            self._filled = 0

    def _pin(self) -> None:
        runtime = self._runtime
        while len(self._buffers) < 2:
            address = runtime.hostAlloc(BUFFER_BYTES, runtime.hostAllocDefault)
            memory = np.asarray((ctypes.c_uint8 * BUFFER_BYTES).from_address(address))
            event = runtime.eventCreateWithFlags(runtime.eventDisableTiming)
            self._buffers.append(_Buffer(address, memory, event))
