"""cuBLASLt as a fast path for matrix products, through nvmath's bindings.

planning.py turns strided tensors into a column-major `Gemm`, and calls.py gives it to the library.
"""

from .calls import CUBLASLT, load
from .epilogues import parse_epilogue
from .planning import product_paths

__all__ = ["CUBLASLT", "load", "parse_epilogue", "product_paths"]
