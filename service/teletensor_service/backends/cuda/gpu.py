"""One GPU, through CuPy: its memory, and queueing work and waiting for it from any thread.

All kernels go to one stream, so they run in the order that they were queued in. Memory may
therefore be freed, and used again, while kernels that read it are still waiting.

A thread queues inside `with gpu`, which holds a lock, and waits outside it, for an event behind its
own work. Each such event ends an *epoch*. An array whose epoch has finished can be downloaded at
once, and a block that was freed in a finished epoch can be uploaded to, whatever is queued since.
"""

import hashlib
import threading
import weakref
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import OutOfMemoryError

from . import transfers
from .arrays import DeviceArray
from .compiler import Compiler
from .context import Context, new_stream
from .modules import Modules
from .path_status import PathStatus
from .pool import LARGE_UPLOADS, TENSORS, Pool
from .probe import choose_target

# The pool may take this share of the GPU's memory. The rest is left to CUDA and to other programs.
_DEFAULT_SHARE = 0.9


def short_digest(value: object) -> str:
    """A part of a file's name."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


class EpochEnd(NamedTuple):
    epoch: int
    event: int
    # The blocks of large uploads that were freed before it. They are held until it is reached.
    blocks: list[Any]


class _UploadedBlock:
    """The owner of a large upload's memory. Queued kernels may still read it when it goes."""

    __slots__ = ("_freed", "_pointer")

    def __init__(self, pointer: Any, freed: deque[Any]) -> None:
        self._pointer, self._freed = pointer, freed

    def __del__(self) -> None:
        self._freed.append(self._pointer)


