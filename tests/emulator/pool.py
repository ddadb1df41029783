"""CuPy's memory pool."""

import dataclasses
import weakref

import cupy

from .gpu import LOCK
from .memory import Allocation, Block
from .signatures import like

real = cupy.cuda
_GRAIN = 512


class _Owner:
    pass


@dataclasses.dataclass(eq=False)
class _Chunk:
    block: Block
    address: int
    size: int
    is_used: bool = False


class MemoryPool:
    """As CuPy's, it hands a freed block out again at once, whatever work is queued on it.

    A request is cut from the smallest free chunk that holds it, and a block goes back to the driver
    only when all its chunks are free.
    """

    def __init__(self, cuda):
        self._cuda, self._gpu = cuda, cuda.current_gpu()
        self._limit, self._blocks, self._total = 0, [], 0

    @like(real.MemoryPool.set_limit)
    def set_limit(self, size=None, fraction=None):
        self._check_current()
        self._limit = size

    @like(real.MemoryPool.malloc)
    def malloc(self, size):
        self._check_current()
        address, owner = 0, _Owner()
        if size:
            chunk = self._cut(size + -size % _GRAIN)
            allocation = Allocation(chunk.block, chunk.address, size)
            with LOCK:
                self._gpu.allocations.add(allocation)
            weakref.finalize(owner, self._free, chunk, allocation).atexit = False
            address, size = chunk.address, chunk.size
        return real.MemoryPointer(real.UnownedMemory(address, size, owner, self._gpu.number), 0)

    @like(real.MemoryPool.used_bytes)
    def used_bytes(self):
        self._check_current()
        return sum(chunk.size for block in self._blocks for chunk in block if chunk.is_used)

    @like(real.MemoryPool.free_bytes)
    def free_bytes(self):
        return self._total - self.used_bytes()

    @like(real.MemoryPool.total_bytes)
    def total_bytes(self):
        self._check_current()
        return self._total

    @like(real.MemoryPool.free_all_blocks)
    def free_all_blocks(self, stream=None):
        self._check_current()
        self._blocks = [block for block in self._blocks if any(each.is_used for each in block)]
        if freed := self._total - sum(chunk.size for block in self._blocks for chunk in block):
            # This is cudaFree.
            self._cuda.runtime.refuse_during_capture()
            self._gpu.wait_for_all()
            self._hold(-freed)

    def _cut(self, size):
        fits = [each for each in self._free_chunks() if each[0].size >= size]
        chunk, block = min(fits, key=lambda each: each[0].size) if fits else self._new_block(size)
        if chunk.size > size:
            rest = _Chunk(chunk.block, chunk.address + size, chunk.size - size)
            block.insert(block.index(chunk) + 1, rest)
        chunk.size, chunk.is_used = size, True
        return chunk

    def _free_chunks(self):
        """Neighbours are merged here, since a finalizer may run at any moment."""
        for block in self._blocks:
            for at in range(len(block) - 1, 0, -1):
                if not (block[at - 1].is_used or block[at].is_used):
                    block[at - 1].size += block.pop(at).size
            yield from ((chunk, block) for chunk in block if not chunk.is_used)

    def _new_block(self, size):
        if size > self._room():
            self.free_all_blocks()
        if size > self._room():
            raise real.memory.OutOfMemoryError(size, self._total, self._limit)
        self._cuda.runtime.refuse_during_capture()
        self._hold(size)
        memory = Block(size)
        self._blocks.append(block := [_Chunk(memory, memory.address, size)])
        return block[0], block

    def _room(self):
        left = self._gpu.memory_bytes - self._gpu.held_bytes
        return min(left, self._limit - self._total) if self._limit else left

    def _hold(self, size):
        self._total += size
        self._gpu.held_bytes += size

    def _free(self, chunk, allocation):
        self._gpu.allocations.freed.append(allocation)
        chunk.is_used = False

    def _check_current(self):
        assert self._cuda.current_gpu() is self._gpu, "CuPy's pool goes by the current device"
