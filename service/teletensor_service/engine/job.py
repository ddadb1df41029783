"""A job: one request's graph on its way through the engine, and the names that it changes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence, Set
from typing import Any

from teletensor.spec.errors import Error
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView
from teletensor.spec.precision import HIGHEST

from ..backends.protocol import Backend, Compilation, Deadline
from ..planner.cache import CachedPlan
from .execution import read_back, run_node
from .failures import Failure
from .memory.quotas import HOST
from .memory.reservation import Reservation
from .memory.storage import Operand, Resident, Storage, stored_operands
from .scheduling.context import RequestContext, exception_for
from .scheduling.flow import SMALL_WORK, Work, scheduled_work
from .scheduling.usage import OpTimer, Usage
from .stores.graphs import GraphCall, changed_views
from .stores.sessions import CANCELLED, Session, session_gone
from .unconfirmed import UnconfirmedSteps

# An output is None if it is spoiled, which only a batch's can be.
Outputs = Sequence[HostView | None]
# What a step costs before its kernel starts, in the kernels' inner-loop steps.
_WORK_PER_STEP = 1024
# Work that is queued on a GPU can be neither paused nor cancelled, and queueing takes no time. So a
# job waits for the GPU after so many multiply-adds: about 5 ms in float32 on an H100.
_MOST_QUEUED_WORK = 2**37
_NOTHING: Any = {}
# For jobs that belong to no request.
_UNREPORTED = Usage()


class Job:
    """It succeeds or fails as a whole: the first failure raises, and names change only after.

    The graph's outputs are row-major. The request holds the lock of `session` while the job lives.
    """

    # The word for this kind of job in an error message.
    noun = "request"
    # The steps of the graphs that it calls and that have no plan yet.
    unplanned_steps = 0
    # The device whose worker it needs. Any but the host may make even a tiny job wait long.
    device = HOST
    is_on_host = True
    # It is None until the first node starts.
    _timer: OpTimer | None = None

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
            work = node.meta.work
            self.work += (work if work <= SMALL_WORK else scheduled_work(node)) + _WORK_PER_STEP
            if not (plan.backend.is_host and _home(node).is_host):
                self._use(_home(node) if plan.backend.is_host else plan.backend)
        for output in self.outputs:
            if type(output.storage) is Storage and not output.storage.backend.is_host:
                self._use(output.storage.backend)
            self.work += output.layout.numel()

    def _use(self, gpu: Backend) -> None:
        if self.is_on_host:
            self.is_on_host, self.device = False, gpu.device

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

    def running_op(self) -> str | None:
        """Any thread may ask."""
        try:
            return None if self._timer is None else self.nodes[0].op.name
        except IndexError:
            return None

    def compute(self, deadline: Deadline, context: RequestContext | None = None) -> Iterator[Work]:
        """Run the nodes. Once the deadline has passed it pauses, and yields the next work."""
        yield from self._run_nodes(deadline, context, None)
        if self.session is not None:
            for id, view in self.stores.items():
                self.session.store(id, view)

    def read_outputs(self) -> Outputs:
        return [read_back(each, is_shared=self.session is not None) for each in self.outputs]

    def _run_nodes(
        self,
        deadline: Deadline,
        context: RequestContext | None,
        failures: dict[int, Failure] | None,
    ) -> Iterator[Work]:
        """With `failures` to fill in, a node that fails spoils what it writes, and the rest go on.

        The devices are waited for once, at the end, unless a node fails, the job pauses, or much
        work has been queued.
        """
        unconfirmed = UnconfirmedSteps(failures)
        count, why_stop = len(self.nodes), self._why_stop(context)
        if count and why_stop is None:
            timer = self._timer = OpTimer(context.executor.usage if context else _UNREPORTED)
            launching = self._launch_nodes(deadline, unconfirmed, timer, context is not None)
            for next_work in launching:
                timer.pause()
                # With no work to wait for, a job is due at once, so only overdue jobs overtake it.
                yield Work(next_work or 0, self.device)
                timer.resume()
                if (why_stop := self._why_stop(context)) is not None:
                    launching.close()
            unconfirmed.settle()
            timer.pause()
            if context is not None and context.model is not None:
                context.model_seconds += timer.seconds
        if why_stop is not None:
            self._stop(why_stop, count - len(self.nodes), failures)
        if unconfirmed.lost is not None:
            raise unconfirmed.lost.error()
        if failures is None and unconfirmed.failures:
            raise next(iter(unconfirmed.failures.values())).error()

    def _launch_nodes(
        self, deadline: Deadline, unconfirmed: UnconfirmedSteps, timer: OpTimer, has_workers: bool
    ) -> Generator[int | None, None, None]:
        """A pause yields the next node's work, or None in the middle of a node."""
        nodes, plans, uses_gpus = self.nodes, self.plans, not self.is_on_host
        queued_work = 0
        for number in range(len(nodes)):
            node, plan = nodes[0], plans[0]
            if queued_work > _MOST_QUEUED_WORK:
                unconfirmed.settle()
                queued_work = 0
            backend = plan.backend
            is_elsewhere = uses_gpus and backend.device != self.device
            moves = is_elsewhere and has_workers and self._move_for(node, backend)
            if moves or (number and deadline.has_passed()):
                unconfirmed.settle()
                queued_work = 0
                yield node.meta.work
            timer.start(node.op.name)
            if uses_gpus:
                unconfirmed.busy.add(_home(node))
                if not backend.is_host:
                    queued_work += (work := node.meta.work)
                    timer.note_queued(work)
            try:
                errors = yield from run_node(node, plan, deadline, self._reservation)
            except Exception as cause:
                if not unconfirmed.goes_on:
                    raise
                unconfirmed.fail(number, node, Failure.of(cause))
            else:
                if errors or unconfirmed:
                    unconfirmed.note(number, node, errors)
            nodes.popleft()
            plans.popleft()

    def _move_for(self, node: Node, backend: Backend) -> bool:
        """Whether a node on another device needs that one's worker. If so, `device` names it."""
        if backend.is_host and node.meta.work <= SMALL_WORK:
            return False
        self.device = backend.device
        return True

    def _why_stop(self, context: RequestContext | None) -> Failure | None:
        if context is not None:
            return context.why_stop()
        if self.session is not None and self.session.is_closed:
            return Failure.of(session_gone(self.session.id))
        return None

    def _stop(self, why: Failure, done: int, failures: dict[int, Failure] | None) -> None:
        """A cancellation spoils what the remaining nodes write: the first may be half done."""
        is_cancelled = why.code == CANCELLED.code
        if is_cancelled and (self._timer is not None or failures is not None):
            for node in self.nodes:
                for view in changed_views(node):
                    view.storage.spoil(why)
        if not is_cancelled or failures is None:
            raise exception_for(why)
        failures.update(dict.fromkeys(range(done, done + len(self.nodes)), why))
        self.nodes.clear()


def _home(node: Node) -> Backend:
    """The device that gets its results."""
    return node.graph.backend if type(node) is GraphCall else node.results[0].storage.backend
