"""Simplifying a model's instructions once, so that each new input shape has few left to trace."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, MutableMapping
from typing import Any

import numpy as np

from teletensor.spec.errors import Error, TooLargeError
from teletensor.spec.graph import Node

from .functions import host_inputs
from .instructions import Block, If, Instruction, TraceValue, evaluate, is_on_device, signature

# For an operator with its inputs and attributes, the outputs of its first instruction in scope.
_SeenInstructions = ChainMap[tuple[Any, ...], tuple[str, ...]]


class ConstantFolder:
    """Evaluates what follows from constants alone, and merges instructions that are equal.

    Results join `constants`. Those that take a kernel are recorded into `nodes`, to be run once.
    """

    def __init__(self, constants: dict[str, TraceValue], nodes: list[Node]) -> None:
        self._constants, self._nodes = constants, nodes
        # For a name, the earlier one that has the same value.
        self.aliases: dict[str, str] = {}
        self._by_elements: dict[Hashable, str] = {}
        self._merge_equal(constants)

    def fold(
        self, block: Block, outputs: Iterable[str] = (), outer: _SeenInstructions | None = None
    ) -> Block:
        """`outputs` are those of the `If` whose branch this is, which stay bound by it."""
        earlier, kept = _SeenInstructions() if outer is None else outer.new_child(), set(outputs)
        left: Block = []
        for original in block:
            inputs: Any = tuple([self.aliases.get(name, name) for name in original.inputs])
            each = original._replace(inputs=inputs)
            if isinstance(each, If):
                then, otherwise = (self.fold(part, each.outputs, earlier) for part in each.branches)
                left.append(each._replace(branches=(then, otherwise)))
            elif not kept.isdisjoint(each.outputs) or each.operator.is_random:
                left.append(each)
            elif each.operator.name == "Identity":
                self.aliases[each.outputs[0]] = each.inputs[0]
            elif not (self._evaluate(each, outer is not None) or self._merge(each, earlier)):
                left.append(each)
        return left

    def _evaluate(self, instruction: Instruction, is_in_branch: bool) -> bool:
        constants, recorded = self._constants, len(self._nodes)
        if not all(name in constants for name in instruction.inputs):
            return False
        if any(is_on_device(constants[name]) for name in host_inputs(instruction)):
            return False
        try:
            evaluate(instruction, constants, self._nodes)
        except TooLargeError:
            raise
        except Error:
            # It may be in a branch that no call takes. A call that reaches it gets the error.
            return False
        if is_in_branch and len(self._nodes) > recorded:
            # A kernel can fail too, so it runs only when a call takes its branch.
            for name in filter(None, instruction.outputs):
                del constants[name]
            return False
        self._merge_equal(instruction.outputs)
        return True

    def _merge_equal(self, names: Iterable[str]) -> None:
        for name in names:
            if type(array := self._constants[name]) is np.ndarray:
                self.aliases[name] = self._by_elements.setdefault(signature(array), name)

    def _merge(
        self, instruction: Instruction, earlier: MutableMapping[Any, tuple[str, ...]]
    ) -> bool:
        operator, inputs, outputs, *_ = instruction
        key = operator, inputs, instruction.attributes_key(), *map(bool, outputs)
        first = earlier.setdefault(key, outputs)
        self.aliases.update(zip(outputs, first, strict=True))
        return first is not outputs


def without_dead_code(block: Block, needed: set[str]) -> Block:
    """`needed` has the names that are read after the block. It gains those that the block reads."""
    left: Block = []
    for each in reversed(block):
        if any(name in needed for name in each.outputs if name):
            if isinstance(each, If):
                then, otherwise = (without_dead_code(part, needed) for part in each.branches)
                each = each._replace(branches=(then, otherwise))
            needed.update(each.inputs)
            left.append(each)
    return left[::-1]
