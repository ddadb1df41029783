"""Joining products of one input with several weights, such as attention's q, k and v, into one.

Each sibling becomes a copy of its columns of the joined result, which `remove_copies` leaves out.
"""

from typing import Any, NamedTuple

import numpy as np

from teletensor.spec import views
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops.assemble import cat
from teletensor.spec.ops.copy import copy
from teletensor.spec.ops.matmul import linear, matmul

from ..dataflow import Folded, Input, Writes, find_writes, new_node, version
from .constants import folded

# The joined weight is a second copy. A larger one keeps the device busy enough on its own.
_MOST_WEIGHT_BYTES = 4 * 2**20
_MOST_SIBLINGS = 16


class _Sibling(NamedTuple):
    position: int
    # [out, in], as `linear` takes it.
    weight: View[Any]
    bias: View[Any] | None


def join_sibling_products(graph: Graph) -> Graph:
    writes, by_input = find_writes(graph), dict[tuple[Any, ...], list[_Sibling]]()
    for position, node in enumerate(graph.nodes):
        if node.op in (linear, matmul) and (sibling := _as_sibling(node, position, writes)):
            input: Any = node.operands[0]
            key = input.storage, input.layout, version(writes, input.storage, position)
            by_input.setdefault(key, []).append(sibling)
    replaced: dict[int, list[Node]] = {}
    for siblings in by_input.values():
        for start in range(0, len(siblings) - 1, _MOST_SIBLINGS):
            replaced |= _joined(graph, siblings[start : start + _MOST_SIBLINGS])
    if not replaced:
        return graph
    nodes = [each for at, node in enumerate(graph.nodes) for each in replaced.get(at, (node,))]
    return graph._replace(nodes=nodes)


def _as_sibling(node: Node, position: int, writes: Writes) -> _Sibling | None:
    _, weight, bias, *_ = *node.operands, None
    assert weight is not None
    size = weight.layout.numel() * weight.dtype.itemsize
    if weight.ndim != 2 or not 0 < size <= _MOST_WEIGHT_BYTES:
        return None
    for storage in (each.storage for each in (weight, bias) if each is not None):
        is_captured = type(storage) is Folded or (type(storage) is Input and storage.is_captured)
        if not is_captured or storage in writes:
            return None
    if node.op is matmul:
        weight = View(weight.dtype, views.transpose(weight.layout, 0, 1), weight.storage)
    return _Sibling(position, weight, bias)


def _joined(graph: Graph, siblings: list[_Sibling]) -> dict[int, list[Node]]:
    """The nodes that take each sibling's place."""
    first = graph.nodes[siblings[0].position]
    label, dtype = first.label, siblings[0].weight.dtype
    weight = folded([new_node(cat, label, tensors=[each.weight for each in siblings])])
    bias = None
    if any(each.bias for each in siblings):
        zero = View(dtype, Layout((), ()), Placeholder(1, elements=np.zeros(1, dtype)))
        given = [(each.bias or zero, each.weight.shape[:1]) for each in siblings]
        biases = [View(dtype, b.layout.broadcast_to(shape), b.storage) for b, shape in given]
        bias = folded([new_node(cat, label, tensors=biases)])
    product = new_node(linear, label, input=first.operands[0], weight=weight, bias=bias)
    joined, start, replaced = product.results[0], 0, {}
    for position, own_weight, _ in siblings:
        node, columns = graph.nodes[position], own_weight.shape[0]
        part = View(dtype, views.narrow(joined.layout, -1, start, columns), joined.storage)
        replaced[position] = [new_node(copy, node.label, node.results[0], input=part)]
        start += columns
    replaced[siblings[0].position].insert(0, product)
    return replaced
