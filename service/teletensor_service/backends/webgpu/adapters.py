"""Choosing an adapter, which is WebGPU's word for a GPU with one of its drivers."""

import contextlib
from collections.abc import Sequence
from typing import Any

from teletensor.spec.errors import DeviceError

# The only optional feature that the shaders use. Metal has it from version 2.3.
FEATURES = ["shader-int64"]
SOFTWARE = "CPU"
# wgpu's names for the types of adapter, with the fastest first.
_TYPES = ["DiscreteGPU", "IntegratedGPU", "Unknown", SOFTWARE]
_DRIVERS = "on Debian or Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1"


def load_wgpu() -> Any:
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except (ImportError, OSError, RuntimeError) as error:
        why = str(error).partition("\n")[0]
        raise DeviceError(
            f"wgpu cannot be imported ({why}); install it with pip install 'teletensor[webgpu]'"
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
