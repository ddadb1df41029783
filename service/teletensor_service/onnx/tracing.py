"""Tracing a function for some shapes, a segment at a time.

Shape arithmetic is done on the host, and everything else is recorded as ops. A segment ends where
an operator needs the elements of a value that the device computes: the count for `NonZero`, the
limit of a `Range`, the condition of an `If`. Its caller runs it, reads those values, and goes on.
So a segment follows from where it starts, and from the `signature` of each variable there.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.composite import Traced
from teletensor.spec.errors import ArgumentError, ShapeError
from teletensor.spec.graph import Graph
from teletensor.spec.layout import View
from teletensor.spec.value import Value

from .functions import Function, Jump
from .instructions import Instruction, TraceValue, evaluate, is_on_device, to_host_if_small
from .operators.values import constant, known
from .recording import argument, graph_of, recording_at_most, whole_storage

# What is read back holds sizes or positions, and becomes part of the key of the next segment.
_MOST_READ_ELEMENTS = 2**16


class Segment(NamedTuple):
    # Its inputs are the whole storages of `Argument`s, and its outputs the whole of new ones.
    graph: Graph
    # The names that it binds and that are read later. Each on the device views one of those.
    values: Mapping[str, TraceValue]
    # The position at which the next segment starts, once it has the elements of `awaited`.
    end: int
    # Their values are row-major.
    awaited: Sequence[str] = ()


def trace_segment(
    function: Function,
    start: int,
    variables: Mapping[str, Any],
    unwanted: Container[str],
    most_nodes: int,
) -> Segment:
    """A variable is a known value, or a `View` of any storage. `unwanted` results are left out."""
    given = {
        n: to_host_if_small(argument(n, e)) if type(e) is View else e for n, e in variables.items()
    }
    values, code = {**function.constants, **given}, function.code
    position, awaited = start, list[str]()
    with recording_at_most(most_nodes) as nodes:
        while position < len(code):
            each = code[position]
            if (needed := function.host_inputs[position]) and (
                awaited := [name for name in needed if is_on_device(values[name])]
            ):
                values |= {name: _readable(values[name], each.label) for name in awaited}
                break
            if isinstance(each, Instruction):
                evaluate(each, values, nodes)
            else:
                position += _skipped(each, values)
            position += 1
    names = [*awaited, *(name for each in code[start:position] for name in each.outputs)]
    alive = {
        name: values[name]
        for name in names
        if function.last_reads.get(name, -1) >= position and name in values and name not in unwanted
    }
    made = {each.storage for node in nodes for each in node.results}
    views = [each._view for each in alive.values() if type(each) is Traced]
    kept = {each.storage: each for each in views if each.storage in made}
    return Segment(graph_of(nodes, [*map(whole_storage, kept.values())]), alive, position, awaited)


def _skipped(jump: Jump, values: Mapping[str, TraceValue]) -> int:
    if not jump.inputs:
        return jump.distance
    condition: Any = values[jump.inputs[0]]
    condition = known(constant(condition) if type(condition) is np.ndarray else condition)
    if condition.size != 1:
        raise ShapeError(f"{jump.label}: the condition has {condition.size} elements, not one")
    return 0 if condition.item() else jump.distance


def _readable(value: Any, label: str) -> Value:
    if value.numel() > _MOST_READ_ELEMENTS:
        raise ArgumentError(
            f"{label}: an input that decides shapes has {value.numel()} elements, "
            f"and may have {_MOST_READ_ELEMENTS}"
        )
    row_major: Value = value.contiguous()
    return row_major
