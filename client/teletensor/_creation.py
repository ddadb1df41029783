"""The clients' methods that make a tensor."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np

from ._arrays import to_dtype
from ._lazy.state import Driver, HasClientState
from ._tensor.calls import bind
from ._tensor.creating import create, create_full, one_shape
from ._tensor.storing import store, values_as
from ._tensor.tensor import Tensor
from ._tracing import active
from .spec.declare.seeds import seed_bits
from .spec.dtypes import Array, float64, is_float
from .spec.errors import ArgumentError, ShapeError
from .spec.ops.sequences import arange, linspace
from .spec.value import DTypeLike, Operand
from .spec.viewable import Sizes

# A range up to this long travels with its step. In a compiled function that makes it a constant,
# and what follows from it is computed only once.
_MOST_SENT = 4096


class _TakesSizes(Protocol):
    def __call__(
        self,
        *sizes: Sizes | DTypeLike,
        shape: Sizes = ...,
        size: Sizes = ...,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Tensor: ...


def _sizes_one_by_one(method: Callable[..., Tensor]) -> _TakesSizes:
    """Let a method of `(shape, dtype, device)` take PyTorch's `2, 3` and `size=` as well."""

    @functools.wraps(method)
    def gathering(self: Any, *args: Any, size: Sizes | None = None, **options: Any) -> Tensor:
        count = min(len(args), 1)
        while count < len(args) and isinstance(args[count], int | np.integer):
            count += 1
        size = options.pop("shape", None) if size is None else size
        return method(self, one_shape(args[:count], size), *args[count:], **options)

    return cast(_TakesSizes, gathering)


