"""Preparing a model for tracing: constants are folded, patterns fused, and layers outlined."""

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array, is_float
from teletensor.spec.errors import ArgumentError, shown
from teletensor.spec.graph import Graph
from teletensor.spec.layout import Layout, View
from teletensor.spec.value import Value

from .folding import ConstantFolder, without_dead_code
from .functions import FunctionCall
from .instructions import Block, If, Instruction, TraceValue, is_small
from .model import Model, OnnxNode
from .operators import Operator, find_operator
from .outlining import outline
from .patterns import fuse_patterns
from .recording import Argument, argument, graph_of, recording_at_most, whole_storage

_MOST_LABEL_CHARACTERS = 120
# A longer list of floats is a weight, such as a bias, and no part of shape arithmetic.
_MOST_HOST_FLOATS = 8
# With fewer instructions, planning them all takes only some milliseconds.
_OUTLINED_FROM = 200

_OUTPUT = Operator("output", lambda value: value.contiguous())


class Program(NamedTuple):
    calls: Sequence[FunctionCall]
    # For each of the model's outputs, the name that has its row-major value after the calls.
    outputs: Mapping[str, str]
    # The constants that the calls pass. Each views an `Argument`, or one of the setup's outputs.
    weights: Mapping[str, View[Any]]
    # The flat elements of each `Argument` there and in the setup, by its name.
    arrays: Mapping[str, Array]
    # It computes the constants that take a kernel, once.
    setup: Graph
    # The names under which a call gives each random operator its seed.
    seeds: Sequence[str]
    # The inputs of one integer or bool that only decide shapes and branches, such as a sample rate.
    # Tracing may be given their elements, which spares the call a read from the device.
    shaping_inputs: Set[str]


def prepare(model: Model, most_nodes: int) -> Program:
    constants = {"": None} | {
        name: _as_trace_value(name, each) for name, each in model.constants.items()
    }
    lowering = _Lowering(model)
    with recording_at_most(most_nodes) as nodes:
        folder = ConstantFolder(constants, nodes)
        block = folder.fold(lowering.block(model.nodes))
    outputs = {each.name: lowering.new_name() for each in model.outputs}
    for name, result in outputs.items():
        source, label = folder.aliases.get(name, name), _label("output", name)
        block.append(Instruction(_OUTPUT, (source,), (result,), {}, label))
    results = [*outputs.values()]
    block = fuse_patterns(without_dead_code(block, {*results}), constants)
    block = without_dead_code(block, {*results})

    # A model whose inputs have fixed shapes is planned only once.
    sizes = (size for each in model.inputs for size in each.shape or [None])
    finds_repeats = len(block) >= _OUTLINED_FROM and any(type(size) is not int for size in sizes)
    calls = outline(block, constants, results, finds_repeats=finds_repeats)
    passed = {name: constants.get(name) for call in calls for name in call.inputs}
    weights = {name: each._view for name, each in passed.items() if isinstance(each, Value)}
    computed = {e.storage: e for e in weights.values() if type(e.storage) is not Argument}
    setup = graph_of(nodes, [*map(whole_storage, computed.values())])
    storages = [each.storage for each in (*weights.values(), *filter(None, setup.inputs))]
    arrays = {e.name: model.constants[e.name].ravel() for e in storages if type(e) is Argument}
    scalars = {e.name for e in model.inputs if e.shape in ((), (1,)) and not is_float(e.dtype)}
    shaping = scalars - _read_as_data(block, set())
    return Program(calls, outputs, weights, arrays, setup, lowering.seeds, shaping)


def _read_as_data(block: Block, names: set[str]) -> set[str]:
    """Add the names whose elements reach a kernel, and not just a shape or a condition."""
    for each in reversed(block):
        if isinstance(each, If):
            for branch in each.branches:
                _read_as_data(branch, names)
        elif each.operator.on_host is None or not names.isdisjoint(each.outputs):
            shaping = each.operator.host_inputs
            names.update(name for at, name in enumerate(each.inputs) if at not in shaping)
    return names


def _as_trace_value(name: str, array: Array) -> TraceValue:
    if is_small(array.shape) and not (is_float(array.dtype) and array.size > _MOST_HOST_FLOATS):
        return np.array(array)
    return argument(name, View(array.dtype, Layout.row_major(array.shape), None))


def _label(kind: str, name: str) -> str:
    return f"{kind} {name[-_MOST_LABEL_CHARACTERS:]!r}"


class _Lowering:
    """Makes instructions of nodes."""

    def __init__(self, model: Model) -> None:
        self._opset = model.opset
        self.seeds: list[str] = []
        taken = {*model.constants, *(each.name for each in model.inputs), *_outputs(model.nodes)}
        self._new_names = (name for n in itertools.count() if (name := f"#{n}") not in taken)

    def block(self, nodes: Sequence[OnnxNode]) -> Block:
        return [each for node in nodes for each in self._instructions(node)]

    def _instructions(self, node: OnnxNode) -> Iterator[Instruction | If]:
        label = _label(node.op_type, node.name or next(filter(None, node.outputs), ""))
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
            count = self.new_name()
            yield Instruction(operator.counter, inputs, (count,), node.attributes, label)
            inputs = count, *inputs
        if operator.takes_output_count:
            attributes["output_count"] = len(node.outputs)
        if operator.is_random:
            self.seeds.append(self.new_name())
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

    def new_name(self) -> str:
        return next(self._new_names)


def _outputs(nodes: Sequence[OnnxNode]) -> Iterator[str]:
    for node in nodes:
        yield from node.outputs
        for branch in node.branches:
            yield from _outputs(branch.nodes)
