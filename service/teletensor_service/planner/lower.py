"""Lowering a node: its kernel describes the launches, or for a composite, its body's kernels do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import Layout, View

from ..backends.builder import Builder, Target, constant
from ..backends.launches import NUMBERS, Buffer, Plan, Tensor
from .arena import place_temporaries


def lower(node: Node, target: Target) -> Plan:
    """The plan has a slot for each operand that was given, and then one for each new result."""
    b, slot = Builder(target), 0
    operands: list[Tensor | None] = []
    for each in node.operands:
        operands.append(each and View(each.dtype, each.layout, Buffer(slot)))
        slot += each is not None
    if node.op.in_place:
        results: Sequence[Any] = operands[:1]
    else:
        numbered = enumerate(node.results, slot)
        results = [View(each.dtype, each.layout, Buffer(slot)) for slot, each in numbered]
    if (numbers := node.meta.result.numbers) is not None:
        operands.append(View(numbers.dtype, Layout(numbers.shape, (1,)), Buffer(NUMBERS)))
    _lower_node(b, node, results, operands)
    arena_bytes = place_temporaries(b.launches, target.alignment) if b.has_temporaries else 0
    return Plan(b.launches, arena_bytes)


def overlapping_operands(node: Node) -> tuple[int, ...]:
    """The operands of an in-place op that it might overwrite before it has read them."""
    written, *others = node.operands
    assert written is not None
    return tuple(
        number
        for number, other in enumerate(others, 1)
        if other is not None and other.storage is written.storage and _spans_meet(written, other)
    )


def _spans_meet(first: View[Any], second: View[Any]) -> bool:
    (low, high), (other_low, other_high) = first.layout.span(), second.layout.span()
    return low < other_high and other_low < high


def _lower_node(
    b: Builder, node: Node, results: Sequence[Tensor], operands: list[Tensor | None]
) -> None:
    if node.op.in_place:
        for number in overlapping_operands(node):
            operand = operands[number]
            operands[number] = operand and b.copied(operand)
    params = node.meta.result.params
    # A device may have a kernel of its own for a composite op.
    if node.op.name in b.target.kernels:
        b.run_kernel(node.op, results, operands, params)
    else:
        assert node.op.is_composite, f"{node.op.name} has no kernel for this device"
        _lower_graph(b, params, results, operands)


def _lower_graph(
    b: Builder, graph: Graph, results: Sequence[Tensor], operands: Sequence[Tensor | None]
) -> None:
    given = zip(graph.inputs, operands, strict=True)
    buffers = {input.storage: each.storage for input, each in given if input and each}
    made = {each.storage for node in graph.nodes for each in node.results}
    # An output that fills a storage of the graph's own is computed where it is wanted.
    to_copy = []
    for output, result in zip(graph.outputs, results, strict=True):
        if _fills(output, result) and output.storage in made and output.storage not in buffers:
            buffers[output.storage] = result.storage
        else:
            to_copy.append((result, output))

    def bound(view: View[Any]) -> Tensor:
        if isinstance(view.storage, np.ndarray):
            return view
        if view.storage not in buffers:
            buffers[view.storage] = b.temporary(view.dtype, (view.storage.size,)).storage
        return View(view.dtype, view.layout, buffers[view.storage])

    for node in graph.nodes:
        read = [each and bound(each) for each in node.operands]
        if node.meta.result.numbers is not None:
            read.append(constant(node.meta.result.numbers))
        written: Sequence[Any] = read[:1] if node.op.in_place else [*map(bound, node.results)]
        _lower_node(b, node, written, read)
    for result, output in to_copy:
        b.copy(result, bound(output))


def _fills(output: View[Any], result: Tensor) -> bool:
    """Whether the output is a whole storage, with its elements in the result's order."""
    is_whole = output.storage.size == result.layout.numel() and not output.layout.offset
    return is_whole and output.layout.is_row_major() and not isinstance(output.storage, np.ndarray)