class Creation(HasClientState[Driver]):
    """Where a method takes `**options`, they are `dtype`, `device` and `requires_grad`."""

    def _create(
        self,
        op: str,
        arguments: dict[str, Any],
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        view = create(self._state, op, device, dtype=dtype, **arguments)
        return Tensor(view).requires_grad_(requires_grad)

    # From the caller's values

    def tensor(
        self,
        data: Operand,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        *,
        requires_grad: bool = False,
    ) -> Tensor:
        """A row-major tensor on the server, with the value that `data` has now.

        An array keeps its dtype. Numbers and lists give bool, int64 or float32.
        """
        if isinstance(data, Tensor):
            data = data.detach()
            moved = data.to(self).to(device=device, dtype=dtype)
            made = moved.clone() if moved is data else moved.contiguous()
        else:
            wanted = None if dtype is None else to_dtype(dtype)
            made = Tensor(store(self._state, values_as(data, wanted), device))
        return made.requires_grad_() if requires_grad else made

    def as_tensor(
        self, data: Operand, dtype: DTypeLike | None = None, device: str | None = None
    ) -> Tensor:
        """As `tensor`, but a Tensor keeps its gradient, and is copied only if it must change."""
        if isinstance(data, Tensor):
            return data.to(self).to(device=device, dtype=dtype)
        return self.tensor(data, dtype, device)

    def from_numpy(self, array: Array) -> Tensor:
        """As `tensor`. Unlike PyTorch's it is a copy, which later writes to the array miss."""
        return self.tensor(array)

    # Filled with one value

    def full(
        self,
        shape: Sizes | None = None,
        fill_value: float | None = None,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        *,
        size: Sizes | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """A tensor filled with one value, which sets the default dtype: bool, int64 or float32."""
        if isinstance(dtype, int):
            raise ArgumentError(f"give the shape as one tuple, such as ({shape}, {fill_value})")
        if fill_value is None:
            raise ArgumentError("full: the argument 'fill_value' is missing")
        shape = one_shape(() if shape is None else [shape], size)
        made = Tensor(create_full(self._state, shape, fill_value, dtype, device))
        return made.requires_grad_() if requires_grad else made

    @_sizes_one_by_one
    def zeros(
        self,
        shape: Sizes,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        *,
        requires_grad: bool = False,
    ) -> Tensor:
        """float32 by default. The sizes may also come one by one, or as `size`."""
        return self.full(shape, 0.0, dtype, device, requires_grad=requires_grad)

    @_sizes_one_by_one
    def ones(
        self,
        shape: Sizes,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        *,
        requires_grad: bool = False,
    ) -> Tensor:
        """float32 by default. The sizes may also come one by one, or as `size`."""
        return self.full(shape, 1.0, dtype, device, requires_grad=requires_grad)

    def empty(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Tensor:
        """It holds zeros, since the server's memory may have been another request's."""
        return self.zeros(one_shape(sizes, size), **options)

    # Sequences

    def arange(
        self,
        start: float | Tensor | None = None,
        end: float | Tensor | None = None,
        step: float = 1,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        *,
        requires_grad: bool = False,
    ) -> Tensor:
        """`start` to just before `end`; with one number, 0 to just before that. As in PyTorch."""
        numbers = {"start": start, "end": end, "step": step}
        numbers = {name: n.item() if isinstance(n, Tensor) else n for name, n in numbers.items()}
        numbers = {name: int(n) if type(n) is bool else n for name, n in numbers.items()}
        ramp = bind(arange, {**numbers, "dtype": dtype}).meta.result
        options: Any = {"dtype": ramp.dtype, "device": device, "requires_grad": requires_grad}
        if ramp.shape[0] > _MOST_SENT or ramp.numbers is None:
            return self._create("arange", numbers, **options)
        return self.tensor(np.arange(ramp.shape[0]) * ramp.numbers[1] + ramp.numbers[0], **options)

    def linspace(
        self, start: float | Tensor, end: float | Tensor, steps: int, **options: Any
    ) -> Tensor:
        """`steps` evenly spaced numbers from `start` to `end`, which may be tensors of rank 0."""
        if isinstance(start, Tensor) or isinstance(end, Tensor):
            return self._between_tensors(start, end, steps, None, **options)
        return self._create("linspace", {"start": start, "end": end, "steps": steps}, **options)

    def logspace(
        self,
        start: float | Tensor,
        end: float | Tensor,
        steps: int,
        base: float = 10.0,
        **options: Any,
    ) -> Tensor:
        """`base` to the power of each element of `linspace(start, end, steps)`."""
        if isinstance(start, Tensor) or isinstance(end, Tensor):
            return self._between_tensors(start, end, steps, base, **options)
        arguments = {"start": start, "end": end, "steps": steps, "base": base}
        return self._create("logspace", arguments, **options)

    def _between_tensors(
        self,
        start: float | Tensor,
        end: float | Tensor,
        steps: int,
        base: float | None,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """`linspace`, or with a `base` `logspace`, without reading the ends."""
        dtype = bind(
            linspace, {"start": 0, "end": 0, "steps": steps, "dtype": dtype}
        ).meta.result.dtype
        device = device or next(e.device for e in (start, end) if isinstance(e, Tensor))
        ends = [self.tensor(e, float64 if is_float(dtype) else dtype, device) for e in (start, end)]
        if any(each.ndim for each in ends):
            raise ShapeError(f"start and end must have rank 0; got {[e.shape for e in ends]}")
        first, last = (each.to_dtype(float64) for each in ends)
        i, step = self.arange(0, steps, 1, float64, device), (last - first) / max(steps - 1, 1)
        ramp = (i < max(steps // 2, 1)).where_cond(
            first + i * step, last + (i - (steps - 1)) * step
        )
        return (ramp if base is None else base**ramp).to_dtype(dtype).requires_grad_(requires_grad)

    def eye(self, n: int, m: int | None = None, **options: Any) -> Tensor:
        """`n` rows and `m` columns, with ones on the diagonal. By default it is square."""
        return self._create("eye", {"n": n, "m": m}, **options)

    # Windows. A periodic one, as `stft` wants, stops one element short of being symmetric.

    def hann_window(self, window_length: int, periodic: bool = True, **options: Any) -> Tensor:
        """One period of a cosine, raised to run from 0 to 1 and back."""
        return self._window("hann", window_length, periodic, {}, options)

    def hamming_window(
        self,
        window_length: int,
        periodic: bool = True,
        alpha: float = 0.54,
        beta: float = 0.46,
        **options: Any,
    ) -> Tensor:
        """`alpha` less `beta` times one period of a cosine."""
        weights = {"alpha": alpha, "beta": beta}
        return self._window("hamming", window_length, periodic, weights, options)

    def blackman_window(self, window_length: int, periodic: bool = True, **options: Any) -> Tensor:
        """Blackman's sum of two cosines and a constant."""
        return self._window("blackman", window_length, periodic, {}, options)

    def bartlett_window(self, window_length: int, periodic: bool = True, **options: Any) -> Tensor:
        """A triangle that runs from 0 to 1 and back."""
        return self._window("bartlett", window_length, periodic, {}, options)

    def kaiser_window(
        self, window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any
    ) -> Tensor:
        """Kaiser's window, which a greater `beta` makes narrower."""
        return self._window("kaiser", window_length, periodic, {"beta": beta}, options)

    def _window(
        self, name: str, length: int, periodic: bool, own: dict[str, float], options: dict[str, Any]
    ) -> Tensor:
        arguments = {"window_length": length, "periodic": periodic, **own}
        return self._create(f"{name}_window", arguments, **options)

    # Random numbers

    def manual_seed(self, seed: int) -> None:
        """After this, the same calls of this client draw the same numbers."""
        if active.get() is not None:
            raise ArgumentError("manual_seed: a compiled call would not repeat it; call it outside")
        number = int(seed) if isinstance(seed, np.integer) else seed
        self._state.generator.restart(seed_bits(number))

    def rand(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Tensor:
        """Uniform numbers from 0 to just below 1."""
        return self._create("rand", {"size": one_shape(sizes, size)}, **options)

    def randn(self, *sizes: Sizes, size: Sizes | None = None, **options: Any) -> Tensor:
        """Normal numbers with mean 0 and variance 1."""
        return self._create("randn", {"size": one_shape(sizes, size)}, **options)

    def randint(
        self,
        low: int = 0,
        high: Sizes | None = None,
        size: Sequence[int] | None = None,
        **options: Any,
    ) -> Tensor:
        """Uniform integers: `randint(high, size)` from 0, or `randint(low, high, size)`."""
        if size is None and isinstance(high, Sequence):
            high, size = None, high
        bounds = {"low": 0, "high": low} if high is None else {"low": low, "high": high}
        return self._create("randint", {**bounds, "size": size}, **options)

    def randperm(self, n: int, **options: Any) -> Tensor:
        """The integers from 0 to just before `n`, in a random order."""
        return self._create("randperm", {"n": n}, **options)

    def normal(self, mean: float, std: float, size: Sizes, **options: Any) -> Tensor:
        """Normal numbers. `tt.normal` takes tensors for `mean` and `std`."""
        return self._create("normal", {"mean": mean, "std": std, "size": size}, **options)
