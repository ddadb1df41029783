"""Timing each launch of a graph's plan, with no effect on the session."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import View
from teletensor.spec.ops.copy import copy

from ...planner.cache import CachedPlan
from ..engine import Engine
from ..job import Job
from ..memory.storage import Storage, flat
from ..references import References
from ..stores.graphs import GraphCall, StoredGraph
from ..stores.sessions import Session
from ..timing import ROUNDS, TimedPlan, report
from .call import check_call


class ExplainJob(Job):
    """Calls the graph a few times, each time on new copies of the tensors that it writes to."""

    def __init__(
        self,
        engine: Engine,
        session: Session,
        stored: StoredGraph,
        references: References,
        request: Mapping[str, Any],
    ) -> None:
        call = check_call(stored, references, request, engine.precision(request.get("precision")))
        self._plans: dict[bool, CachedPlan] = {}
        nodes = [node for _ in range(ROUNDS) for node in self._round(engine, call)]
        engine.limits.check("max_batch_work", sum(e.meta.cost for e in nodes), "the explanation")
        super().__init__(Graph((), nodes, ()), session)
        self.unplanned_steps = self._steps = len(stored.graph.nodes)

    def _round(self, engine: Engine, call: GraphCall) -> list[Node]:
        copies = {each.storage: engine.check(copy, {"input": flat(each)}) for each in call.written}

        def copied(view: Any) -> View[Any]:
            made = copies.get(view.storage) if type(view.storage) is Storage else None
            return View(view.dtype, view.layout, made.results[0].storage) if made else view

        backend = call.graph.backend
        results = [View(e.dtype, e.layout, Storage(backend, e.storage.size)) for e in call.results]
        again = dataclasses.replace(
            call,
            operands=[*map(copied, call.operands)],
            results=results,
            written=[*map(copied, call.written)],
        )
        return [*copies.values(), again]

    def plan_call(self, call: GraphCall, *, folds: bool = True) -> CachedPlan:
        if folds not in self._plans:
            plan = call.graph.new_plan(call.specialization, folds=folds)
            self._plans[folds] = self._timed = TimedPlan(call.graph.backend, plan)
        return self._plans[folds]

    def changes_session(self) -> bool:
        return False

    def report(self) -> dict[str, Any]:
        return {"steps": self._steps, **report([self._timed])}
