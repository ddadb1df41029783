"""The `Tensor` class."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from .._arrays import to_numpy, to_view
from .._lazy.state import ClientState, HasClientState
from .._tracing import active
from ..spec.dtypes import NAMES, Array, bfloat16, is_float
from ..spec.errors import ArgumentError, DTypeError, ShapeError
from ..spec.function_forms import also_function, other_keywords
from ..spec.layout import HostView, as_array
from ..spec.ops import OPS
from ..spec.python_names import ALIASES, IN_PLACE_ALIASES, TAKES_INPLACE
from ..spec.value import DTypeLike, Operand, Value
from .calls import read
from .conversions import Conversions
from .dispatch import function_for
from .equality import Equality
from .in_place import InPlace, with_inplace
from .indexing import Indexing
from .narrowing import narrow_at
from .numpy_protocols import NumPyProtocols
from .printing import values_text
from .python_forms import PythonForms
from .random import Random
from .storing import store, values_as

# "cpu", "cuda", "cuda:N", "webgpu", or another client.
Place = str | HasClientState[Any]

_DLPACK_CPU = (1, 0)


class Tensor(Indexing, InPlace, Random, Conversions, NumPyProtocols, PythonForms, Equality):
    """A tensor on the server, made by a client. Ops queue, and run at the next read."""

    __slots__ = ("__weakref__",)

    @staticmethod
    def _function(op: str) -> Callable[..., Any]:
        return FUNCTIONS[op]

    def _new(self, elements: HostView) -> Self:
        storage = self._view.storage
        return type(self)(store(storage.client_state, elements, storage.device))

    def __repr__(self) -> str:
        is_plain = self.is_contiguous() and not self.offset
        layout = "" if is_plain else f", strides={self.strides}, offset={self.offset}"
        dtype = NAMES[self.dtype]
        return f"Tensor(shape={self.shape}{layout}, dtype={dtype}, device={self.device!r})"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            "a Tensor lives on the server, and cannot be pickled or shallowly copied; use numpy() "
            "or clone()"
        )

    # Views

    @property
    def offset(self) -> int:
        """The position of the first element in the storage."""
        if (tracer := active.get()) is not None:
            tracer.steps.note_storage_use(self._view, uses_offset=True)
        return self._view.layout.offset

    @also_function
    @other_keywords(axis="dim")
    def narrow(self, dim: int, start: "int | Tensor", length: int) -> Self:
        """With a tensor as `start`, it is a copy, and writes to that copy reach this tensor."""
        if isinstance(start, Tensor):
            return narrow_at(self, dim, start, length)
        return super().narrow(dim, start, length)

    def as_strided(
        self, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
    ) -> Self:
        view = super().as_strided(size, stride, storage_offset)
        if (tracer := active.get()) is not None:
            tracer.steps.note_storage_use(view._view, storage_offset is not None)
        return view

    # Reading the elements

    def numpy(self) -> Array:
        """A writable, row-major copy of the elements."""
        state: ClientState = self._view.storage.client_state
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

    def __index__(self) -> int:
        if is_float(self.dtype) or self.numel() != 1:
            raise TypeError(f"only a tensor of one integer is an index; got {self!r}")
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
        return values_text(self._view.layout, lambda layout: self._with_layout(layout).numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    # Reading and writing the whole storage

    def copy_from(self, values: Operand) -> "Tensor":
        """Overwrite the whole storage, in storage order, whatever this view shows of it."""
        if not isinstance(values, Tensor):
            values = as_array(values_as(values, self.dtype))
        flat = values.reshape(-1)
        self._whole_storage("copy_from", len(flat)).copy_(flat)
        return self

    def copy_into(self, array: Any) -> None:
        """Read the whole storage, in storage order, into an array of as many elements."""
        target = None if isinstance(array, list | tuple | Value) else to_numpy(array)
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
        return self.as_strided((size,), (1,), 0)

    # Moving to another device or dtype

    def to_device(self, device: Place) -> Self:
        """This tensor on another device, or on another client's default device."""
        state = self._view.storage.client_state
        if isinstance(device, HasClientState):
            if device._state is state:
                return self
            return type(self)(store(device._state, to_view(self.numpy()), None))
        if state.find_device(device) == self.device:
            return self
        return self.copy(device=device)

    def to(
        self,
        *targets: Any,
        device: Place | None = None,
        dtype: DTypeLike | None = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> "Tensor":
        """`to_device`, `to_dtype` or both. Another tensor stands for its device and its dtype.

        No move blocks, whatever `non_blocking` is. With `copy`, the result is always new.
        """
        if copy:
            moved = self.to(*targets, device=device, dtype=dtype)
            return moved.clone() if moved is self else moved
        for target in (each for each in targets if type(each) is not bool):
            if isinstance(target, Tensor):
                state = target._view.storage.client_state
                return self.to(HasClientState(state)).to(target.device, target.dtype)
            is_device = isinstance(target, HasClientState) or str(target).startswith(
                ("cpu", "cuda", "webgpu")
            )
            device, dtype = (target, dtype) if is_device else (device, target)
        cast = self if dtype is None else self.to_dtype(dtype)
        return cast if device is None else cast.to_device(device)


# Each op that takes a tensor, as the function `tt.<op>`. The same function is its method.
FUNCTIONS = {name: function_for(op, Tensor) for name, op in OPS.items() if not op.is_creation}
FUNCTIONS |= {name: with_inplace(FUNCTIONS[name], OPS[name]) for name in TAKES_INPLACE}
for _name, _function in FUNCTIONS.items():
    if not hasattr(Tensor, _name):
        setattr(Tensor, _name, staticmethod(_function) if OPS[_name].takes_list else _function)
for _alias, _name in (ALIASES | IN_PLACE_ALIASES).items():
    setattr(Tensor, _alias, getattr(Tensor, _name))
