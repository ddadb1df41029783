"""Loading cuBLASLt, and calling `cublasLtMatmul`. All its matrices are column-major."""

import contextlib
import ctypes
import functools
import importlib.util
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from teletensor.spec.dtypes import DType, bfloat16, float16, float32, float64
from teletensor.spec.precision import HIGH, HIGHEST, MEDIUM

from ..fast_paths import UnsupportedCall
from ..gpu import Gpu
from ..library import LibraryCall, QueueCall, RefusedCall
from ..probe import one_line

CUBLASLT = "cublaslt"
# The bytes of which a bias's address must be a multiple.
BIAS_ALIGNMENT = 16

_DATA_TYPES = {
    float16: "CUDA_R_16F",
    bfloat16: "CUDA_R_16BF",
    float32: "CUDA_R_32F",
    float64: "CUDA_R_64F",
}
_COMPUTE_TYPES = {
    HIGHEST: "COMPUTE_32F",
    HIGH: "COMPUTE_32F_FAST_TF32",
    MEDIUM: "COMPUTE_32F_FAST_16BF",
}
# By whether there is a bias, and a GELU.
_EPILOGUES = {
    (False, False): "DEFAULT",
    (True, False): "BIAS",
    (False, True): "GELU",
    (True, True): "GELU_BIAS",
}
# These are values of cublasStatus_t: CUBLAS_STATUS_ALLOC_FAILED and CUBLAS_STATUS_NOT_SUPPORTED.
_ALLOC_FAILED, _NOT_SUPPORTED = 3, 15
_MOST_PREPARED = 1024


class Matrix(NamedTuple):
    """A batch of matrices as they are stored. Its sizes and strides count elements."""

    rows: int
    columns: int
    leading_dimension: int
    batch_stride: int
    # The bytes of which the address of each column is a multiple.
    alignment: int
    # Whether the product uses its transpose.
    is_transposed: bool = False


@dataclass(frozen=True)
class Gemm(LibraryCall):
    """`D = gelu(A @ B + C + bias)`. Its pointers are D, A, B, C, the bias and the workspace."""

    dtype: DType
    # How far products of float32 numbers may round. Sums are never narrower than float32.
    precision: str
    batch: int
    has_bias: bool
    has_gelu: bool
    workspace_bytes: int
    a: Matrix
    b: Matrix
    c: Matrix | None
    d: Matrix

    @property
    def name(self) -> str:
        """It has what steers the library's choice of a kernel, but for the sizes."""
        operations = "".join("T" if each.is_transposed else "N" for each in (self.a, self.b))
        alignment = min(each.alignment for each in (self.a, self.b, self.c or self.d, self.d))
        extras = "_c" * bool(self.c) + "_bias" * self.has_bias + "_gelu" * self.has_gelu
        return f"{CUBLASLT}_{operations}_align{alignment}{extras}"

    def link(self, gpu: Gpu) -> QueueCall:
        if (library := load(gpu)) is None:
            raise UnsupportedCall
        return library.prepared(self).queue


class _Library:
    """The bindings, and one GPU's handle."""

    def __init__(self) -> None:
        import nvmath
        from nvmath.bindings import cublas, cublasLt

        self.lt, self.cublas, self.data_types = cublasLt, cublas, nvmath.CudaDataType
        self.version: int = cublasLt.get_version()
        self.handle: int = cublasLt.create()
        # A model's layers share their products.
        self.prepared = functools.lru_cache(_MOST_PREPARED)(functools.partial(_PreparedGemm, self))


_libraries = weakref.WeakKeyDictionary[Gpu, _Library]()


def load(gpu: Gpu) -> _Library | None:
    """The GPU's library. If there is none, the path is turned off, and its status says why."""
    if gpu not in _libraries and gpu.fast_paths.is_enabled(CUBLASLT):
        if importlib.util.find_spec("nvmath") is None:
            gpu.fast_paths.disable(CUBLASLT, "nvmath-python is not installed", has_failed=False)
            return None
        try:
            # Importing takes a while, so it is not done under the GPU's lock.
            importlib.import_module("nvmath.bindings.cublasLt")
            with gpu:
                library = _libraries.setdefault(gpu, _Library())
            gpu.fast_paths.versions[CUBLASLT] = library.version
        except Exception as error:
            gpu.fast_paths.disable(CUBLASLT, f"it cannot be loaded: {one_line(error)}")
    return _libraries.get(gpu)


