"""Specialising a graph for what is known of its inputs."""

from collections.abc import Set
from typing import Any, NamedTuple

from teletensor.spec.graph import Graph
from teletensor.spec.layout import View
from teletensor.spec.ops.copy import copy

from ..dataflow import Input, new_node, with_views

# (input, its alias group) for each input that may overlap another.
Aliases = tuple[tuple[int, int], ...]


class InputAssumptions(NamedTuple):
    """What a plan takes for granted. Inputs go by their positions; `Input` has the meanings."""

    constant: Set[int] = frozenset()
    captured: Set[int] = frozenset()
    aliases: Aliases = ()
    # (input, how many elements into its slot it starts). A GPU's slots are aligned, and views not.
    misalignments: tuple[tuple[int, int], ...] = ()


def specialize_inputs(graph: Graph, assumptions: InputAssumptions) -> Graph:
    """Each input's storage becomes an `Input`."""
    groups, misalignments, storages = dict(assumptions.aliases), dict(assumptions.misalignments), {}
    for number, each in enumerate(graph.inputs):
        if each is not None:
            shift = misalignments.get(number, 0)
            storage = Input(each.storage.size + shift, alias_group=groups.get(number))
            storage.is_constant = number in assumptions.constant
            storage.is_captured = storage.is_constant or number in assumptions.captured
            storages[each.storage] = storage, shift

    def placed(view: View[Any]) -> View[Any]:
        if view.storage not in storages:
            return view
        (storage, shift), layout = storages[view.storage], view.layout
        if shift:
            layout = layout._replace(offset=layout.offset + shift)
        return View(view.dtype, layout, storage)

    nodes = []
    for node in graph.nodes:
        operands = [each and placed(each) for each in node.operands]
        if node.op.in_place:
            target = placed(node.results[0])
            for number, each in enumerate(operands):
                # Lowering sees overlaps within one storage, and no others.
                if each is not None and _are_aliases(each.storage, target.storage):
                    nodes.append(new_node(copy, node.label, input=each))
                    operands[number] = nodes[-1].results[0]
        nodes.append(with_views(node, operands, [target] if node.op.in_place else node.results))
    inputs = [each and placed(each) for each in graph.inputs]
    return Graph(inputs, nodes, [*map(placed, graph.outputs)])


def _are_aliases(first: object, second: object) -> bool:
    if type(first) is not Input or type(second) is not Input or first is second:
        return False
    return first.alias_group is not None and first.alias_group == second.alias_group
