"""A WebGPU adapter as a device."""

from dataclasses import dataclass, replace
from typing import Any

from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import DeviceError

from ..builder import Target
from ..host import usable_memory_bytes
from ..launches import Plan
from ..protocol import Compilation
from .adapters import SOFTWARE, best_adapter, load_wgpu
from .elements import VALUE_TYPES
from .error_slots import ErrorSlots
from .executable import WebGpuExecutable
from .gpu import DEVICE, Gpu
from .ops import KERNELS
from .pool import DeviceArray
from .shaders import PACK_BYTES, Shader

# WebGPU does not say how many multiprocessors a GPU has. Kernels plan for one of middling size.
_PROCESSORS = 32


@dataclass(frozen=True)
class _Compile:
    """A call that makes a pipeline. Equal calls are merged, so a job asks once for each."""

    gpu: Gpu
    shader: Shader

    def __call__(self) -> None:
        self.gpu.pipeline(self.shader)


class WebGpuBackend:
    """The `Backend` of one adapter. Any number of threads may use it at once."""

    device, is_host = DEVICE, False

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._error_slots = gpu, ErrorSlots(gpu)
        self.target = Target(KERNELS, _PROCESSORS, gpu.alignment, slot_alignment=PACK_BYTES)
        self.is_software = gpu.info["adapter_type"] == SOFTWARE
        self.allocate, self.download = gpu.allocate, gpu.download
        self.upload, self.upload_constant = gpu.upload, gpu.upload_constant

    def link(self, plan: Plan) -> WebGpuExecutable:
        return WebGpuExecutable(plan, self._gpu, self._error_slots)

    def uncompiled(self, plan: Plan) -> list[Compilation]:
        shaders = dict.fromkeys(each.function for each in plan.launches)
        missing = (each for each in shaders if not self._gpu.has_compiled(each))
        return [Compilation(_Compile(self._gpu, each), is_quick=True) for each in missing]

    def float32_compilations(self) -> list[Compilation]:
        return []

    def tail(self, storage: DeviceArray, start: int) -> DeviceArray:
        offset = storage.offset + start * storage.dtype.itemsize
        return replace(storage, offset=offset, size=storage.size - start)

    def synchronize(self) -> None:
        self._error_slots.collect()

    def fault(self) -> str | None:
        return self._gpu.fault

    def give_memory_back(self) -> None:
        self._gpu.pool.free_idle_blocks()

    def describe(self) -> dict[str, Any]:
        gpu = self._gpu
        return {
            "device": DEVICE,
            "name": gpu.info["device"],
            "api": gpu.info["backend_type"],
            "driver": gpu.info["description"],
            "software": self.is_software,
            "dtypes": [NAMES[each] for each in VALUE_TYPES],
            "max_tensor_bytes": gpu.max_tensor_bytes,
            "max_bytes": gpu.max_bytes,
            "used_bytes": gpu.pool.total_bytes - gpu.pool.idle_bytes(),
            "pooled_bytes": gpu.pool.total_bytes,
        }

    def summary(self) -> str:
        return f"{DEVICE} ({self._gpu.info['device']}, through {self._gpu.info['backend_type']})"

    def warnings(self) -> list[str]:
        slow = f"{DEVICE} found no GPU, so it runs in software, far more slowly than --device cpu"
        return [slow] if self.is_software else []


def open_webgpu(max_bytes: int | None) -> WebGpuBackend:
    """By default it may take half of the host's memory, which an integrated GPU shares."""
    try:
        wgpu = load_wgpu()
        adapter = best_adapter(wgpu.gpu.enumerate_adapters_sync())
    except DeviceError as error:
        raise DeviceError(f"cannot use --device {DEVICE}: {error}") from None
    try:
        return WebGpuBackend(Gpu(wgpu, adapter, max_bytes or usable_memory_bytes() // 2))
    except (wgpu.GPUError, RuntimeError) as error:
        why = " ".join(str(error).split())
        raise DeviceError(f"{adapter.info['device']} cannot be opened ({why})") from None
