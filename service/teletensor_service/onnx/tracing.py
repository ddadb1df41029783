"""Tracing a program for one set of input shapes, a segment at a time.

Shape arithmetic is done on the host, and everything else is recorded as ops. A segment ends where
an operator needs the elements of a value that the device computes: the count for `NonZero`, the
limit of a `Range`, the condition of an `If`. Its caller runs it, reads those values, and goes on
from its checkpoint. So a segment follows from the input shapes and the values read before it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.composite import Traced
from teletensor.spec.dtypes import Array, int64
from teletensor.spec.errors import ArgumentError, ShapeError
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Shape, View
from teletensor.spec.value import Value

from .instructions import Bound, Instruction, bound, evaluate, is_on_device, unknown_inputs
from .model import TensorType
from .operators.values import constant, known
from .program import Jump, Program, placeholder
from .recording import graph_of, recording_at_most, whole_storage

# What is read back holds sizes or positions, and becomes part of the key of the next segment.
_MOST_READ_ELEMENTS = 2**16


class Checkpoint(NamedTuple):
    position: int
    # The values that are still to be read, but for the program's constants.
    values: Mapping[str, Bound]
    # The row-major values whose elements it waits for.
    awaited: Mapping[str, View[Placeholder]]

    def resumed(self, elements: Sequence[Array]) -> "Checkpoint":
        """With the elements of what it has waited for, in that order."""
        read = {name: bound(each) for name, each in zip(self.awaited, elements, strict=True)}
        return Checkpoint(self.position, {**self.values, **read}, {})


class Segment(NamedTuple):
    # Its inputs are whole storages. So are its outputs, but for the last segment's: the model's.
    graph: Graph
    # It is None after the last segment.
    end: Checkpoint | None


def start_of(
    program: Program, inputs: Sequence[TensorType], shapes: Sequence[Shape]
) -> tuple[Checkpoint, list[Placeholder]]:
    """Where a call starts, and the storages of its inputs and then of its seeds."""
    pairs = zip(inputs, shapes, strict=True)
    given = {each.name: placeholder(each.dtype, shape) for each, shape in pairs}
    seeds = placeholder(int64, (len(program.seeds),))
    values = {name: bound(each) for name, each in given.items()}
    values.update(zip(program.seeds, seeds, strict=True))
    return Checkpoint(0, values, {}), [each._view.storage for each in (*given.values(), seeds)]


def trace_segment(
    program: Program, start: Checkpoint, outputs: Sequence[str], most_nodes: int
) -> Segment:
    values, position, code = {**program.constants, **start.values}, start.position, program.code
    with recording_at_most(most_nodes) as nodes:
        while position < len(code):
            each = code[position]
            if type(each) is Instruction:
                if each.operator.host_inputs and (awaited := unknown_inputs(each, values)):
                    return _paused(program, position, values, nodes, awaited)
                evaluate(each, values, nodes)
            elif each.inputs and is_on_device(values[each.inputs[0]]):
                return _paused(program, position, values, nodes, each.inputs)
            else:
                position += _skipped(each, values)  # type: ignore[arg-type]
            position += 1
        results = [_as_value(values[program.outputs[name]])._view for name in outputs]
    return Segment(graph_of(nodes, results), None)


def _skipped(jump: Jump, values: Mapping[str, Bound]) -> int:
    if not jump.inputs:
        return jump.distance
    condition: Any = known(_as_value(values[jump.inputs[0]]))
    if condition.size != 1:
        raise ShapeError(f"{jump.label}: the condition has {condition.size} elements, not one")
    return 0 if condition.item() else jump.distance


def _paused(
    program: Program,
    position: int,
    values: dict[str, Bound],
    nodes: list[Node],
    names: Sequence[str],
) -> Segment:
    awaited = {name: _as_value(values[name]).contiguous()._view for name in names}
    for view in awaited.values():
        if (count := view.layout.numel()) > _MOST_READ_ELEMENTS:
            raise ArgumentError(
                f"{program.code[position].label}: an input that decides shapes has {count} "
                f"elements, and may have {_MOST_READ_ELEMENTS}"
            )
    last_reads, constants = program.last_reads, program.constants
    alive = {
        name: value
        for name, value in values.items()
        if last_reads.get(name, -1) >= position and value is not constants.get(name)
    }
    made = {each.storage for node in nodes for each in node.results}
    views = [*awaited.values(), *(each._view for each in alive.values() if type(each) is Traced)]
    kept = {each.storage: each for each in views if each.storage in made}
    graph = graph_of(nodes, [*map(whole_storage, kept.values())])
    return Segment(graph, Checkpoint(position, alive, awaited))


def _as_value(value: Bound) -> Value:
    assert value is not None
    return constant(value) if isinstance(value, np.ndarray) else value
