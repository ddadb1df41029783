"""Transfers through two pinned buffers: the host works on one while the GPU works on the other."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array

BUFFER_BYTES = 4 * 2**20
_ALIGNMENT = 256


def pinned(runtime: Any, size: int) -> tuple[int, Array]:
    """The address and the bytes of host memory that the GPU can copy to and from. It is kept."""
    address = runtime.hostAlloc(size, runtime.hostAllocDefault)
    return address, np.asarray((ctypes.c_uint8 * size).from_address(address))


class _Buffer(NamedTuple):
    address: int
    memory: Array
    # The event is recorded after the buffer's last transfer.
    event: int


class Staging:
    """One stream's pinned buffers, for writes or for reads, but not both.

    One thread at a time may use them, while the stream's GPU is current.
    """

    def __init__(self, runtime: Any, stream: int) -> None:
        self._runtime, self.stream = runtime, stream
        # Writes go to the first buffer, and the two change places when it is full.
        self._buffers = [
            _Buffer(
                *pinned(runtime, BUFFER_BYTES),
                runtime.eventCreateWithFlags(runtime.eventDisableTiming),
            )
            for _ in range(2)
        ]
        # Small writes lie side by side, so that none waits for the one before it.
        self._filled = 0

    def write(self, target: int, elements: Array) -> None:
        runtime, data = self._runtime, elements.view(np.uint8)
        for start in range(0, data.size, BUFFER_BYTES):
            part = data[start : start + BUFFER_BYTES]
            size = part.size
            if self._filled + size > BUFFER_BYTES:
                runtime.eventRecord(self._buffers[0].event, self.stream)
                runtime.eventSynchronize(self._buffers[1].event)
                self._buffers.reverse()
                self._filled = 0
            (address, memory, _), at = self._buffers[0], self._filled
            memory[at : at + size] = part
            kind = runtime.memcpyHostToDevice
            runtime.memcpyAsync(target + start, address + at, size, kind, self.stream)
            self._filled += size + -size % _ALIGNMENT

    def read(self, elements: Array, source: int) -> None:
        """Fill `elements`, and wait for that."""
        runtime, data = self._runtime, elements.view(np.uint8)
        parts = [data[at : at + BUFFER_BYTES] for at in range(0, data.size, BUFFER_BYTES)]

        def request(number: int) -> None:
            buffer, origin = self._buffers[number % 2], source + number * BUFFER_BYTES
            kind = runtime.memcpyDeviceToHost
            runtime.memcpyAsync(buffer.address, origin, parts[number].size, kind, self.stream)
            runtime.eventRecord(buffer.event, self.stream)

        for number in range(min(len(parts), 2)):
            request(number)
        for number, part in enumerate(parts):
            buffer = self._buffers[number % 2]
            runtime.eventSynchronize(buffer.event)
            part[:] = buffer.memory[: part.size]
            if number + 2 < len(parts):
                request(number + 2)
