"""Fusing elementwise nodes: with each other, onto the product before them, or into a reduction.

Going backward, each node that is left becomes the root of a group. The group takes in each
elementwise node that only it reads, and reads in order, so that nothing is computed twice. All its
members then run in the root's place.
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor.spec import views
from teletensor.spec.dtypes import float32, int32
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops.copy import copy_

from ...backends.builder import Kernels
from ...backends.fusion import MOST_FUSED_NODES, MOST_FUSED_TENSORS, Fusion
from ..dataflow import Writes, can_run_later, count_reads, fills, find_writes
from ..fusion_steps import FUSIBLE, fusion_of


class FusedNode(NamedTuple):
    """Nodes that run as one. It has no `op`, so fusing is the last pass."""

    # In the order that they ran in.
    members: Sequence[Node]
    fusion: Fusion
    # The fusion is this node's epilogue, and its result is among the fusion's operands.
    product: Node | None
    # The fusion is this node's prologue.
    reduction: Node | None
    results: Sequence[View[Any]]


def fuse(graph: Graph, kernels: Kernels) -> list[Node | FusedNode]:
    fuser, fused = _Fuser(graph, kernels), list[Node | FusedNode]()
    for position in reversed(range(len(graph.nodes))):
        if position not in fuser.taken:
            fused.append(fuser.group_at(position) or graph.nodes[position])
    return fused[::-1]


class _Fuser:
    """Forms the group of each root, and remembers which nodes the groups have taken."""

    def __init__(self, graph: Graph, kernels: Kernels) -> None:
        self._nodes, self._kernels = graph.nodes, kernels
        self._writes, self._reads = find_writes(graph), count_reads(graph)
        self._made_at = {
            node.results[0].storage: position
            for position, node in enumerate(graph.nodes)
            if node.results[0].storage not in self._writes and len(node.results) == 1
        }
        # The positions of the nodes that a later root has taken in.
        self.taken: set[int] = set()

    def group_at(self, end: int) -> FusedNode | None:
        """The group whose root is at this position, if it has more than one member."""
        root = self._nodes[end]
        reduction = root if self._kernels[root.op.name].takes_prologue else None
        out: Any = root.operands[0] if reduction else root.results[0]
        is_root = reduction or root.op in FUSIBLE or root.op is copy_
        if not is_root or 0 in out.shape or not out.layout.is_row_major():
            return None
        group = _Group(out.shape, self._made_at)
        group.read(group.operands_of(root, out.shape) or ())
        members, producers = self._grow(group, end)
        product = None if reduction or root.op.in_place else self._choose(producers, out)
        if not members and product is None:
            return None
        self.taken.update(members if product is None else (*members, product))
        parts = [self._nodes[position] for position in reversed(members)]
        parts += [] if reduction else [root]
        if product is None:
            fusion = fusion_of(parts, group.operands, out.shape, {})
            nodes = [*parts, root] if reduction else parts
            return FusedNode(nodes, fusion, None, reduction, root.results)
        first = self._nodes[product]
        in_out = View(first.results[0].dtype, out.layout, out.storage)
        fusion = fusion_of(parts, group.operands, out.shape, {first.results[0].storage: in_out})
        return FusedNode([first, *parts], fusion, first, None, root.results)

    def _grow(self, group: "_Group", end: int) -> tuple[list[int], list[int]]:
        """The positions of the members, and of the other nodes that only the group reads."""
        root = self._nodes[end]
        members, producers = list[int](), list[int]()
        while group.waiting:
            node = self._nodes[position := -heapq.heappop(group.waiting)]
            if not self._is_private(group, node, position, end):
                continue
            if node.op not in FUSIBLE:
                producers.append(position)
            elif len(members) < MOST_FUSED_NODES - 1 and self._take_in(group, node, root):
                members.append(position)
        return members, producers

    def _is_private(self, group: "_Group", node: Node, position: int, end: int) -> bool:
        """Whether only the group reads the node, whole and in order, and it may run at the end."""
        storage = node.results[0].storage
        if group.ordered_reads[storage] < self._reads[storage]:
            return False
        return not self._writes or can_run_later(self._writes, node, position, end)

    def _take_in(self, group: "_Group", node: Node, root: Node) -> bool:
        operands = group.operands_of(node, node.results[0].shape)
        if operands is None:
            return False
        tensors = group.tensors - {(node.results[0].storage, group.whole)}
        if len(tensors.union(_keys(operands))) > MOST_FUSED_TENSORS:
            return False
        if root.op.in_place and _is_overwritten(operands, root.results[0], self._writes):
            return False
        group.tensors = tensors
        group.read(operands)
        return True

    def _choose(self, producers: list[int], out: View[Any]) -> int | None:
        """The latest node that takes the group as its epilogue."""
        for position in producers:
            node = self._nodes[position]
            dtype = node.results[0].dtype
            # An epilogue works in place, and a float32 takes the room of an int32 sum.
            fits = dtype == out.dtype or (dtype, out.dtype) == (int32, float32)
            if fits and dtype in self._kernels[node.op.name].epilogue_dtypes:
                return position
        return None


class _Group:
    """What a root and its members read. All is seen in the shape of the root's result."""

    __slots__ = ("_made_at", "operands", "ordered_reads", "shape", "tensors", "waiting", "whole")

    def __init__(self, shape: Shape, made_at: dict[Placeholder, int]) -> None:
        self.shape, self.whole, self._made_at = shape, Layout.row_major(shape), made_at
        self.operands: dict[Node, Sequence[View[Any] | None]] = {}
        # The storage and the layout of each tensor that it loads.
        self.tensors: set[tuple[Placeholder, Layout]] = set()
        self.ordered_reads = Counter[Placeholder]()
        # A heap of the negated positions of the nodes that made those, so the latest comes first.
        self.waiting: list[int] = []

    def operands_of(self, node: Node, shape: Shape) -> list[View[Any] | None] | None:
        """The node's operands in the group's shape, if strides can show them so."""
        operands: list[View[Any] | None] = []
        # The first operand of `copy_` is its target, which it does not read.
        for each in node.operands[1:] if node.op is copy_ else node.operands:
            if each is not None and each.ndim and not each.shape == shape == self.shape:
                layout = views.reshape(each.layout.broadcast_to(shape), self.shape)
                if layout is None:
                    return None
                each = View(each.dtype, layout, each.storage)
            if each is not None and each.shape == self.shape and fills(each):
                each = View(each.dtype, self.whole, each.storage)
            operands.append(each)
        self.operands[node] = operands
        return operands

    def read(self, operands: Sequence[View[Any] | None]) -> None:
        for storage, layout in _keys(operands):
            self.tensors.add((storage, layout))
            # `operands_of` gives this very object to each operand that is read whole and in order.
            if layout is self.whole and storage in self._made_at:
                if not self.ordered_reads[storage]:
                    heapq.heappush(self.waiting, -self._made_at[storage])
                self.ordered_reads[storage] += 1


def _keys(operands: Sequence[View[Any] | None]) -> list[tuple[Placeholder, Layout]]:
    return [(each.storage, each.layout) for each in operands if each is not None]


def _is_overwritten(operands: Sequence[View[Any] | None], out: View[Any], writes: Writes) -> bool:
    """Whether a loop that writes to `out` might change an operand's element before reading it."""
    return any(
        writes.get(each.storage) is writes[out.storage]
        and (each.storage, each.layout) != (out.storage, out.layout)
        for each in operands
        if each is not None
    )
