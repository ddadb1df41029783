"""NVRTC, modules and launches, as CuPy has them."""

import ctypes
import itertools
import os
import re
import struct
import weakref

import cupy
import numpy as np

from teletensor_service.backends.cuda import calls
from teletensor_service.backends.cuda.structs import ByValue

from . import build
from .gpu import DeviceFault, Work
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
# A function's handle is valid for as long as something refers to the function.
_functions, _handles = weakref.WeakValueDictionary(), itertools.count(1)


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


class Driver:
    CUDADriverError = real.driver.CUDADriverError

    @like(real.driver.launchKernel)
    def launchKernel(
        self,
        f,
        grid_dim_x,
        grid_dim_y,
        grid_dim_z,
        block_dim_x,
        block_dim_y,
        block_dim_z,
        shared_mem_bytes,
        stream,
        kernel_params,
        extra,
    ):
        """As CUDA does, it copies each argument now, by the size of the kernel's parameter."""
        assert (grid_dim_z, block_dim_y, block_dim_z, shared_mem_bytes, extra) == (1, 1, 1, 0, 0)
        function = _functions[f]
        table = (ctypes.c_size_t * len(function.parameters)).from_address(kernel_params)
        sizes = (size for _, size in function.parameters)
        arguments = [*map(ctypes.string_at, table, sizes)]
        function.launch(grid_dim_x, grid_dim_y, block_dim_x, arguments, stream)


class Function:
    def __init__(self, cuda, gpu, name, kernel):
        self._cuda, self._gpu, self._name, self._kernel = cuda, gpu, name, kernel
        kinds = itertools.takewhile(bool, map(kernel.kinds.__getitem__, itertools.count()))
        self.parameters = [(kind.decode(), kernel.sizes[n]) for n, kind in enumerate(kinds)]
        assert sum(size for _, size in self.parameters) <= _MAX_ARGUMENT_BYTES
        self.ptr = next(_handles)
        _functions[self.ptr] = self

    def __call__(self, grid, block, args):
        """A compiled `__call__` hides its signature; these are the first three of CuPy's."""
        passed = [_as_passed(each) for each in args]
        self.check_arguments([(kind, len(data)) for kind, data in passed])
        self.launch(*(*grid, 1)[:2], *block, [data for _, data in passed], 0)

    def check_arguments(self, got):
        assert got == self.parameters, f"{self._name} takes {self.parameters}; got {got}"

    def launch(self, across, down, threads, arguments, stream):
        assert self._cuda.current_gpu() is self._gpu, "the module belongs to another GPU"
        assert 1 <= across <= _MAX_GRID[0], f"a grid of {across, down}"
        assert 1 <= down <= _MAX_GRID[1], f"a grid of {across, down}"
        assert threads <= _MAX_THREADS, f"a block of {threads}"
        assert threads == self._kernel.max_threads, f"a block of {threads}, against its bounds"
        memory, planted = _laid_out(arguments), self._cuda.planted_errors

        def run():
            if planted:
                raise DeviceFault(planted.pop(), "a planted error")
            machine, where = build.machine(), (ctypes.addressof(self._kernel), self._gpu.number)
            status = machine.launch(*where, across, down, threads, memory.ctypes.data, memory.size)
            if status:
                raise DeviceFault(status, f"{self._name}: {machine.last_report().decode()}")

        # Which of its pointers a kernel only reads is not known.
        kinds = zip(self.parameters, arguments, strict=True)
        pointers = [
            (*struct.unpack("Q", data), 0) for (kind, _), data in kinds if kind == "pointer"
        ]
        self._cuda.runtime.enqueue(stream, Work(run, (), pointers, self._name))


def _checking_arguments(link):
    """CUDA sees only the arguments' addresses, so their kinds are checked as the backend links."""

    def checked(call, gpu, launch, pointers):
        link(call, gpu, launch, pointers)
        function = gpu.function(launch.function.program, launch.function.name)
        if type(function) is Function:
            values = [(_kind(each), len(calls.argument_bytes(each))) for each in launch.values]
            function.check_arguments([("pointer", 8)] * len(launch.pointers) + values)

    return checked


calls.KernelCall.__init__ = _checking_arguments(calls.KernelCall.__init__)


def _kind(value):
    if type(value) is np.ndarray:
        assert value.size == 1, "only an array of one element goes by value"
    if type(value) in (np.ndarray, ByValue):
        return "struct"
    return {"i": "integer", "f": "float"}[np.asarray(value).dtype.kind]


def _as_passed(argument):
    """The kind and the bytes that CuPy gives a kernel."""
    if argument is None or type(argument) is real.MemoryPointer:
        return "pointer", struct.pack("Q", 0 if argument is None else argument.ptr)
    return _kind(argument), np.asarray(argument).tobytes()


def _laid_out(arguments):
    """A table of pointers, and then what they point to."""
    padded = [each + bytes(-len(each) % 16) for each in (bytes(8 * len(arguments)), *arguments)]
    memory = np.frombuffer(bytearray(b"".join(padded)), np.uint8)
    starts = itertools.accumulate(map(len, padded[:-1]))
    memory[: 8 * len(arguments)].view(np.uint64)[:] = [memory.ctypes.data + at for at in starts]
    return memory
