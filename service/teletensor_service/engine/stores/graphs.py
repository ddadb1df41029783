"""A graph that a session keeps, with its plans, and a call of one."""

import functools
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teletensor.spec.dtypes import DType
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import CallMeta

from ...backends.protocol import Backend
from ...planner.cache import CachedPlan
from ...planner.passes.inputs import InputFacts
from ...planner.plan import plan_graph
from ..garbage import collection_paused
from ..memory.cache import Entry
from ..memory.quotas import HOST, Reservation
from ..memory.storage import Resident, Weight

# Measured with tracemalloc, and rounded up.
_BYTES_PER_LAUNCH = 2048
# A graph has a plan for each way in which its calls' inputs overlap or are aligned.
_MOST_PLANS = 16


class DeclaredInput(NamedTuple):
    dtype: DType
    # Its lowest element is the first of its storage.
    layout: Layout


class WeightInputs(NamedTuple):
    set_name: str
    version: str
    names: list[str]


class LeftOut(NamedTuple):
    """A call's operands, with None for those that it gives. A request finds them only once."""

    operands: list[Any]
    starts: dict[int, int]
    # Those of the session's tensors among them. A step that stores under one outdates this.
    ids: set[str]
    # The `id` of each of those tensors' storages.
    storages: set[int]


class Variant:
    """A graph's plan for some facts about its inputs. It is None until a call is about to run."""

    __slots__ = ("__weakref__", "facts", "key", "plan")

    def __init__(self, key: tuple[Any, ...], facts: InputFacts) -> None:
        self.key, self.facts = key, facts
        self.plan: CachedPlan | None = None


@dataclass(eq=False)
class StoredGraph:
    """The graph's inputs are the declared ones, then the weights, and then the constants."""

    graph: Graph
    backend: Backend
    inputs: Mapping[str, DeclaredInput]
    # Weights go by name, so that the graph does not keep a deleted set's file.
    weights: Sequence[WeightInputs]
    constants: Sequence[View[Weight]]
    # The positions of the inputs that it writes to.
    written: Sequence[int]
    # As for an op, with the sums of its steps' work and cost.
    meta: CallMeta
    # The host memory that it takes, without its plans.
    bytes: int
    # A variant lives for as long as a waiting call or a cache entry holds it.
    variants: weakref.WeakValueDictionary[tuple[Any, ...], Variant] = field(
        default_factory=weakref.WeakValueDictionary
    )
    _entries: dict[tuple[Any, ...], Entry[Variant]] = field(default_factory=dict)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.inputs)}

    def plan(self, variant: Variant, reservation: Reservation) -> CachedPlan:
        if variant.plan is None:
            with collection_paused():
                plan = plan_graph(self.graph, self.backend.target, variant.facts)
                variant.plan = CachedPlan(self.backend, plan)
        if not ((entry := self._entries.get(variant.key)) and entry.get()):
            if len(self._entries) >= _MOST_PLANS:
                del self._entries[min(self._entries, key=lambda key: self._entries[key].used_at)]
            size = _BYTES_PER_LAUNCH * (1 + len(variant.plan.plan.launches))
            if entry := reservation.cache(variant, size, HOST, evicts=True):
                self._entries[variant.key] = entry
        return variant.plan


@dataclass(slots=True, eq=False, kw_only=True)
class GraphCall(Node):
    """A node with an operand for each of the graph's inputs. Its results are all new."""

    graph: StoredGraph
    variant: Variant
    # For each operand that does not start with its storage, the element at which its slot does.
    starts: Mapping[int, int]
    written: Sequence[Resident]


def changed_views(node: Node) -> Sequence[Resident]:
    """What the node makes or writes."""
    return (*node.results, *node.written) if type(node) is GraphCall else node.results
