"""Making, at each call, the Python objects that the function made while it was traced.

Those are its results, the part of the tape that leads to them, and what it left in cells. Each is
copied, with the call's own storages in place of the traced ones.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._autograd.recording import note_write
from .._autograd.tape import Edge, Leaf, Node, Root, Tracked, edge_to
from .._lazy.state import RemoteStorage
from .._tensor.narrowing import RETURNED
from .._tensor.tensor import Tensor
from ..spec.dtypes import DType
from ..spec.layout import Layout, View
from .program import ReplayProgram, Slot
from .steps import Argument, StepRecorder
from .tape import TapeRecorder, current_root, unmarked_leaf
from .trees import parts_of

Traced = TypeVar("Traced")
# The version of a saved tensor that has been written since. No storage has it.
_STALE = -1


def _once(
    build: Callable[["ReplayBuilder", Traced], Slot],
) -> Callable[["ReplayBuilder", Traced], Slot]:
    """What is one object in the trace is one object at each call."""

    def find(self: "ReplayBuilder", traced: Traced) -> Slot:
        if id(traced) not in self._slots:
            self._slots[id(traced)] = build(self, traced)
        return self._slots[id(traced)]

    return find


class ReplayBuilder:
    """Writes a program whose parameters are the call's tensors, and then its client's state."""

    def __init__(self, steps: StepRecorder, tape: TapeRecorder) -> None:
        self._steps, self._tape = steps, tape
        self.program, self._state = (
            ReplayProgram(len(steps.arguments) + 1),
            Slot(len(steps.arguments)),
        )
        # The storages that the graph must return, and the slots of those that take their place.
        self.outputs: dict[RemoteStorage, DType] = {}
        self.output_slots: list[Slot] = []
        self._slots: dict[int, Slot] = {id(None): self.program.constant(None)}
        # What would be a cycle if it were built at once.
        self._postponed: list[Callable[[], object]] = []
        # The root that each node from outside belonged to. A call uses that root's latest node.
        self._roots = {tape.before[each]: current_root(each) for each in tape.captured}
        for each in steps.arguments.values():
            self._slots[id(each.placeholder)] = Slot(each.position)
        for tensor in tape.captured:
            self._slots[id(tensor)] = self.program.constant(tensor)
            if tensor._root is not None:
                self._slots[id(tensor._root)] = self.program.constant(tensor._root)

    def value(self, value: Any) -> Slot:
        if isinstance(value, Tensor):
            return self._tensor(value)
        if (parts := parts_of(value)) is None:
            return self.program.constant(value)
        return self.program.call(parts[1], *map(self.value, parts[0]))

    def finish(self, writes: dict[Tensor, Node]) -> None:
        """Add what was postponed, and then the writes to outer tensors that gradients pass."""
        nodes = [*map(self._node, writes.values())]
        while self._postponed:
            self._postponed.pop()()
        for tensor, node in zip(writes, nodes, strict=True):
            if tensor._view.storage in self._steps.arguments:
                write = functools.partial(_write_argument, tensor._view.layout)
                self.program.call(write, self._tensor(tensor), node)
            else:
                self._assign(self.program.constant(current_root(tensor)), "node", node)

    def _assign(self, target: Slot, name: str, value: Slot) -> None:
        self.program.call(setattr, target, self.program.constant(name), value)

    @_once
    def _tensor(self, tensor: Tensor) -> Slot:
        view, call = tensor._view, self.program.call
        storage, root = view.storage, tensor._root
        if (argument := self._steps.arguments.get(storage)) is not None:
            make = functools.partial(_view_of_argument, view.layout, argument.placeholder.offset)
            slot = call(make, Slot(argument.position))
            if root is not argument.placeholder._root and root is not None:
                self._assign(slot, "_root", self._argument_root(root, argument))
        elif storage in self._steps.traced or tensor in self._tape.views:
            if storage in self._steps.traced:
                self.outputs.setdefault(storage, view.dtype)
            make = functools.partial(_tensor_on, view.dtype, view.layout)
            slot = call(make, self._storage(storage), self._root(root))
        else:
            return self.program.constant(tensor)
        if tensor._leaf is not None:
            self._assign(slot, "_leaf", self._node(tensor._leaf))
        return slot

    @_once
    def _storage(self, storage: RemoteStorage) -> Slot:
        if storage not in self._steps.traced:
            return self.program.constant(storage)
        fields = map(self.program.constant, (storage.device, storage.layout, storage.size))
        self.output_slots.append(slot := self.program.call(RemoteStorage, self._state, *fields))
        if storage.root is not None:
            self._postponed.append(lambda: self._assign(slot, "root", self._root(storage.root)))
        if storage.narrowed is not None:
            self._assign(slot, "narrowed", self.program.constant(RETURNED))
        return slot

    @_once
    def _root(self, root: Any) -> Slot:
        return self.program.call(
            type(root), self.program.constant(root.layout), self._node(root.node)
        )

    def _argument_root(self, root: Root, argument: Argument) -> Slot:
        """The root of a view of an argument, which moves with that argument's offset."""
        if id(root) not in self._slots:
            move = functools.partial(_moved, root.layout, argument.placeholder.offset)
            layout = self.program.call(move, Slot(argument.position))
            self._slots[id(root)] = self.program.call(type(root), layout, self._node(root.node))
        return self._slots[id(root)]

    def _node(self, node: Node | None) -> Slot:
        # A tape may be deeper than Python's stack, so the nodes that it leads to come first.
        for each in self._unbuilt([node] if node else []):
            self._slots[id(each)] = self._build_node(each)
        return self._slots[id(node)]

    def _unbuilt(self, nodes: Iterable[Node]) -> list[Node]:
        found, waiting = set[Node](), [*nodes]
        while waiting:
            node = waiting.pop()
            if node in found or id(node) in self._slots or node in self._tape.argument_nodes:
                continue
            found.add(node)
            if self._tape.is_recorded(node) and node.saved is not None:
                waiting += [edge.node for edge in node.edges.values()]
        return sorted(found, key=lambda node: node.number)

    def _build_node(self, node: Node) -> Slot:
        program = self.program
        if not self._tape.is_recorded(node):
            if type(node) is Leaf or node not in self._roots:
                return program.constant(node)
            return program.call(getattr, *map(program.constant, (self._roots[node], "node")))
        if type(node) is Leaf:
            slot = program.call(_leaf, program.constant(node.is_marked))
            grad = program.call(getattr, slot, program.constant("grad"))
            self._postponed.append(lambda: self._assign(grad, "value", self.value(node.grad.value)))
            return slot
        if node.saved is None:
            return program.call(functools.partial(node.copied({}, None).copied, {}, None))
        edges = [*map(self._edge, node.edges.values())]
        saved = [self._saved(*each) for each in node.saved.values()]
        make = functools.partial(_copied, node.copied({}, None), [*node.edges], [*node.saved])
        return program.call(make, *edges, *saved)

    def _edge(self, edge: Edge) -> Slot:
        if (argument := self._tape.argument_nodes.get(edge.node)) is not None:
            make = functools.partial(_edge_to_argument, edge.view, argument.placeholder.offset)
            return self.program.call(make, Slot(argument.position))
        return self.program.call(Edge, self._node(edge.node), *map(self.program.constant, edge[1:]))

    def _saved(self, value: Any, version: int) -> Slot:
        if not isinstance(value, Tensor):
            return self.program.constant((value, version))
        if value._view.storage.version != version:
            return self.program.call(lambda tensor: (tensor, _STALE), self._tensor(value))
        return self.program.call(_with_version, self._tensor(value))


