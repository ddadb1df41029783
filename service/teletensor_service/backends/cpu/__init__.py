"""The CPU backend. Its storage is a flat NumPy array."""

from pathlib import Path
from typing import Any

from teletensor.spec.dtypes import Array, DType

from .. import KernelBuilders, host
from . import (  # noqa: F401 - each family registers its kernels
    assemble,
    attention,
    clamp,
    conv,
    copy,
    elementwise,
    gradients,
    indexing,
    matmul,
    normalize,
    reduce,
)
from .native import launch
from .native.target import VECTOR_UNIT
from .registry import KERNELS
from .views import allocate


class CpuBackend:
    """Make one for each process: it starts the threads that all kernels share."""

    device = "cpu"
    is_host = True
    kernels: KernelBuilders = KERNELS

    def __init__(self, cache_dir: Path, threads: int | None = None) -> None:
        self.threads = threads or host.usable_cpus()
        launch.start(self.threads, cache_dir)

    def allocate(self, dtype: DType, count: int) -> Array:
        return allocate(dtype, count)

    def upload(self, elements: Array) -> Array:
        return elements

    upload_constant = upload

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
