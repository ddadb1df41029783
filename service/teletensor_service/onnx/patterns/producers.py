"""What a pattern may ask: which instruction makes a value, and whether a value is a constant."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from teletensor.spec.dtypes import is_float
from teletensor.spec.layout import Shape

from ..instructions import Instruction, TraceValue

_finfo: Any = ml_dtypes.finfo


class Producers:
    """The instructions so far in one block."""

    def __init__(self, constants: Mapping[str, TraceValue], reads: Counter[str]) -> None:
        self.constants, self._reads = constants, reads
        self._by_output: dict[str, Instruction] = {}

    def for_branch(self) -> "Producers":
        return Producers(self.constants, self._reads)

    def add(self, instruction: Instruction) -> None:
        self._by_output[instruction.outputs[0]] = instruction

    def find(self, name: str, *operators: str) -> Instruction | None:
        """The instruction that makes the value, if it has one of these operators."""
        found = self._by_output.get(name)
        return found if found and found.operator.name in operators else None

    def find_single_use(self, name: str, *operators: str, reads: int = 1) -> Instruction | None:
        """As `find`, for a value that nothing else reads, so that fusing it repeats no work."""
        return self.find(name, *operators) if self._reads[name] == reads else None

    def operands(self, name: str, operator: str) -> Iterator[tuple[str, str]]:
        """Those of a commutative operator that makes the value, in both orders."""
        if found := self.find(name, operator):
            yield from both_orders(found)

    def reduced(self, name: str, operator: str) -> tuple[str, Shape]:
        """The input and the axes, if this reduction makes the value, and keeps those axes."""
        found = self.find(name, operator)
        if found and found.attributes.get("keepdims", 1):
            axes = found.attributes.get("axes")
            if type(given := self.constants.get((*found.inputs, "")[1])) is np.ndarray:
                axes = tuple(given.ravel().tolist())
            if axes:
                return found.inputs[0], axes
        return "", ()

    def number(self, name: str) -> float | None:
        """The value of a float constant of rank 0."""
        value = self.constants.get(name)
        is_number = type(value) is np.ndarray and not value.ndim and is_float(value.dtype)
        return float(value) if is_number else None  # type: ignore[arg-type]

    def equals(self, name: str, number: float) -> bool:
        """Whether the value is this number, as nearly as its dtype can hold that."""
        value: Any = self.constants.get(name)
        if type(value) is not np.ndarray or value.ndim:
            return False
        tolerance = float(_finfo(value.dtype).eps) if is_float(value.dtype) else 0
        return math.isclose(float(value), number, rel_tol=tolerance)

    def unscaled(self, name: str, factor: float) -> str | None:
        """The value of which this one is `factor` times, by a `Mul` or a `Div`."""
        if (quotient := self.find(name, "Div")) and self.equals(quotient.inputs[1], 1 / factor):
            return quotient.inputs[0]
        return next((x for x, y in self.operands(name, "Mul") if self.equals(y, factor)), None)

    def base(self, name: str, exponent: int) -> str | None:
        """The value of which this one is a power, by a `Pow` or by `Mul`s."""
        if exponent == 1:
            return name
        if (power := self.find(name, "Pow")) and self.equals(power.inputs[1], exponent):
            return power.inputs[0]
        pairs = self.operands(name, "Mul")
        return next((x for x, rest in pairs if self.base(rest, exponent - 1) == x), None)


def both_orders(instruction: Instruction) -> tuple[tuple[str, str], tuple[str, str]]:
    first, second = instruction.inputs
    return (first, second), (second, first)
