"""The drivers, which run a task's effects: one blocks, and one awaits."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from .._http.connection import AsyncConnection, BlockingConnection, Request
from ..spec.errors import Error
from .session import ClientSession
from .tasks import BlockingCall, Exclusive, Task, Value

# How often the renewer looks for a lease while there is none. Every lease lasts far longer.
_POLL_SECONDS = 0.1


def _renewal_seconds(session: ClientSession) -> float:
    lease = session.lease
    return _POLL_SECONDS if lease is None else lease.renewal_seconds


class BlockingDriver:
    def __init__(
        self, connection: BlockingConnection, session: ClientSession, on_open: Callable[[], None]
    ) -> None:
        """`on_open` is called when the client first holds a session in this process."""
        self.connection, self.session, self._on_open = connection, session, on_open
        self.reset()

    def reset(self) -> None:
        """Start afresh. A forked child must: it inherits held locks, but not their threads."""
        self._lock = threading.Lock()
        self._renewer: threading.Thread | None = None
        # A finalizer puts to this. An Event could deadlock there, but SimpleQueue.put is reentrant.
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self, task: Task[Value]) -> Value:
        resume: Callable[[Any], Any] = task.send
        outcome: Any = None
        try:
            while True:
                effect = resume(outcome)
                try:
                    resume, outcome = task.send, self._perform(effect)
                except Error as error:
                    resume, outcome = task.throw, error
        except StopIteration as end:
            value: Value = end.value
            return value
        finally:
            # An error's traceback holds this frame, and the cycle would keep tensors alive.
            outcome = None

    def run_soon(self, make_task: Callable[[], Task[None]]) -> None:
        self.run(make_task())

    def close(self) -> None:
        try:
            self.run(self.session.close())
        finally:
            self._stop.put(None)
            self.connection.close()

    def close_soon(self) -> None:
        """Have the renewer close the session. Safe in a finalizer: no I/O, and no lock."""
        self._stop.put(None)

    def _perform(self, effect: object) -> Any:
        if type(effect) is Request:
            return self.connection.send(effect)
        if type(effect) is Exclusive:
            with self._lock:
                return self.run(effect.task)
        if type(effect) is BlockingCall:
            return effect.function()
        if self._renewer is None:
            self._on_open()
            renewer = threading.Thread(
                target=self._renew_until_closed, name="teletensor-lease", daemon=True
            )
            renewer.start()
            self._renewer = renewer

    def _renew_until_closed(self) -> None:
        while not self.session.is_closed:
            try:
                self._stop.get(timeout=_renewal_seconds(self.session))
            except queue.Empty:
                self.run(self.session.renew())
            else:
                self.close()


class AsyncDriver:
    def __init__(self, connection: AsyncConnection, session: ClientSession) -> None:
        self.connection, self.session = connection, session
        self._is_abandoned = False
        self.reset()

    def reset(self) -> None:
        self._lock = asyncio.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._renewer: asyncio.Task[None] | None = None
        self._background: asyncio.Task[None] | None = None

    async def run(self, task: Task[Value]) -> Value:
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._lock = loop, asyncio.Lock()
        resume: Callable[[Any], Any] = task.send
        outcome: Any = None
        try:
            while True:
                effect = resume(outcome)
                try:
                    resume, outcome = task.send, await self._perform(effect)
                except Error as error:
                    resume, outcome = task.throw, error
        except StopIteration as end:
            value: Value = end.value
            return value
        finally:
            outcome = None

    def run_soon(self, make_task: Callable[[], Task[None]]) -> None:
        """Run a task in the background. Its error is dropped, since the next read meets it too."""

        async def quietly() -> None:
            with contextlib.suppress(Error):
                await self.run(make_task())

        if self._background is None or self._background.done():
            with contextlib.suppress(RuntimeError):
                loop = asyncio.get_running_loop()
                self._background = loop.create_task(quietly())

    async def close(self) -> None:
        for task in (self._renewer, self._background):
            if task is not None and task is not asyncio.current_task():
                task.cancel()
        try:
            await self.run(self.session.close())
        finally:
            await self.connection.close()

    def close_soon(self) -> None:
        self._is_abandoned = True

    def _perform(self, effect: object) -> Awaitable[Any]:
        """Not a coroutine itself, since each nested one adds to the CPU time of a round trip."""
        if type(effect) is Request:
            return self.connection.send(effect)
        if type(effect) is Exclusive:
            return self._run_exclusively(effect.task)
        if type(effect) is BlockingCall:
            return asyncio.to_thread(effect.function)
        return self._start_renewals()

    async def _run_exclusively(self, task: Task[Value]) -> Value:
        async with self._lock:
            return await self.run(task)

    async def _start_renewals(self) -> None:
        if self._renewer is None or self._renewer.done():
            self._renewer = asyncio.create_task(self._renew_until_closed())

    async def _renew_until_closed(self) -> None:
        while not self._is_abandoned:
            await asyncio.sleep(_renewal_seconds(self.session))
            await self.run(self.session.renew())
        await self.close()
