"""Writing elementwise nodes as the steps of a fusion."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from teletensor.spec.declare.formulas import Elementwise
from teletensor.spec.graph import Node, Placeholder
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops import ELEMENTWISE
from teletensor.spec.ops.assemble import full
from teletensor.spec.ops.clamp import clamp, hardtanh
from teletensor.spec.ops.copy import copy, to_dtype

from ..backends.fusion import FusedStep, Fusion, cast_step, formula_step

FUSIBLE = frozenset((*ELEMENTWISE, clamp, hardtanh, copy, to_dtype, full))


def fusion_of(
    nodes: Sequence[Node],
    operands_of: Mapping[Node, Sequence[View[Any] | None]],
    shape: Shape,
    replaced: Mapping[Placeholder, View[Any]],
) -> Fusion:
    """The nodes' operands have been given `shape`. `replaced` has the views to read for some."""
    steps: list[FusedStep] = []
    loaded: list[View[Any]] = []
    # By storage for a node's result, and by storage and layout for a tensor that is loaded.
    values: dict[Any, int] = {}

    def value_of(node: Node, index: int) -> int:
        """The node's tensor operand of this number, or else the number that stands in for it."""
        operands, numbers = operands_of[node], node.meta.result.numbers
        operand = operands[index] if index < len(operands) else None
        if operand is None:
            assert numbers is not None
            # The numbers of clamp and hardtanh start with the lower bound, and not with the input.
            at = index - (node.op is clamp or node.op is hardtanh)
            constant = Placeholder(1, elements=numbers[at : at + 1])
            loaded.append(View(numbers.dtype, Layout((), ()), constant))
            return -len(loaded)
        if operand.storage in values:
            return values[operand.storage]
        if (key := (operand.storage, operand.layout)) not in values:
            loaded.append(replaced.get(operand.storage, operand))
            values[key] = -len(loaded)
        return values[key]

    for node in nodes:
        dtype = node.results[0].dtype
        if isinstance(node.op, Elementwise):
            is_tensor = [each is not None for each in operands_of[node]]
            value_for = functools.partial(value_of, node)
            steps.append(formula_step(node.meta.result.params, dtype, is_tensor, value_for))
        elif node.op is clamp or node.op is hardtanh:
            input, low, high = [(value_of(node, index), dtype) for index in range(3)]
            steps.append(FusedStep("maximum", dtype, (input, low)))
            steps.append(FusedStep("minimum", dtype, ((len(steps) - 1, dtype), high)))
        else:
            steps.append(cast_step(value_of(node, 0), dtype))
        if not node.op.in_place:
            values[node.results[0].storage] = len(steps) - 1
    return Fusion(tuple(steps), loaded, shape)
