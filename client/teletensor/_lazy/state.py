"""What a client and its tensors share. The session lasts for as long as any of them does."""

import atexit
import functools
import os
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from .._http.connection import AsyncConnection, BlockingConnection
from .._tracing import active
from ..spec.codec import Message
from ..spec.errors import ArgumentError, DeviceError
from ..spec.layout import Layout, View
from ..spec.placement import parse_device
from .drivers import AsyncDriver, BlockingDriver
from .generator import Generator
from .server_info import ServerInfo
from .session import ClientSession
from .steps import StorageRecord, current_task, current_thread
from .tasks import Task, Value
from .workers import call_at_worker_exit

# A driver outlives a dropped client until it has closed the session, and exit must wait for that.
_drivers: "weakref.WeakSet[BlockingDriver | AsyncDriver]" = weakref.WeakSet()


class ClientState:
    """A client's session and driver. Tensors hold this, so they may outlive the `Client`."""

    def __init__(
        self, connection: BlockingConnection | AsyncConnection, precision: str | None
    ) -> None:
        self.session = ClientSession(precision)
        self.generator = Generator()
        self.driver: BlockingDriver | AsyncDriver
        if isinstance(connection, BlockingConnection):
            self.driver = BlockingDriver(connection, self.session, _close_all_with_worker)
        else:
            self.driver = AsyncDriver(connection, self.session)
        self.can_block = isinstance(self.driver, BlockingDriver)
        # False until some tensor requires gradients, so that other programs skip autograd's checks.
        self.has_gradients = False
        self.caller = current_thread if self.can_block else current_task
        weakref.finalize(self, self.driver.close_soon).atexit = False
        _drivers.add(self.driver)

    def block_on(self, task: Task[Value]) -> Value:
        if not isinstance(self.driver, BlockingDriver):
            raise ArgumentError(
                "this read would block the event loop; use `await client.fetch(tensor)`"
            )
        return self.driver.run(task)

    def server_info(self) -> ServerInfo:
        session = self.session
        if session.lease is None:
            session.check_open()
            if self.can_block:
                self.block_on(session.flush())
        if session.server_info is None:
            raise ArgumentError("enter the client first: `async with tt.connect_async() as client`")
        return session.server_info

    def find_device(self, name: object) -> str:
        """The device that `name` stands for; the server's default for None."""
        server_info = self.server_info()
        device = server_info.default_device if name is None else parse_device(str(name))
        if device not in server_info.devices:
            present = ", ".join(server_info.devices)
            raise DeviceError(f"device {name} is unavailable; the server has {present}")
        return device


class RemoteStorage:
    """A buffer on the server, which is freed when the last tensor that views it dies."""

    __slots__ = (
        "__weakref__",
        "client_state",
        "device",
        "layout",
        "narrowed",
        "record",
        "reference",
        "root",
        "size",
        "version",
    )

    def __init__(
        self,
        state: ClientState,
        device: str,
        layout: Layout,
        size: int,
        weight: Message | None = None,
    ) -> None:
        self.client_state, self.device, self.size = state, device, size
        # The layout that the server assumes for a reference that gives none.
        self.layout = layout
        self.record: StorageRecord | None = None
        # For autograd: a count of in-place writes, and the tape's root for what was last written.
        self.version = 0
        self.root: Any = None
        # If `narrow` has copied it from another tensor, where writes to it must go too.
        self.narrowed: Any = None
        if weight is None:
            tracer = active.get()
            self.record = (tracer.steps if tracer else state.session.queue).add_storage(self)
            self.reference: Message = {"id": self.record.id}
        else:
            self.reference = weight


RemoteView = View[RemoteStorage]


def reference_to(view: RemoteView) -> Message:
    storage, layout = view.storage, view.layout
    if layout is storage.layout:
        return storage.reference
    return {**storage.reference, "shape": layout[0], "strides": layout[1], "offset": layout[2]}


def _after_fork() -> None:
    for driver in _drivers:
        driver.reset()
        driver.session.detach_after_fork()


@atexit.register
def _close_all() -> None:
    """Close every blocking client, so that its tensors are freed before their lease ends."""
    for driver in list(_drivers):
        if isinstance(driver, BlockingDriver):
            driver.close()


def _close_all_with_worker() -> None:
    call_at_worker_exit(_close_all)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


Driver = TypeVar("Driver", BlockingDriver, AsyncDriver)
Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned", covariant=True)


class HasClientState(Generic[Driver]):
    """The base of the clients and of their `ops`, `models` and `weights`, typed by their driver."""

    def __init__(self, state: ClientState) -> None:
        self._state = state


class BlockingOrAsync(Protocol[Parameters, Returned]):
    """The type of a method that blocks on a `Client`, and is awaited on an `AsyncClient`."""

    @overload
    def __get__(
        self, instance: HasClientState[BlockingDriver], owner: Any
    ) -> Callable[Parameters, Returned]: ...
    @overload
    def __get__(
        self, instance: HasClientState[AsyncDriver], owner: Any
    ) -> Callable[Parameters, Coroutine[Any, Any, Returned]]: ...


def blocking_or_async(
    make_task: Callable[Concatenate[Any, Parameters], Task[Value]],
) -> BlockingOrAsync[Parameters, Value]:
    """Turn a method that returns a task into one that runs it on the client's driver."""

    @functools.wraps(make_task)
    def method(
        self: HasClientState[Any], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Any:
        return self._state.driver.run(make_task(self, *args, **kwargs))

    return cast(BlockingOrAsync[Parameters, Value], method)
