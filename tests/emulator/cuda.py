"""Stands in for `cupy.cuda`. Its constants, pointers and errors are CuPy's own."""

import ctypes
import functools
import os
import threading

import cupy

from .cublaslt import StandIn
from .gpu import Gpu, Work
from .modules import Driver, Module, Nvrtc
from .pool import MemoryPool
from .signatures import like
from .streams import StreamRuntime

real = cupy.cuda
_NO_DEVICE = 100
# With few multiprocessors, small shapes already fill the GPU. With more, their sums are split.
_PROCESSORS = int(os.environ.get("EMULATED_PROCESSORS", "4"))


class EmulatedCuda:
    def __init__(self, gpus=1, memory_bytes=2**36, architecture=90, edit=lambda name, text: text):
        """`edit` may change each kernel file on its way to the compiler."""
        self.gpus = [Gpu(number, memory_bytes) for number in range(gpus)]
        self.architecture = architecture
        # Statuses with which the next kernels fail.
        self.planted_errors = []
        self.thread = threading.local()
        self.runtime, self.nvrtc = Runtime(self), Nvrtc(edit)
        self.driver = Driver()
        self.Module = functools.partial(Module, self)
        self.MemoryPool = functools.partial(MemoryPool, self)
        self.cublaslt = StandIn(self)

    def enqueue(self, stream, run, reads=(), writes=()):
        """For a library's stand-in. It lists the device memory that it uses as (address, bytes)."""
        self.runtime.enqueue(stream, Work(run, reads, writes))

    def current_gpu(self):
        """Each thread must choose. As in CUDA, a kernel's fault fails every later call."""
        gpu = self.thread.gpu
        if gpu.fault is not None:
            error = real.runtime.CUDARuntimeError(gpu.fault.status)
            error.args = (f"{error} ({gpu.fault})",)
            raise error
        return gpu


class Runtime(StreamRuntime):
    def __init__(self, cuda):
        super().__init__(cuda)
        self._pinned = []

    def __getattr__(self, name):
        value = getattr(real.runtime, name)
        assert isinstance(value, int | type), f"runtime.{name} is not emulated"
        return value

    @like(real.runtime.getDeviceCount)
    def getDeviceCount(self):
        if not self._cuda.gpus:
            raise real.runtime.CUDARuntimeError(_NO_DEVICE)
        return len(self._cuda.gpus)

    @like(real.runtime.driverGetVersion)
    def driverGetVersion(self):
        return 12080

    @like(real.runtime.getDeviceProperties)
    def getDeviceProperties(self, device):
        major, minor = divmod(self._cuda.architecture, 10)
        memory_bytes = self._cuda.gpus[device].memory_bytes
        sizes = {"totalGlobalMem": memory_bytes, "multiProcessorCount": _PROCESSORS}
        return {"name": b"Emulated GPU", "major": major, "minor": minor, **sizes}

    @like(real.runtime.setDevice)
    def setDevice(self, device):
        self._cuda.thread.gpu = self._cuda.gpus[device]
        self._cuda.thread.gpu.is_started = True
        self._cuda.cublaslt.make_current()

    @like(real.runtime.hostAlloc)
    def hostAlloc(self, size, flags):
        self.refuse_during_capture()
        self._pinned.append(memory := ctypes.create_string_buffer(b"\xff" * size, size))
        return ctypes.addressof(memory)

    @like(real.runtime.memcpyAsync)
    def memcpyAsync(self, dst, src, size, kind, stream):
        writes, reads = [(dst, size)], [(src, size)]
        if kind != self.memcpyDeviceToDevice:
            on_host = {self.memcpyHostToDevice: reads, self.memcpyDeviceToHost: writes}[kind]
            assert self._is_pinned(*on_host.pop()), "a copy of pageable memory would wait"
        assert abs(dst - src) >= size, "the two overlap"
        self.enqueue(stream, Work(lambda: ctypes.memmove(dst, src, size), reads, writes))

    @like(real.runtime.memsetAsync)
    def memsetAsync(self, ptr, value, size, stream):
        self.enqueue(stream, Work(lambda: ctypes.memset(ptr, value, size), (), [(ptr, size)]))

    def _is_pinned(self, address, size):
        return any(
            0 <= address - ctypes.addressof(each) <= len(each) - size for each in self._pinned
        )
