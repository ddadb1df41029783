"""Timing each launch of a model's call."""

from collections.abc import Callable
from typing import Any

from teletensor.spec.graph import Node

from ...planner.cache import CachedPlan
from ..job import Job
from ..memory.reservation import Reservation
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow
from ..stores.sessions import Session
from ..timing import ROUNDS, TimedPlan, report
from .call import ModelCall
from .segment import SEGMENT


def profile(
    call: ModelCall, context: RequestContext, session: Session | None
) -> Flow[dict[str, Any]]:
    """It repeats the call, which draws the same random numbers each time."""
    timed: dict[CachedPlan, TimedPlan] = {}
    latest_round: list[TimedPlan] = []

    class TimedJob(Job):
        def plan(
            self,
            plan_node: Callable[[Node, str], CachedPlan],
            reservation: Reservation | None = None,
        ) -> None:
            def timed_plan(node: Node, precision: str) -> CachedPlan:
                plan = plan_node(node, precision)
                if node.op is not SEGMENT:
                    return plan
                latest_round.append(timed.setdefault(plan, TimedPlan(plan.backend, plan.plan)))
                return latest_round[-1]

            # A profile leaves the session as it was.
            self.stores = {}
            super().plan(timed_plan, reservation)

    # Each round must run the same plans.
    call.may_run_whole = False
    reserved = context.reservation.snapshot()
    for _ in range(ROUNDS):
        latest_round.clear()
        yield from call.run_alone(context, session, TimedJob)
        context.reservation.release(reserved)
    return report(latest_round)
