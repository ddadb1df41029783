"""Deciding where a request's work runs, with at most one hop to the worker in the usual case.

The work is a generator. It runs on the event loop while it is small, and on the worker from then
on. To wait for something, it yields a function that the event loop calls and awaits.
"""

from collections.abc import Awaitable, Callable, Generator
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from .context import RequestContext


class Work(NamedTuple):
    """Asks for the worker. A flow that has it already keeps it, unless others wait."""

    amount: float


Value = TypeVar("Value")
Need = Callable[[], Awaitable[Any]] | Work
# It is sent what it waited for.
Flow = Generator[Need, Any, Value]

# Work up to this takes about as long as the hop to the worker, so it stays on the event loop.
_SMALL_WORK = 2**16
# Up to this it is short too, but takes every core, so it stays only while the worker is idle.
_SHORT_WORK = 2**19


def needs_worker(context: RequestContext, work: float, is_on_host: bool = True) -> bool:
    if work <= _SMALL_WORK:
        return not is_on_host
    return not is_on_host or work > _SHORT_WORK or not context.executor.is_idle()


async def drive(context: RequestContext, flow: Flow[Value], work: float | None = None) -> Value:
    """Run a flow to its end. With `work`, it starts on the worker."""
    executor, times, awaited = context.executor, context.times, None
    while True:
        if work is None:
            need, value = _advance(context, flow, awaited, None)
        else:
            context.join_queue()
            need, value = await executor.run(
                _advance, context, flow, awaited, perf_counter(), owner=context.owner, work=work
            )
        if need is None:
            result: Value = value
            return result
        if isinstance(need, Work):
            work, awaited = need.amount, None
        else:
            context.join_queue()
            asked_at, queued = perf_counter(), times.queue_seconds
            awaited = await need()
            times.queue_seconds = queued + perf_counter() - asked_at


def _advance(
    context: RequestContext, flow: Flow[Any], awaited: object, queued_at: float | None
) -> tuple[Need | None, Any]:
    """What the flow needs next, or else its value. `queued_at` is None on the event loop."""
    executor, times, started_at = context.executor, context.times, perf_counter()
    times.queue_seconds += started_at - (queued_at or started_at)
    try:
        need = flow.send(awaited)
        while queued_at and type(need) is Work and not executor.has_waiting():
            executor.note_progress()
            need = next(flow)
        return need, None
    except StopIteration as end:
        return None, end.value
    finally:
        times.compute_seconds += perf_counter() - started_at
