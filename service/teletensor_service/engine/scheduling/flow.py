"""Deciding where a request's work runs, with at most one hop to a worker in the usual case.

The work is a generator. It runs on the event loop while it is small, and on workers from then on.
To wait for something, it yields a function that the event loop calls and awaits.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from teletensor.spec.dtypes import float32
from teletensor.spec.graph import Node

from ..memory.quotas import HOST
from .context import RequestContext


class Work(NamedTuple):
    """Asks for a device's worker. A flow that has it already keeps it until its turn is over."""

    amount: float
    device: str = HOST


Value = TypeVar("Value")
Need = Callable[[], Awaitable[Any]] | Work
# It is sent what it waited for.
Flow = Generator[Need, Any, Value]
# What a flow needs next, or else None and its value.
_Outcome = tuple[Need | None, Any]

# Work up to this takes about as long as the hop to the worker, so it stays on the event loop.
SMALL_WORK = 2**16
# Up to this it is short too, but takes every core, so it stays only while the worker is idle.
_SHORT_WORK = 2**19
# These ops do at least so many multiply-adds in the time of another op's inner-loop step.
_PRODUCTS, _PRODUCTS_PER_STEP = ("conv1d", "conv2d", "linear", "matmul"), 8


def scheduled_work(node: Node) -> int:
    """Small products then stay on the event loop, and save the hop to the worker."""
    is_product = node.op.name in _PRODUCTS and node.results[0].dtype == float32
    return node.meta.work // _PRODUCTS_PER_STEP if is_product else node.meta.work


def needs_worker(context: RequestContext, work: float, is_on_host: bool = True) -> bool:
    if work <= SMALL_WORK:
        return not is_on_host
    return not is_on_host or work > _SHORT_WORK or not context.executor.host.is_idle()


async def drive(context: RequestContext, flow: Flow[Value], work: float | None = None) -> Value:
    """Run a flow to its end. With `work`, it starts on the host's worker."""
    times, awaited = context.times, None
    on_worker = None if work is None else Work(work)
    try:
        while True:
            if on_worker is None:
                need, value = _advance(context, flow, awaited, perf_counter())
            else:
                context.begin_waiting()
                need, value, on_worker = await _Ticket(context, flow, awaited).start(on_worker)
            if need is None:
                result: Value = value
                return result
            if isinstance(need, Work):
                on_worker, awaited = need, None
            else:
                context.begin_waiting()
                asked_at, queued = perf_counter(), times.queue_seconds
                awaited = await need()
                times.queue_seconds = queued + perf_counter() - asked_at
    except Exception:
        # It is suspended if it could not wait, and must give up what it holds now.
        flow.close()
        raise


def _advance(
    context: RequestContext, flow: Flow[Any], awaited: object, started_at: float
) -> _Outcome:
    try:
        return flow.send(awaited), None
    except StopIteration as end:
        return None, end.value
    finally:
        context.book_seconds(perf_counter() - started_at)


class _Ticket:
    """Takes a flow from turn to turn, and from worker to worker, until it needs the event loop."""

    def __init__(self, context: RequestContext, flow: Flow[Any], awaited: object) -> None:
        self._context, self._flow, self._awaited = context, flow, awaited
        self.owner, self.deadline = context.owner, context.own_deadline()
        self._loop = asyncio.get_running_loop()

    def start(self, work: Work) -> "asyncio.Future[tuple[Need | None, Any, Work]]":
        """The outcome, and the latest work that the flow asked for."""
        self._future = future = self._loop.create_future()
        self._context.on_interrupt = self._interrupt
        self._queue_for(work)
        return future

    def take_turn(self) -> None:
        context, worker, started_at = self._context, self._worker, perf_counter()
        context.times.queue_seconds += started_at - self._queued_at
        error: Exception | None = None
        try:
            need, value = _advance(context, self._flow, self._awaited, started_at)
            while self._keeps_worker(need):
                need, value = _advance(context, self._flow, None, perf_counter())
        except Exception as cause:
            need, value, error = None, None, cause
        self._awaited = None
        worker.end_turn(self)
        if isinstance(need, Work):
            self._queue_for(need)
        else:
            self._loop.call_soon_threadsafe(self._resolve, (need, value, self._work), error)
        # An error's traceback holds this frame, and the cycle would keep tensors alive.
        del error

    def _keeps_worker(self, need: Need | None) -> bool:
        is_here = type(need) is Work and need.device == self._work.device
        return is_here and self._worker.may_go_on(self)

    def _queue_for(self, work: Work) -> None:
        context = self._context
        self._work, self._queued_at = work, perf_counter()
        self._worker = context.executor.worker(work.device)
        self.share = context.billed_session.shares[work.device]
        self._worker.add(self, work.amount)
        # An interruption may have come while it was in no queue.
        if context.is_interrupted:
            self._interrupt()

    def _interrupt(self) -> None:
        self._worker.interrupt(self)

    def _resolve(self, outcome: object, error: Exception | None) -> None:
        future, self._context.on_interrupt = self._future, None
        del self._future
        if future.cancelled():
            return
        if error is None:
            future.set_result(outcome)
        else:
            future.set_exception(error)
