"""Fused elementwise work, as plain data from which each device generates one loop."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from teletensor.spec.declare.formulas import FORMULAS, Formula
from teletensor.spec.dtypes import HALVES, DType, bool_, float32
from teletensor.spec.layout import Shape

from .launches import Tensor

# The formula of a step that only casts its one argument.
CAST = "cast"
# The most tensors that a fusion loads, and the most ops in it. They bound its compile time.
MOST_FUSED_TENSORS, MOST_FUSED_NODES = 8, 16


class FusedStep(NamedTuple):
    # A key of `FORMULAS`, or `CAST`.
    formula: str
    # The result is rounded to it, as it would be if it were stored.
    dtype: DType
    # Each is a value and the dtype that it is cast to. Value n is step n's result, and value ~n is
    # operand n.
    arguments: tuple[tuple[int, DType], ...]


class Fusion(NamedTuple):
    # The last gives the result.
    steps: tuple[FusedStep, ...]
    operands: Sequence[Tensor]
    # That of the result, which is row-major. The operands broadcast to it.
    shape: Shape

    def cast(self, dtype: DType) -> "Fusion":
        return self._replace(steps=(*self.steps, cast_step(len(self.steps) - 1, dtype)))


def cast_step(value: int, dtype: DType) -> FusedStep:
    """The step's own rounding is what makes a 16-bit float."""
    return FusedStep(CAST, dtype, ((value, float32 if dtype in HALVES else dtype),))


def formula_step(
    formula: Formula, result: DType, is_tensor: Sequence[bool], value_of: Callable[[int], int]
) -> FusedStep:
    """The step of an elementwise op. `value_of` gives the value for each operand's number."""
    definition, dtype = FORMULAS[formula.name], formula.dtype
    arguments = []
    for index in range(definition.operands):
        if index < len(is_tensor) and is_tensor[index]:
            cast_to = bool_ if index < definition.masks else dtype
        else:
            cast_to = float32 if dtype in HALVES else dtype
        arguments.append((value_of(index), cast_to))
    return FusedStep(formula.name, result, tuple(arguments))
