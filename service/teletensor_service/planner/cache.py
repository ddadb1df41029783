"""Keeping each plan, and its executable, for as long as the call's metadata is cached."""

from typing import Any

from teletensor.spec.graph import Node

from ..backends.launches import Plan
from ..backends.protocol import Backend, Executable
from .lower import lower, overlapping_operands

_MOST_SHARED = 1024


class CachedPlan:
    """A plan, which knows its memory at once, and is linked when it first runs."""

    __slots__ = ("arena_bytes", "backend", "executable", "plan")

    def __init__(self, backend: Backend, plan: Plan) -> None:
        self.backend, self.plan, self.arena_bytes = backend, plan, plan.arena_bytes
        self.executable: Executable | None = None

    def link(self) -> Executable:
        self.executable = self.backend.link(self.plan)
        return self.executable


class PlanCache:
    """Any thread may use it. Two that miss at once each lower the node, to the same plan."""

    def __init__(self) -> None:
        # Calls that differ only in their `numbers`, such as a learning rate, share one of these.
        self._shared: dict[tuple[Any, ...], CachedPlan] = {}

    def plan(self, node: Node, backend: Backend) -> CachedPlan:
        # The metadata stands for the op, its scalars, and its operands' dtypes and layouts.
        where = backend.target, overlapping_operands(node) if node.op.in_place else ()
        found: CachedPlan | None = node.meta.plans.get(where)
        if found is None:
            found = node.meta.plans[where] = self._shared_or_new(node, backend, where)
        return found

    def _shared_or_new(self, node: Node, backend: Backend, where: tuple[Any, ...]) -> CachedPlan:
        result = node.meta.result
        if result.numbers is None:
            return CachedPlan(backend, lower(node, backend.target))
        operands = [each and (each.dtype, each.layout) for each in node.operands]
        key = where, node.op, result.params, result.dtype, result.shape, *operands
        found = self._shared.get(key)
        if found is None:
            if len(self._shared) >= _MOST_SHARED:
                self._shared.clear()
            found = self._shared[key] = CachedPlan(backend, lower(node, backend.target))
        return found
