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

from ...backends.builder import Target
from ...backends.launches import Plan
from ...backends.protocol import Backend
from ...planner.cache import CachedPlan
from ...planner.passes.inputs import InputAssumptions
from ...planner.plan import plan_graph
from ..garbage import collection_paused
from ..memory.cache import Entry
from ..memory.quotas import HOST
from ..memory.reservation import Reservation
from ..memory.storage import Resident, Weight

# Measured with tracemalloc, and rounded up.
_BYTES_PER_LAUNCH = 2048
# A graph has a plan for each way in which its calls' inputs overlap or are aligned, at each
# precision that the device tells apart.
_MOST_PLANS = 16


class DeclaredInput(NamedTuple):
    dtype: DType
    # Its lowest element is the first of its storage.
    layout: Layout


class WeightInputs(NamedTuple):
    set_name: str
    version: str
    names: list[str]


class CapturedInputs(NamedTuple):
    """A call's operands, with None for those that it gives. A request finds them only once."""

    operands: list[Any]
    starts: dict[int, int]
    # The ids of the session's tensors among them. A step that stores under one outdates this.
    ids: set[str]
    # The `id` of each of those tensors' storages.
    storages: set[int]


class Specialization:
    """A graph's plans under some assumptions about its inputs, made as a call is about to run."""

    __slots__ = ("__weakref__", "assumptions", "key", "plans", "target")

    def __init__(self, key: tuple[Any, ...], target: Target, assumptions: InputAssumptions) -> None:
        self.key, self.target, self.assumptions = key, target, assumptions
        # By whether the plan folds constants and joins weights.
        self.plans: dict[bool, CachedPlan] = {}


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
    # The inputs that are the seeds of its unseeded steps. Each call draws them afresh.
    fresh_seeds: Sequence[str] = ()
    # A specialization lives for as long as a waiting call or a cache entry holds it.
    specializations: weakref.WeakValueDictionary[tuple[Any, ...], Specialization] = field(
        default_factory=weakref.WeakValueDictionary
    )
    _entries: dict[tuple[Any, ...], Entry[Specialization]] = field(default_factory=dict)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.inputs)}

    def new_plan(self, specialization: Specialization, *, folds: bool) -> Plan:
        """Without `folds` it folds no constants and joins no weights, and so needs less memory."""
        assumptions = specialization.assumptions
        if not folds:
            assumptions = assumptions._replace(constant=frozenset(), captured=frozenset())
        with collection_paused():
            return plan_graph(self.graph, specialization.target, assumptions)

    def plan(
        self, specialization: Specialization, reservation: Reservation, *, folds: bool
    ) -> CachedPlan:
        key, plans = specialization.key, specialization.plans
        if is_new := folds not in plans:
            plans[folds] = CachedPlan(self.backend, self.new_plan(specialization, folds=folds))
        if is_new or not ((entry := self._entries.get(key)) and entry.get()):
            if len(self._entries) >= _MOST_PLANS:
                del self._entries[min(self._entries, key=lambda key: self._entries[key].used_at)]
            size = _BYTES_PER_LAUNCH * sum(1 + len(each.plan.launches) for each in plans.values())
            if entry := reservation.cache(specialization, size, HOST, evicts=True):
                self._entries[key] = entry
        return plans[folds]


@dataclass(slots=True, eq=False, kw_only=True)
class GraphCall(Node):
    """A node with an operand for each of the graph's inputs. Its results are all new."""

    graph: StoredGraph
    specialization: Specialization
    # For each operand that does not start with its storage, the element at which its slot does.
    starts: Mapping[int, int]
    written: Sequence[Resident]


def changed_views(node: Node) -> Sequence[Resident]:
    """What the node makes or writes."""
    return (*node.results, *node.written) if type(node) is GraphCall else node.results
