"""Making a node for each call whose operands want gradients."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._lazy.state import RemoteStorage, RemoteView
from .._tensor.calls import Handle
from .._tensor.storing import store
from ..spec.dtypes import is_float
from ..spec.errors import ArgumentError
from ..spec.layout import Layout, View
from ..spec.ops import Call, Op
from .rules import ALL_AT_ONCE, RULES
from .shapes import check_separate, filled
from .tape import CutOff, Edge, Leaf, Node, Root, edge_to, root_of

if TYPE_CHECKING:
    from .._tensor.tensor import Tensor


def edges_of(op: Op, given: dict[str, Any]) -> dict[str, Edge]:
    """Under the names that a call's arguments have."""
    edges = {}
    for spelled, value in given.items():
        name = op.aliases.get(spelled, spelled)
        is_list = isinstance(value, list | tuple) and op.parameters[name].kind.is_many
        for key, each in enumerate(value) if is_list else [(None, value)]:
            if isinstance(each, Handle) and (edge := edge_to(each)):  # type: ignore[arg-type]
                edges[name if key is None else f"{name}[{key}]"] = edge
    return edges


@functools.cache
def _needs(rule: Callable[..., Any]) -> tuple[str, ...]:
    """The names of its parameters after `grad`."""
    return tuple(inspect.signature(rule).parameters)[1:]


class _Called(Node):
    def __init__(self, call: Call, edges: dict[str, Edge], out: "Tensor") -> None:
        super().__init__(edges)
        self._op, table = call.op, RULES.get(call.op.name, {})
        self._rules = {name: table[name] for name in (*edges, ALL_AT_ONCE) if name in table}
        # Only what the rules ask for is kept: tensors with their storage's version, and numbers.
        self._plain: dict[str, Any] = {}
        self._saved: dict[str, tuple[Any, int]] | None = {}
        for name in {name for rule in self._rules.values() for name in _needs(rule)}:
            if name == "out" or name in self._op.tensor_names:
                self._saved[name] = _saved(
                    out._view if name == "out" else call.arguments.get(name), out
                )
            else:
                self._plain[name] = self._plain_value(call, name)

    def _plain_value(self, call: Call, name: str) -> Any:
        if name == "shapes":
            return {key: each.shape for key, each in call.arguments.items() if type(each) is View}
        if name == "wanted":
            return self.edges.keys()
        if name == "params":
            return call.plan.result.params
        return call.arguments.get(name, self._op.parameters[name].default)

    def gradients(self, grad: "Tensor") -> dict[str, "Tensor"]:
        op, known = self._op.name, self._plain.copy()
        if ALL_AT_ONCE not in self._rules and self._rules.keys() != self.edges.keys():
            raise ArgumentError(f"backward: {op} has no gradient; detach() its operands")
        if self._saved is None:
            raise ArgumentError(
                f"backward: an earlier backward has freed what {op} saved; compute the result "
                "again, or pass retain_graph=True the first time"
            )
        for name, (value, version) in self._saved.items():
            if isinstance(value, Handle) and value._view.storage.version != version:
                raise ArgumentError(
                    f"backward: {op} needs its {'result' if name == 'out' else name}, whose "
                    "storage has since been written in place; write to a clone() instead"
                )
            known[name] = value
        parts = {
            key: rule(grad, *map(known.get, _needs(rule))) for key, rule in self._rules.items()
        }
        together = parts.get(ALL_AT_ONCE, parts)
        return {name: together[name] for name in self.edges}

    def release(self) -> None:
        if self._saved:
            self._saved = None


def _saved(value: Any, out: "Tensor") -> tuple[Any, int]:
    if type(value) is not View:
        return value, 0
    home = out._view.storage
    # An array may change before it is needed.
    view: RemoteView = (
        value
        if type(value.storage) is RemoteStorage
        else store(home.client_state, value, home.device)
    )
    return type(out)(view)._sharing(Root(view.layout)), view.storage.version


def record(call: Call, edges: dict[str, Edge], out: "Tensor") -> None:
    if is_float(out.dtype):
        out._root = Root(out._view.layout, _Called(call, edges, out))


class _Overwritten(Node):
    def __init__(self, edges: dict[str, Edge], view: Layout, root: Layout) -> None:
        super().__init__(edges)
        self._view, self._root = view, root

    def gradients(self, grad: "Tensor") -> dict[str, "Tensor"]:
        view, root = self._view, self._root
        lows, highs = zip(view.span(), root.span(), strict=True)
        flat = filled(grad, (max(highs) - min(lows),), 0)
        whole = flat.as_strided(root.shape, root.strides, root.offset - min(lows)).copy_(grad)
        written = flat.as_strided(view.shape, view.strides, view.offset - min(lows))
        parts = {"src": written.clone(), "input": whole}
        written.copy_(0)
        return {name: parts[name] for name in self.edges}


def needs_recording(op: Op, given: dict[str, Any]) -> bool:
    """For an in-place op."""
    if isinstance(root_of(given["input"]), CutOff):
        raise ArgumentError(
            f"{op.name}: a view that was taken under tt.no_grad() can be written only under it"
        )
    return bool(edges_of(op, given))


def write(op: Op, given: dict[str, Any], plain: Callable[..., "Tensor"]) -> "Tensor":
    """An in-place op that a gradient passes through. `plain(target, src)` only copies."""
    target: Tensor = given["input"]
    storage, root = target._view.storage, root_of(target)
    if root is not None and isinstance(root.node, Leaf):
        raise ArgumentError(
            f"{op.name}: a tensor that requires_grad_() marked, or a view of it, can be written "
            "only under tt.no_grad()"
        )
    src = given.get("src")
    if op.name != "copy_":
        others = {name: each for name, each in given.items() if name != "input"}
        # The op's rule may need the values that are about to be overwritten.
        src = getattr(target.clone(), op.name.rstrip("_"))(**others)
    root = root or Root(storage.layout)
    check_separate(root.layout)
    edges = {}
    if isinstance(src, Handle) and (edge := edge_to(src)):  # type: ignore[arg-type]
        edges["src"] = edge
    if root.node is not None:
        edges["input"] = Edge(root.node, root.layout, root.layout, target.dtype, target.device)
    plain(target, src)
    if is_float(target.dtype) and target.numel():
        root.node = _Overwritten(edges, target._view.layout, root.layout)
        if target._root is None:
            storage.root = root
    return target
