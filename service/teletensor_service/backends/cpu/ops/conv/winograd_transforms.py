"""The transforms of Winograd's F(4, r), which gets 4 outputs of r taps from r + 3 products.

Filter and input are evaluated as polynomials at r + 3 points, multiplied there, and interpolated.
The matrices are scaled to integers and one true division comes last, so that a convolution of small
integers stays exact: float32 need only hold its sums times the divisor.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...native.vectors import Emitter, shuffle

OUTPUTS = 4
CHUNK_TAPS = (2, 3, 4, 5)
# Points as (numerator, denominator). Infinity comes last in each set; its weight is the last tap.
_FINITE_POINTS = ((0, 1), (1, 1), (-1, 1), (2, 1), (-2, 1), (1, 2), (-1, 2))
_INDEX = ir.IntType(64)

Matrix = list[list[int]]


class Matrices(NamedTuple):
    """outputs = output @ ((weight @ taps) * (input @ inputs)) / divisor."""

    weight: Matrix
    input: Matrix
    output: Matrix
    divisor: int


@functools.cache
def matrices(taps: int) -> Matrices:
    points = [*_FINITE_POINTS[: taps + OUTPUTS - 2], (1, 0)]

    def powers(point: tuple[int, int], count: int) -> list[int]:
        return [point[0] ** i * point[1] ** (count - 1 - i) for i in range(count)]

    def with_roots(roots: list[tuple[int, int]]) -> list[int]:
        coefficients = [1]
        for numerator, denominator in roots:
            coefficients = np.convolve(coefficients, (-numerator, denominator)).tolist()
        return coefficients

    # Each point's Lagrange polynomial is zero at all the others.
    lagrange = [with_roots([other for other in points if other != point]) for point in points]
    values = [
        int(np.dot(row, powers(p, len(points)))) for row, p in zip(lagrange, points, strict=True)
    ]
    divisor = math.lcm(*values)
    columns = [
        [power * divisor // value for power in powers(point, OUTPUTS)]
        for point, value in zip(points, values, strict=True)
    ]
    output = [list(row) for row in zip(*columns, strict=True)]
    return Matrices([powers(point, taps) for point in points], lagrange, output, divisor)


def _for_each_size(builder: ir.IRBuilder, taps: Any) -> Iterator[Matrices]:
    """Emits the caller's loop body once for each chunk size, under a test of `taps`."""
    for size in CHUNK_TAPS:
        with builder.if_then(builder.icmp_signed("==", taps, _INDEX(size))):
            yield matrices(size)


@contextlib.contextmanager
def _vectors(emit: Emitter, count: Any) -> Iterator[Any]:
    """Emits a loop over `count` elements. Gives a function from a row to the current address."""
    with cgutils.for_range_slice(emit.builder, _INDEX(0), count, _INDEX(emit.lanes)) as (i, _):
        yield lambda row: emit.builder.gep(row, [i])


def _rows(builder: ir.IRBuilder, base_and_pitch: Any, count: int) -> list[Any]:
    """The starts of `count` rows, from a pair of values or from a tuple in compiled code."""
    is_pair = isinstance(base_and_pitch, tuple)
    base, pitch = base_and_pitch if is_pair else cgutils.unpack_tuple(builder, base_and_pitch)
    return [builder.gep(base, [builder.mul(pitch, _INDEX(row))]) for row in range(count)]


def _combine(emit: Emitter, factors: Sequence[int], values: Sequence[Any]) -> Any:
    terms = [
        emit.multiply(value, value.type(float(factor)))
        for factor, value in sorted(zip(factors, values, strict=True), key=lambda t: t[0] != 1)
        if factor
    ]
    return functools.reduce(emit.add, terms)


def _apply(
    emit: Emitter, matrix: Matrix, targets: list[Any], sources: list[Any], count: Any
) -> None:
    with _vectors(emit, count) as here:
        values = [emit.load(here(source)) for source in sources]
        for factors, target in zip(matrix, targets, strict=True):
            emit.store(_combine(emit, factors, values), here(target))


