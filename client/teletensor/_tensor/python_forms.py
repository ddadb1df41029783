"""Functions whose Python form does more than their op, or spells its arguments in another way."""

import math
import string
from collections.abc import Sequence
from typing import Any, Self

from .._autograd.mode import no_grad
from .._autograd.tape import Tracked
from ..spec import views
from ..spec.errors import ArgumentError, ShapeError
from ..spec.function_forms import also_function
from ..spec.gradients import widened
from ..spec.layout import Shape, dimension
from ..spec.ops.norms import all_but_channels, moments
from ..spec.value import Operand


class PythonForms(Tracked):
    __slots__ = ()

    @also_function
    def batch_norm(  # type: ignore[override]
        self,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Self:
        """The op `batch_norm`. In `training` it also updates the running statistics in place."""
        arguments = weight, bias, training, momentum, eps
        return self._normed(
            "batch_norm", (running_mean, running_var), arguments, all_but_channels(self)
        )

    @also_function
    def instance_norm(  # type: ignore[override]
        self,
        running_mean: Operand | None = None,
        running_var: Operand | None = None,
        weight: Operand | None = None,
        bias: Operand | None = None,
        use_input_stats: bool = True,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Self:
        """The op `instance_norm`. With `use_input_stats` it also updates any running statistics."""
        arguments, dims = (weight, bias, use_input_stats, momentum, eps), range(2, self.ndim)
        return self._normed("instance_norm", (running_mean, running_var), arguments, tuple(dims))

    def _normed(
        self, op: str, running: tuple[Any, Any], rest: tuple[Any, ...], dims: Shape
    ) -> Self:
        *_, training, momentum, _ = rest
        # Training leaves them out, or the update would spoil what the backward pass has saved.
        result: Self = self._function(op)(self, *((None, None) if training else running), *rest)
        given = [each for each in running if training and each is not None]
        if not all(isinstance(each, Tracked) and each.shape == self.shape[1:2] for each in given):
            raise ArgumentError(f"{op}: to be updated, statistics must be Tensors of [channels]")
        if given and self.numel():
            with no_grad():
                count = math.prod(self.shape[dim] for dim in dims)
                mean, variance = moments(widened(self), dims)
                latest = mean, variance * (count / (count - 1) if count > 1 else math.nan)
                for kept, values in zip(running, latest, strict=True):
                    if kept is not None:
                        by_channel = values.flatten(1).mean(0)
                        kept.copy_((widened(kept) * (1 - momentum)).add(by_channel, momentum))
        return result

    @classmethod
    @also_function
    def einsum(cls, equation: Any, *given: Any, operands: Any = None) -> Self:  # type: ignore[override]
        """The op `einsum`, with the operands one by one or in a list."""
        operands = given if operands is None else (operands,)
        if len(operands) == 1 and isinstance(operands[0], list | tuple):
            operands = tuple(operands[0])
        result: Self = cls._function("einsum")(equation, operands)
        return result

    @also_function
    def tensordot(self, other: Self, dims: int | Sequence[Sequence[int]] = 2) -> Self:
        """Sum products over our last `dims` and the other's first, or over two lists of them."""
        if not isinstance(dims, Sequence):
            dims = range(-views.integer("dims", dims), 0), range(dims)
        own, theirs = (
            [dimension(t.shape, d) for d in each]
            for t, each in zip((self, other), dims, strict=True)
        )
        if len(own) != len(theirs) or self.ndim + other.ndim > len(string.ascii_letters):
            raise ShapeError(f"tensordot: cannot pair the dimensions {own} with {theirs}")
        first, second = string.ascii_letters[: self.ndim], [*string.ascii_letters[self.ndim :]]
        for mine, dim in zip(own, theirs, strict=True):
            second[dim] = first[mine]
        term = "".join(second[: other.ndim])
        kept = "".join(each for each in first + term if (each in first) != (each in term))
        return self.einsum(f"{first},{term}->{kept}", self, other)

    @classmethod
    @also_function
    def concat(cls, tensors: Sequence[Operand], dim: int = 0, *, axis: int | None = None) -> Self:
        return cls.cat(tensors, dim if axis is None else axis)

    @classmethod
    @also_function
    def concatenate(
        cls, tensors: Sequence[Operand], axis: int = 0, *, dim: int | None = None
    ) -> Self:
        return cls.cat(tensors, axis if dim is None else dim)
