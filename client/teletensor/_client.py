"""The clients. They differ only in how they are entered and closed."""

from collections.abc import Generator
from typing import Any, Self

from ._creation import Creation
from ._einops import register_with_einops
from ._functions import Ops
from ._http.connection import Request, Stats
from ._lazy.drivers import AsyncDriver, BlockingDriver
from ._lazy.state import ClientState, Driver, blocking_or_async
from ._lazy.tasks import Task
from ._models.store import Models
from ._tensor.calls import read
from ._tensor.tensor import Tensor
from ._weights import Weights
from .spec.dtypes import Array
from .spec.errors import ArgumentError, shown


class _Client(Creation[Driver]):
    def __init__(self, state: ClientState) -> None:
        super().__init__(state)
        self.ops: Ops[Driver] = Ops(state)
        self.models: Models[Driver] = Models(state)
        self.weights: Weights[Driver] = Weights(state)
        register_with_einops()
        self.stats: Stats = state.driver.connection.stats

    @blocking_or_async
    def fetch(self, *tensors: Tensor) -> Task[list[Array]]:
        """An array for each tensor, all in one request."""
        for each in tensors:
            if not isinstance(each, Tensor):
                raise ArgumentError(f"fetch: takes Tensors, one by one; got {shown(each)}")
        return read(self._state, [each._view for each in tensors])

    @blocking_or_async
    def sync(self) -> Task[None]:
        """Run what is queued, wait for it, and raise the oldest failure not yet raised.

        The failure of another thread or task is left to it, for as long as it lives.
        """
        return self._state.session.sync(self._state.caller())

    @blocking_or_async
    def cancel(self) -> Task[None]:
        """Stop the ops that have been sent, and have not ended. It waits for no other call.

        Reading what they would have made or written raises `ConflictError`, with the code
        `cancelled`. All other tensors stay. A call with only arrays belongs to no session, and is
        not stopped.
        """
        return self._state.session.cancel()

    @blocking_or_async
    def info(self) -> Task[dict[str, Any]]:
        """The server's version, devices and limits."""
        reply: dict[str, Any] = yield Request("GET", "/info")
        return reply

    @blocking_or_async
    def usage(self) -> Task[dict[str, Any]]:
        """Memory, device time and sessions: the owner's own, or everyone's for an admin."""
        reply: dict[str, Any] = yield Request("GET", "/usage")
        return reply

    def __repr__(self) -> str:
        return f"<teletensor.{type(self).__name__} for {self._state.driver.connection.url}>"


class Client(_Client[BlockingDriver]):
    """A connection to one server, made by `connect` or `local`. Threads may share it."""

    def close(self) -> None:
        """Free its tensors on the server, and close its connections."""
        assert isinstance(self._state.driver, BlockingDriver)
        self._state.driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[AsyncDriver]):
    """A connection to one server, made by `connect_async`. The tasks of one loop may share it."""

    async def close(self) -> None:
        """Free its tensors on the server, and close its connections."""
        assert isinstance(self._state.driver, AsyncDriver)
        await self._state.driver.close()

    async def __aenter__(self) -> Self:
        """Learn the server's devices, so that making a tensor never has to wait."""
        assert isinstance(self._state.driver, AsyncDriver)
        try:
            await self._state.driver.run(self._state.session.fetch_server_info())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
