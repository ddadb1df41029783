"""The `Tensor` class."""

import builtins
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, overload

import numpy as np

from .._arrays import to_numpy, to_view
from .._gradients.tape import CutOff, is_enabled
from .._lazy.state import HasClientState
from ..spec.dtypes import NAMES, Array, DType, bfloat16, float16, float32
from ..spec.errors import ArgumentError, DTypeError, ShapeError
from ..spec.layout import Layout, Shape, View, as_array
from ..spec.ops import OPS
from . import views
from .calls import Handle, read
from .gradients import Gradients
from .methods import method_for
from .printing import values_text
from .signatures import DTypeLike, Operand, OpMethods
from .storing import store, values_as

Sizes = int | Sequence[int]
# "cpu", "cuda", "cuda:N", or another client.
Place = str | HasClientState[Any]

_DLPACK_CPU = (1, 0)


class Tensor(Gradients):
    """A tensor on the server, made by a client. Ops queue, and run at the next read."""

    __slots__ = ("__weakref__",)
    # With an array on its left, an operator is ours and not NumPy's.
    __array_priority__ = 1000

    # Metadata

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def strides(self) -> Shape:
        """In elements."""
        return self._view.layout.strides

    @property
    def offset(self) -> int:
        """In elements, from the start of the storage."""
        return self._view.layout.offset

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def device(self) -> str:
        return self._view.storage.device

    @property
    def ndim(self) -> int:
        return self._view.ndim

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Shape | int:
        if dim is None:
            return self.shape
        if not self.shape:
            raise ShapeError("a tensor of rank 0 has no dimension to measure")
        return self.shape[views.dimension(self._view.layout, dim)]

    def numel(self) -> int:
        return self._view.layout.numel()

    def is_contiguous(self) -> bool:
        """Whether the elements lie row-major, without gaps."""
        return self._view.layout.is_row_major()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        is_plain = self.is_contiguous() and not self.offset
        layout = "" if is_plain else f", strides={self.strides}, offset={self.offset}"
        dtype = NAMES[self.dtype]
        return f"Tensor(shape={self.shape}{layout}, dtype={dtype}, device={self.device!r})"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            "a Tensor lives on the server, and cannot be pickled or copied; use numpy() or clone()"
        )

    # Views

    def _under(self, layout: Layout) -> "Tensor":
        storage = self._view.storage
        view = Tensor(View(self._view.dtype, layout, storage))
        is_cut_off = (
            storage.client_state.has_gradients and not is_enabled.get() and self.requires_grad
        )
        view._root = CutOff(layout) if is_cut_off else self._root
        return view

    def t(self) -> "Tensor":
        """Swap the last two dimensions, if there are two."""
        return self.transpose(-2, -1) if self.ndim >= 2 else self[...]

    @property
    def mT(self) -> "Tensor":
        """The last two dimensions swapped."""
        if self.ndim < 2:
            raise ShapeError(f"mT needs two dimensions; got shape {list(self.shape)}")
        return self.transpose(-2, -1)

    @property
    def T(self) -> "Tensor":
        """All dimensions reversed."""
        return self.permute(range(self.ndim)[::-1])

    def transpose(self, dim0: int, dim1: int) -> "Tensor":
        return self._under(views.transpose(self._view.layout, dim0, dim1))

    def permute(self, *dims: Sizes) -> "Tensor":
        return self._under(views.permute(self._view.layout, views.integers("a dimension", dims)))

    def view(self, *shape: Sizes) -> "Tensor":
        """The same elements in another shape, with at most one -1. It never copies."""
        return self._under(views.view(self._view.layout, views.integers("a size", shape)))

    def reshape(self, *shape: Sizes) -> "Tensor":
        """As `view`, but of a copy where the strides allow no view."""
        sizes = views.resolve_shape(self._view.layout, views.integers("a size", shape))
        layout = views.reshape(self._view.layout, sizes)
        return (
            self.clone()._under(Layout.row_major(sizes)) if layout is None else self._under(layout)
        )

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "Tensor":
        return self.reshape(views.flattened_shape(self._view.layout, start_dim, end_dim))

    def squeeze(self, dim: Sizes | None = None) -> "Tensor":
        dims = None if dim is None else views.integers("a dimension", [dim])
        return self._under(views.squeeze(self._view.layout, dims))

    def unsqueeze(self, dim: int) -> "Tensor":
        return self._under(views.unsqueeze(self._view.layout, dim))

    def narrow(self, dim: int, start: int, length: int) -> "Tensor":
        return self._under(views.narrow(self._view.layout, dim, start, length))

    def expand(self, *sizes: Sizes) -> "Tensor":
        """Repeat dimensions of size 1, and add some in front, with stride 0. -1 keeps a size."""
        return self._under(views.expand(self._view.layout, views.integers("a size", sizes)))

    def broadcast_to(self, *shape: Sizes) -> "Tensor":
        return self.expand(*shape)

    def broadcast_left(self, *dims: Sizes) -> "Tensor":
        """Add dimensions of these sizes in front, with stride 0."""
        return self.expand(views.integers("a size", dims) + self.shape)

    def as_strided(
        self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> "Tensor":
        """Any layout inside the storage. The offset is this view's own by default."""
        shape, strides = views.integers("a size", [size]), views.integers("a stride", [stride])
        offset = self.offset if storage_offset is None else storage_offset
        return self._under(views.as_strided(self._view.storage.size, shape, strides, offset))

    def __getitem__(self, key: Any) -> "Tensor":
        return self._under(views.index(self._view.layout, key))

    def __setitem__(self, key: Any, value: Operand) -> None:
        target = self[key]
        if not isinstance(value, Tensor):
            value = as_array(values_as(value, self.dtype))
        # As in NumPy and PyTorch, the value may have further leading dimensions of size 1.
        while value.ndim > target.ndim and value.shape[0] == 1:
            value = value[0, ...]
        target.copy_(value)

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    # Logical reads

    def numpy(self) -> Array:
        """A writable, row-major copy of the elements."""
        state = self._view.storage.client_state
        return state.block_on(read(state, [self._view]))[0]

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def as_vec(self) -> list[Any]:
        """The elements as a flat list, row-major."""
        return self.numpy().ravel().tolist()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.numel() != 1:
            raise ShapeError(f"only a tensor of one element is a scalar; got {list(self.shape)}")
        return self.numpy().item()

    to_scalar = item

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __contains__(self, value: Any) -> bool:
        return value in self.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("a Tensor lives on the server, so reading it always makes a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a Tensor lives on the server, so reading it always makes a copy")
        if self.dtype == bfloat16:
            raise BufferError("bfloat16 cannot be read through DLPack; cast it with float() first")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __str__(self) -> str:
        """The values. An async client's tensor cannot read them, and gives its `repr`."""
        if not self._view.storage.client_state.can_block:
            return repr(self)
        return values_text(self._view.layout, lambda layout: self._under(layout).numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    # Physical access

    def copy_from(self, values: Operand) -> "Tensor":
        """Overwrite the whole storage, in storage order, whatever this view shows of it."""
        if not isinstance(values, Tensor):
            values = as_array(values_as(values, self.dtype))
        flat = values.reshape(-1)
        self._whole_storage("copy_from", len(flat)).copy_(flat)
        return self

    def copy_into(self, array: Any) -> None:
        """Read the whole storage, in storage order, into an array of as many elements."""
        target = None if isinstance(array, list | tuple | Handle) else to_numpy(array)
        if target is None or not target.flags.writeable:
            raise ArgumentError(
                f"copy_into: needs a writable array; got this {type(array).__name__}"
            )
        whole = self._whole_storage("copy_into", target.size)
        if not np.can_cast(self.dtype, target.dtype):
            raise DTypeError(f"copy_into: {target.dtype} cannot hold every {NAMES[self.dtype]}")
        target[...] = whole.numpy().reshape(target.shape)

    def _whole_storage(self, caller: str, count: int) -> "Tensor":
        size = self._view.storage.size
        if count != size:
            raise ShapeError(
                f"{caller}: got {count} elements but moves the whole storage, whose physical "
                f"count is {size}; this view's logical count is {self.numel()}"
            )
        return self._under(Layout.row_major((size,)))

    # Moving

    def clone(self) -> "Tensor":
        """A row-major copy in a storage of its own."""
        return self.copy()

    def contiguous(self) -> "Tensor":
        return self if self.is_contiguous() else self.copy()

    def to_device(self, device: Place) -> "Tensor":
        """On another device, or on another client's default device."""
        state = self._view.storage.client_state
        if isinstance(device, HasClientState):
            if device._state is state:
                return self
            return Tensor(store(device._state, to_view(self.numpy()), None))
        if state.find_device(device) == self.device:
            return self
        return self.copy(device=device)  # type: ignore[call-arg]

    def to(
        self, *targets: Any, device: Place | None = None, dtype: DTypeLike | None = None
    ) -> "Tensor":
        """`to_device`, `to_dtype` or both. Another tensor stands for its device and its dtype."""
        for target in targets:
            if isinstance(target, Tensor):
                state = target._view.storage.client_state
                return self.to(HasClientState(state)).to(target.device, target.dtype)
            is_device = isinstance(target, HasClientState) or str(target).startswith(
                ("cpu", "cuda")
            )
            device, dtype = (target, dtype) if is_device else (device, target)
        cast = self if dtype is None else self.to_dtype(dtype)
        return cast if device is None else cast.to_device(device)

    def float(self) -> "Tensor":
        return self.to_dtype(float32)

    def half(self) -> "Tensor":
        return self.to_dtype(float16)


for _op in OPS.values():
    _method = method_for(_op, Tensor)
    _takes_list = _op.parameters[_op.tensor_names[0]].kind.is_many
    setattr(OpMethods, _op.name, staticmethod(_method) if _takes_list else _method)
