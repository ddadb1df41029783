"""Checking the steps of a batch or of a graph. Each becomes a node."""

from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

from teletensor.spec.errors import ArgumentError, Error, shown, unknown
from teletensor.spec.graph import ITEMS_PER_OPERAND, Node
from teletensor.spec.names import parse_name
from teletensor.spec.ops import Op, find_op

from .limits import Limits

Parsed = TypeVar("Parsed")

# `max_steps` bounds the memory of the usual steps. A list's tensors may be as short as `[]`.
_USUAL_OPERANDS = 4


def check_steps(
    limits: Limits, steps: list[Any], check: Callable[[Any], Node], whose: str
) -> list[Node]:
    """A refusal gets the number of its step."""
    limits.check("max_steps", len(steps), f"the {whose}")
    nodes: list[Node] = []
    listed_tensors = 0
    try:
        for step in steps:
            node = check(step)
            if (tensors := len(node.operands) + len(node.results) - 1) > _USUAL_OPERANDS:
                listed_tensors += tensors
                what = f"with {ITEMS_PER_OPERAND} for each tensor of a list or a graph, the {whose}"
                limits.check("max_body_items", listed_tensors * ITEMS_PER_OPERAND, what)
            nodes.append(node)
    except Error as error:
        error._fields = {"step": len(nodes)}
        raise
    return nodes


def parse_step(step: object, fields: Set[str]) -> tuple[Op, dict[str, Any]]:
    if type(step) is not dict or type(step.get("op")) is not str:
        raise ArgumentError(f"a step must be an object that names its 'op'; got {shown(step)}")
    check_fields("step field", step, fields)
    op, arguments = find_op(step["op"]), step.get("args")
    if type(arguments) is not dict:
        raise ArgumentError(f"args must be an object of arguments; got {shown(arguments)}")
    return op, arguments


def parse_store(node: Node, store: object) -> list[str]:
    """An id for each of the call's results, or none."""
    if store is None:
        return []
    op, names = node.op, node.op.names_for(node.meta)
    if op.in_place:
        raise ArgumentError(f"{op.name}: an in-place op makes no new tensor to store")
    if not names:
        return [parse_name("store", store)]
    ids = [parse_name("store", each) for each in store] if type(store) is list else []
    if not len(ids) == len(set(ids)) == len(names):
        raise ArgumentError(
            f"{op.name}: store must be a list of different ids, one for each of "
            f"{', '.join(names)}; got {shown(store)}"
        )
    return ids


def check_fields(what: str, given: Mapping[str, Any], known: Set[str]) -> None:
    if not given.keys() <= known:
        stray = next(name for name in given if name not in known)
        raise ArgumentError(unknown(what, stray, known))


def listed(request: Mapping[str, Any], name: str) -> list[Any]:
    items = request.get(name)
    if not isinstance(items, list | None):
        raise ArgumentError(f"{name} must be a list; got {shown(items)}")
    return items or []


def parsed(request: Mapping[str, Any], name: str, parse: Callable[[Any], Parsed]) -> Parsed | None:
    """An optional field. An error names it."""
    try:
        return None if request.get(name) is None else parse(request[name])
    except ArgumentError as error:
        error.prefix(name)
        raise


def named(request: Mapping[str, Any], name: str) -> dict[str, Any]:
    items = request.get(name)
    if not isinstance(items, dict | None):
        raise ArgumentError(f"{name} must be an object; got {shown(items)}")
    return items or {}
