"""Finding CuPy, a driver, a GPU and a compiler, or saying which is missing and what to do."""

import importlib.util
import os
from typing import Any

from teletensor.spec.errors import DeviceError

_NO_DRIVER = (34, 35)
_NO_DEVICE = 100
# The oldest that the kernels are compiled for in the tests, and that CUDA 13 supports.
_LEAST_ARCHITECTURE = 75
_INSTALL = "run `pip install '.[cuda]'` in a clone of teletensor"


def load_cuda() -> Any:
    """`cupy.cuda`, once it is known to have a GPU and a compiler."""
    cuda = _import_cuda()
    _check_devices(cuda.runtime)
    try:
        cuda.nvrtc.getVersion()
    except (OSError, RuntimeError) as error:
        raise DeviceError(
            f"CuPy cannot load NVRTC ({gist(error)}); with cupy-cuda13x run "
            f"`pip install 'nvidia-cuda-nvrtc==13.*'`, else {_INSTALL}"
        ) from None
    return cuda


def choose_target(nvrtc: Any, architecture: int) -> str:
    """The driver compiles PTX for a GPU that is newer than NVRTC."""
    known = [each for each in nvrtc.getSupportedArchs() if each <= architecture]
    if architecture < _LEAST_ARCHITECTURE or not known:
        raise DeviceError(
            f"its compute capability is {architecture / 10}; use a GPU of "
            f"{_LEAST_ARCHITECTURE / 10} or later"
        )
    return f"sm_{architecture}" if architecture in known else f"compute_{max(known)}"


def _import_cuda() -> Any:
    if importlib.util.find_spec("cupy") is None:
        raise DeviceError(f"CuPy is not installed; {_INSTALL}")
    # CuPy fails to import unless this folder exists or can be made. We never use its cache.
    os.environ.setdefault("CUPY_CACHE_DIR", os.sep)
    try:
        import cupy
    except Exception as error:
        raise DeviceError(
            f"CuPy fails to import ({gist(error)}); install just one of cupy-cuda12x and "
            "cupy-cuda13x"
        ) from None
    return cupy.cuda


def _check_devices(runtime: Any) -> None:
    try:
        if runtime.getDeviceCount():
            return
    except runtime.CUDARuntimeError as error:
        if error.status in _NO_DRIVER:
            raise DeviceError(_driver_problem(runtime.driverGetVersion())) from None
        if error.status != _NO_DEVICE:
            raise DeviceError(f"CUDA fails to start ({error}); see what nvidia-smi says") from None
    raise DeviceError("the driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")


def _driver_problem(version: int) -> str:
    if not version:
        return "there is no NVIDIA driver; install one, or start the container with --gpus all"
    return (
        f"the NVIDIA driver supports only CUDA {version // 1000}.{version % 1000 // 10}, too old "
        "for this CuPy; upgrade the driver"
    )


def gist(error: Exception) -> str:
    text = "\n".join([str(error), *getattr(error, "__notes__", ())])
    lines = [line.strip() for line in text.splitlines() if line.strip("= ")]
    return " ".join(lines)[:200] or type(error).__name__
