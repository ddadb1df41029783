"""A backend for einops, so that `rearrange`, `reduce`, `repeat` and `einsum` take Tensors."""

import functools
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from ._tensor.tensor import Tensor

# The other reductions have the same names here.
_REDUCTIONS = {"min": "amin", "max": "amax"}


class _Methods:
    framework_name = "teletensor"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def to_numpy(self, x: Tensor) -> Any:
        return x.numpy()

    def is_float_type(self, x: Tensor) -> bool:
        return x.is_floating_point()

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(axes)

    def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Any:
        if operation == "prod":
            return functools.reduce(Tensor.prod, sorted(axes, reverse=True), x)
        return getattr(x, _REDUCTIONS.get(operation, operation))(axes)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return x.unsqueeze(new_position)

    def add_axes(self, x: Tensor, n_axes: int, pos2len: Mapping[int, int]) -> Tensor:
        grown = functools.reduce(Tensor.unsqueeze, sorted(pos2len), x)
        return grown.expand([pos2len.get(dim, -1) for dim in range(n_axes)])

    def stack_on_zeroth_dimension(self, tensors: list[Tensor]) -> Tensor:
        return Tensor.stack(tensors)

    def concat(self, tensors: list[Tensor], axis: int) -> Tensor:
        return Tensor.cat(tensors, axis)

    def einsum(self, pattern: str, *operands: Tensor) -> Tensor:
        return Tensor.einsum(pattern, *operands)


@functools.cache
def register_with_einops() -> type | None:
    """einops finds a backend among its base class's subclasses. The cache keeps this one alive."""
    if importlib.util.find_spec("einops") is None:
        return None
    base = importlib.import_module("einops._backends").AbstractBackend
    return type("TeletensorBackend", (_Methods, base), {})