@intrinsic
def transform_weights(typing: Any, taps: Any, to: Any, source: Any, count: Any) -> Any:
    """From a row for each tap to a row for each point. Both come as (pointer, pitch)."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        for m in _for_each_size(builder, args[0]):
            targets = _rows(builder, args[1], len(m.weight))
            sources = _rows(builder, args[2], len(m.weight[0]))
            _apply(Emitter(builder, to[0]), m.weight, targets, sources, args[3])

    return types.none(types.int64, to, source, types.int64), generate


@intrinsic
def transform_inputs(typing: Any, taps: Any, to: Any, source: Any, count: Any) -> Any:
    """From quarters to a row for each point. `source` is (quarters, pitch, first quarter, hop)."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        quarters, pitch, first, hop = cgutils.unpack_tuple(builder, args[2])
        for m in _for_each_size(builder, args[0]):
            sources = []
            for i in range(len(m.input)):
                number = builder.add(first, _INDEX(i))
                row = builder.mul(builder.urem(number, _INDEX(OUTPUTS)), pitch)
                shift = builder.mul(builder.udiv(number, _INDEX(OUTPUTS)), hop)
                sources.append(builder.gep(quarters, [builder.add(row, shift)]))
            targets = _rows(builder, args[1], len(m.input))
            _apply(Emitter(builder, to[0]), m.input, targets, sources, args[3])

    return types.none(types.int64, to, source, types.int64), generate


@intrinsic
def transform_outputs(
    typing: Any, taps: Any, to: Any, source: Any, count: Any, bias: Any, energies: Any
) -> Any:
    """From a row for each point to quarters, with the bias added.

    `energies` has five rows, of the same pitch as the quarters. The outputs' squares are added to
    the first four, and to the fifth those of the terms that must cancel to give them.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit, (quarters, pitch) = Emitter(builder, to[0]), cgutils.unpack_tuple(builder, args[1])
        targets = _rows(builder, (quarters, pitch), OUTPUTS)
        *output_energies, term_energy = _rows(builder, (args[5], pitch), OUTPUTS + 1)
        added = emit.splat(args[4])

        def add_squares(address: Any, values: list[Any]) -> None:
            squares = [emit.multiply(value, value) for value in values]
            emit.store(functools.reduce(emit.add, squares, emit.load(address)), address)

        for m in _for_each_size(builder, args[0]):
            sources = _rows(builder, args[2], len(m.input))
            with _vectors(emit, args[3]) as here:
                values = [emit.load(here(each)) for each in sources]
                # Zero and infinity each serve one output alone, so nothing cancels them.
                terms = [
                    emit.multiply(value, value.type(float(max(map(abs, column)))))
                    for value, *column in list(zip(values, *m.output, strict=True))[1:-1]
                ]
                add_squares(here(term_energy), terms)
                for factors, target, energy in zip(m.output, targets, output_energies, strict=True):
                    scaled = _combine(emit, factors, values)
                    add_squares(here(energy), [scaled])
                    result = builder.fdiv(scaled, scaled.type(float(m.divisor)))
                    emit.store(builder.fadd(result, added), here(target))

    return types.none(types.int64, to, source, types.int64, bias, energies), generate


@intrinsic
def deal(typing: Any, quarters: Any, pitch: Any, line: Any) -> Any:
    """quarters[q * pitch + i] = line[4 * i + q], for one vector of i."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit = Emitter(builder, line)
        values = [emit.load(args[2], v) for v in range(OUTPUTS)]
        for _ in range(2):
            picks = [list(range(odd, 2 * emit.lanes, 2)) for odd in (0, 1)]
            values = [
                shuffle(builder, values[v], values[v + 1], each) for each in picks for v in (0, 2)
            ]
        for value, row in zip(values, _rows(builder, (args[0], args[1]), OUTPUTS), strict=True):
            emit.store(value, row)

    return types.none(quarters, types.int64, line), generate


@intrinsic
def collect(typing: Any, quarters: Any, pitch: Any, line: Any) -> Any:
    """The inverse of `deal`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit = Emitter(builder, line)
        values = [emit.load(row) for row in _rows(builder, (args[0], args[1]), OUTPUTS)]
        zipped = [i // 2 + i % 2 * emit.lanes for i in range(2 * emit.lanes)]
        for _ in range(2):
            picks = zipped[: emit.lanes], zipped[emit.lanes :]
            values = [
                shuffle(builder, values[v], values[v + 2], each) for v in (0, 1) for each in picks
            ]
        for vector, value in enumerate(values):
            emit.store(value, args[2], vector)

    return types.none(quarters, types.int64, line), generate
