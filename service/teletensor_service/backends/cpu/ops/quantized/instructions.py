"""The instruction that multiplies bytes and adds the products to 32-bit sums, on each processor.

Each lane of the sums takes a group of 1, 2 or 4 terms at once. The left's group is a 32-bit word,
the same for all lanes, and the right's is as many signed bytes for each lane.

x86 without VNNI has two ways. `vpmaddwd` is always exact. `vpmaddubsw` is faster, but adds pairs of
products in 16 bits, with saturation. So it serves only for *small* weights, which are what a
quantizer's `reduce_range` gives.
"""

from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from ....host import arm_features
from ...native.features import enable_feature
from ...native.target import CPU_FEATURES, VECTOR_UNIT
from ...native.vectors import shuffle

_HALF = ir.IntType(16)
# The magnitude of a small weight at most: 2 * 255 * 64 fits in a signed 16-bit integer.
MOST_SMALL = 64
# By vector unit, the feature that gives these instructions at its full width.
_VNNI_FEATURE = {"AVX-512": "+avx512vnni", "AVX2": "+avxvnni"}
_PMADD_FEATURE = {"AVX-512": "+avx512bw", "AVX2": "+avx2", "128-bit vectors": "+ssse3"}


class DotInstruction(NamedTuple):
    # The terms in a group. The left's elements have `32 // terms` bits.
    terms: int
    # What to subtract from the left's unsigned bytes: 128 if it takes only signed ones, else 0.
    left_offset: int
    # It is called with (builder, sums, the left's word in each lane, the right's bytes).
    emit: Callable[[ir.IRBuilder, Any, Any, Any], Any]


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vpdpbusd(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return _call(builder, name, sums.type, sums, left, builder.bitcast(right, sums.type))


def _add_pairs(builder: ir.IRBuilder, sums: Any, a: Any, b: Any) -> Any:
    names = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
    return builder.add(sums, _call(builder, f"llvm.x86.{names[sums.type.count]}", sums.type, a, b))


def _vpmaddwd(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    halves = ir.VectorType(_HALF, right.type.count)
    return _add_pairs(builder, sums, builder.bitcast(left, halves), builder.sext(right, halves))


def _vpmaddubsw(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    names = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}
    name, halves = f"llvm.x86.{names[sums.type.count]}", ir.VectorType(_HALF, 2 * sums.type.count)
    pairs = _call(builder, name, halves, builder.bitcast(left, right.type), right)
    return _add_pairs(builder, sums, pairs, halves(1))


def _sdot(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    enable_feature(builder, "+dotprod")
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    return _call(builder, name, sums.type, sums, right, builder.bitcast(left, right.type))


def _smlal(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
    halves = ir.VectorType(_HALF, 4)
    factors = builder.sext(right, halves), builder.trunc(left, halves)
    return builder.add(sums, _call(builder, "llvm.aarch64.neon.smull.v4i32", sums.type, *factors))


def portable(terms: int, left_offset: int) -> DotInstruction:
    """The same in plain arithmetic, for any processor."""

    def emit(builder: ir.IRBuilder, sums: Any, left: Any, right: Any) -> Any:
        count, kind = right.type.count, sums.type
        left = builder.bitcast(left, ir.VectorType(ir.IntType(32 // terms), count))
        widen = builder.sext if left_offset else builder.zext
        for term in range(terms):
            a, b = (shuffle(builder, x, x, [*range(term, count, terms)]) for x in (left, right))
            sums = builder.add(sums, builder.mul(widen(a, kind), builder.sext(b, kind)))
        return sums

    return DotInstruction(terms, left_offset, emit)


def choose_instructions(
    vector_unit: str, features: Container[str]
) -> tuple[DotInstruction, DotInstruction | None]:
    """The one for any weights, and a faster one for small weights if there is one."""
    if vector_unit == "NEON":
        has_sdot = "+dotprod" in features or "asimddp" in features
        return DotInstruction(4, 128, _sdot) if has_sdot else DotInstruction(1, 0, _smlal), None
    if _VNNI_FEATURE.get(vector_unit, "none") in features:
        return DotInstruction(4, 0, _vpdpbusd), None
    if _PMADD_FEATURE.get(vector_unit, "none") in features:
        return DotInstruction(2, 0, _vpmaddwd), DotInstruction(4, 0, _vpmaddubsw)
    return portable(4, 128), None


DOT, SMALL_DOT = choose_instructions(VECTOR_UNIT, [*CPU_FEATURES.split(","), *arm_features()])


def each_instruction(builder: ir.IRBuilder, is_small: Any) -> Iterator[DotInstruction]:
    """What a loop over this emits goes into a branch for each instruction."""
    if SMALL_DOT is None:
        yield DOT
        return
    with builder.if_else(cgutils.is_not_null(builder, is_small)) as branches:
        for branch, instruction in zip(branches, (SMALL_DOT, DOT), strict=True):
            with branch:
                yield instruction
