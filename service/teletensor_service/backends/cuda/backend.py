"""A GPU as a device, and finding those that can be used."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from teletensor.spec.buffers import POOL
from teletensor.spec.dtypes import Array, uint32
from teletensor.spec.errors import DeviceError, Error

from ..builder import Target
from ..cache import usable_folder
from ..launches import Plan
from ..protocol import Compilation
from . import cublaslt
from .arrays import ALIGNMENT, DeviceArray, Tail
from .compiler import Program, fingerprint
from .error_slots import ErrorSlots
from .executable import CudaExecutable
from .fast_paths.chooser import Chooser
from .functions import FOR_FLOAT32, Function
from .gpu import Gpu
from .graphs import GRAPHS, LEAST_LAUNCHES, Graphs, check_graphs
from .ops import KERNELS
from .probe import load_cuda, one_line
from .stopwatch import device_seconds
from .walks import PACK_BYTES

# The first architecture whose tensor cores multiply TF32 and bfloat16.
_AMPERE = 80
# The free memory that an idle GPU with graphs may keep: in bytes, and as a share of the pool's cap.
_MOST_IDLE_BYTES, _MOST_IDLE_SHARE = 2**29, 1 / 32


@dataclass(frozen=True)
class _LoadProgram:
    """A call that loads a program. Equal calls are merged, so a job asks once for each."""

    gpu: Gpu
    program: Program

    def __call__(self) -> None:
        self.gpu.load(self.program)


class CudaBackend:
    """The `Backend` of one GPU. Any number of threads may use it at once."""

    is_host = False

    def __init__(self, gpu: Gpu) -> None:
        self.device, self._gpu, self._error_slots = gpu.device, gpu, ErrorSlots(gpu)
        self.fast_paths, self._chooser = gpu.fast_paths, Chooser(gpu, self.link_plain)
        self._graphs = Graphs(gpu, self._error_slots)
        has_ampere_types = gpu.architecture >= _AMPERE
        self.target = Target(
            KERNELS,
            gpu.processors,
            ALIGNMENT,
            slot_alignment=PACK_BYTES,
            architecture=gpu.architecture,
            has_tf32=has_ampere_types,
            has_bfloat16=has_ampere_types,
            disabled_paths=gpu.fast_paths.disabled,
        )
        # A model calls these for each of its tensors, so they are not wrapped.
        self.allocate, self.upload = gpu.allocate, gpu.upload
        self.upload_constant = gpu.upload_constant

    def link(self, plan: Plan) -> CudaExecutable:
        plan = self._chooser.resolved(plan)
        is_long = len(plan.launches) >= LEAST_LAUNCHES
        return (
            self._link_replayed(plan) if is_long and self._has_graphs() else self.link_plain(plan)
        )

    def link_plain(self, plan: Plan) -> CudaExecutable:
        return CudaExecutable(plan, self._gpu, self._error_slots)

    def _link_replayed(self, plan: Plan) -> CudaExecutable:
        return CudaExecutable(plan, self._gpu, self._error_slots, self._graphs)

    def _has_graphs(self) -> bool:
        """The first call checks them. If there is no memory for that, a later one does."""
        graphs = self._graphs
        if not graphs.is_proven and self.fast_paths.is_enabled(GRAPHS):
            with contextlib.suppress(MemoryError):
                check_graphs(self._gpu, graphs, self.target, self._link_replayed, self.link_plain)
        return graphs.is_proven

    def uncompiled(self, plan: Plan) -> list[Compilation]:
        functions = (each.function for each in self._chooser.plain_launches(plan))
        programs = [each.program for each in functions if type(each) is Function]
        return self._compilations(programs) + self._chooser.uncompiled(plan)

    def float32_compilations(self) -> list[Compilation]:
        library = Compilation(functools.partial(cublaslt.load, self._gpu))
        return [*self._compilations(FOR_FLOAT32), library]

    def _compilations(self, programs: list[Program]) -> list[Compilation]:
        missing = (each for each in dict.fromkeys(programs) if not self._gpu.has_loaded(each))
        return [Compilation(_LoadProgram(self._gpu, each)) for each in missing]

    def tail(self, storage: DeviceArray, start: int) -> DeviceArray:
        return Tail(storage, start)

    def download(self, storage: DeviceArray, start: int, stop: int) -> Array:
        elements = POOL.take((stop - start) * storage.dtype.itemsize).view(storage.dtype)
        self._gpu.read(elements, storage, start)
        return elements

    def synchronize(self) -> None:
        self._error_slots.collect()

    def device_seconds(self, queue: Callable[[], object]) -> float:
        return device_seconds(self._gpu, queue)

    def stream(self) -> int:
        """The stream whose work `device_seconds` times. Another library must queue on it too."""
        with self._gpu:
            return self._gpu.stream

    def fault(self) -> str | None:
        return self._gpu.fault

    def give_memory_back(self) -> None:
        """Graphs go with the free blocks, so a little free memory is kept for their sake."""
        gpu = self._gpu
        if not self._graphs.is_empty() and gpu.fault is None:
            used, pooled = gpu.pooled_bytes()
            if pooled - used <= min(_MOST_IDLE_BYTES, gpu.max_bytes * _MOST_IDLE_SHARE):
                return
            with gpu:
                self._graphs.clear()
        gpu.free_idle_blocks()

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
            "fast_paths": gpu.fast_paths.describe(),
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
