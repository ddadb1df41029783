"""Recording how a function's gradients reach its arguments and the tensors that it captures."""

from typing import Any

from .._autograd.tape import Leaf, Node, NoGradRoot, Root, Tracked
from .._tensor.tensor import Tensor
from ..spec.dtypes import is_float
from ..spec.errors import ArgumentError
from .steps import Argument, StepRecorder


def current_root(tensor: Tracked) -> Root | None:
    """`root_of`, without telling the trace."""
    root: Root | None = tensor._root or tensor._view.storage.root
    return root


def gradient_source(root: Root | None, node: Node | None) -> Root | Leaf | None:
    """What a trace assumes of a captured tensor. A node that is no leaf may differ by call."""
    return node if node is None or type(node) is Leaf else root


def unmarked_leaf() -> Leaf:
    """A leaf that belongs to no trace."""
    leaf = Leaf()
    leaf.is_marked, leaf.grad.maker = False, None
    return leaf


class TapeRecorder:
    """What the tensors from outside were to autograd before the function ran."""

    def __init__(self, steps: StepRecorder) -> None:
        self._steps = steps
        # The nodes that the trace records have higher numbers.
        self.first_number = Node({}).number
        # Each captured tensor and each placeholder, with its node before the function ran.
        self.before: dict[Tensor, Node | None] = {}
        self.captured: list[Tensor] = []
        # The argument that each placeholder's leaf or first node stands for.
        self.argument_nodes: dict[Node, Argument] = {}
        self._nodes_before: dict[object, Node | None] = {}
        # The views of captured storages that the function takes.
        self.views: set[Tensor] = set()

    def add_argument(self, given: Tensor) -> Tensor:
        """A placeholder, which requires gradients if the tensor does, and shares its `grad`."""
        argument, root = self._steps.add_argument(given._view), current_root(given)
        placeholder, leaf, node = argument.placeholder, unmarked_leaf(), root and root.node
        given._leaf = given._leaf or unmarked_leaf()
        leaf.grad, leaf.is_marked = given._leaf.grad, node is given._leaf
        if node is not None:
            node = leaf if leaf.is_marked else Node({})
            self.argument_nodes[node] = argument
        kind = NoGradRoot if type(root) is NoGradRoot else Root
        placeholder._leaf, placeholder._root = leaf, kind(given._view.layout, node)
        self.argument_nodes[leaf], self.before[placeholder] = argument, node
        return placeholder

    def note_use(self, tensor: Tensor) -> None:
        storage = tensor._view.storage
        if storage in self._steps.traced or tensor in self.views or tensor in self.before:
            return
        if is_float(tensor._view.dtype):
            # If the function marks it, its `grad` must not be taken for one of the trace's own.
            tensor._leaf = tensor._leaf or unmarked_leaf()
        root = current_root(tensor)
        node = self._nodes_before.setdefault(tensor._root or storage, root.node if root else None)
        self.before[tensor] = node
        self.captured.append(tensor)

    def note_view(self, base: Tensor, view: Tensor) -> None:
        if view._view.storage not in self._steps.traced:
            self.note_use(base)
            self.views.add(view)

    def is_recorded(self, node: Node) -> bool:
        """Whether the function itself has made the node."""
        if type(node) is Leaf:
            return node.grad.maker is not None and node.number > self.first_number
        return node.number > self.first_number and node not in self.argument_nodes

    def check_backward(self, node: Node) -> None:
        if type(node) is not Leaf and not self.is_recorded(node):
            raise ArgumentError(
                "backward: inside a compiled function it cannot pass through an op or a view from "
                "outside; make that tensor inside, or detach() it, or call backward() outside"
            )

    def changes(self) -> tuple[dict[Tensor, bool], dict[Tensor, Node]]:
        """The tensors from outside that are now marked or unmarked, and those that are written.

        With each of the latter is the node of its last write.
        """
        marks, writes = {}, {}
        for tensor, before in self.before.items():
            root, leaf = current_root(tensor), tensor._leaf
            if leaf is not None and leaf.is_marked != (before is leaf):
                marks[tensor] = leaf.is_marked
            if root and root.node and type(root.node) is not Leaf and root.node is not before:
                writes[root] = tensor, root.node
        return marks, dict(writes.values())

    def undo(self) -> None:
        """Nothing has been marked or written yet: only a call does that."""
        marks, writes = self.changes()
        for tensor in writes:
            root: Any = current_root(tensor)
            root.node = self.before[tensor]
        for tensor, is_marked in marks.items():
            tensor.requires_grad_(not is_marked)
