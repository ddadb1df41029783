"""The threads that keep long work off the event loop.

Each device has a worker. Compiling and the disk have threads of their own, so that no job waits
behind them.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ...backends.protocol import Compilation
from ..memory.quotas import HOST
from .usage import Usage
from .worker import Queue, Worker

Value = TypeVar("Value")

_DISK_THREADS = 32
_DISK_THREADS_PER_OWNER = 4
# Most of them only wait, for the compiler or for the cache.
_COMPILER_THREADS = 32


class Executor:
    def __init__(self) -> None:
        self.usage = Usage()
        # The host's worker also decodes and plans for the GPUs, whose own start at first use.
        self.host = Worker(HOST)
        self._workers, self._lock = {HOST: self.host}, threading.Lock()
        # The second takes the quick compilations, which must not wait behind the slow ones.
        self._compilers = [
            ThreadPoolExecutor(count, "teletensor-compiler") for count in (_COMPILER_THREADS, 1)
        ]
        self._compiling: dict[Compilation, asyncio.Future[object]] = {}
        self._disk = ThreadPoolExecutor(_DISK_THREADS, "teletensor-disk")
        self._disk_shares: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_DISK_THREADS_PER_OWNER)
        )

    def worker(self, device: str) -> Worker:
        if device not in self._workers:
            with self._lock:
                if device not in self._workers:
                    self._workers = self._workers | {device: Worker(device)}
        return self._workers[device]

    def compile(self, compilation: Compilation) -> "asyncio.Future[object]":
        """All who ask while it is under way get the same future, so nobody may cancel that."""
        if compilation not in self._compiling:
            compiler = self._compilers[compilation.is_quick]
            future = asyncio.get_running_loop().run_in_executor(compiler, compilation.run)
            future.add_done_callback(lambda _: self._compiling.pop(compilation))
            self._compiling[compilation] = future
        return self._compiling[compilation]

    async def run_blocking(
        self, function: Callable[..., Value], *args: Any, owner: str = ""
    ) -> Value:
        async with self._disk_shares[owner]:
            return await asyncio.get_running_loop().run_in_executor(self._disk, function, *args)

    @property
    def job_count(self) -> int:
        return sum(each.job_count for each in self._workers.values())

    def queues(self) -> dict[str, Queue]:
        return {device: each.queue() for device, each in self._workers.items()}

    def stalled_seconds(self) -> float:
        """The longest that a running job has shown no progress."""
        return max(each.stalled_seconds() for each in self._workers.values())
