"""cuBLASLt on emulated GPUs. nvmath's real bindings call cublaslt.cpp, which calls this module.

It is as inexact as the library may be: it cuts TF32 factors short, rounds the parts of a sum if
that is allowed, loses NaNs in ReLU, and leaves its workspace dirty.
"""

import ctypes
import functools
import importlib.metadata
import json
import threading
import traceback
import weakref
from types import SimpleNamespace

import numpy as np

from teletensor.spec.dtypes import bfloat16

from . import build

# nvmath asks the driver for its version, and for nothing else.
_DRIVER = 'extern "C" int cuDriverGetVersion(int* version) { *version = 12080; return 0; }'
_thread = threading.local()
# Each handle is one more than an index into this list of stand-ins and GPU numbers.
_handles = []


def _include_option(package, folder):
    return f"-I{importlib.metadata.distribution(package).locate_file(f'nvidia/{folder}/include')}"


@functools.cache
def load_driver():
    """Enough of a driver for nvmath to go on and look for the library."""
    import cupy

    # CuPy's runtime looks for a driver only once, and must not find this one.
    if not cupy.cuda.runtime.driverGetVersion():
        ctypes.CDLL(str(build._library(_DRIVER, ["-Wl,-soname,libcuda.so.1"])))


@functools.cache
def library():
    """nvmath binds to whichever library was loaded first, and importing CuPy loads the real one."""
    options = [
        _include_option("nvidia-cublas-cu12", "cublas"),
        _include_option("nvidia-cuda-runtime-cu12", "cuda_runtime"),
        f"-DHEADER_VERSION={importlib.metadata.version('nvidia-cublas-cu12')}",
        "-Wl,-soname,libcublasLt.so.12",
    ]
    source = (build.HERE / "cublaslt.cpp").read_text()
    loaded = ctypes.CDLL(str(build._library(source, options)), ctypes.RTLD_GLOBAL)
    loaded.set_listener(_answer)
    return loaded


@ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_char_p)
def _answer(text):
    request = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
    try:
        stand_in = _thread.stand_in()
        caller = weakref.ref(stand_in), stand_in.cuda.current_gpu().number
        if request.kind == "create":
            _handles.append(caller)
            return len(_handles) * stand_in.can_start
        assert _handles[request.handle - 1] == caller, "the handle belongs to another GPU"
        if request.kind == "heuristic":
            return int(stand_in.has_algorithm(request))
        stand_in.queue(request)
    except Exception:
        # An exception cannot pass through C.
        traceback.print_exc()
        return 0
    return 1


class StandIn:
    """The library as one `EmulatedCuda` has it. A test may replace its attributes, to break it."""

    def __init__(self, cuda):
        self.cuda, self.can_start = cuda, True
        self.has_algorithm = lambda product: True
        # It may change each result before that is stored.
        self.spoil = lambda result: None
        # The products that have run, as cublaslt.cpp describes them.
        self.products = []

    def make_current(self):
        load_driver()
        _thread.stand_in = weakref.ref(self)

    def queue(self, product):
        dtype = bfloat16 if product.dtype == "bfloat16" else np.dtype(product.dtype)
        a, b, c, d = (_span(getattr(product, name), product.batch, dtype) for name in "abcd")
        reads = [a, b, *[c] * bool(product.beta)]
        reads += [(product.bias, product.d.rows * dtype.itemsize)] * bool(product.bias)
        writes = [d, *[(product.workspace, product.workspace_bytes)] * bool(product.workspace)]
        for start, size in writes:
            others = [each for each in (*reads, *writes) if each != (start, size)]
            assert all(at >= start + size or at + n <= start for at, n in others), "two overlap"
        assert d not in (a, b), "the result is a factor"
        self.cuda.enqueue(product.stream, lambda: self._run(product, dtype), reads, writes)

    def _run(self, product, dtype):
        self.products.append(product)
        ctypes.memset(product.workspace, 0xFF, product.workspace_bytes)
        a, b, c, d = (_matrices(getattr(product, name), product.batch, dtype) for name in "abcd")
        a = _rounded(a.mT if product.transa else a, product.factors)
        b = _rounded(b.mT if product.transb else b, product.factors)
        with np.errstate(all="ignore"):
            if product.rounds_partial_sums:
                terms = np.array_split(np.arange(a.shape[-1]), 64)
                result = sum((a[..., part] @ b[:, part]).astype(dtype) for part in terms)
            else:
                result = a @ b
            result = product.alpha * result.astype(a.dtype)
            if product.beta:
                result += product.beta * c.astype(a.dtype)
            if product.bias:
                bias = _elements(product.bias, product.d.rows * dtype.itemsize, dtype)
                result += bias.astype(a.dtype)[:, None]
            if product.relu:
                result = np.fmax(result, 0)
            if product.gelu:
                inner = np.sqrt(2 / np.pi) * (result + 0.044715 * result**3)
                result = result * (1 + np.tanh(inner)) / 2
            self.spoil(result)
            d[...] = result.astype(dtype)


def _span(matrix, batch, dtype):
    last = (batch - 1) * matrix.batch_stride + (matrix.columns - 1) * matrix.leading
    return matrix.address, (last + matrix.rows) * dtype.itemsize


def _elements(address, size, dtype):
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


def _matrices(matrix, batch, dtype):
    """Column-major: the rows of a column are next to each other."""
    strides = [step * dtype.itemsize for step in (matrix.batch_stride, 1, matrix.leading)]
    flat = _elements(*_span(matrix, batch, dtype), np.uint8)
    return np.ndarray((batch, matrix.rows, matrix.columns), dtype, flat, strides=strides)


def _rounded(factor, kind):
    if kind == "tf32":
        return (factor.view(np.uint32) & 0xFFFFE000).view(np.float32)
    factor = factor.astype(bfloat16) if kind == "bfloat16" else factor
    return factor.astype(np.float64 if kind == "float64" else np.float32)
