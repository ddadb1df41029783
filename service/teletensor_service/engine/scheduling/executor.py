"""The threads that keep long work off the event loop.

Jobs run one at a time, since each uses every core. Owners take turns, and an owner's short jobs
overtake its long ones. A running job pauses at its deadline, which comes soon if others wait.
Compiling and the disk have threads of their own, so that no job waits behind them.
"""

import asyncio
import heapq
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ...backends.protocol import NEVER, Compilation, Deadline

Value = TypeVar("Value")

# How long a job keeps the worker while others wait, and how often it shows that it is alive.
_TURN_SECONDS = 0.02
_PROGRESS_SECONDS = 1.0
_DISK_THREADS = 32
_DISK_THREADS_PER_OWNER = 4
# A job lets shorter ones pass for about ten times as long as it will take itself, but not for ever.
_PATIENCE_SECONDS_PER_WORK = 1e-10
_LONGEST_PATIENCE_SECONDS = 30.0


class Executor:
    def __init__(self) -> None:
        # A heap for each owner that has jobs, in the order of their turns.
        self._waiting: dict[str, list[tuple[Any, ...]]] = {}
        self._lock = threading.Lock()
        # One for each job. A ThreadPoolExecutor's futures would double the cost of a hop.
        self._tickets: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._started_at: float | None = None
        self._served: str | None = None
        self._deadline = Deadline()
        self._worker = threading.Thread(target=self._work, name="teletensor-worker", daemon=True)
        self._worker.start()
        self.job_count = 0
        # The second takes the quick compilations, which must not wait behind the slow ones.
        self._compilers = [ThreadPoolExecutor(1, "teletensor-compiler") for _ in range(2)]
        self._disk = ThreadPoolExecutor(_DISK_THREADS, "teletensor-disk")
        self._disk_shares: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_DISK_THREADS_PER_OWNER)
        )

    def run(
        self, function: Callable[..., Value], *args: Any, owner: str = "", work: float = 0
    ) -> "asyncio.Future[Value]":
        future = asyncio.get_running_loop().create_future()
        self.job_count += 1
        due = time.monotonic() + min(work * _PATIENCE_SECONDS_PER_WORK, _LONGEST_PATIENCE_SECONDS)
        job = due, self.job_count, future, function, args
        with self._lock:
            heapq.heappush(self._waiting.setdefault(owner, []), job)
            if (started_at := self._started_at) is not None:
                self._deadline.set(started_at + _TURN_SECONDS - time.monotonic())
        self._tickets.put(None)
        return future

    def compile(self, compilation: Compilation) -> "asyncio.Future[object]":
        compiler = self._compilers[compilation.is_quick]
        return asyncio.get_running_loop().run_in_executor(compiler, compilation.run)

    async def run_blocking(
        self, function: Callable[..., Value], *args: Any, owner: str = ""
    ) -> Value:
        async with self._disk_shares[owner]:
            return await asyncio.get_running_loop().run_in_executor(self._disk, function, *args)

    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def is_idle(self) -> bool:
        return not self._waiting and self._started_at is None

    def deadline(self) -> Deadline:
        """The calling thread's deadline. What runs on the event loop is short, and has none."""
        return self._deadline if threading.get_ident() == self._worker.ident else NEVER

    def note_progress(self) -> None:
        """The running job goes on, with a new deadline."""
        with self._lock:
            self._begin_turn()

    def _begin_turn(self) -> None:
        self._started_at = time.monotonic()
        self._deadline.set(_TURN_SECONDS if self._waiting else _PROGRESS_SECONDS)

    def stalled_seconds(self) -> float:
        """How long the running job has shown no progress."""
        started_at = self._started_at
        return 0.0 if started_at is None else time.monotonic() - started_at

    def _work(self) -> None:
        while True:
            self._tickets.get()
            self._run_job(*self._next_job())

    def _next_job(self) -> tuple[Any, ...]:
        with self._lock:
            waiting = self._waiting
            if self._served in waiting:
                waiting[self._served] = waiting.pop(self._served)
            self._served = next(iter(waiting))
            # `is_idle` must see the job as waiting or as running at every moment.
            self._started_at = time.monotonic()
            job = heapq.heappop(waiting[self._served])
            if not waiting[self._served]:
                del waiting[self._served]
            self._begin_turn()
        return job[2:]

    def _run_job(
        self, future: "asyncio.Future[Value]", function: Callable[..., Value], args: Any
    ) -> None:
        outcome: tuple[Any, Exception | None]
        try:
            outcome = function(*args), None
        except Exception as error:
            outcome = None, error
        self._started_at = None
        future.get_loop().call_soon_threadsafe(_resolve, future, *outcome)
        # An error's traceback holds this frame, and the cycle would keep tensors alive.
        del future, outcome


def _resolve(future: "asyncio.Future[Any]", value: object, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(value)
    else:
        future.set_exception(error)
