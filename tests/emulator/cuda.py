"""Stands in for `cupy.cuda`. Its constants, pointers and errors are CuPy's own."""

import ctypes
import functools
import os
import threading
import time
import types

import cupy

from .gpu import Gpu
from .modules import Module, Nvrtc
from .pool import MemoryPool
from .signatures import like

real = cupy.cuda
_NO_DEVICE = 100
_NOT_READY = 600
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
        self.driver = types.SimpleNamespace(CUDADriverError=real.driver.CUDADriverError)
        self.Module = functools.partial(Module, self)
        self.MemoryPool = functools.partial(MemoryPool, self)

    def current_gpu(self):
        """Each thread must choose. As in CUDA, a kernel's fault fails every later call."""
        gpu = self.thread.gpu
        if gpu.fault is not None:
            error = real.runtime.CUDARuntimeError(gpu.fault.status)
            error.args = (f"{error} ({gpu.fault})",)
            raise error
        return gpu


class Runtime:
    def __init__(self, cuda):
        self._cuda, self._pinned, self._events = cuda, [], {}
        # When the GPU reached each event that keeps time.
        self._times = {}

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

    @like(real.runtime.hostAlloc)
    def hostAlloc(self, size, flags):
        self._pinned.append(ctypes.create_string_buffer(b"\xff" * size, size))
        return ctypes.addressof(self._pinned[-1])

    @like(real.runtime.memcpyAsync)
    def memcpyAsync(self, dst, src, size, kind, stream):
        gpu = self._gpu(stream)
        sides = {
            self.memcpyHostToDevice: (gpu.holds, self._is_pinned),
            self.memcpyDeviceToHost: (self._is_pinned, gpu.holds),
            self.memcpyDeviceToDevice: (gpu.holds, gpu.holds),
        }
        assert all(holds(at, size) for holds, at in zip(sides[kind], (dst, src), strict=True))
        assert abs(dst - src) >= size, "the two overlap"
        gpu.enqueue(lambda: ctypes.memmove(dst, src, size))

    @like(real.runtime.memsetAsync)
    def memsetAsync(self, ptr, value, size, stream):
        assert self._gpu(stream).holds(ptr, size)
        self._gpu(stream).enqueue(lambda: ctypes.memset(ptr, value, size))

    @like(real.runtime.streamSynchronize)
    def streamSynchronize(self, stream):
        self._wait(self._gpu(stream), self._gpu(stream).mark())

    @like(real.runtime.eventCreateWithFlags)
    def eventCreateWithFlags(self, flags):
        self._events[len(self._events) + 1] = self._cuda.current_gpu(), 0
        return len(self._events)

    @like(real.runtime.eventCreate)
    def eventCreate(self):
        self._times[event := self.eventCreateWithFlags(0)] = None
        return event

    @like(real.runtime.eventDestroy)
    def eventDestroy(self, event):
        self._events[event] = None

    @like(real.runtime.eventQuery)
    def eventQuery(self, event):
        gpu, mark = self._events[event]
        return 0 if gpu.has_reached(mark) else _NOT_READY

    @like(real.runtime.eventElapsedTime)
    def eventElapsedTime(self, start, end):
        assert self.eventQuery(start) == self.eventQuery(end) == 0
        return (self._times[end] - self._times[start]) * 1e3

    @like(real.runtime.eventRecord)
    def eventRecord(self, event, stream):
        gpu = self._gpu(stream)
        assert self._events[event][0] is gpu, "the event belongs to another GPU"
        if event in self._times:
            gpu.enqueue(lambda: self._times.update({event: time.perf_counter()}))
        self._events[event] = gpu, gpu.mark()

    @like(real.runtime.eventSynchronize)
    def eventSynchronize(self, event):
        self._wait(*self._events[event])

    def _gpu(self, stream):
        assert stream == 0, "CuPy's pool reuses memory in the order of the default stream"
        return self._cuda.current_gpu()

    def _wait(self, gpu, mark):
        gpu.wait(mark)
        self._cuda.current_gpu()

    def _is_pinned(self, address, size):
        return any(
            0 <= address - ctypes.addressof(each) <= len(each) - size for each in self._pinned
        )
