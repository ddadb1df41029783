"""The periodic tasks of a running server. None of them ever ends."""

import asyncio
import contextlib
import time
from typing import Any

from teletensor.spec.errors import Error

from ...engine.stores.session_registry import Sessions
from ..service import Service

_SHORTEST_SWEEP_SECONDS, _LONGEST_SWEEP_SECONDS = 0.02, 5
_LONGEST_IDLE_SECONDS = 15
_STALL_CHECK_SECONDS = 0.25


async def end_leases(sessions: Sessions) -> None:
    while True:
        sessions.close_expired()
        usual = min(sessions.lease_seconds / 4, _LONGEST_SWEEP_SECONDS)
        await asyncio.sleep(min(usual, max(sessions.seconds_to_stop(), _SHORTEST_SWEEP_SECONDS)))


async def tidy_up(service: Service) -> None:
    while True:
        await asyncio.sleep(min(service.sessions.lease_seconds / 4, _LONGEST_SWEEP_SECONDS))
        for store in service.stores:
            with contextlib.suppress(OSError):
                await service.executor.run_blocking(store.tidy_up)


async def give_memory_back(service: Service) -> None:
    """After a session has ended, or the worker has fallen idle."""
    sessions, executor = service.sessions, service.executor
    closed = jobs = jobs_when_given = 0
    while True:
        await asyncio.sleep(min(sessions.lease_seconds / 4, _LONGEST_IDLE_SECONDS))
        has_fallen_idle = jobs_when_given != jobs == executor.job_count
        if has_fallen_idle or closed != sessions.closed_count:
            closed = sessions.closed_count
            with contextlib.suppress(Error):
                await executor.run_blocking(service.engine.devices.give_memory_back)
            jobs_when_given = executor.job_count
        jobs = executor.job_count


async def end_stalled(connections: set[Any]) -> None:
    while True:
        await asyncio.sleep(_STALL_CHECK_SECONDS)
        now = time.monotonic()
        for connection in list(connections):
            connection.end_if_stalled(now)
