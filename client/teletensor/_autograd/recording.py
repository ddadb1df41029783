"""Making a node for each call whose operands want gradients."""

from typing import Any

import numpy as np

from ..spec.declare.op import ALL_OPERANDS
from ..spec.dtypes import is_float
from ..spec.errors import ArgumentError
from ..spec.gradients import check_no_overlap, filled
from ..spec.layout import Layout, View
from ..spec.ops import Call, Op
from .mode import no_grad
from .tape import Edge, Leaf, Node, NoGradRoot, Root, Tracked, edge_to, root_of


def edges_of(op: Op, given: dict[str, Any]) -> dict[str, Edge]:
    """An edge to each operand that wants a gradient, under its name in `Call.arguments`."""
    edges = {}
    for name, operand in op.operands_by_name(given).items():
        if isinstance(operand, Tracked) and (edge := edge_to(operand)):
            edges[name] = edge
    return edges


class _Called(Node):
    """One result of an op. It keeps only what the op's gradient rules name."""

    def __init__(
        self, call: Call, edges: dict[str, Edge], out: Tracked, results: list[Tracked]
    ) -> None:
        super().__init__(edges)
        self._op = op = call.op
        rules = op.gradients_for(call.meta.result.params)
        self._rules = {name: rules[name] for name in (*edges, ALL_OPERANDS) if name in rules}
        self._plain: dict[str, Any] = {}
        self.saved = saved = {}
        for name in {name for rule in self._rules.values() for name in rule.needs}:
            if name == "out":
                saved[name] = _saved(out._view, out)
            elif name == op.list_name:
                items = (each for each in call.arguments if each.startswith(f"{name}["))
                saved |= {each: _saved(call.arguments[each], out) for each in items}
            elif name in op.tensor_names:
                saved[name] = _saved(call.arguments.get(name), out)
            elif name in op.result_names:
                views = dict(zip(op.names_for(call.meta), (e._view for e in results), strict=False))
                saved[name] = _saved(views.get(name), out)
            else:
                self._plain[name] = self._plain_value(call, name)

    def _plain_value(self, call: Call, name: str) -> Any:
        if name == "shapes":
            return {key: each.shape for key, each in call.arguments.items() if type(each) is View}
        if name == "wanted":
            return tuple(self.edges)
        if name == "params":
            return call.meta.result.params
        return call.arguments.get(name, self._op.parameters[name].default)

    def gradients(self, grad: Tracked) -> dict[str, Tracked]:
        op, known = self._op.name, self._plain.copy()
        if self.saved is None:
            raise ArgumentError(
                f"backward: an earlier backward has freed what {op} saved; compute the result "
                "again, or pass retain_graph=True the first time"
            )
        if ALL_OPERANDS not in self._rules and self._rules.keys() != self.edges.keys():
            raise ArgumentError(f"backward: {op} has no gradient; detach() its operands")
        for name, (value, version) in self.saved.items():
            if isinstance(value, Tracked) and value._view.storage.version != version:
                raise ArgumentError(
                    f"backward: {op} needs its {'result' if name == 'out' else name}, whose "
                    "storage has since been written in place; write to a clone() instead"
                )
            known[name] = value
        if self._op.list_name:
            known = self._op.regrouped(known)
        parts = {
            key: function(grad, *map(known.get, needs))
            for key, (function, needs) in self._rules.items()
        }
        together = parts.get(ALL_OPERANDS, parts)
        return {name: together[name] for name in self.edges}


def _saved(argument: Any, like: Tracked) -> tuple[Any, int]:
    if type(argument) is not View:
        return argument, 0
    # An array is copied, since it may change before the backward pass.
    is_array = isinstance(argument.storage, np.ndarray)
    tensor = like._new(argument) if is_array else type(like)(argument)
    tensor._root = Root(tensor._view.layout)
    return tensor, tensor._view.storage.version


def record(call: Call, edges: dict[str, Edge], results: list[Any]) -> None:
    """Give each float result a node. The backward pass adds up what they pass to the operands."""
    for out in results:
        if edges and is_float(out._view.dtype):
            out._root = Root(out._view.layout, _Called(call, edges, out, results))


class _Overwritten(Node):
    """A write of `src` through a view. The old contents get the gradient everywhere else."""

    def __init__(self, edges: dict[str, Edge], view: Layout, root: Layout) -> None:
        super().__init__(edges)
        self._view, self._root = view, root

    def gradients(self, grad: Tracked) -> dict[str, Tracked]:
        view, root = self._view, self._root
        lows, highs = zip(view.span(), root.span(), strict=True)
        flat = filled(grad, (max(highs) - min(lows),), 0)
        whole = flat.as_strided(root.shape, root.strides, root.offset - min(lows)).copy_(grad)
        written = flat.as_strided(view.shape, view.strides, view.offset - min(lows))
        parts = {"src": written.clone(), "input": whole}
        written.copy_(0)
        return {name: parts[name] for name in self.edges}


def is_write_recorded(op: Op, given: dict[str, Any]) -> bool:
    """Whether a gradient passes through this call of an in-place op."""
    if isinstance(root_of(given["input"]), NoGradRoot):
        raise ArgumentError(
            f"{op.name}: a view that was taken under tt.no_grad() can be written only under it"
        )
    return bool(edges_of(op, given))


def record_write(op: Op, given: dict[str, Any]) -> Tracked:
    """Run an in-place op that a gradient passes through."""
    target: Tracked = given["input"]
    check_recorded_write(op.name, target)
    src: Any = given.get("src")
    if op.name != "copy_":
        others = {name: each for name, each in given.items() if name != "input"}
        # The op's rule may need the values that are about to be overwritten.
        src = getattr(target.clone(), op.name.rstrip("_"))(**others)
    with no_grad():
        target.copy_(src)
    note_write(target, edge_to(src) if isinstance(src, Tracked) else None)
    return target


def check_recorded_write(writer: str, target: Tracked) -> None:
    root = root_of(target)
    if root is not None and isinstance(root.node, Leaf):
        raise ArgumentError(
            f"{writer}: a tensor that requires_grad_() marked, or a view of it, can be written "
            "only under tt.no_grad()"
        )
    check_no_overlap(target._view.storage.layout if root is None else root.layout)


def note_write(target: Tracked, src: Edge | None) -> None:
    """Have the target's root lead to what was just written to the target."""
    if not is_float(target.dtype) or not target.numel():
        return
    storage = target._view.storage
    root = root_of(target) or Root(storage.layout)
    edges = {} if src is None else {"src": src}
    if root.node is not None:
        edges["input"] = Edge(root.node, root.layout, root.layout, target.dtype, target.device)
    root.node = _Overwritten(edges, target._view.layout, root.layout)
    if target._root is None:
        storage.root = root
