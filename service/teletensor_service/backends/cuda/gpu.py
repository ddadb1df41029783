"""One GPU, through CuPy: its memory, its kernels and its errors.

All work goes to the default stream, so it runs in the order that it was queued in. Memory may
therefore be freed, and used again, while kernels that read it are still waiting.
"""

from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import OutOfMemoryError, ServerError

from .compiler import Compiler, Program
from .pool import Pool
from .probe import choose_target
from .staging import STREAM, Staging

# It is called as function(grid, block, arguments), inside `with gpu`. CuPy checks no argument: an
# int is 64 bits, None is a null pointer, and a struct is a NumPy array of one element.
LoadedFunction = Callable[[tuple[int, ...], tuple[int], tuple[Any, ...]], None]

ALIGNMENT = 256
# This is cudaErrorMemoryAllocation.
_OUT_OF_MEMORY = 2
# The pool may take this share of the GPU's memory. The rest is left to CUDA and to other programs.
_DEFAULT_SHARE = 0.9
_MOST_GENERATED = 1024


class DeviceArray:
    """A flat run of elements. It starts on a multiple of ALIGNMENT bytes."""

    __slots__ = ("dtype", "pointer", "size")

    def __init__(self, pointer: Any, dtype: DType, size: int) -> None:
        self.pointer, self.dtype, self.size = pointer, dtype, size


class Gpu:
    """One GPU, and a context manager that makes it current and turns CUDA's errors into ours.

    CUDA's current device belongs to the thread, so every call runs inside `with gpu`. The GPU is
    left alone until the first such call.
    """

    def __init__(self, cuda: Any, number: int, cache: Path | None, max_bytes: int | None) -> None:
        self._cuda, self.runtime, self._number = cuda, cuda.runtime, number
        self.device = f"cuda:{number}"
        properties = cuda.runtime.getDeviceProperties(number)
        self.name: str = properties["name"].decode()
        self.memory_bytes: int = properties["totalGlobalMem"]
        self.processors: int = properties["multiProcessorCount"]
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self.max_bytes = max_bytes or int(self.memory_bytes * _DEFAULT_SHARE)
        # After an error that CUDA cannot recover from, this says what happened.
        self.fault: str | None = None
        self._has_started = False
        # It frees the memory that can be loaded again, when an allocation fails.
        self.drop_caches: Callable[[], None] = lambda: None
        self._compiler = Compiler(cuda.nvrtc, choose_target(cuda.nvrtc, self.architecture), cache)
        # Each program's module, and the functions that have been looked up in it.
        self._modules: dict[Program, tuple[Any, dict[str, LoadedFunction]]] = {}
        self._pool = Pool(cuda, self.max_bytes)
        self._staging = Staging(cuda.runtime)

    def __enter__(self) -> None:
        if self.fault is not None:
            raise ServerError(self.fault)
        try:
            self.runtime.setDevice(self._number)
        except self.runtime.CUDARuntimeError as error:
            self.__exit__(type(error), error, None)
        self._has_started = True

    def __exit__(self, kind: object, error: Any, traceback: TracebackType | None) -> None:
        if error is None:
            return
        if isinstance(error, self.runtime.CUDARuntimeError | self._cuda.driver.CUDADriverError):
            # A GPU that never started has lost nothing, so a later call may try it again.
            if self._has_started:
                self._check_context()
            if error.status == _OUT_OF_MEMORY and self.fault is None:
                raise OutOfMemoryError(f"{self.device} is out of memory: {error}") from None
            raise ServerError(self.fault or f"{self.device} refused a call: {error}") from None

    def _check_context(self) -> None:
        """After a sticky error CUDA fails every call in the process, even one that only waits."""
        try:
            self.runtime.setDevice(self._number)
            self.runtime.streamSynchronize(STREAM)
        except self.runtime.CUDARuntimeError as error:
            self.fault = f"{self.device} has failed, and the server must restart: {error}"

    def has_loaded(self, program: Program) -> bool:
        return program in self._modules

    def load(self, program: Program) -> tuple[Any, dict[str, LoadedFunction]]:
        """Compile the program and load it onto the GPU, unless that has been done."""
        if (loaded := self._modules.get(program)) is None:
            code, module = self._compiler.code(program), self._cuda.Module()
            with self:
                module.load(code)
                # A function keeps its module loaded, so plans that use one of these go on working.
                for old in [each for each in [*self._modules] if each.generated][:-_MOST_GENERATED]:
                    self._modules.pop(old, None)
            loaded = self._modules[program] = module, {}
        return loaded

    def function(self, program: Program, name: str) -> LoadedFunction:
        module, functions = self.load(program)
        if name not in functions:
            with self:
                functions[name] = module.get_function(name)
        return functions[name]

    def allocate(self, dtype: DType, count: int) -> DeviceArray:
        size = count * dtype.itemsize
        with self:
            try:
                return DeviceArray(self._pool.malloc(size), dtype, count)
            except MemoryError:
                self.drop_caches()
            try:
                return DeviceArray(self._pool.malloc(size), dtype, count)
            except MemoryError:
                raise OutOfMemoryError(
                    f"{self.device} is out of memory: {size} more bytes are needed, with "
                    f"{self._pool.used_bytes()} in use and {self._pool.total_bytes()} pooled of at "
                    f"most {self.max_bytes} (--max-device-bytes); other programs may hold the rest"
                ) from None

    def pooled_bytes(self) -> tuple[int, int]:
        """The bytes that are in use, and all those that the pool holds."""
        if not self._pool.total_bytes() or self.fault is not None:
            return 0, 0
        with self:
            return self._pool.used_bytes(), self._pool.total_bytes()

    def free_idle_blocks(self) -> None:
        if self._pool.total_bytes() and self.fault is None:
            with self:
                self._pool.free_idle_blocks()

    def upload(self, elements: Array) -> DeviceArray:
        """A copy on the GPU. It is only queued, but `elements` may change once this returns."""
        target = self.allocate(elements.dtype, elements.size)
        with self:
            self._staging.write(target.pointer.ptr, elements)
        return target

    def read(self, target: Array, source: DeviceArray, start: int) -> None:
        """Fill `target` from element `start` on, once the queue has got there."""
        with self:
            self._staging.read(target, source.pointer.ptr + start * source.dtype.itemsize)

    def queue_copy(self, arguments: tuple[Any, ...]) -> None:
        """Copy within the GPU. Like a loaded function, it is called inside `with gpu`."""
        target, source, size = arguments
        kind = self.runtime.memcpyDeviceToDevice
        self.runtime.memcpyAsync(target.ptr, source.ptr, size, kind, STREAM)

    def fill_bytes(self, target: DeviceArray, byte: int) -> None:
        with self:
            size = target.size * target.dtype.itemsize
            self.runtime.memsetAsync(target.pointer.ptr, byte, size, STREAM)

    def synchronize(self) -> None:
        with self:
            self.runtime.streamSynchronize(STREAM)
