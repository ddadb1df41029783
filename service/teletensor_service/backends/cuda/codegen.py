"""The elementwise ops' expressions, as CUDA C++. This writes the header `expressions.cuh`.

Each formula becomes a function template, with one call into primitives.cuh for each step. Four
macros, such as `COMMON_SHORT_FORMULAS`, list them, and formulas.cuh makes its switches of those.
"""

import math

from teletensor.spec.declare.formulas import FORMULAS, MOST_OPERANDS, Definition
from teletensor.spec.dtypes import is_float
from teletensor.spec.expr import PRIMITIVES

_PARAMETERS = [f"x{index}" for index in range(MOST_OPERANDS)]
# A GPU has no single instruction for these primitives.
_LONG_PRIMITIVES = {"div", "sqrt", *(name for name, cost in PRIMITIVES.items() if cost > 1)}
# The formulas of elementwise.cu. Each one that is added here makes the server's first start longer.
COMMON_FORMULAS = frozenset(
    {"logical_and", "logical_or", "logical_xor", "logical_not", "eq", "ne", "lt", "le", "gt", "ge"}
    | {"where", "maximum", "minimum", "neg", "abs", "add", "add_scaled", "sub", "sub_scaled", "mul"}
    | {"div", "div_trunc", "div_floor", "remainder", "sqrt", "rsqrt", "square", "pow", "exp", "log"}
    | {"sin", "cos", "tanh", "relu", "sigmoid", "silu", "gelu", "gelu_tanh", "softplus"}
)


def expressions_header() -> str:
    """The header's text. A formula's number is its position in `FORMULAS`."""
    listed = dict.fromkeys(("COMMON_SHORT", "COMMON_LONG", "RARE_SHORT", "RARE_LONG"), "")
    for number, (name, definition) in enumerate(FORMULAS.items()):
        use = "COMMON" if name in COMMON_FORMULAS else "RARE"
        length = "LONG" if _is_long(definition) else "SHORT"
        listed[f"{use}_{length}"] += f" \\\n  CASE({number}, formula_{name})"
    macros = [f"#define {group}_FORMULAS(CASE){cases}\n" for group, cases in listed.items()]
    head = '#pragma once\n#include "primitives.cuh"\n'
    return "\n".join([head, *map(_function, FORMULAS.values()), *macros])


def _is_long(definition: Definition) -> bool:
    """Whether the formula is called instead of inlined. One of three tensors never is."""
    primitives = definition.expression(is_float=True).primitives()
    return definition.tensors <= 2 and not _LONG_PRIMITIVES.isdisjoint(primitives)


def _function(definition: Definition) -> str:
    parameters = ", ".join(f"T {name}" for name in _PARAMETERS)
    for_floats, for_integers = (_body(definition, for_floats=each) for each in (True, False))
    return (
        f"template <class T>\n__device__ inline T formula_{definition.name}({parameters}) {{\n"
        f"  if constexpr (IS_FLOAT<T>) {{\n{for_floats}  }} else {{\n{for_integers}  }}\n}}\n"
    )


def _body(definition: Definition, *, for_floats: bool) -> str:
    if not any(is_float(dtype) == for_floats for dtype in definition.dtypes):
        # The op's rule never asks for the formula in such a dtype.
        return "    return 0;\n"
    lines: list[str] = []

    def step(primitive: str, *terms: str | float) -> str:
        name = f"v{len(lines)}"
        arguments = ", ".join(each if isinstance(each, str) else _number(each) for each in terms)
        lines.append(f"    const auto {name} = scalar_{primitive}({arguments});\n")
        return name

    variables = dict(zip(definition.operand_names, _PARAMETERS, strict=False))
    result = definition.expression(is_float=for_floats).evaluate(variables, step)
    return "".join(lines) + f"    return {result};\n"


def _number(number: float) -> str:
    if math.isfinite(number):
        return f"T({number!r})"
    return "T(not_a_number())" if math.isnan(number) else f"T({'-' * (number < 0)}infinity())"
