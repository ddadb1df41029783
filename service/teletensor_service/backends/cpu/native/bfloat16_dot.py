"""The dot product of bfloat16 pairs, in LLVM IR: x86's vdpbf16ps, Arm's bfdot, or an emulation.

A 32-bit lane of each factor holds two bfloat16 numbers. The product of the low ones and that of the
high ones are added to the same lane of the sums, in float32. Subnormal numbers count as zero.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ...host import arm_features
from .features import enable_feature
from .target import CPU_FEATURES, VECTOR_UNIT

_INTRINSICS = {
    "vdpbf16ps": "llvm.x86.avx512bf16.dpbf16ps.512",
    "bfdot": "llvm.aarch64.neon.bfdot.v4f32.v8bf16",
}
_SIGN, _EXPONENT, _HIGH_HALF = 0x80000000, 0x7F800000, 0xFFFF0000


def _host_instruction() -> str | None:
    if VECTOR_UNIT == "AVX-512" and "+avx512bf16" in CPU_FEATURES.split(","):
        return "vdpbf16ps"
    # LLVM leaves this feature out when it lists an Arm host's.
    return "bfdot" if VECTOR_UNIT == "NEON" and "bf16" in arm_features() else None


DOT_INSTRUCTION = _host_instruction()


class _BFloatType(ir.Type):
    """LLVM's `bfloat`, which llvmlite has no class for."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloatType()


def add_dot(builder: ir.IRBuilder, instruction: str | None, sums: Any, a: Any, b: Any) -> Any:
    """`a` and `b` are vectors of 32-bit words. The emulation, for None, serves only to test."""
    if instruction is None:
        return _emulated(builder, sums, a, b)
    if instruction == "bfdot":
        enable_feature(builder, "+bf16")
    halves = ir.VectorType(_BFLOAT, 2 * sums.type.count)
    signature = ir.FunctionType(sums.type, [sums.type, halves, halves])
    function = cgutils.get_or_insert_function(builder.module, signature, _INTRINSICS[instruction])
    return builder.call(function, [sums, builder.bitcast(a, halves), builder.bitcast(b, halves)])


def _emulated(builder: ir.IRBuilder, sums: Any, a: Any, b: Any) -> Any:
    """As x86 does it. Arm adds the two products to each other first, and rounds sums to odd."""
    words = a.type

    def flushed(bits: Any) -> Any:
        is_tiny = builder.icmp_unsigned("==", builder.and_(bits, words(_EXPONENT)), words(0))
        kept = builder.select(is_tiny, builder.and_(bits, words(_SIGN)), bits)
        return builder.bitcast(kept, sums.type)

    highs = [builder.and_(each, words(_HIGH_HALF)) for each in (a, b)]
    lows = [builder.shl(each, words(16)) for each in (a, b)]
    for factors in (highs, lows):
        # Within float32's range, the product of two bfloat16 numbers is exact.
        product = builder.fmul(*map(flushed, factors))
        sums = flushed(builder.bitcast(builder.fadd(sums, product), words))
    return sums
