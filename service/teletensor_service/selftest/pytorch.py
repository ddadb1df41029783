"""PyTorch as the peer that the self-test times, if it is installed."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array
from teletensor.spec.precision import HIGHEST

from ..backends.cuda import CudaBackend
from ..backends.protocol import Backend
from .measuring import TimedCall


class Mode(NamedTuple):
    """A way to run PyTorch on a GPU."""

    dtype: str
    cudnn_allows_tf32: bool
    cudnn_picks_fastest: bool
    # As in `torch.set_float32_matmul_precision`.
    precision: str = HIGHEST


_GPU_MODES = {
    "TF32 off": Mode("float32", cudnn_allows_tf32=False, cudnn_picks_fastest=True),
    "defaults": Mode("float32", cudnn_allows_tf32=True, cudnn_picks_fastest=False),
    "float16": Mode("float16", cudnn_allows_tf32=True, cudnn_picks_fastest=True),
}


class PyTorch:
    def __init__(self, backend: Backend) -> None:
        device = self._device = backend.device
        # On the CPU there is one mode, whose name is empty.
        self.modes: list[str] = []
        try:
            import torch
        except ImportError:
            self.note = "PyTorch is not installed."
            return
        if device == "webgpu":
            self.note = "PyTorch has no such device."
            return
        if device != "cpu" and not torch.cuda.is_available():
            self.note = f"PyTorch {torch.__version__} cannot use CUDA."
            return
        self._torch, self.note = torch, f"Beside PyTorch {torch.__version__}."
        self.modes = [""] if device == "cpu" else [*_GPU_MODES]
        if isinstance(backend, CudaBackend):
            # Only the work on our stream is timed.
            torch.cuda.set_stream(torch.cuda.ExternalStream(backend.stream(), device))
            self.note += f" It has cuDNN {torch.backends.cudnn.version()}, and a row for each mode."

    def timed_calls(self, call: Callable[..., object], *arrays: Array) -> dict[str, TimedCall]:
        """`call(torch, *tensors)` in each mode. The tensors keep the arrays' strides."""
        return {name: self.timed_call(_GPU_MODES.get(name), call, arrays) for name in self.modes}

    def timed_call(
        self, mode: Mode | None, call: Callable[..., object], arrays: tuple[Array, ...]
    ) -> TimedCall:
        torch = self._torch
        tensors = [torch.from_numpy(each).to(self._device) for each in arrays]
        if mode is None:
            return TimedCall(lambda: call(torch, *tensors), wait=lambda: None)
        dtype = getattr(torch, mode.dtype)
        tensors = [each.to(dtype) if each.is_floating_point() else each for each in tensors]

        def set_up() -> None:
            torch.backends.cudnn.allow_tf32 = mode.cudnn_allows_tf32
            torch.set_float32_matmul_precision(mode.precision)
            torch.backends.cudnn.benchmark = mode.cudnn_picks_fastest

        wait = functools.partial(torch.cuda.synchronize, self._device)
        return TimedCall(lambda: call(torch, *tensors), wait, set_up)


def in_pytorch(op: str, arguments: dict[str, Any], torch: Any, *tensors: object) -> object:
    """The op, on these tensors in place of the arrays among its arguments."""
    function = getattr(torch.nn.functional, op, None) or getattr(torch, op)
    left = iter(tensors)
    return function(*(next(left) if type(v) is np.ndarray else v for v in arguments.values()))
