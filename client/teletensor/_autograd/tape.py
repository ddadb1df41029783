"""The recorded graph, and the pass that runs it backward.

A view makes no node. All views of one tensor share a `Root`, which leads to the node that last made
or wrote it, and an edge says which view of the root was used.
"""

import heapq
import itertools
from typing import Any, NamedTuple, Self

from .._tracing import Cell, active
from ..spec.dtypes import DType
from ..spec.gradients import summed_to, through_view
from ..spec.layout import Layout, View
from ..spec.value import Value
from .mode import is_enabled, no_grad

# Saved tensors by name, each with its storage's version at the time.
Saved = dict[str, tuple[Any, int]]

_node_numbers = itertools.count()


class Tracked(Value):
    """A value that the tape follows. This is all that the tape knows of `Tensor`."""

    __slots__ = ("_leaf", "_root")

    def __init__(self, view: View[Any]) -> None:
        self._view = view
        # The root that it shares with its views. If this is None, that is its storage's root.
        self._root: Root | None = None
        # The node that collects its gradient, once `requires_grad_` has marked it.
        self._leaf: Leaf | None = None

    @property
    def device(self) -> str:
        device: str = self._view.storage.device
        return device

    def to_device(self, device: str) -> Self:
        raise NotImplementedError

    def _with_layout(self, layout: Layout) -> Self:
        storage = self._view.storage
        view = type(self)(View(self._view.dtype, layout, storage))
        if (tracer := active.get()) is not None:
            tracer.tape.note_view(self, view)
        is_cut_off = storage.client_state.has_gradients and not is_enabled.get() and edge_to(self)
        view._root = NoGradRoot(layout) if is_cut_off else self._root
        return view

    def _with_root(self, root: "Root | None") -> Self:
        """The same view, under another root."""
        tensor = type(self)(self._view)
        tensor._root = root
        if (tracer := active.get()) is not None:
            tracer.tape.note_view(self, tensor)
        return tensor


class Node:
    """Something that made or wrote a tensor, and that can pass its gradient on."""

    def __init__(self, edges: dict[str, "Edge"]) -> None:
        # There is an edge to each operand that wants a gradient. Their nodes have lower numbers.
        self.edges, self.number = edges, next(_node_numbers)
        # The tensors that `gradients` needs, or None once `backward` has freed them.
        self.saved: Saved | None = {}

    def gradients(self, grad: Tracked) -> dict[str, Tracked]:
        """A gradient for each edge. It may still be broadcast, and in another dtype."""
        raise NotImplementedError

    def release(self) -> None:
        """Let go of the tensors that `gradients` needs."""
        if self.saved:
            self.saved = None

    def copied(self, edges: dict[str, "Edge"], saved: Saved | None) -> Self:
        """A new node for the same call on other tensors."""
        node = object.__new__(type(self))
        vars(node).update(vars(self), edges=edges, saved=saved, number=next(_node_numbers))
        return node


class Leaf(Node):
    """The node of a tensor that `requires_grad_` has marked."""

    def __init__(self) -> None:
        super().__init__({})
        self.grad: Cell[Tracked | None] = Cell(None)
        # Graphs that were recorded earlier still lead here after it is unmarked.
        self.is_marked = True


class Root:
    """What all views of one tensor share. With no node, they need no gradient.

    The gradient that reaches the node has the shape of `layout`.
    """

    __slots__ = ("layout", "node")

    def __init__(self, layout: Layout, node: Node | None = None) -> None:
        self.layout, self.node = layout, node


class NoGradRoot(Root):
    """The root of a view that was taken under `no_grad` from a tensor with a gradient."""

    __slots__ = ()


class Edge(NamedTuple):
    node: Node
    root: Layout
    view: Layout
    dtype: DType
    device: str

    def to_root(self, grad: Tracked) -> Tracked:
        """The gradient for the root, given that for the view."""
        grad = summed_to(grad, self.view.shape).to_dtype(self.dtype).to_device(self.device)
        return grad if self.view == self.root else through_view(grad, self.view, self.root)


def may_have_gradients(storage: Any) -> bool:
    """If not, the tape is skipped. A trace may be replayed after the first tensor is marked."""
    return storage.client_state.has_gradients or active.get() is not None


def root_of(tensor: Tracked) -> Root | None:
    if (tracer := active.get()) is not None:
        tracer.tape.note_use(tensor)
    root: Root | None = tensor._root or tensor._view.storage.root
    return root


def edge_to(tensor: Tracked) -> Edge | None:
    root, view = root_of(tensor), tensor._view
    if root is None or root.node is None:
        return None
    return Edge(root.node, root.layout, view.layout, view.dtype, view.storage.device)


@no_grad()
def run_backward(start: Edge, seed: Tracked, retain_graph: bool) -> None:
    """Add to each leaf's gradient. If this raises, no leaf has changed and no node is released."""
    pending, waiting = {start.node: start.to_root(seed)}, [(-start.node.number, start.node)]
    visited, reached, tracer = [], [], active.get()
    while waiting:
        _, node = heapq.heappop(waiting)
        grad = pending.pop(node)
        if tracer is not None:
            tracer.tape.check_backward(node)
        if isinstance(node, Leaf):
            reached += [(node, grad)] * node.is_marked
            continue
        visited.append(node)
        for name, part in node.gradients(grad).items():
            edge = node.edges[name]
            if edge.node in pending:
                pending[edge.node] = pending[edge.node] + edge.to_root(part)
            else:
                pending[edge.node] = edge.to_root(part)
                heapq.heappush(waiting, (-edge.node.number, edge.node))
    # A gradient that passed through unchanged may be the seed's own memory, or another leaf's.
    taken = {seed._view.storage}
    for leaf, grad in reached:
        storage = grad._view.storage
        if (total := leaf.grad.get(zeros_like=grad)) is not None:
            total.copy_(total + grad)
        elif storage in taken or storage.size != grad.numel() or not grad.is_contiguous():
            leaf.grad.set(grad.clone())
        else:
            leaf.grad.set(grad._with_root(None))
            taken.add(storage)
    if not retain_graph:
        for node in visited:
            node.release()
