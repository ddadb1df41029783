"""`0.5 * x * (1 + erf(x / sqrt(2)))` and its approximation by tanh, multiplied in any order."""

import math

from teletensor.spec.value import Value

from ..instructions import Instruction
from ..operators import Operator
from .producers import Producers, both_orders

_CUBIC_FACTOR = 0.044715


def _gelu(input: Value, *, approximate: str) -> Value:
    return input.gelu(approximate)


_GELU = Operator("gelu", _gelu)


def match_gelu(producers: Producers, last: Instruction) -> Instruction | None:
    pairs: list[tuple[str | None, str | None]] = []
    if product := producers.unscaled(last.outputs[0], 0.5):
        pairs += producers.operands(product, "Mul")
    if last.operator.name == "Mul":
        for x, gate in both_orders(last):
            pairs += (producers.unscaled(x, 0.5), gate), (x, producers.unscaled(gate, 0.5))
    for input, gate_name in pairs:
        if input and gate_name and (approximate := _approximation(producers, gate_name, input)):
            return Instruction(
                _GELU, (input,), last.outputs, {"approximate": approximate}, last.label
            )
    return None


def _approximation(producers: Producers, gate: str, x: str) -> str | None:
    """`gelu`'s argument, if the gate is 1 plus that function of x."""
    for name, one in producers.operands(gate, "Add"):
        if not producers.equals(one, 1):
            continue
        erf = producers.find(name, "Erf")
        if erf and producers.unscaled(erf.inputs[0], math.sqrt(0.5)) == x:
            return "none"
        if (tanh := producers.find(name, "Tanh")) and _is_cubic(producers, tanh.inputs[0], x):
            return "tanh"
    return None


def _is_cubic(producers: Producers, name: str, x: str) -> bool:
    """Whether the value is `sqrt(2 / pi) * (x + 0.044715 * x ** 3)`."""
    total = producers.unscaled(name, math.sqrt(2 / math.pi)) or ""
    cubes = [
        producers.unscaled(term, _CUBIC_FACTOR)
        for first, term in producers.operands(total, "Add")
        if first == x
    ]
    return any(cube and producers.base(cube, 3) == x for cube in cubes)
