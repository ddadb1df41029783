"""NVRTC, modules and launches, as CuPy has them."""

import ctypes
import itertools
import os
import re
import struct

import cupy
import numpy as np

from . import build
from .gpu import DeviceFault
from .signatures import like

real = cupy.cuda
_MAX_GRID, _MAX_THREADS, _MAX_ARGUMENT_BYTES = (2**31 - 1, 65535), 1024, 4096


class Nvrtc:
    """Its "cubin" is a library for the machine."""

    NVRTCError = build.CompileError

    def __init__(self, edit):
        self._edit, self._programs, self._handles = edit, {}, itertools.count(1)

    @like(real.nvrtc.getVersion)
    def getVersion(self):
        return "emulated", build.fingerprint()

    @like(real.nvrtc.getSupportedArchs)
    def getSupportedArchs(self):
        return 75, 80, 90

    @like(real.nvrtc.createProgram)
    def createProgram(self, src, name, headers, include_names):
        names = [each.decode() for each in include_names]
        files = {name: self._edit(name, text) for name, text in zip(names, headers, strict=True)}
        self._programs[handle := next(self._handles)] = src, files
        return handle

    @like(real.nvrtc.compileProgram)
    def compileProgram(self, prog, options):
        self._programs[prog] = build.module(*self._programs[prog])

    @like(real.nvrtc.getCUBIN)
    def getCUBIN(self, prog):
        return self._programs[prog]

    @like(real.nvrtc.getProgramLog)
    def getProgramLog(self, prog):
        return ""

    @like(real.nvrtc.destroyProgram)
    def destroyProgram(self, prog):
        del self._programs[prog]


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("run", ctypes.c_void_p),
        ("kinds", ctypes.POINTER(ctypes.c_char_p)),
        ("sizes", ctypes.POINTER(ctypes.c_ulong)),
        ("max_threads", ctypes.c_uint),
    )


_libraries = {}


class Module:
    def __init__(self, cuda):
        self._cuda = cuda

    @like(real.Module.load)
    def load(self, cubin):
        self._gpu = self._cuda.current_gpu()
        build.machine()
        if cubin not in _libraries:
            # It stays open, so that no other library gets its path.
            file = os.memfd_create("kernels")
            os.write(file, cubin)
            _libraries[cubin] = ctypes.CDLL(f"/proc/self/fd/{file}")
        self._library = _libraries[cubin]
        # The backend looks a function up only to launch it, so an unused one must be listed here.
        for name in re.findall(rb"\0(\w+)_description(?=\0)", cubin):
            self._gpu.launches[name.decode()] += 0

    @like(real.Module.get_function)
    def get_function(self, name):
        kernel = _Kernel.in_dll(self._library, f"{name}_description")
        return Function(self._cuda, self._gpu, name, kernel)


class Function:
    def __init__(self, cuda, gpu, name, kernel):
        self._cuda, self._gpu, self._name, self._kernel = cuda, gpu, name, kernel
        kinds = itertools.takewhile(bool, map(kernel.kinds.__getitem__, itertools.count()))
        self._parameters = [(kind.decode(), kernel.sizes[n]) for n, kind in enumerate(kinds)]

    def __call__(self, grid, block, args):
        """A compiled `__call__` hides its signature; these are the first three of CuPy's."""
        assert self._cuda.current_gpu() is self._gpu, "the module belongs to another GPU"
        assert type(grid) is type(block) is tuple
        assert all(type(each) is int for each in grid + block), (grid, block)
        (across, down), (threads,) = (*grid, 1)[:2], block
        # CuPy would turn an empty grid into one block.
        assert 1 <= across <= _MAX_GRID[0], f"a grid of {grid}"
        assert 1 <= down <= _MAX_GRID[1], f"a grid of {grid}"
        assert threads <= _MAX_THREADS, f"a block of {threads}"
        assert threads == self._kernel.max_threads, f"a block of {threads}, against its bounds"
        passed = [_as_passed(each) for each in args]
        got = [(kind, len(data)) for kind, data in passed]
        assert got == self._parameters, f"{self._name} takes {self._parameters}; got {got}"
        assert sum(size for _, size in got) <= _MAX_ARGUMENT_BYTES
        memory = _laid_out([data for _, data in passed])
        planted = self._cuda.planted_errors

        def run():
            if planted:
                raise DeviceFault(planted.pop(), "a planted error")
            machine, where = build.machine(), (ctypes.addressof(self._kernel), self._gpu.number)
            status = machine.launch(*where, across, down, threads, memory.ctypes.data, memory.size)
            if status:
                raise DeviceFault(status, f"{self._name}: {machine.last_report().decode()}")

        self._gpu.launches[self._name] += 1
        self._gpu.enqueue(run)


def _as_passed(argument):
    """The kind and the bytes that CuPy gives a kernel."""
    if argument is None or type(argument) is real.MemoryPointer:
        return "pointer", struct.pack("Q", 0 if argument is None else argument.ptr)
    if type(argument) is np.ndarray:
        assert argument.size == 1, "only an array of one element goes by value"
        return "struct", argument.tobytes()
    value = np.asarray(argument)
    return {"i": "integer", "f": "float"}[value.dtype.kind], value.tobytes()


def _laid_out(arguments):
    """A table of pointers, and then what they point to."""
    padded = [each + bytes(-len(each) % 16) for each in (bytes(8 * len(arguments)), *arguments)]
    memory = np.frombuffer(bytearray(b"".join(padded)), np.uint8)
    starts = itertools.accumulate(map(len, padded[:-1]))
    memory[: 8 * len(arguments)].view(np.uint64)[:] = [memory.ctypes.data + at for at in starts]
    return memory
