"""`x[key]` and `x[key] = value`, and the methods that only wrap an indexing op."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, Self, overload

import numpy as np

from .._autograd.tape import Tracked
from ..spec import views
from ..spec.counting import SizeNeededError
from ..spec.dtypes import bool_
from ..spec.errors import ArgumentError
from ..spec.function_forms import also_function
from ..spec.layout import as_array
from ..spec.value import Operand, Value
from .in_place import before_writing
from .keys import BASIC_TYPES, Advanced, split_key
from .narrowing import writing_back
from .storing import values_as


class Indexing(Tracked):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Self:
        """A view, or a copy if the key holds a list, an array, a tensor or a bool."""
        if _is_basic(key):
            return self._with_layout(views.index(self._view.layout, key))
        layout, advanced = split_key(self._view.layout, key)
        view = self._with_layout(layout)
        if not advanced:
            return view
        mask = _lone_mask(advanced)
        if mask is not None and mask.ndim == view.ndim > 1 and view.is_contiguous():
            view, advanced = view.flatten(), [Advanced(0, mask.flatten())]
        indices, dims = _integer_indices(advanced)
        if not all(isinstance(each, Value) and not each.ndim for each in indices):
            return view.index(indices, dims)
        # In PyTorch this is a view, so writes to it must reach the tensor.
        kept = [each.clone() for each in indices]
        write = functools.partial(view.index_put_, kept, accumulate=False, dims=dims)
        return writing_back(view.index(kept, dims), view, write)

    def __setitem__(self, key: Any, value: Operand) -> None:
        advanced: list[Advanced] = []
        if _is_basic(key):
            layout = views.index(self._view.layout, key)
        else:
            layout, advanced = split_key(self._view.layout, key)
        target = self._with_layout(layout)
        values: Any = value if isinstance(value, Value) else as_array(values_as(value, self.dtype))
        if not advanced:
            target.copy_(_trimmed(values, target.ndim))
            return
        values = _trimmed(values.to_dtype(self.dtype) if isinstance(values, Value) else values, 0)
        if (mask := _lone_mask(advanced)) is not None:
            after = target.ndim - advanced[0].dim - mask.ndim
            # If each selected slice gets the same values, the mask need not be counted.
            if values.ndim <= after or values.shape[-after - 1] == 1:
                if values.ndim > after:
                    values = values[(..., *[None] * (mask.ndim - 1), *[slice(None)] * after)]
                target.copy_(mask[(..., *[None] * after)].where_cond(values, target))
                return
        indices, dims = _integer_indices(advanced)
        self._function("index_put_")(target, indices, values, False, dims)

    @also_function
    def index_put(
        self,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """This tensor, with `values` written or added at `indices`, which may also be masks."""
        indices, dims = self._without_masks(indices, dims)
        put = self._function("index_put")
        result: Self = put(self, indices, values, accumulate, dims, device=device)
        return result

    @also_function
    def index_put_(
        self,
        indices: Sequence[Operand],
        values: Operand,
        accumulate: bool = False,
        dims: int | Sequence[int] | None = None,
        *,
        device: str | None = None,
    ) -> Self:
        """`index_put`, written through this tensor's layout."""
        indices, dims = self._without_masks(indices, dims)
        self._function("index_put_")(self, indices, values, accumulate, dims, device=device)
        return self

    def _without_masks(self, indices: Any, dims: Any) -> tuple[Any, Any]:
        is_listed = dims is None and isinstance(indices, list | tuple)
        if not is_listed or not any(_is_mask(each) for each in indices):
            return indices, dims
        if not all(np.ndim(each) for each in indices):
            raise ArgumentError("index_put: beside a mask, each index needs a dimension; assign")
        return _integer_indices(split_key(self._view.layout, tuple(indices))[1])

    @overload  # type: ignore[override]
    def nonzero(self, size: int | None = None, *, as_tuple: Literal[False] = False) -> Self: ...
    @overload
    def nonzero(self, size: int | None = None, *, as_tuple: Literal[True]) -> tuple[Self, ...]: ...
    @also_function
    def nonzero(self, size: int | None = None, *, as_tuple: bool = False) -> Any:
        """The coordinates of the elements that are not zero: as rows, or a vector for each dim."""
        if not as_tuple:
            return self._function("nonzero")(self, size)
        return tuple(self._function("nonzero")(self if self.ndim else self[None], size).t())

    def index_fill_(self, dim: int, index: Operand, value: Operand) -> Self:
        """`index_fill`, written through this tensor's layout."""
        if isinstance(value, Value) or not self.ndim or getattr(index, "ndim", 1) > 1:
            return self.copy_(self.index_fill(dim, index, value))
        return self.index_put_([index], as_array(values_as(value, self.dtype)), False, [dim])

    def masked_fill_(self, mask: Operand, value: Operand) -> Self:
        """`masked_fill`, written through this tensor's layout."""
        return self.copy_(self.masked_fill(mask, value))

    def masked_scatter_(self, mask: Operand, source: Operand) -> Self:
        """`masked_scatter`, written through this tensor's layout."""
        return self.copy_(self.masked_scatter(mask, source))

    def put_(self, index: Operand, source: Operand, accumulate: bool = False) -> Self:
        """`put`, written through this tensor's layout."""
        return self.copy_(self.put(index, source, accumulate))

    def scatter_reduce_(
        self, dim: int, index: Operand, src: Operand, reduce: str, include_self: bool = True
    ) -> Self:
        """`scatter_reduce`, written through this tensor's layout."""
        before, src = before_writing(self, src)
        return self.copy_(before.scatter_reduce(dim, index, src, reduce, include_self))

    def index_reduce_(
        self, dim: int, index: Operand, source: Operand, reduce: str, include_self: bool = True
    ) -> Self:
        """`index_reduce`, written through this tensor's layout."""
        before, source = before_writing(self, source)
        return self.copy_(before.index_reduce(dim, index, source, reduce, include_self))

    def tril_(self, diagonal: int = 0) -> Self:
        """`tril`, written through this tensor's layout."""
        return self.copy_(self.tril(diagonal))

    def triu_(self, diagonal: int = 0) -> Self:
        """`triu`, written through this tensor's layout."""
        return self.copy_(self.triu(diagonal))


