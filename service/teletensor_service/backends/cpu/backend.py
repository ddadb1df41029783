"""The CPU as a device. Its storage is a flat NumPy array."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from teletensor.spec.buffers import ALIGNMENT, POOL
from teletensor.spec.dtypes import Array, DType

from .. import host
from ..builder import Target
from ..launches import Plan
from ..protocol import Compilation
from .compiling import KernelCompilation, start_float32_children
from .executable import CpuExecutable, Launcher
from .native import compiler
from .native.bfloat16_dot import DOT_INSTRUCTION
from .native.loops import Loop
from .native.target import VECTOR_UNIT
from .native.tasks import FOR_FLOAT32, CFunction, Specialization
from .native.threads import ThreadPool
from .ops import KERNELS
from .subnormals import WithFlushMode, with_flushing

# From this size on, results go through the pool, where the server watches its real memory.
_WATCHED_BYTES = 4096
_FUNCTIONS = frozenset({Specialization, CFunction, Loop, WithFlushMode})


class CpuBackend:
    """Make one for each process: it starts the threads that all kernels share."""

    device = "cpu"
    is_host = True

    def __init__(
        self, cache_dir: Path, threads: int | None = None, flushes_subnormals: bool = False
    ) -> None:
        self.threads = threads or host.usable_cpus()
        self.target = Target(
            with_flushing(KERNELS, always=flushes_subnormals),
            self.threads,
            ALIGNMENT,
            has_bfloat16=bool(DOT_INSTRUCTION),
            has_slow_subnormals=True,
        )
        self._cache_dir = cache_dir
        compiler.use_cache(cache_dir)
        self.pool = ThreadPool(self.threads)
        self._launcher = Launcher(self.pool)

    def link(self, plan: Plan) -> CpuExecutable:
        return CpuExecutable(plan, self._launcher, self.allocate_arena)

    def uncompiled(self, plan: Plan) -> list[Compilation]:
        missing: list[Compilation] = []
        for launch in plan.launches:
            for each in (launch.function, *launch.pointers):
                if type(each) in _FUNCTIONS and not each.address:
                    missing += self._compilations(each)
        return missing

    def float32_compilations(self) -> list[Compilation]:
        start = functools.partial(start_float32_children, self._cache_dir, self.threads)
        kernels = (each for function in FOR_FLOAT32 for each in self._compilations(function))
        return [Compilation(start), *kernels]

    def _compilations(self, function: Any) -> list[Compilation]:
        if type(function) in (Specialization, CFunction):
            return [Compilation(KernelCompilation(function, self._cache_dir))]
        inner = self._compilations(function.function) if type(function) is WithFlushMode else []
        return [*inner, Compilation(function.compile, is_quick=True)]

    def allocate(self, dtype: DType, count: int) -> Array:
        size = count * dtype.itemsize
        return np.empty(count, dtype) if size < _WATCHED_BYTES else POOL.take(size).view(dtype)

    def allocate_arena(self, size: int) -> Array:
        return POOL.take(size, is_brief=True)

    def upload(self, elements: Array) -> Array:
        return elements

    upload_constant = upload

    def tail(self, storage: Array, start: int) -> Array:
        return storage[start:]

    def download(self, storage: Array, start: int, stop: int) -> Array:
        return storage[start:stop]

    def synchronize(self) -> None:
        pass

    def fault(self) -> None:
        return None

    def give_memory_back(self) -> None:
        host.trim_heap()

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "name": host.cpu_name(),
            "memory_bytes": host.usable_memory_bytes(),
            "threads": self.threads,
            "vector_unit": VECTOR_UNIT,
        }

    def summary(self) -> str:
        return f"cpu ({host.cpu_name()}, {VECTOR_UNIT}, threads: {self.threads})"
