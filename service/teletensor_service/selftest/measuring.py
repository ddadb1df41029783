"""Timing calls, and printing rows of times."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np

from teletensor.spec.dtypes import Array

from ..backends.cuda import CudaBackend
from .runner import Runner

ROUNDS = 7
TURN_SECONDS = 0.05
# This is long enough for the threads of the library that ran before to stop spinning.
_PAUSE_SECONDS = 0.05
# The host can queue this many calls while the GPU is kept busy.
_MOST_QUEUED_CALLS = 20


class TimedCall(NamedTuple):
    start: Callable[[], object]
    wait: Callable[[], object]
    # This sets the global flags that the call runs under, and is not timed.
    set_up: Callable[[], object] = lambda: None

    def seconds(self, calls: int) -> float:
        """The mean time of some calls in a row. A GPU works on each while the next are queued."""
        self.set_up()
        began = time.perf_counter()
        for _ in range(calls):
            self.start()
        self.wait()
        return (time.perf_counter() - began) / calls


def median_microseconds(runner: Runner, timed_calls: list[TimedCall]) -> list[float]:
    """Each call's time. They take turns, so that a change in the machine's load affects all."""
    # A first call may compile, or try algorithms out.
    calls = [1 + int(TURN_SECONDS / min(each.seconds(1), each.seconds(3))) for each in timed_calls]
    times: list[list[float]] = [[] for _ in timed_calls]
    for _ in range(ROUNDS):
        for each, count, taken in zip(timed_calls, calls, times, strict=True):
            if runner.backend.is_host:
                time.sleep(_PAUSE_SECONDS)
            each.seconds(1)
            taken.append(each.seconds(count) * 1e6)
    return [statistics.median(each) for each in times]


def gpu_microseconds(runner: Runner, timed: TimedCall) -> float:
    """The median time of the GPU alone, without the host's, where the device can tell it."""
    if not isinstance(runner.backend, CudaBackend):
        return median_microseconds(runner, [timed])[0]
    calls = min(1 + int(TURN_SECONDS / ROUNDS / timed.seconds(1)), _MOST_QUEUED_CALLS)

    def queue() -> None:
        for _ in range(calls):
            timed.start()

    times = [runner.backend.device_seconds(queue) for _ in range(ROUNDS)]
    timed.wait()
    return statistics.median(times) / calls * 1e6


def print_row(name: str, *cells: str | float | None) -> None:
    texts = ("-" if c is None else f"{c:.2f}" if isinstance(c, float) else c for c in cells)
    click.echo(f"{name:<16}" + "".join(f"{text:>12}" for text in texts))


def normal(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
