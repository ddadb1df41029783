"""A plan with its executable, and keeping an op's for as long as its call's metadata is cached."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor.spec.declare.meta import CallMeta
from teletensor.spec.dtypes import DType
from teletensor.spec.graph import Node
from teletensor.spec.precision import HIGHEST

from ..backends.builder import Target
from ..backends.launches import Packing, Plan
from ..backends.protocol import Backend, Compilation, Executable
from .lower import overlapping_operands
from .plan import plan_node

_MOST_SHARED = 1024


class CachedPacking(NamedTuple):
    """A `Packing` in the form that each run looks at."""

    # It names the device too, since a weight has packings on several.
    key: str
    # Their slots.
    sources: Sequence[int]
    dtype: DType
    size: int
    bytes: int
    plan: "CachedPlan"
    is_optional: bool


class CachedPlan:
    """A plan, which knows its memory at once, and is linked when it first runs."""

    __slots__ = ("backend", "executable", "folded_bytes", "packings", "plan", "working_bytes")

    def __init__(self, backend: Backend, plan: Plan) -> None:
        self.backend, self.plan, self.working_bytes = backend, plan, plan.arena_bytes
        self.executable: Executable | None = None
        self.packings: Sequence[CachedPacking] = ()
        # The bytes of the packings that it cannot run without.
        self.folded_bytes = 0
        if plan.packings:
            plans = {each.key: CachedPlan(backend, each.plan) for each in plan.packings}
            self.packings = [_cached(each, plans[each.key]) for each in plan.packings]
            # A packing that there is no room to keep is made for each run.
            needed = [each for each in plan.packings if not each.is_optional]
            arenas = [plan.arena_bytes, *(each.plan.arena_bytes for each in needed)]
            self.folded_bytes = sum(each.bytes for each in needed)
            self.working_bytes = max(arenas) + self.folded_bytes

    def uncompiled(self) -> list[Compilation]:
        plans = dict.fromkeys([self, *(each.plan for each in self.packings)])
        return [each for cached in plans for each in self.backend.uncompiled(cached.plan)]

    def link(self) -> Executable:
        self.executable = self.backend.link(self.plan)
        return self.executable


def _cached(packing: Packing, plan: CachedPlan) -> CachedPacking:
    key, sources = f"{plan.backend.device} {packing.key}", [each.slot for each in packing.sources]
    value = packing.dtype, packing.size, packing.bytes
    return CachedPacking(key, sources, *value, plan, packing.is_optional)


def with_plan(meta: CallMeta, plan: CachedPlan) -> CallMeta:
    """For a node that has been planned already: `PlanCache.plan` finds this plan at `HIGHEST`."""
    meta.plans[plan.backend.target, ()] = plan
    return meta


class PlanCache:
    """Any thread may use it. Two that miss at once each plan the node, and alike."""

    def __init__(self) -> None:
        # Calls that differ only in their `numbers`, such as a learning rate, share one of these.
        self._shared: dict[tuple[Any, ...], CachedPlan] = {}

    def plan(self, node: Node, backend: Backend, precision: str = HIGHEST) -> CachedPlan:
        target = backend.target.at(precision)
        # The metadata stands for the op, its scalars, and its operands' dtypes and layouts.
        where = target, overlapping_operands(node) if node.op.in_place else ()
        found: CachedPlan | None = node.meta.plans.get(where)
        if found is None:
            found = node.meta.plans[where] = self._shared_or_new(node, backend, target, where)
        return found

    def _shared_or_new(
        self, node: Node, backend: Backend, target: Target, where: tuple[Any, ...]
    ) -> CachedPlan:
        result = node.meta.result
        if result.numbers is None:
            return CachedPlan(backend, plan_node(node, target))
        operands = [each and (each.dtype, each.layout) for each in node.operands]
        key = where, node.op, result.params, result.dtype, result.shape, *operands
        found = self._shared.get(key)
        if found is None:
            if len(self._shared) >= _MOST_SHARED:
                self._shared.clear()
            found = self._shared[key] = CachedPlan(backend, plan_node(node, target))
        return found
