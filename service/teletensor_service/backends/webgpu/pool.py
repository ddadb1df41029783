"""Device memory: wgpu's buffers, which are kept for reuse.

A bind group names its buffers, so a plan that gets the same ones again makes no new bind group.
A buffer may be reused as soon as its work has been submitted, since the one queue runs in order.
"""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from teletensor.spec.dtypes import DType

_LEAST_BYTES = 256
# WebGPU does not say how much memory a GPU has, so the idle buffers have a fixed bound.
_MOST_IDLE_BYTES = 2**30


class Block(NamedTuple):
    buffer: Any
    bytes: int
    # The pool never gives this number to another block.
    number: int


class _Loan:
    """Its block becomes idle when nothing refers to it."""

    __slots__ = ("_block", "_idle")

    def __init__(self, block: Block, idle: list[Block]) -> None:
        self._block, self._idle = block, idle

    def __del__(self) -> None:
        self._idle.append(self._block)


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class DeviceArray:
    """A flat run of elements, which starts `offset` bytes into a block."""

    block: Block
    offset: int
    dtype: DType
    size: int
    loan: _Loan


class Pool:
    """Any thread may use it. `create` gives a new buffer of so many bytes, or a MemoryError."""

    def __init__(self, create: Callable[[int], Any], max_bytes: int, largest: int) -> None:
        self._create, self._max_bytes, self._largest = create, max_bytes, largest
        self._idle: dict[int, list[Block]] = {}
        # Lent blocks are held here too. If one were held only by a cycle of garbage, the collector
        # would release its wgpu buffer just as its loan returned it for reuse.
        self._blocks: dict[int, Block] = {}
        self._numbers, self._lock = itertools.count(), threading.RLock()
        self.total_bytes = 0

    def take(self, dtype: DType, count: int) -> DeviceArray:
        size = min(_rounded_up(count * dtype.itemsize), self._largest)
        with self._lock:
            idle = self._idle.setdefault(size, [])
            block = idle.pop() if idle else self._new_block(size)
        return DeviceArray(block, 0, dtype, count, _Loan(block, idle))

    def idle_bytes(self) -> int:
        return sum(size * len(idle) for size, idle in self._idle.copy().items())

    def free_idle_blocks(self) -> None:
        """wgpu frees a destroyed buffer once its work is done, though bind groups still name it."""
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    block = self._blocks.pop(idle.pop().number)
                    block.buffer.destroy()
                    self.total_bytes -= block.bytes

    def _new_block(self, size: int) -> Block:
        if self.total_bytes + size > self._max_bytes or self.idle_bytes() > _MOST_IDLE_BYTES:
            self.free_idle_blocks()
        if self.total_bytes + size > self._max_bytes:
            raise MemoryError
        block = Block(self._create(size), size, next(self._numbers))
        self._blocks[block.number] = block
        self.total_bytes += size
        return block


def _rounded_up(size: int) -> int:
    """There are eight sizes to each power of two."""
    step = max(1 << size.bit_length() >> 4, _LEAST_BYTES)
    return max(size + -size % step, step)
