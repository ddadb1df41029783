"""A job: one request's graph on its way through the engine, and the names that it changes."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any

from teletensor.spec.errors import Error
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView
from teletensor.spec.precision import HIGHEST

from ..backends.protocol import Backend, Compilation, Deadline
from ..planner.cache import CachedPlan
from .execution import read_back, run_node
from .failures import Failure
from .memory.quotas import Reservation
from .memory.storage import Operand, Resident, Storage, stored_operands
from .stores.graphs import GraphCall
from .stores.sessions import Session, session_gone
from .unconfirmed import UnconfirmedSteps

# An output is None if it is spoiled, which only a batch's can be.
Outputs = Sequence[HostView | None]
# What a step costs before its kernel starts, in the kernels' inner-loop steps.
_WORK_PER_STEP = 1024
_NOTHING: Any = {}


class Job:
    """It succeeds or fails as a whole: the first failure raises, and names change only after.

    The graph's outputs are row-major. The request holds the lock of `session` while the job lives.
    """

    # The word for this kind of job in an error message.
    noun = "request"
    # The steps of the graphs that it calls and that have no plan yet.
    unplanned_steps = 0

    def __init__(
        self,
        graph: Graph,
        session: Session | None = None,
        stores: Mapping[str, Resident] = _NOTHING,
        precision: str = HIGHEST,
    ) -> None:
        # Each node is dropped once it has run, so a storage goes with the last node that uses it.
        self.nodes: deque[Node] = deque(graph.nodes)
        self.plans: deque[CachedPlan] = deque()
        self.outputs: Sequence[Operand] = graph.outputs
        self.session, self.stores = session, stores
        # That of its ops. A graph's call and a model's segment each come with their own.
        self.precision = precision
        self.frees: Set[str] = _NOTHING.keys()
        # It is false if the job may wait behind a device's queue, however small it is.
        self.is_on_host = True
        self.work = 0

    def plan(
        self, plan_node: Callable[[Node, str], CachedPlan], reservation: Reservation | None = None
    ) -> None:
        """With no reservation, nothing is cached for an owner."""
        self._reservation = reservation
        for node in self.nodes:
            try:
                plan = (
                    self.plan_call(node)
                    if type(node) is GraphCall
                    else plan_node(node, self.precision)
                )
            except Error as error:
                error.prefix(node.op.name)
                error._fields = self.origin(len(self.plans))
                raise
            self.plans.append(plan)
            self.work += node.meta.work + _WORK_PER_STEP
            if not (plan.backend.is_host and _home(node).is_host):
                self.is_on_host = False
        for output in self.outputs:
            if type(output.storage) is Storage and not output.storage.backend.is_host:
                self.is_on_host = False
            self.work += output.layout.numel()

    def plan_call(self, call: GraphCall, *, folds: bool = True) -> CachedPlan:
        assert self._reservation is not None
        return call.graph.plan(call.specialization, self._reservation, folds=folds)

    def uncompiled(self) -> list[Compilation]:
        unlinked = {plan: None for plan in self.plans if plan.executable is None}
        return [*dict.fromkeys(each for plan in unlinked for each in plan.uncompiled())]

    def origin(self, node: int) -> dict[str, int]:
        """The fields of an error that say which part of the request this node comes from."""
        return {}

    def output_origin(self, output: int) -> dict[str, int]:
        return {}

    def dropped(self) -> list[Resident]:
        """The session's tensors that lose their names before the nodes run."""
        return []

    def keeps_errors(self) -> bool:
        """Whether the session will keep its steps' errors, for a client that sends it again."""
        return False

    def changes_session(self) -> bool:
        in_place = (node for node in self.nodes if node.op.in_place)
        writes = (node.results[0].storage in stored_operands(node) for node in in_place)
        calls = (node.written for node in self.nodes if type(node) is GraphCall)
        return bool(self.stores or self.frees) or any(writes) or any(calls)

    def compute(self, deadline: Deadline) -> Iterator[int]:
        """Run the nodes. Once the deadline has passed it pauses, and yields the next work."""
        yield from self._run_nodes(deadline, None)
        if self.session is not None:
            for id, view in self.stores.items():
                self.session.store(id, view)

    def read_outputs(self) -> Outputs:
        return [read_back(each, is_shared=self.session is not None) for each in self.outputs]

    def _run_nodes(self, deadline: Deadline, failures: dict[int, Failure] | None) -> Iterator[int]:
        """With `failures` to fill in, a node that fails spoils what it writes, and the rest go on.

        The devices are waited for once, at the end, unless a node fails or the job pauses.
        """
        unconfirmed = UnconfirmedSteps({} if failures is None else failures)
        for next_work in self._launch_nodes(deadline, unconfirmed, goes_on=failures is not None):
            # With no work to wait for, a job is due at once, so only overdue jobs overtake it.
            yield next_work or 0
            self._check_session()
        if unconfirmed.lost is not None:
            raise unconfirmed.lost.error()
        if failures is None and unconfirmed.failures:
            raise next(iter(unconfirmed.failures.values())).error()

    def _launch_nodes(
        self, deadline: Deadline, unconfirmed: UnconfirmedSteps, *, goes_on: bool
    ) -> Iterator[int | None]:
        """A pause yields the next node's work, or None in the middle of a node."""
        busy: set[Backend] = set()
        for number in range(len(self.nodes)):
            if number and deadline.has_passed():
                unconfirmed.settle(busy)
                yield self.nodes[0].meta.work
            self._check_session()
            node = self.nodes.popleft()
            busy.add(_home(node))
            try:
                errors = yield from run_node(
                    node, self.plans.popleft(), deadline, self._reservation
                )
            except Exception as cause:
                if not goes_on:
                    raise
                unconfirmed.fail(number, node, Failure.of(cause), busy)
            else:
                if errors or unconfirmed:
                    unconfirmed.note(number, node, errors)
        self._check_session()
        unconfirmed.settle(busy)

    def _check_session(self) -> None:
        if self.session is not None and self.session.is_closed:
            raise session_gone(self.session.id)


def _home(node: Node) -> Backend:
    """The device that gets its results."""
    return node.graph.backend if type(node) is GraphCall else node.results[0].storage.backend
