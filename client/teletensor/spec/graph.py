"""Graphs: checked calls in the order that they run, as plain data.

A request for one op, a batch, the body of a composite op and a compiled function are all graphs.
Nodes are connected by their views' storages: an operand reads whatever the nodes before it wrote to
that storage. A request's storages are real. Those of the other two are placeholders.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .declare.meta import CallMeta
from .declare.op import Op
from .dtypes import Array
from .layout import View

Used = TypeVar("Used", bound=Hashable)

# A step with a list of tensors, or one that calls a graph, counts as this many of a request's items
# for each tensor.
ITEMS_PER_OPERAND = 32


@dataclass(slots=True, eq=False)
class Node:
    op: Op
    meta: CallMeta
    # There is one for each of `op.operand_names`. It is None where the call gave no tensor.
    operands: Sequence[View[Any] | None]
    # Each fills a new storage, except that an in-place op's is the view that it writes to.
    results: Sequence[View[Any]]
    # The device that it computes on. In a composite's body it is None: that of the composite.
    device: str | None = None
    # Where it comes from, for error messages: in a compiled function, the user's file and line.
    label: str = ""


@dataclass(eq=False, slots=True)
class Placeholder:
    """A storage in a graph that is planned once and run many times. It goes by its identity."""

    size: int
    # A constant has its elements, as a flat array. Any other has none until the graph runs.
    elements: Array | None = None


class Graph(NamedTuple):
    # What the caller binds at each run. A request has none, since its nodes hold real storages.
    inputs: Sequence[View[Any] | None]
    nodes: Sequence[Node]
    outputs: Sequence[View[Any]]


def last_uses(steps: Iterable[Iterable[Used]]) -> dict[Used, int]:
    """For all that the steps use, the number of the last step that uses it."""
    return {each: number for number, used in enumerate(steps) for each in used}
