"""PyTorch's short names for casts and moves."""

import builtins
from typing import Self

from .._autograd.tape import Tracked
from ..spec import dtypes
from ..spec.function_forms import also_function
from ..spec.value import DTypeLike


class Conversions(Tracked):
    __slots__ = ()

    @staticmethod
    @also_function
    def is_tensor(value: object) -> builtins.bool:
        return isinstance(value, Tracked)

    @property
    def is_cuda(self) -> builtins.bool:
        return self.device.startswith("cuda")

    def cpu(self) -> Self:
        """On the server's CPU. `numpy()` brings a tensor to the client from any device."""
        return self.to_device("cpu")

    def cuda(self, device: builtins.int | str | None = None, non_blocking: object = False) -> Self:
        if device is None:
            return self if self.is_cuda else self.to_device("cuda")
        return self.to_device(device if isinstance(device, str) else f"cuda:{device}")

    def type(self, dtype: DTypeLike, non_blocking: object = False) -> Self:
        return self.to_dtype(dtype)

    def type_as(self, other: Tracked) -> Self:
        """With the other's dtype, and on its device."""
        return self.to_dtype(other.dtype).to_device(other.device)

    def bfloat16(self) -> Self:
        return self.to_dtype(dtypes.bfloat16)

    def double(self) -> Self:
        return self.to_dtype(dtypes.float64)

    def long(self) -> Self:
        return self.to_dtype(dtypes.int64)

    def int(self) -> Self:
        return self.to_dtype(dtypes.int32)

    def short(self) -> Self:
        return self.to_dtype(dtypes.int16)

    def char(self) -> Self:
        return self.to_dtype(dtypes.int8)

    def byte(self) -> Self:
        return self.to_dtype(dtypes.uint8)

    def bool(self) -> Self:
        return self.to_dtype(dtypes.bool_)
