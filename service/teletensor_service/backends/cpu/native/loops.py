"""Compiling a formula into a loop over vectors.

This goes straight to LLVM: it takes some milliseconds, where Numba would take a second for each
formula and dtype.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from teletensor.spec.dtypes import HALVES, NAMES, DType

from . import halves, jit
from .casts import loaded_type
from .lanes import Lanes
from .vectors import shuffle

_INDEX, _BYTES = ir.IntType(64), ir.IntType(8).as_pointer()


class Loaded(NamedTuple):
    """How a loop reads an operand."""

    dtype: DType
    # A scalar is read once, before the loop.
    is_scalar: bool


class Loop:
    """The C function `loop(count, out, table, scalars)`. Its address is zero until it is compiled.

    It computes whole vectors, until it has `count` elements. `scalars` has each scalar's address.
    The table has two words for each other operand: its address, and the bytes between its vectors.
    The formula gets each operand as a vector and its dtype.
    """

    def __init__(
        self, formula: Callable[..., Lanes], lanes: int, result: DType, operands: tuple[Loaded, ...]
    ) -> None:
        self.formula, self.lanes, self.result, self.operands = formula, lanes, result, operands
        self.address = 0
        # The machine code is freed with the loop. Two threads may each have compiled it.
        self._code: list[jit.Code] = []

    def compile(self) -> int:
        if not self.address:
            self._code.append(code := jit.load("loop", assembly=str(self._module())))
            self.address = code.address
        return self.address

    def _module(self) -> ir.Module:
        module, result, lanes = ir.Module(), self.result, self.lanes
        words = _INDEX.as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [_INDEX, _BYTES, words, words])
        function = ir.Function(module, kind, "loop")
        builder = ir.IRBuilder(function.append_basic_block())
        count, out, table, scalars = function.args

        def words_of(start: Any) -> Iterator[Any]:
            return (builder.load(builder.gep(start, [_INDEX(n)])) for n in itertools.count())

        def load(address: Any, dtype: DType, elements: int) -> Any:
            pointer = builder.inttoptr(address, _stored_type(dtype, elements).as_pointer())
            return builder.load(pointer, align=1)

        def widened(value: Any, dtype: DType) -> tuple[Lanes, DType]:
            return Lanes(builder, halves.widen(builder, NAMES[dtype], value)), dtype

        in_table, in_scalars = words_of(table), words_of(scalars)
        splats, walks = {}, {}
        for number, (dtype, is_scalar) in enumerate(self.operands):
            if is_scalar:
                value = load(next(in_scalars), dtype, 1)
                splats[number] = widened(shuffle(builder, value, value, [0] * lanes), dtype)
            else:
                walks[number] = dtype, next(in_table), next(in_table)
        vectors = builder.udiv(builder.add(count, _INDEX(lanes - 1)), _INDEX(lanes))
        with cgutils.for_range(builder, vectors) as loop:
            values = splats.copy()
            for number, (dtype, start, step) in walks.items():
                address = builder.add(start, builder.mul(loop.index, step))
                values[number] = widened(load(address, dtype, lanes), dtype)
            computed = self.formula([values[number] for number in range(len(values))])
            stored = halves.narrow(builder, NAMES[result], computed.value)
            place = builder.gep(out, [builder.mul(loop.index, _INDEX(lanes * result.itemsize))])
            builder.store(stored, builder.bitcast(place, stored.type.as_pointer()), align=1)
        builder.ret_void()
        return module


# Formulas and dtypes have thousands of combinations, and a loop takes about 100 kB.
find_loop = functools.lru_cache(maxsize=1024)(Loop)


def _stored_type(dtype: DType, lanes: int) -> ir.Type:
    return ir.VectorType(ir.IntType(16), lanes) if dtype in HALVES else loaded_type(dtype, lanes)
