"""Fast paths that multiply on tensor cores, for `fast_paths.choose`.

One launch rounds both operands and packs them into chunks of 16 bytes, and a second multiplies them
and applies the epilogue. Sums that are split into ranges need a third, which joins them. Programs
are generated for each tile size, dtype and epilogue. kernels/mma.cuh describes the layouts.
"""

from .attention import ATTENTION_PATHS, attention_paths
from .conv import CONV_PATHS, NO_AXIS, conv_paths, matmul_paths

__all__ = [
    "ATTENTION_PATHS",
    "CONV_PATHS",
    "NO_AXIS",
    "attention_paths",
    "conv_paths",
    "matmul_paths",
]
