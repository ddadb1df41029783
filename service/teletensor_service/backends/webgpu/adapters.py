"""Choosing an adapter, which is WebGPU's word for a GPU with one of its drivers."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from teletensor.spec.errors import DeviceError

# The only optional feature that the shaders use. On Metal, all of Apple's own GPUs have it.
FEATURES = ["shader-int64"]
# These are WebGPU's default limits, and on Metal wgpu allows no more storage buffers than these.
# Asking for no more makes wgpu refuse, on any adapter, a shader that would not run on a Mac.
LIMITS = {
    "max-storage-buffers-per-shader-stage": 8,
    "min-storage-buffer-offset-alignment": 256,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 2**14,
    "max-compute-workgroups-per-dimension": 2**16 - 1,
}
SOFTWARE = "CPU"
# wgpu's names for the types of adapter, with the fastest first.
_TYPES = ["DiscreteGPU", "IntegratedGPU", "Unknown", SOFTWARE]
_DRIVERS = "on Debian or Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1"


def load_wgpu() -> Any:
    # With no desktop, Mesa's layer that orders the GPUs only prints errors, unless it is told one.
    if os.environ.keys().isdisjoint(("XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME")):
        os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except (ImportError, OSError, RuntimeError) as error:
        why = str(error).partition("\n")[0]
        raise DeviceError(
            f"wgpu cannot be imported ({why}); "
            "run `pip install '.[webgpu]'` in a clone of teletensor"
        ) from None
    # OpenGL is left out, since it has no 64-bit integers. Only a process's first call can say so.
    with contextlib.suppress(RuntimeError):
        set_instance_extras(backends=["Primary"])
    return wgpu


def best_adapter(adapters: Sequence[Any]) -> Any:
    if not adapters:
        raise DeviceError(f"wgpu found no adapter; install a Vulkan driver ({_DRIVERS})")
    usable = [each for each in adapters if each.features.issuperset(FEATURES)]
    if not usable:
        names = ", ".join(each.info["device"] for each in adapters)
        raise DeviceError(
            f"no adapter has 64-bit integers in its shaders (found {names}); "
            f"install a newer driver ({_DRIVERS})"
        )
    return min(usable, key=_rank)


def _rank(adapter: Any) -> int:
    kind = adapter.info["adapter_type"]
    return _TYPES.index(kind if kind in _TYPES else "Unknown")
