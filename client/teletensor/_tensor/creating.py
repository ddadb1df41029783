"""Calling the ops that need no tensor, such as `rand`, and the methods that make a like tensor."""

from collections.abc import Sequence
from typing import Any, Self

from .._arrays import to_dtype
from .._lazy.state import ClientState, RemoteView
from ..spec import views
from ..spec.errors import ArgumentError
from ..spec.function_forms import also_function
from ..spec.layout import Shape, View, check_shape
from ..spec.ops import OPS
from ..spec.value import DTypeLike, Operand
from ..spec.viewable import Sizes
from .calls import bind, enqueue
from .gradients import Gradients
from .seeding import seeded
from .storing import store, values_as


def create(state: ClientState, op: str, device: object, **given: Any) -> RemoteView:
    """Queue an op that has no tensor operand."""
    call = seeded(bind(OPS[op], given), given, device, state)
    return enqueue(call, device, state)[0]


def create_full(
    state: ClientState, shape: Sizes, fill_value: float, dtype: DTypeLike | None, device: object
) -> RemoteView:
    """Only the one value travels."""
    value = values_as(fill_value, None if dtype is None else to_dtype(dtype))
    if value.ndim:
        raise ArgumentError(f"fill_value must be a number; got shape {list(value.shape)}")
    sizes = views.integers("a size", [shape])
    check_shape(sizes)
    return store(state, View(value.dtype, value.layout.broadcast_to(sizes), value.storage), device)


def one_shape(sizes: Sequence[Sizes], size: Sizes | None) -> Shape:
    """The shape that a call gives as numbers, as one sequence, or by the keyword `size`."""
    if bool(sizes) == (size is not None):
        raise ArgumentError("give the shape once: as 2, 3 or as (2, 3) or as size=(2, 3)")
    return views.integers("a size", sizes if size is None else [size])


class Creating(Gradients):
    """New tensors that have this one's client, and by default its dtype and its device."""

    __slots__ = ()

    def new_full(
        self,
        size: Sizes,
        fill_value: float,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Self:
        state, dtype = self._view.storage.client_state, self.dtype if dtype is None else dtype
        view = create_full(state, size, fill_value, dtype, device or self.device)
        return type(self)(view).requires_grad_(requires_grad)

    def new_zeros(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Self:
        return self.new_full(one_shape(sizes, size), 0, **options)

    def new_ones(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Self:
        return self.new_full(one_shape(sizes, size), 1, **options)

    def new_empty(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Self:
        """It holds zeros, since the server's memory may have been another request's."""
        return self.new_zeros(*sizes, size=size, **options)

    def new_tensor(
        self,
        data: Operand,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Self:
        """A copy of `data`."""
        dtype, device = self.dtype if dtype is None else to_dtype(dtype), device or self.device
        if isinstance(data, type(self)):
            made = data.detach().to_dtype(dtype).copy(device=device)
        else:
            made = type(self)(
                store(self._view.storage.client_state, values_as(data, dtype), device)
            )
        return made.requires_grad_(requires_grad)

    @also_function
    def full_like(self, fill_value: float, **options: Any) -> Self:
        """Like every `*_like`, it takes `dtype`, `device` and `requires_grad`."""
        return self.new_full(self.shape, fill_value, **options)

    @also_function
    def zeros_like(self, **options: Any) -> Self:
        return self.full_like(0, **options)

    @also_function
    def ones_like(self, **options: Any) -> Self:
        return self.full_like(1, **options)

    @also_function
    def empty_like(self, **options: Any) -> Self:
        """It holds zeros, since the server's memory may have been another request's."""
        return self.full_like(0, **options)

    @also_function
    def rand_like(self, **options: Any) -> Self:
        return self._created("rand", {}, **options)

    @also_function
    def randn_like(self, **options: Any) -> Self:
        return self._created("randn", {}, **options)

    @also_function
    def randint_like(self, low: int = 0, high: int | None = None, **options: Any) -> Self:
        """With one number, that is `high`."""
        bounds = {"low": 0, "high": low} if high is None else {"low": low, "high": high}
        return self._created("randint", bounds, **options)

    def _created(
        self,
        op: str,
        arguments: dict[str, Any],
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Self:
        state, dtype = self._view.storage.client_state, self.dtype if dtype is None else dtype
        view = create(state, op, device or self.device, size=self.shape, dtype=dtype, **arguments)
        return type(self)(view).requires_grad_(requires_grad)
