"""The GPU's kernels. Importing a family registers its own."""

from . import (  # noqa: F401
    attention,
    clamp,
    conv,
    copy,
    elementwise,
    fused,
    indexing,
    matmul,
    normalize,
    order,
    random,
    reduce,
    sequences,
)
from .registry import KERNELS

__all__ = ["KERNELS"]
