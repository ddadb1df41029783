"""The vector unit that Numba compiles for: the host's, unless NUMBA_CPU_FEATURES says otherwise."""

import platform

from llvmlite.binding import get_host_cpu_name
from numba.core import config
from numba.core.codegen import get_host_cpu_features

CPU_NAME = config.CPU_NAME or get_host_cpu_name()
CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def _vector_unit() -> tuple[str, int, int]:
    """(name, bytes in a register, registers)."""
    enabled = set(CPU_FEATURES.split(","))
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "NEON", 16, 32
    if "+avx512f" in enabled:
        return "AVX-512", 64, 32
    if "+avx2" in enabled:
        return "AVX2", 32, 16
    return "128-bit vectors", 16, 16


VECTOR_UNIT, VECTOR_BYTES, VECTOR_REGISTERS = _vector_unit()
HAS_FUSED_MULTIPLY_ADD = VECTOR_UNIT == "NEON" or "+fma" in CPU_FEATURES.split(",")
CONVERTS_FLOAT16 = VECTOR_UNIT == "NEON" or "+f16c" in CPU_FEATURES.split(",")
CACHE_LINE_BYTES = 64
# A result this large would push itself out of the cache, so it is written around it. That also
# saves reading each line before writing it.
STREAM_FROM_BYTES = 16 * 2**20
