"""The CPU's kernels. Importing a family registers its own."""

from . import (  # noqa: F401
    attention,
    clamp,
    conv,
    conv2d,
    conv_transpose,
    copy,
    fourier,
    indexing,
    matmul,
    max_pool,
    normalize,
    order,
    quantized,
    random,
    reduce,
    resample,
    scans,
    sequences,
)
from .registry import KERNELS

__all__ = ["KERNELS"]