# What a program calls


def _tensor_on(dtype: DType, layout: Layout, storage: RemoteStorage, root: Root | None) -> Tensor:
    tensor = Tensor(View(dtype, layout, storage))
    tensor._root = root
    return tensor


def _moved(layout: Layout, traced_offset: int, given: Tracked) -> Layout:
    """A layout in a placeholder's storage, as it lies in the given tensor's."""
    # Only an empty layout can come to lie before the storage.
    return layout._replace(offset=max(layout.offset + given.offset - traced_offset, 0))


def _view_of_argument(layout: Layout, traced_offset: int, given: Tensor) -> Tensor:
    moved = _moved(layout, traced_offset, given)
    return _tensor_on(given.dtype, moved, given._view.storage, given._root)


def _edge_to_argument(view: Layout, traced_offset: int, given: Tensor) -> Edge:
    # If the function has unmarked its argument since, the gradient goes nowhere.
    edge = edge_to(given) or Edge(
        unmarked_leaf(), given._view.layout, view, given.dtype, given.device
    )
    return edge._replace(view=_moved(view, traced_offset, given))


def _leaf(is_marked: bool) -> Leaf:
    leaf = Leaf()
    leaf.is_marked = is_marked
    return leaf


def _with_version(tensor: Tensor) -> tuple[Tensor, int]:
    return tensor, tensor._view.storage.version


def _copied(node: Node, edges: list[str], saved: list[str], *values: Any) -> Node:
    count = len(edges)
    return node.copied(
        dict(zip(edges, values[:count], strict=True)), dict(zip(saved, values[count:], strict=True))
    )


def _write_argument(traced: Layout, given: Tensor, node: Node) -> None:
    note_write(given, Edge(node, traced, traced, given.dtype, given.device))
