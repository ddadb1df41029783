"""Planning one node, or a whole graph.

A plan has a slot for each input, then one for each new result, and then one for each packing.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from teletensor.spec.dtypes import HALVES
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View
from teletensor.spec.precision import HIGHEST

from ..backends.builder import Builder, Target
from ..backends.launches import NUMBERS, PACKED, Buffer, Launch, MovableSlot, Packing, Plan, Tensor
from .arena import place_temporaries
from .dataflow import Folded, Writes, find_writes
from .lower import GraphLowering, lower_node
from .passes.constants import fold_constants
from .passes.copies import remove_copies
from .passes.expand import body_of, expand_composites, separate_outputs
from .passes.fuse import fuse
from .passes.inputs import InputAssumptions, specialize_inputs
from .passes.siblings import join_sibling_products
from .passes.simplify import merge_common_nodes, remove_dead_nodes, remove_overwrites
from .support import check_support


def plan_node(node: Node, target: Target) -> Plan:
    """Its inputs are the operands that were given."""
    if (body := body_of(node, target.kernels)) is not None:
        return plan_graph(body, target, InputAssumptions())
    check_support([node], target.kernels)
    b, slot = Builder(_target_for([node], target)), 0
    operands: list[Tensor | None] = []
    for each in node.operands:
        operands.append(each and View(each.dtype, each.layout, Buffer(slot)))
        slot += each is not None
    if node.op.in_place:
        results: Sequence[Any] = operands[:1]
    else:
        numbered = enumerate(node.results, slot)
        results = [View(each.dtype, each.layout, Buffer(slot)) for slot, each in numbered]
        slot += len(results)
    if (numbers := node.meta.result.numbers) is not None:
        operands.append(View(numbers.dtype, Layout(numbers.shape, (1,)), Buffer(NUMBERS)))
    lower_node(b, node, results, operands)
    if not (b.has_temporaries or b.packings):
        return Plan(b.launches, 0)
    return _finished(b.launches, b.packings, slot, target)


def plan_graph(graph: Graph, target: Target, assumptions: InputAssumptions) -> Plan:
    graph = specialize_inputs(expand_composites(graph, target.kernels), assumptions)
    target = _target_for(graph.nodes, target)
    graph = remove_dead_nodes(merge_common_nodes(remove_overwrites(graph)))
    check_support(graph.nodes, target.kernels)
    graph = fold_constants(remove_copies(graph), target.kernels)
    if (joined := join_sibling_products(graph)) is not graph:
        graph = remove_copies(joined)
    graph = separate_outputs(graph)

    buffers, writes = _slots(graph), find_writes(graph)
    inputs = (each.storage for each in graph.inputs if each is not None)
    packable, slots = {buffers[each] for each in inputs if each not in writes}, len(buffers)
    # Plans of every precision share a folded constant.
    folds = _plan_folds(graph, buffers, target.at(HIGHEST))
    lowering = GraphLowering(target, buffers, packable | {each.buffer for each in folds})
    for node in fuse(graph, target.kernels):
        lowering.add(node)
    plan = _finished(lowering.launches, [*folds, *lowering.packings.values()], slots, target)
    return plan._replace(movable=_movable_slots(graph, buffers, writes))


def _movable_slots(
    graph: Graph, buffers: dict[Placeholder, Buffer], writes: Writes
) -> list[MovableSlot]:
    """An input that may overlap a written one is among `writes` too."""
    given = [e for e in graph.inputs if e and not (e.storage.is_captured or e.storage in writes)]
    return [
        MovableSlot(buffers[each.storage].slot, each.storage.size * each.dtype.itemsize, is_result)
        for is_result, views in ((False, given), (True, graph.outputs))
        for each in views
    ]


def _target_for(nodes: Sequence[Node], target: Target) -> Target:
    """Ops on 16-bit floats compute in float32, and those products must not be rounded further."""
    if target.precision == HIGHEST:
        return target
    has_halves = any(each and each.dtype in HALVES for node in nodes for each in node.operands)
    return target.at(HIGHEST) if has_halves else target


def _slots(graph: Graph) -> dict[Placeholder, Buffer]:
    views = [each for each in (*graph.inputs, *graph.outputs) if each is not None]
    return {each.storage: Buffer(slot) for slot, each in enumerate(views)}


def _plan_folds(graph: Graph, buffers: dict[Placeholder, Buffer], target: Target) -> list[Packing]:
    """A packing for each folded storage, after those of its sources. It adds them to `buffers`."""
    folds = [*dict.fromkeys(_folded_among(e for node in graph.nodes for e in node.operands))]
    buffers |= {each: Buffer(PACKED) for each in folds}
    for fold in folds:
        for source in _folded_among(fold.graph.inputs):
            if source not in buffers:
                buffers[source] = Buffer(PACKED)
                folds.append(source)
    packings, plans = [], dict[str, Plan]()
    for fold in sorted(folds, key=lambda each: each.number):
        if (key := _fingerprint(fold.graph)) not in plans:
            lowering = GraphLowering(target, _slots(fold.graph), set())
            for node in fuse(fold.graph, target.kernels):
                lowering.add(node)
            plans[key] = Plan(lowering.launches, 0)
        sources = tuple(buffers[each.storage] for each in fold.graph.inputs if each is not None)
        dtype = fold.graph.outputs[0].dtype
        value = buffers[fold], dtype, fold.size
        packings.append(Packing(key, sources, *value, plans[key], is_optional=False))
    return packings


def _folded_among(views: Iterable[View[Any] | None]) -> list[Folded]:
    return [each.storage for each in views if each is not None and type(each.storage) is Folded]


def _fingerprint(graph: Graph) -> str:
    """It is equal for graphs that compute the same from their inputs."""
    numbers = {storage: buffer.slot for storage, buffer in _slots(graph).items()}
    parts: list[object] = []
    for node in graph.nodes:
        result = node.meta.result
        parts += node.op.name, result.params, result.numbers is None or result.numbers.tobytes()
        for each in filter(None, (*node.operands, *node.results)):
            elements, number = each.storage.elements, numbers.setdefault(each.storage, len(numbers))
            parts += each.dtype.num, *each.layout, number, elements is None or elements.tobytes()
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _finished(
    launches: Sequence[Launch], packings: Sequence[Packing], slots: int, target: Target
) -> Plan:
    """Give the packings their slots, and the temporaries their places."""
    placed: dict[str, Plan] = {}
    for slot, each in enumerate(packings, slots):
        each.buffer.slot = slot
        if each.key not in placed:
            placed[each.key] = _finished(each.plan.launches, (), 0, target)
    packings = [each._replace(plan=placed[each.key]) for each in packings]
    return Plan(launches, place_temporaries(launches, target.alignment), packings)