def _is_basic(key: Any) -> bool:
    if type(key) is tuple:
        return BASIC_TYPES.issuperset(map(type, key))
    return type(key) in BASIC_TYPES


def _is_mask(index: Any) -> bool:
    typed = np.asarray(index) if isinstance(index, list) else index
    return str(getattr(typed, "dtype", "")).endswith("bool")


def _trimmed(values: Any, rank: int) -> Any:
    """As in NumPy and PyTorch, assigned values may have further leading dimensions of size 1."""
    while values.ndim > rank and values.shape[0] == 1:
        values = values[0, ...]
    return values


def _lone_mask(advanced: list[Advanced]) -> Value | None:
    """The only advanced item, if it is a mask on the server."""
    (_, index), *others = advanced
    return index if not others and isinstance(index, Value) and index.dtype == bool_ else None


def _integer_indices(advanced: list[Advanced]) -> tuple[list[Any], list[int]]:
    """The indices and their dimensions. Each mask on the server costs a round trip."""
    indices: list[Any] = []
    dims: list[int] = []
    for dim, index in advanced:
        if index.dtype != bool_:
            found = [index]
        else:
            found = [*(_places(index) if isinstance(index, Value) else np.nonzero(index))]
        indices += found
        dims += range(dim, dim + len(found))
    return indices, dims


def _places(mask: Value) -> Value:
    """A row of indices for each of the mask's dimensions."""
    try:
        return mask.nonzero().t()
    except SizeNeededError:
        raise ArgumentError(
            "a Tensor as a mask must be counted, which a compiled function and an async client "
            "cannot wait for; use where or masked_fill, or index with mask.nonzero(size=n)"
        ) from None
