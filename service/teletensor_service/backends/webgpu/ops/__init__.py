"""The WebGPU kernels. Importing a family registers its own."""

from . import (  # noqa: F401
    attention,
    conv,
    elementwise,
    fourier,
    indexing,
    matmul,
    normalize,
    reduce,
    scans,
    sequences,
)
from .registry import KERNELS

__all__ = ["KERNELS"]
