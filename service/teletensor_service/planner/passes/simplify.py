"""Removing needless writes in place, common subexpressions and dead nodes."""

from typing import Any

from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import View
from teletensor.spec.ops.copy import copy, copy_

from ..dataflow import Input, fills, find_writes, new_node, rewritten, version, with_storages


def remove_overwrites(graph: Graph) -> Graph:
    """A `copy_` over the whole of an intermediate, as `x += y` ends with, makes a new one instead.

    The other passes leave alone whatever is written in place.
    """
    latest: dict[Placeholder, Placeholder] = {}
    nodes = []
    for original in graph.nodes:
        node = with_storages(original, latest) if latest else original
        target, source = node.results[0], node.operands[-1] if node.op is copy_ else None
        if source is not None and type(target.storage) is not Input and fills(target):
            spread = View(source.dtype, source.layout.broadcast_to(target.shape), source.storage)
            node = new_node(copy, node.label, input=spread)
            latest[original.results[0].storage] = node.results[0].storage
        nodes.append(node)
    return rewritten(graph, nodes, latest)


def merge_common_nodes(graph: Graph) -> Graph:
    """A call that an earlier node has made on the same values uses that node's results."""
    writes, nodes = find_writes(graph), []
    first: dict[tuple[Any, ...], Node] = {}
    merged: dict[Placeholder, Placeholder] = {}
    for position, node in enumerate(graph.nodes):
        node = with_storages(node, merged) if merged else node
        if not (writes and any(each.storage in writes for each in node.results)):
            # Calls with equal arguments share their metadata.
            key: list[Any] = [node.meta]
            for each in node.operands:
                if each is not None:
                    key += each.storage, each.layout, version(writes, each.storage, position)
            if (earlier := first.setdefault(tuple(key), node)) is not node:
                pairs = zip(node.results, earlier.results, strict=True)
                merged.update((own.storage, other.storage) for own, other in pairs)
                continue
        nodes.append(node)
    return rewritten(graph, nodes, merged)


def remove_dead_nodes(graph: Graph) -> Graph:
    """Keep only the nodes that an output, or a write to an input, depends on."""
    needed = {each.storage for each in (*graph.inputs, *graph.outputs) if each is not None}
    nodes = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint([each.storage for each in node.results]):
            needed.update([each.storage for each in node.operands if each is not None])
            nodes.append(node)
    return graph._replace(nodes=nodes[::-1])
