"""The threads that keep long work off the event loop.

Jobs run one at a time, in order, since each uses every core. Compiling has a thread of its own, so
that no job waits behind it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")


class Executor:
    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "teletensor-worker")
        self._compiler = ThreadPoolExecutor(1, "teletensor-compiler")

    def run(self, function: Callable[..., Value], *args: Any) -> "asyncio.Future[Value]":
        return asyncio.get_running_loop().run_in_executor(self._worker, function, *args)

    def compile(self, function: Callable[..., Value], *args: Any) -> "asyncio.Future[Value]":
        return asyncio.get_running_loop().run_in_executor(self._compiler, function, *args)
