"""Putting each composite's body in its place, and giving each output a storage of its own."""

from collections.abc import Container, Iterator

from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.ops.copy import copy

from ..dataflow import fills, moved, new_node


def expand_composites(graph: Graph, kernels: Container[str]) -> Graph:
    """`kernels` names the ops that the device has, among which there may be composites."""
    nodes = [part for node in graph.nodes for part in _expanded(node, kernels)]
    return graph._replace(nodes=nodes)


def body_of(node: Node, kernels: Container[str]) -> Graph | None:
    """The graph that runs in the node's place. It is None if the node needs a kernel."""
    result = node.meta.result
    is_expanded = node.op.is_composite and node.op.name not in kernels
    body: Graph | None = result.params if is_expanded else result.body
    return body


def _expanded(node: Node, kernels: Container[str]) -> Iterator[Node]:
    if (graph := body_of(node, kernels)) is None:
        yield node
        return
    body = separate_outputs(graph)
    pairs = zip((*body.inputs, *body.outputs), (*node.operands, *node.results), strict=True)
    storages = {inner.storage: outer.storage for inner, outer in pairs if inner and outer}
    for part in body.nodes:
        for each in () if part.op.in_place else part.results:
            storages.setdefault(each.storage, Placeholder(each.storage.size))
        operands = [each and moved(each, storages) for each in part.operands]
        results = [moved(each, storages) for each in part.results]
        yield from _expanded(Node(part.op, part.meta, operands, results, None, node.label), kernels)


def separate_outputs(graph: Graph) -> Graph:
    """Copy each output that does not fill a storage which the graph has made for it alone."""
    free = {each.storage for node in graph.nodes if not node.op.in_place for each in node.results}
    copies, outputs = [], []
    for output in graph.outputs:
        if output.storage in free and fills(output):
            free.remove(output.storage)
            outputs.append(output)
        else:
            copies.append(new_node(copy, "", input=output))
            outputs += copies[-1].results
    return Graph(graph.inputs, [*graph.nodes, *copies], outputs)
