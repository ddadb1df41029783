"""The clients. They differ only in how they are entered and closed."""

import math
from collections.abc import Generator, Sequence
from typing import Any, Self

import numpy as np

from ._arrays import to_dtype
from ._einops import register_with_einops
from ._functions import Ops
from ._http.connection import Request, Stats
from ._lazy.drivers import AsyncDriver, BlockingDriver
from ._lazy.state import ClientState, Driver, HasClientState, blocking_or_async
from ._lazy.tasks import Task
from ._tensor.calls import read
from ._tensor.storing import store, values_as
from ._tensor.tensor import Tensor
from ._weights import Weights
from .spec import views
from .spec.dtypes import INTEGERS, Array, DType, float32, float64, int64
from .spec.errors import ArgumentError, shown
from .spec.layout import View, check_shape
from .spec.value import DTypeLike, Operand


class _Client(HasClientState[Driver]):
    def __init__(self, state: ClientState) -> None:
        super().__init__(state)
        self.ops: Ops[Driver] = Ops(state)
        self.weights: Weights[Driver] = Weights(state)
        register_with_einops()
        self.stats: Stats = state.driver.connection.stats

    def tensor(
        self, data: Operand, dtype: DTypeLike | None = None, device: str | None = None
    ) -> Tensor:
        """A row-major tensor on the server, with the value that `data` has now.

        An array keeps its dtype. Numbers and lists give bool, int64 or float32.
        """
        if isinstance(data, Tensor):
            data = data.detach()
            moved = data.to(self).to(device=device, dtype=dtype)
            return moved.clone() if moved is data else moved.contiguous()
        wanted = None if dtype is None else to_dtype(dtype)
        return Tensor(store(self._state, values_as(data, wanted), device))

    def full(
        self,
        shape: int | Sequence[int],
        fill_value: float,
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Tensor:
        """A tensor filled with one value, which sets the default dtype: bool, int64 or float32."""
        if isinstance(dtype, int):
            raise ArgumentError(f"give the shape as one tuple, such as ({shape}, {dtype})")
        value = values_as(fill_value, None if dtype is None else to_dtype(dtype))
        if value.ndim:
            raise ArgumentError(f"fill_value must be a number; got shape {list(value.shape)}")
        sizes = views.integers("a size", [shape])
        check_shape(sizes)
        filled = View(value.dtype, value.layout.broadcast_to(sizes), value.storage)
        return Tensor(store(self._state, filled, device))

    def zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike | None = None, device: str | None = None
    ) -> Tensor:
        """float32 by default."""
        return self.full(shape, 0.0, dtype, device)

    def ones(
        self, shape: int | Sequence[int], dtype: DTypeLike | None = None, device: str | None = None
    ) -> Tensor:
        """float32 by default."""
        return self.full(shape, 1.0, dtype, device)

    def arange(
        self,
        start: float,
        end: float | None = None,
        step: float = 1,
        dtype: DTypeLike | None = None,
        device: str | None = None,
    ) -> Tensor:
        """`start` to just before `end`; with one number, 0 to just before that. As in PyTorch."""
        if end is None:
            start, end = 0, start
        values = _range(start, end, step, None if dtype is None else to_dtype(dtype))
        natural = int64 if values.dtype == int64 else float32
        return self.tensor(values, natural if dtype is None else dtype, device)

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
    def info(self) -> Task[dict[str, Any]]:
        """The server's version, devices and limits."""
        reply: dict[str, Any] = yield Request("GET", "/info")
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


def _range(start: Any, end: Any, step: Any, dtype: DType | None) -> Array:
    """The values of `arange`: int64 for three integers or an integer `dtype`, else float64."""
    numbers = [each.item() if isinstance(each, np.generic) else each for each in (start, end, step)]
    is_finite = all(isinstance(each, int | float) and abs(each) < 2**63 for each in numbers)
    if not is_finite or step == 0 or (end < start if step > 0 else end > start):
        raise ArgumentError(
            f"arange: cannot count from {shown(start)} to {shown(end)} in steps of {shown(step)}"
        )
    start, end, step = numbers
    # PyTorch truncates all three numbers for int64, and only start and step for other integers.
    if dtype == int64 or all(isinstance(each, int) for each in numbers):
        if abs(step) < 1:
            raise ArgumentError(f"arange: a step of {shown(step)} is 0 as an int64")
        start, end, step = map(int, numbers)
        counted = np.arange(len(range(start, end, step)), dtype=int64)
    elif dtype in INTEGERS:
        counted = np.arange(math.ceil((end - start) / step), dtype=int64)
        start, step = int(start), int(step)
    else:
        counted = np.arange(math.ceil((end - start) / step), dtype=float64)
    counted *= step
    counted += start
    return counted
