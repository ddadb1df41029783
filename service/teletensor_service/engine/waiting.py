"""Waiting for memory that other requests hold. `memory/admission.py` decides the order."""

import asyncio
import functools
import time
from collections.abc import Callable

from .job import Job
from .scheduling.context import RequestContext
from .scheduling.flow import Flow

# A client that sends or reads slowly may hold memory for much longer.
_LONGEST_WAIT_SECONDS = 30.0
# How often a waiting request looks whether it should stop, or is in a deadlock.
_POLL_SECONDS = 0.05


async def wait_for_memory(context: RequestContext) -> None:
    """Until the reservation has all that it has asked for. It raises if that is refused."""
    await _stand_in_line(context, context.drop_if_abandoned)
    context.reservation.check_granted()


def memory_granted(context: RequestContext) -> Flow[None]:
    """`wait_for_memory`, for a flow."""
    if context.reservation.wanted:
        yield functools.partial(wait_for_memory, context)


def memory_granted_or_stopped(job: Job, context: RequestContext) -> Flow[None]:
    """A job that has been stopped allocates nothing, but must still run to spoil its results."""
    yield functools.partial(_stand_in_line, context, context.why_stop)
    if context.why_stop() is None:
        context.reservation.check_granted()
    elif context.reservation.wanted:
        context.reservation.wanted = {}
        for node in job.nodes:
            for result in () if node.op.in_place else node.results:
                result.storage.is_counted = False


async def _stand_in_line(context: RequestContext, should_stop: Callable[[], object]) -> None:
    loop, deadline = asyncio.get_running_loop(), time.monotonic() + _LONGEST_WAIT_SECONDS
    woken = loop.create_future()
    wake = functools.partial(loop.call_soon_threadsafe, woken.set_result, None)
    with context.reservation.waiting(wake, blocks_others=context.blocks_others()) as is_deadlocked:
        while not (woken.done() or should_stop() or is_deadlocked() or time.monotonic() > deadline):
            await asyncio.wait([woken], timeout=_POLL_SECONDS)
