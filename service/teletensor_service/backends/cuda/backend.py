"""A GPU as a device, and finding those that can be used."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from teletensor.spec.buffers import POOL
from teletensor.spec.dtypes import Array, DType, uint32
from teletensor.spec.errors import DeviceError, Error

from ..builder import Target
from ..cache import usable_folder
from ..launches import Plan
from ..protocol import Compilation
from .compiler import Program, fingerprint
from .error_slots import ErrorSlots
from .executable import CudaExecutable
from .functions import FOR_FLOAT32, MEMCPY
from .gpu import ALIGNMENT, DeviceArray, Gpu
from .ops import KERNELS
from .probe import load_cuda, one_line
from .stopwatch import device_seconds
from .walks import PACK_BYTES


@dataclass(frozen=True)
class _LoadProgram:
    """A call that loads a program. Equal calls are merged, so a job asks once for each."""

    gpu: Gpu
    program: Program

    def __call__(self) -> None:
        self.gpu.load(self.program)


class CudaBackend:
    """The `Backend` of one GPU.

    One thread at a time may use it, but any may plan, compile, or call `describe` or `fault`.
    """

    is_host = False

    def __init__(self, gpu: Gpu) -> None:
        self.device, self._gpu, self._error_slots = gpu.device, gpu, ErrorSlots(gpu)
        self.target = Target(KERNELS, gpu.processors, ALIGNMENT, slot_alignment=PACK_BYTES)
        # The uploaded weights, by the id of the host array. An entry goes when that array does.
        self._constants: dict[int, tuple[DeviceArray, weakref.ref[Array]]] = {}
        gpu.drop_caches = self._constants.clear

    def link(self, plan: Plan) -> CudaExecutable:
        return CudaExecutable(plan, self._gpu, self._error_slots)

    def uncompiled(self, plan: Plan) -> list[Compilation]:
        functions = (each.function for each in plan.launches if each.function is not MEMCPY)
        return self._compilations([each.program for each in functions])

    def float32_compilations(self) -> list[Compilation]:
        return self._compilations(FOR_FLOAT32)

    def _compilations(self, programs: list[Program]) -> list[Compilation]:
        missing = (each for each in dict.fromkeys(programs) if not self._gpu.has_loaded(each))
        return [Compilation(_LoadProgram(self._gpu, each)) for each in missing]

    def allocate(self, dtype: DType, count: int) -> DeviceArray:
        return self._gpu.allocate(dtype, count)

    def upload(self, elements: Array) -> DeviceArray:
        return self._gpu.upload(elements)

    def upload_constant(self, elements: Array) -> DeviceArray:
        key, constants = id(elements), self._constants
        if (kept := constants.get(key)) is None:
            forget = weakref.ref(elements, lambda _: constants.pop(key, None))
            kept = constants[key] = self.upload(elements), forget
        return kept[0]

    def tail(self, storage: DeviceArray, start: int) -> DeviceArray:
        pointer = storage.pointer + start * storage.dtype.itemsize
        return DeviceArray(pointer, storage.dtype, storage.size - start)

    def download(self, storage: DeviceArray, start: int, stop: int) -> Array:
        elements = POOL.take((stop - start) * storage.dtype.itemsize).view(storage.dtype)
        self._gpu.read(elements, storage, start)
        return elements

    def synchronize(self) -> None:
        self._error_slots.collect()

    def device_seconds(self, queue: Callable[[], object]) -> float:
        return device_seconds(self._gpu, queue)

    def fault(self) -> str | None:
        return self._gpu.fault

    def give_memory_back(self) -> None:
        self._gpu.free_idle_blocks()

    def describe(self) -> dict[str, Any]:
        gpu = self._gpu
        used, pooled = gpu.pooled_bytes()
        return {
            "device": self.device,
            "name": gpu.name,
            "memory_bytes": gpu.memory_bytes,
            "max_bytes": gpu.max_bytes,
            "used_bytes": used,
            "pooled_bytes": pooled,
            "compute_capability": f"{gpu.architecture / 10}",
        }

    def summary(self) -> str:
        return f"{self.device} ({self._gpu.name}, {self._gpu.memory_bytes / 2**30:.0f} GiB)"


def find_gpus(cache_dir: Path, max_bytes: int | None) -> tuple[list[CudaBackend], list[str]]:
    """The usable GPUs, and why any others are not. Only the first has been started and tried."""
    try:
        cuda = load_cuda()
    except DeviceError as error:
        return [], [str(error)]
    cache = usable_folder(cache_dir, f"cuda-{fingerprint(cuda.nvrtc)}")
    backends: list[CudaBackend] = []
    problems = []
    for number in range(cuda.runtime.getDeviceCount()):
        try:
            gpu = Gpu(cuda, number, cache, max_bytes)
            if not backends:
                gpu.load(Program("copy.cu", uint32))
                gpu.synchronize()
            backends.append(CudaBackend(gpu))
        except (Error, cuda.runtime.CUDARuntimeError) as error:
            problems.append(f"cuda:{number} cannot be used: {error}")
        except cuda.nvrtc.NVRTCError as error:
            problems.append(f"NVRTC cannot compile for cuda:{number} ({one_line(error)})")
    return backends, problems
