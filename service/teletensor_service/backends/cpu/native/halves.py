"""float16 and bfloat16 to and from float32, in LLVM IR, for one value or a vector alike.

float16 uses the processor's own instructions where it has them. Elsewhere LLVM's `half` would need
a library call, so it is plain integer arithmetic, as bfloat16 is.
"""

from typing import Any

from llvmlite import ir

from .target import CONVERTS_FLOAT16

_INFINITY = 0x7F800000
# float32's exponent bias less float16's, in float32's exponent field.
_REBIAS = (127 - 15) << 23
# float16's least normal number, 2^-14, and its first power of two out of range, as float32 bits.
_LEAST_NORMAL = (127 - 14) << 23
_OUT_OF_RANGE = (127 + 16) << 23
# float32 numbers from 0.5 to 1 are 2^-24 apart, as float16's subnormals are.
_ONE_HALF = 126 << 23


def _like(value: Any, element: ir.Type) -> ir.Type:
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


def widen(builder: ir.IRBuilder, dtype_name: str, stored: Any) -> Any:
    """Exact. Other dtypes pass through."""
    if dtype_name not in ("float16", "bfloat16"):
        return stored
    word, real = _like(stored, ir.IntType(32)), _like(stored, ir.FloatType())
    if dtype_name == "float16" and CONVERTS_FLOAT16:
        return builder.fpext(builder.bitcast(stored, _like(stored, ir.HalfType())), real)
    bits = builder.zext(stored, word)
    if dtype_name == "bfloat16":
        return builder.bitcast(builder.shl(bits, word(16)), real)
    magnitude = builder.and_(bits, word(0x7FFF))
    shifted = builder.shl(magnitude, word(13))
    subnormal = builder.fmul(builder.sitofp(magnitude, real), real(2.0**-24))
    result = builder.select(
        builder.icmp_signed("<", magnitude, word(0x0400)),
        builder.bitcast(subnormal, word),
        builder.add(shifted, word(_REBIAS)),
    )
    not_finite = builder.icmp_signed(">=", magnitude, word(0x7C00))
    result = builder.select(not_finite, builder.or_(shifted, word(_INFINITY)), result)
    sign = builder.shl(builder.xor(bits, magnitude), word(16))
    return builder.bitcast(builder.or_(result, sign), real)


def narrow(builder: ir.IRBuilder, dtype_name: str, value: Any) -> Any:
    """Rounds to nearest, ties to even. Other dtypes pass through."""
    if dtype_name not in ("float16", "bfloat16"):
        return value
    if dtype_name == "float16" and CONVERTS_FLOAT16:
        half = builder.fptrunc(value, _like(value, ir.HalfType()))
        return builder.bitcast(half, _like(value, ir.IntType(16)))
    word, real = _like(value, ir.IntType(32)), value.type
    bits = builder.bitcast(value, word)
    magnitude = builder.and_(bits, word(0x7FFFFFFF))

    def rounded(number: Any, dropped: int) -> Any:
        odd = builder.and_(builder.lshr(number, word(dropped)), word(1))
        nudged = builder.add(builder.add(number, odd), word((1 << dropped - 1) - 1))
        return builder.lshr(nudged, word(dropped))

    def below(limit: int) -> Any:
        return builder.icmp_signed("<", magnitude, word(limit))

    if dtype_name == "bfloat16":
        result, nan = rounded(magnitude, 16), 0x7FC0
    else:
        # Adding one half makes the floating-point unit round at the subnormals' last bit.
        raised = builder.fadd(builder.bitcast(magnitude, real), real(0.5))
        subnormal = builder.sub(builder.bitcast(raised, word), word(_ONE_HALF))
        normal = rounded(builder.sub(magnitude, word(_REBIAS)), 13)
        result = builder.select(below(_LEAST_NORMAL), subnormal, normal)
        result, nan = builder.select(below(_OUT_OF_RANGE), result, word(0x7C00)), 0x7E00
    result = builder.select(below(_INFINITY + 1), result, word(nan))
    sign = builder.lshr(builder.xor(bits, magnitude), word(16))
    return builder.trunc(builder.or_(result, sign), _like(value, ir.IntType(16)))