class Gpu:
    """One GPU, and a reentrant context manager that locks it and enters its `Context`."""

    def __init__(self, cuda: Any, number: int, cache: Path | None, max_bytes: int | None) -> None:
        self.runtime, self.driver = cuda.runtime, cuda.driver
        self.context = Context(cuda, number)
        self.device, self._number = self.context.device, number
        properties = cuda.runtime.getDeviceProperties(number)
        self.name: str = properties["name"].decode()
        self.memory_bytes: int = properties["totalGlobalMem"]
        self.processors: int = properties["multiProcessorCount"]
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self.max_bytes = max_bytes or int(self.memory_bytes * _DEFAULT_SHARE)
        compiler = Compiler(cuda.nvrtc, choose_target(cuda.nvrtc, self.architecture), cache)
        modules = Modules(cuda, self.context, compiler)
        self.load, self.has_loaded = modules.load, modules.has_loaded
        self.function = modules.function
        # What is measured on a GPU is kept in the cache under this name, for all of its kind.
        kind = self.name, self.processors, self.architecture, cuda.runtime.driverGetVersion()
        self.cache, self.card = cache, short_digest(kind)
        self.fast_paths = PathStatus(self.context, cache, self.card)
        # The kernels' stream. It is 0 until the first `with gpu`.
        self.stream = 0
        # The epoch of the work that is queued now, and the last that is known to have finished.
        self.epoch, self.finished_epoch = 1, 0
        self._lock = threading.RLock()
        self.pool = Pool(cuda, self.max_bytes)
        self._transfers = transfers.Transfers(cuda.runtime, self.context)
        # The uploaded constants, by the id of the host array. An entry goes when that array does.
        self._constants: dict[int, tuple[DeviceArray, weakref.ref[Array]]] = {}
        self._freed_uploads: deque[Any] = deque()
        self._spare_events: list[int] = []

    def __enter__(self) -> None:
        # Each op comes here twice, so this spares the usual case a call of the context.
        if self.context.fault is not None or not self.stream:
            self._start()
        try:
            self.runtime.setDevice(self._number)
        except self.context.errors as error:
            self.context.raise_ours(error)
        self._lock.acquire()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._lock.release()
        if error is not None:
            self.context.raise_ours(error)

    @property
    def fault(self) -> str | None:
        return self.context.fault

    def _start(self) -> None:
        with self._lock, self.context:
            self.stream = self.context.stream = self.stream or new_stream(self.runtime)

    def allocate(self, dtype: DType, count: int, use: str = TENSORS) -> DeviceArray:
        with self:
            try:
                pointer = self.pool.malloc(count * dtype.itemsize, use)
            except MemoryError:
                pointer = None
            if pointer is None:
                pointer = self._malloc_making_room(count * dtype.itemsize, use)
            return DeviceArray(pointer, pointer.ptr, dtype, count, self.epoch)

    def _malloc_making_room(self, size: int, use: str) -> Any:
        """It first takes back the freed uploads, and then the constants, which can load again."""
        for drops_constants in (False, True):
            if drops_constants:
                self._constants.clear()
            if self._freed_uploads:
                self.synchronize()
            elif not drops_constants:
                continue
            try:
                return self.pool.malloc(size, use)
            except MemoryError:
                pass
        raise OutOfMemoryError(
            f"{self.device} is out of memory: {size} more bytes are needed, with "
            f"{self.pool.used_bytes()} in use and {self.pool.total_bytes()} pooled of at "
            f"most {self.max_bytes} (--max-device-bytes); other programs may hold the rest"
        )

    def pooled_bytes(self) -> tuple[int, int]:
        """The bytes that are in use, and all those that the pool holds. It takes no lock."""
        if not self.pool.total_bytes() or self.fault is not None:
            return 0, 0
        with self.context:
            freed = sum(each.mem.size for each in self._freed_uploads.copy())
            return max(self.pool.used_bytes() - freed, 0), self.pool.total_bytes()

    def free_idle_blocks(self) -> None:
        if self.pool.total_bytes() and self.fault is None:
            if self._freed_uploads:
                self.synchronize()
            with self:
                self.pool.free_idle_blocks()

    def upload(self, elements: Array) -> DeviceArray:
        """A copy on the GPU. It is only queued, but `elements` may change once this returns."""
        if elements.nbytes < transfers.LARGE_UPLOAD_BYTES:
            with self:
                target = self.allocate(elements.dtype, elements.size)
                self._transfers.write_small(target.address, elements)
            return target
        target = self.allocate(elements.dtype, elements.size, LARGE_UPLOADS)
        target.owner = _UploadedBlock(target.owner, self._freed_uploads)
        self._transfers.write_large(target.address, elements)
        # While the lock is held, no epoch has its event queued and its number unchanged.
        with self._lock:
            target.epoch = self.epoch
        return target

    def upload_constant(self, elements: Array) -> DeviceArray:
        """As `upload`, for an array that never changes. It is kept while memory allows."""
        return (self._constants.get(id(elements)) or self._new_constant(elements))[0]

    def _new_constant(self, elements: Array) -> tuple[DeviceArray, object]:
        key, constants = id(elements), self._constants
        forget = weakref.ref(elements, lambda _: constants.pop(key, None))
        return constants.setdefault(key, (self.upload(elements), forget))

    def read(self, target: Array, source: DeviceArray, start: int) -> None:
        """Fill `target` from element `start` on, once the work of the source's epoch is done."""
        if source.epoch > self.finished_epoch:
            self.synchronize()
        self._transfers.read(target, source.address + start * source.dtype.itemsize)

    def queue_copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Copy bytes within the GPU. It is called inside `with gpu`."""
        self.runtime.memcpyAsync(target, source, size, self.runtime.memcpyDeviceToDevice, stream)

    def fill_bytes(self, target: DeviceArray, byte: int) -> None:
        with self:
            size = target.size * target.dtype.itemsize
            self.runtime.memsetAsync(target.address, byte, size, self.stream)
            target.epoch = self.epoch

    def end_epoch(self) -> EpochEnd:
        """It is called inside `with gpu`, and its result is for `wait_for`."""
        runtime, spare, freed = self.runtime, self._spare_events, self._freed_uploads
        event = spare.pop() if spare else runtime.eventCreateWithFlags(runtime.eventDisableTiming)
        runtime.eventRecord(event, self.stream)
        self.epoch += 1
        return EpochEnd(self.epoch - 1, event, [freed.popleft() for _ in range(len(freed))])

    def wait_for(self, end: EpochEnd) -> None:
        try:
            with self.context:
                self.runtime.eventSynchronize(end.event)
        except BaseException:
            self._freed_uploads.extend(end.blocks)
            raise
        finally:
            end.blocks.clear()
            self._spare_events.append(end.event)
        # If two threads race here, the lesser number may stay, which costs only a needless wait.
        self.finished_epoch = max(self.finished_epoch, end.epoch)

    def synchronize(self) -> None:
        """Wait for all the work that is queued so far, but not for what others queue meanwhile."""
        with self:
            end = self.end_epoch()
        self.wait_for(end)
