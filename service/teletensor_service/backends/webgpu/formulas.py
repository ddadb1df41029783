"""The elementwise ops' expressions, as WGSL. Each step calls a function of wgsl/library."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teletensor.spec.declare.formulas import FORMULAS
from teletensor.spec.dtypes import DType, bool_, float32, is_float, uint32

from ..fusion import CAST, FusedStep
from .elements import VALUE_TYPES, converted, is_true, wide_dtype

_COMPARISONS = ("eq", "ne", "lt", "le")
_LOGIC = {"and": "&", "or": "|", "xor": "!="}


class _Truth(NamedTuple):
    """An expression of WGSL's type bool. Any other is a plain string."""

    text: str


def fusion_function(steps: Sequence[FusedStep], operands: Sequence[DType]) -> str:
    """`fn compute(x0, x1, ...)`, which takes an element of each operand."""
    values = {~number: (f"x{number}", dtype) for number, dtype in enumerate(operands)}
    lines: list[str] = []
    for number, (formula, dtype, arguments) in enumerate(steps):
        terms = [converted(*values[value], to) for value, to in arguments]
        result, computed = terms[0], arguments[-1][1]
        if formula != CAST:
            computed = wide_dtype(computed)
            result = _Printer(lines, computed).formula(formula, terms)
        values[number] = _named(lines, converted(result, computed, dtype)), dtype
    parameters = ", ".join(f"x{n}: {VALUE_TYPES[dtype]}" for n, dtype in enumerate(operands))
    result, dtype = values[len(steps) - 1]
    body = "".join(lines)
    return f"fn compute({parameters}) -> {VALUE_TYPES[dtype]} {{\n{body}  return {result};\n}}\n"


def _named(lines: list[str], expression: str) -> str:
    lines.append(f"  let v{len(lines)} = {expression};\n")
    return f"v{len(lines) - 1}"


class _Printer:
    """Adds a line for each step of a formula, which computes in `dtype`."""

    def __init__(self, lines: list[str], dtype: DType) -> None:
        self._lines, self._dtype, self._type = lines, dtype, VALUE_TYPES[dtype]

    def formula(self, name: str, arguments: Sequence[str]) -> str:
        definition = FORMULAS[name]
        terms: list[str | _Truth] = [_named(self._lines, each) for each in arguments]
        terms[: definition.masks] = (
            _Truth(is_true(e, bool_)) for e in arguments[: definition.masks]
        )
        variables = dict(zip(definition.operand_names, terms, strict=True))
        expression = definition.expression(is_float=is_float(self._dtype))
        return self._number(expression.evaluate(variables, self._step))

    def _step(self, primitive: str, *terms: str | _Truth | float) -> str | _Truth:
        if primitive in _LOGIC and any(isinstance(each, _Truth) for each in terms):
            return _Truth(f"({f' {_LOGIC[primitive]} '.join(map(self._truth, terms))})")
        arguments = [*map(self._number, terms)]
        if primitive == "select":
            arguments[0] = self._truth(terms[0])
        name = _named(self._lines, f"{primitive}_{self._type}({', '.join(arguments)})")
        return _Truth(name) if primitive in _COMPARISONS else name

    def _truth(self, term: str | _Truth | float) -> str:
        return term.text if isinstance(term, _Truth) else is_true(self._number(term), self._dtype)

    def _number(self, term: str | _Truth | float) -> str:
        if isinstance(term, _Truth):
            return converted(f"i32({term.text})", bool_, self._dtype)
        if isinstance(term, str):
            return term
        if self._dtype == float32:
            with np.errstate(over="ignore"):
                return f"from_bits({np.float32(term).view(uint32):#x}u)"
        return f"{self._type}({int(term) % 2**64 if self._type == 'u64' else int(term)})"
