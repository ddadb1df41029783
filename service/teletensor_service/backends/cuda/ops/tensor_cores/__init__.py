"""Fast paths that multiply on tensor cores, for `fast_paths.choose`.

Each is two launches. The first rounds both operands and packs them into chunks of 16 bytes, and the
second multiplies them and applies the epilogue. Their programs are generated for each tile size,
dtype and epilogue. kernels/mma.cuh describes the layouts.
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
