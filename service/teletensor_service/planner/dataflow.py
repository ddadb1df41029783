"""What the passes share: the kinds of storage in a graph, and who writes and reads each."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import View
from teletensor.spec.ops import Op

# For each storage that is written in place, the positions of the nodes that may write to it, in
# order. Inputs that may overlap share one list.
Writes = Mapping[Placeholder, list[int]]


@dataclass(eq=False, slots=True)
class Input(Placeholder):
    """An input's storage, with what is known of it at every call that the plan serves."""

    # Its elements never change, as a weight's do not.
    is_constant: bool = False
    # It is the same tensor at each call, though it may have been written since the last.
    is_captured: bool = False
    # Inputs with the same number may overlap in any way.
    alias_group: int | None = None


@dataclass(eq=False, slots=True)
class Folded(Placeholder):
    """A storage that is computed ahead of the graph, and kept until a source is written."""

    # Its inputs are the sources, each an `Input` or another of these. Its one output fills this.
    graph: Graph = field(kw_only=True)
    # Its place in the order of creation, so that sorting by it puts sources first.
    number: int = field(default_factory=itertools.count().__next__)


def find_writes(graph: Graph) -> Writes:
    groups: dict[int, list[int]] = {}
    writes: dict[Placeholder, list[int]] = {
        each.storage: groups.setdefault(each.storage.alias_group, [])
        for each in graph.inputs
        if each and type(each.storage) is Input and each.storage.alias_group is not None
    }
    for position, node in enumerate(graph.nodes):
        if node.op.in_place:
            writes.setdefault(node.results[0].storage, []).append(position)
    return {storage: positions for storage, positions in writes.items() if positions}


def version(writes: Writes, storage: Placeholder, position: int) -> int:
    """How often the storage has been written before the node at this position runs."""
    return bisect.bisect_left(writes[storage], position) if storage in writes else 0


def can_run_later(writes: Writes, node: Node, position: int, later: int) -> bool:
    """Whether the node would read the same values just before the node at `later`."""
    return all(
        version(writes, each.storage, position) == version(writes, each.storage, later)
        for each in node.operands
        if each is not None and each.storage in writes
    )


def count_reads(graph: Graph) -> Counter[Placeholder]:
    """How many operands and outputs view each storage."""
    reads = [each.storage for node in graph.nodes for each in node.operands if each is not None]
    return Counter(reads + [each.storage for each in graph.outputs])


def fills(view: View[Any]) -> bool:
    """Whether the view is its whole storage, in order."""
    layout = view.layout
    return not layout.offset and view.storage.size == layout.numel() and layout.is_row_major()


def moved(view: View[Any], storages: Mapping[Placeholder, Placeholder]) -> View[Any]:
    storage = storages.get(view.storage)
    return view if storage is None else View(view.dtype, view.layout, storage)


def with_storages(node: Node, storages: Mapping[Placeholder, Placeholder]) -> Node:
    """The node, with each storage that `storages` names replaced."""
    for each in (*node.operands, *node.results):
        if each is not None and each.storage in storages:
            operands = [each and moved(each, storages) for each in node.operands]
            return with_views(node, operands, [moved(each, storages) for each in node.results])
    return node


def with_views(
    node: Node, operands: Sequence[View[Any] | None], results: Sequence[View[Any]]
) -> Node:
    return Node(node.op, node.meta, operands, results, None, node.label)


def rewritten(
    graph: Graph, nodes: Iterable[Node], storages: Mapping[Placeholder, Placeholder]
) -> Graph:
    """The graph with other nodes, and with its outputs in the storages that replace theirs."""
    return Graph(graph.inputs, [*nodes], [moved(each, storages) for each in graph.outputs])


def new_node(op: Op, label: str, result: View[Any] | None = None, **arguments: Any) -> Node:
    """A call of an op that is not in place. Its result is new, unless one is given."""
    _, parsed, meta = op.bind(arguments)
    operands = [parsed.get(name) for name in op.operand_names(parsed)]
    ((dtype, layout, size),) = meta.outputs
    return Node(op, meta, operands, [result or View(dtype, layout, Placeholder(size))], None, label)
