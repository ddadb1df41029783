"""Contenders take turns, and every result is checked while the clock is stopped."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import Array

from .workloads import AsyncCall, AsyncContender, Call, Case, Contender, Workload

# Long enough for the threads of the contender before to stop spinning.
_PAUSE_SECONDS = 0.1
_WARM_SECONDS = 0.02
_TURN_SECONDS = 0.15
_LEAST_CALLS = 3


class Entry(NamedTuple):
    contender: Contender
    workload: Workload


class AsyncEntry(NamedTuple):
    contender: AsyncContender
    workload: Workload


class Timing(NamedTuple):
    """In milliseconds: the median of the turns' medians, and the 99th percentile of all calls."""

    median: float
    p99: float


def turns(names: Iterable[str], rounds: int) -> Iterator[str]:
    """Each round has an order of its own, so that nobody always follows the same contender."""
    names, random = list(names), np.random.default_rng(0)
    for _ in range(rounds):
        for index in random.permutation(len(names)):
            time.sleep(_PAUSE_SECONDS)
            yield names[index]


def race(entries: Mapping[str, Entry | AsyncEntry], rounds: int) -> dict[str, Timing]:
    times: dict[str, list[list[float]]] = {name: [] for name in entries}
    for name in turns(entries, rounds):
        entry = entries[name]
        if isinstance(entry, AsyncEntry):
            times[name].append(asyncio.run(_async_turn(name, entry)))
        else:
            times[name].append(_turn(name, entry))
    return {
        name: Timing(
            statistics.median(map(statistics.median, each)) * 1e3,
            float(np.percentile(np.concatenate(each), 99)) * 1e3,
        )
        for name, each in times.items()
    }


def _turn(name: str, entry: Entry) -> list[float]:
    cases = itertools.cycle(entry.workload.cases)
    with entry.contender(entry.workload.op) as call:
        _time(name, call, cases, 1, _WARM_SECONDS)
        return _time(name, call, cases, _LEAST_CALLS, _TURN_SECONDS)


async def _async_turn(name: str, entry: AsyncEntry) -> list[float]:
    """The clock runs inside the loop, as for a program that is async throughout."""
    cases = itertools.cycle(entry.workload.cases)
    async with entry.contender(entry.workload.op) as call:
        await _time_awaited(name, call, cases, _WARM_SECONDS)
        return await _time_awaited(name, call, cases, _TURN_SECONDS)


async def _time_awaited(
    name: str, call: AsyncCall, cases: Iterator[Case], seconds: float
) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < _LEAST_CALLS or time.perf_counter() < end:
        case = next(cases)
        start = time.perf_counter()
        result = await call(case.input)
        times.append(time.perf_counter() - start)
        _check(name, case, result)
    return times


def _check(name: str, case: Case, result: Array) -> None:
    if not case.accepts(result):
        raise RuntimeError(f"{name} gave a wrong result")


def _time(name: str, call: Call, cases: Iterator[Case], calls: int, seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < calls or time.perf_counter() < end:
        case = next(cases)
        start = time.perf_counter()
        result = call(case.input)
        times.append(time.perf_counter() - start)
        _check(name, case, result)
        # Otherwise every other call would need memory for a second result.
        del result
    return times