class _PreparedGemm:
    """A product's descriptors, and the algorithm that the library's heuristic picks for them."""

    def __init__(self, library: _Library, gemm: Gemm) -> None:
        self._library, self._lt, self._gemm = library, library.lt, gemm
        self._descriptors = contextlib.ExitStack()
        weakref.finalize(self, self._descriptors.close).atexit = False
        number = ctypes.c_double if gemm.dtype == float64 else ctypes.c_float
        self._alpha, self._beta = number(1), number(gemm.c is not None)
        try:
            self._operation = self._describe_operation()
            self._layouts = [*map(self._describe, (gemm.a, gemm.b, gemm.c or gemm.d, gemm.d))]
            self._algorithm = self._find_algorithm()
        except self._lt.cuBLASLtError as error:
            if error.status == _NOT_SUPPORTED:
                raise UnsupportedCall from None
            raise MemoryError if error.status == _ALLOC_FAILED else error from None

    def queue(self, addresses: Sequence[int], stream: int) -> None:
        (d, a, b, c, bias, workspace), lt = addresses, self._lt
        a_layout, b_layout, c_layout, d_layout = self._layouts
        try:
            if bias:
                self._set_bias(bias)
            lt.matmul(
                *(self._library.handle, self._operation),
                *(ctypes.addressof(self._alpha), a, a_layout, b, b_layout),
                *(ctypes.addressof(self._beta), c or d, c_layout, d, d_layout),
                *(self._algorithm, workspace, self._gemm.workspace_bytes, stream),
            )
        except lt.cuBLASLtError as error:
            raise RefusedCall(f"cuBLASLt refused a product: {error}") from None

    def _describe_operation(self) -> int:
        lt, gemm, cublas = self._lt, self._gemm, self._library.cublas
        compute_type, scale_type = _COMPUTE_TYPES[gemm.precision], float32
        if gemm.dtype == float64:
            compute_type, scale_type = "COMPUTE_64F", float64
        operation: int = lt.matmul_desc_create(
            cublas.ComputeType[compute_type], self._data_type(scale_type)
        )
        self._descriptors.callback(lt.matmul_desc_destroy, operation)
        _set_attributes(
            functools.partial(lt.matmul_desc_set_attribute, operation),
            lt.MatmulDescAttribute,
            TRANSA=ctypes.c_int32(cublas.Operation["T" if gemm.a.is_transposed else "N"]),
            TRANSB=ctypes.c_int32(cublas.Operation["T" if gemm.b.is_transposed else "N"]),
            EPILOGUE=ctypes.c_uint32(lt.Epilogue[_EPILOGUES[gemm.has_bias, gemm.has_gelu]]),
            # The heuristic reads only the alignment from this address.
            BIAS_POINTER=ctypes.c_void_p(BIAS_ALIGNMENT if gemm.has_bias else 0),
        )
        return operation

    def _describe(self, matrix: Matrix) -> int:
        lt, data_type = self._lt, self._data_type(self._gemm.dtype)
        sizes = matrix.rows, matrix.columns, matrix.leading_dimension
        layout: int = lt.matrix_layout_create(data_type, *sizes)
        self._descriptors.callback(lt.matrix_layout_destroy, layout)
        _set_attributes(
            functools.partial(lt.matrix_layout_set_attribute, layout),
            lt.MatrixLayoutAttribute,
            BATCH_COUNT=ctypes.c_int32(self._gemm.batch),
            STRIDED_BATCH_OFFSET=ctypes.c_int64(matrix.batch_stride),
        )
        return layout

    def _find_algorithm(self) -> Any:
        lt, gemm = self._lt, self._gemm
        preference = lt.matmul_preference_create()
        self._descriptors.callback(lt.matmul_preference_destroy, preference)
        _set_attributes(
            functools.partial(lt.matmul_preference_set_attribute, preference),
            lt.MatmulPreferenceAttribute,
            MAX_WORKSPACE_BYTES=ctypes.c_uint64(gemm.workspace_bytes),
            # The other schemes round each part of a split sum to the result's dtype.
            REDUCTION_SCHEME_MASK=ctypes.c_uint32(lt.ReductionScheme.COMPUTE_TYPE),
            MIN_ALIGNMENT_A_BYTES=ctypes.c_uint32(gemm.a.alignment),
            MIN_ALIGNMENT_B_BYTES=ctypes.c_uint32(gemm.b.alignment),
            MIN_ALIGNMENT_C_BYTES=ctypes.c_uint32((gemm.c or gemm.d).alignment),
            MIN_ALIGNMENT_D_BYTES=ctypes.c_uint32(gemm.d.alignment),
        )
        self._found, count = lt.MatmulHeuristicResult(), ctypes.c_int32()
        lt.matmul_algo_get_heuristic(
            *(self._library.handle, self._operation, *self._layouts, preference),
            *(1, self._found.ptr, ctypes.addressof(count)),
        )
        if not count.value or self._found.state:
            raise UnsupportedCall
        # The algorithm is the result's first field.
        return self._found.ptr

    def _set_bias(self, address: int) -> None:
        value, attribute = ctypes.c_void_p(address), self._lt.MatmulDescAttribute.BIAS_POINTER
        size = ctypes.sizeof(value)
        self._lt.matmul_desc_set_attribute(
            self._operation, attribute, ctypes.addressof(value), size
        )

    def _data_type(self, dtype: DType) -> int:
        return int(self._library.data_types[_DATA_TYPES[dtype]])


def _set_attributes(setter: Callable[..., None], attributes: Any, **values: Any) -> None:
    for name, value in values.items():
        setter(attributes[name], ctypes.addressof(value), ctypes.sizeof(value))
