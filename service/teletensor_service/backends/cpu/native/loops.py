"""Compiling a formula into a loop over vectors.

This goes straight to LLVM: it takes some milliseconds, where Numba would take a second for each
formula and dtype.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from teletensor.spec.dtypes import HALVES, NAMES, DType

from . import halves, jit
from .casts import cast, loaded_type
from .lanes import Lanes

_INDEX, _BYTES = ir.IntType(64), ir.IntType(8).as_pointer()


class Loaded(NamedTuple):
    """How a loop reads an operand."""

    stored: DType
    cast_to: DType


class Loop:
    """The C function `loop(vectors, out, table)`. Its address is zero until it has been compiled.

    The table has two words for each operand: its address, and the bytes between its vectors.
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
        kind = ir.FunctionType(ir.VoidType(), [_INDEX, _BYTES, _INDEX.as_pointer()])
        function = ir.Function(module, kind, "loop")
        builder, (vectors, out, table) = ir.IRBuilder(function.append_basic_block()), function.args
        words = [builder.gep(table, [_INDEX(n)]) for n in range(2 * len(self.operands))]
        starts, steps = ([*map(builder.load, words[first::2])] for first in (0, 1))

        def address(start: Any, step: Any, index: Any, dtype: DType) -> Any:
            place = builder.gep(start, [builder.mul(index, step)])
            return builder.bitcast(place, _stored_type(dtype, lanes).as_pointer())

        with cgutils.for_range(builder, vectors) as loop:
            values = []
            for (stored, cast_to), start, step in zip(self.operands, starts, steps, strict=True):
                at = address(builder.inttoptr(start, _BYTES), step, loop.index, stored)
                value = halves.widen(builder, NAMES[stored], builder.load(at, align=1))
                value = cast(builder, value, stored, cast_to)
                values.append(Lanes(builder, value, is_signed=cast_to.kind not in "bu"))
            computed = self.formula(*values)
            if computed.bits == 1:
                value = builder.zext(computed.value, _stored_type(result, lanes))
            else:
                value = halves.narrow(builder, NAMES[result], computed.value)
            at = address(out, _INDEX(lanes * result.itemsize), loop.index, result)
            builder.store(value, at, align=1)
        builder.ret_void()
        return module


# Formulas and dtypes have thousands of combinations, and a loop takes about 100 kB.
find_loop = functools.lru_cache(maxsize=512)(Loop)


def _stored_type(dtype: DType, lanes: int) -> ir.Type:
    return ir.VectorType(ir.IntType(16), lanes) if dtype in HALVES else loaded_type(dtype, lanes)
