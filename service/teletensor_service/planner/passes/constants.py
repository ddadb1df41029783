"""Constant folding. What follows from constants alone is computed once, ahead of the graph."""

from collections.abc import Sequence
from typing import Any

from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View

from ...backends.builder import Kernels
from ..dataflow import Folded, Input, count_reads, find_writes, rewritten, with_storages

# A result with more elements than this is kept only if its operands have as many.
_MOST_GROWN = 2**20


def fold_constants(graph: Graph, kernels: Kernels) -> Graph:
    writes, makers = find_writes(graph), dict[Placeholder, Node]()
    for node in graph.nodes:
        given = [each.storage for each in node.operands if each is not None]
        is_constant = [each in makers or _is_constant_input(each) for each in given]
        if any(is_constant) and _can_fold(node, kernels) and node.results[0].storage not in writes:
            pairs = zip(is_constant, given, strict=True)
            if all(constant or each.elements is not None for constant, each in pairs):
                makers[node.results[0].storage] = node
    if not makers:
        return graph
    # A value that only one folded node reads is part of that node's fold, and is not kept.
    reads, inner_reads = count_reads(graph), count_reads(Graph((), [*makers.values()], ()))
    folds: dict[Placeholder, Placeholder] = {}
    order = {storage: number for number, storage in enumerate(makers)}
    for storage, node in makers.items():
        if not reads[storage] == inner_reads[storage] == 1:
            parts = [node]
            for part in parts:
                read = (each.storage for each in part.operands if each is not None)
                parts += [makers[each] for each in read if each in makers and each not in folds]
            parts.sort(key=lambda part: order[part.results[0].storage])
            folds[storage] = folded([with_storages(part, folds) for part in parts]).storage
    left = (node for node in graph.nodes if node.results[0].storage not in makers)
    return rewritten(graph, (with_storages(node, folds) for node in left), folds)


def folded(nodes: Sequence[Node]) -> View[Any]:
    """The last node's result, in a storage that is computed ahead of the graph."""
    read = [each for node in nodes for each in node.operands if each is not None]
    sources = {each.storage: each.dtype for each in read if type(each.storage) in (Input, Folded)}
    inputs = [View(dtype, Layout((each.size,), (1,)), each) for each, dtype in sources.items()]
    result = nodes[-1].results[0]
    storage = Folded(result.storage.size, graph=Graph(inputs, nodes, [result]))
    return View(result.dtype, result.layout, storage)


def _is_constant_input(storage: Placeholder) -> bool:
    return type(storage) is Input and storage.is_constant


def _can_fold(node: Node, kernels: Kernels) -> bool:
    """A GPU reports a bad index only after the value would have been kept."""
    if node.op.is_random or len(node.results) > 1 or kernels[node.op.name].runs_when_empty:
        return False
    spans = [each.layout.span() for each in node.operands if each is not None]
    size: int = node.results[0].storage.size
    return size <= max(_MOST_GROWN, sum(high - low for low, high in spans))
