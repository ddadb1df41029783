"""Preparing a model for tracing: constants are folded, patterns fused, and `If` becomes jumps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.composite import Traced
from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.graph import Graph, Placeholder, last_uses
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.value import Value

from .folding import ConstantFolder, without_dead_code
from .instructions import Block, Bound, If, Instruction, is_on_device, is_small
from .model import Model, OnnxNode
from .operators import Operator, find_operator
from .patterns import fuse_patterns
from .recording import graph_of, recording_at_most, whole_storage

_MOST_LABEL_CHARACTERS = 120


class Jump(NamedTuple):
    """Skips the next `distance` entries, unless it has an input and that is true."""

    inputs: tuple[str, ...]
    distance: int
    label: str


class Program(NamedTuple):
    code: Sequence[Instruction | Jump]
    # The position of the last entry that reads each name. Outputs are read after the end.
    last_reads: Mapping[str, int]
    # For each of the model's outputs, the name that has its value.
    outputs: Mapping[str, str]
    constants: Mapping[str, Bound]
    # The flat elements of the storages that lie in the model's file.
    weights: Mapping[Placeholder, Array]
    # It computes the other constants' storages from those.
    setup: Graph
    # The names under which a call gives each random operator its seed.
    seeds: Sequence[str]

    @property
    def has_branches(self) -> bool:
        return any(type(each) is Jump for each in self.code)


def prepare(model: Model, most_nodes: int) -> Program:
    constants: dict[str, Bound] = {"": None}
    weights: dict[Placeholder, Array] = {}
    for name, array in model.constants.items():
        if is_small(array.shape):
            constants[name] = np.array(array)
        else:
            constants[name] = value = placeholder(array.dtype, array.shape)
            weights[value._view.storage] = array.reshape(-1)
    lowering = _Lowering(model)
    with recording_at_most(most_nodes) as nodes:
        folder = ConstantFolder(constants, nodes)
        block = folder.fold(lowering.block(model.nodes))
    outputs = {each.name: folder.aliases.get(each.name, each.name) for each in model.outputs}
    block = without_dead_code(block, {*outputs.values()})
    block = fuse_patterns(block, constants, [*outputs.values()])
    code = [*_flattened(without_dead_code(block, {*outputs.values()}))]

    last_reads = last_uses([*(each.inputs for each in code), outputs.values()])
    constants = {name: value for name, value in constants.items() if name in last_reads or not name}
    views = [value._view for value in constants.values() if isinstance(value, Value)]
    computed = {e.storage: e for e in views if is_on_device(Traced(e)) and e.storage not in weights}
    setup = graph_of(nodes, [*map(whole_storage, computed.values())])
    return Program(code, last_reads, outputs, constants, weights, setup, lowering.seeds)


def placeholder(dtype: DType, shape: Shape) -> Value:
    """A row-major value whose elements come when the graph runs."""
    layout = Layout.row_major(shape)
    return Traced(View(dtype, layout, Placeholder(layout.numel())))


class _Lowering:
    """Makes instructions of nodes."""

    def __init__(self, model: Model) -> None:
        self._opset, self._made = model.opset, 0
        self.seeds: list[str] = []
        # No name in the model starts with this, so the names that it starts are new.
        names = [*model.constants, *(each.name for each in model.inputs), *_outputs(model.nodes)]
        self._prefix = "#" * (1 + max((len(n) - len(n.lstrip("#")) for n in names), default=0))

    def block(self, nodes: Sequence[OnnxNode]) -> Block:
        return [each for node in nodes for each in self._instructions(node)]

    def _instructions(self, node: OnnxNode) -> Iterator[Instruction | If]:
        name = node.name or next(filter(None, node.outputs), "")
        label = f"{node.op_type} {name[-_MOST_LABEL_CHARACTERS:]!r}"
        if node.branches:
            then, otherwise = (
                self.block(each.nodes) + self._bindings(each.outputs, node.outputs, label)
                for each in node.branches
            )
            yield If((node.inputs[0],), node.outputs, (then, otherwise), label)
            return
        operator, inputs = self._operator(node.op_type), node.inputs
        attributes: dict[str, Any] = dict(node.attributes)
        if operator.size is not None:
            count = self._new_name()
            yield Instruction(operator.counter, inputs, (count,), node.attributes, label)
            inputs = count, *inputs
        if operator.takes_output_count:
            attributes["output_count"] = len(node.outputs)
        if operator.is_random:
            self.seeds.append(self._new_name())
            inputs = *inputs, self.seeds[-1]
        yield Instruction(operator, inputs, node.outputs, attributes, label)

    def _bindings(self, sources: Sequence[str], targets: Sequence[str], label: str) -> Block:
        identity, pairs = self._operator("Identity"), zip(sources, targets, strict=False)
        return [Instruction(identity, (source,), (target,), {}, label) for source, target in pairs]

    def _operator(self, name: str) -> Operator:
        if (operator := find_operator(name, self._opset)) is None:
            message = f"this server lacks the operator {shown(name)} of opset {self._opset}"
            raise ArgumentError(message, "unsupported_model")
        return operator

    def _new_name(self) -> str:
        self._made += 1
        return f"{self._prefix}{self._made}"


def _outputs(nodes: Sequence[OnnxNode]) -> Iterator[str]:
    for node in nodes:
        yield from node.outputs
        for branch in node.branches:
            yield from _outputs(branch.nodes)


def _flattened(block: Block) -> Iterator[Instruction | Jump]:
    for each in block:
        if isinstance(each, If):
            then, otherwise = ([*_flattened(branch)] for branch in each.branches)
            yield from (Jump(each.inputs, len(then) + 1, each.label), *then)
            yield from (Jump((), len(otherwise), each.label), *otherwise)
        else:
            yield each
