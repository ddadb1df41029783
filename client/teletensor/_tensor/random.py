"""Filling a tensor with random numbers, and dropout's `inplace`."""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

from ..spec.declare.op import Op
from ..spec.dtypes import float32, float64
from ..spec.errors import ArgumentError
from ..spec.function_forms import also_function
from ..spec.ops import dropout as dropouts
from ..spec.ops.random import SIGNIFICANT_BITS, check_probability, float_dtype
from ..spec.value import Operand, Value
from .creating import Creating

Input = TypeVar("Input", bound=Value)


def _with_inplace(op: Op) -> Callable[..., Any]:
    def function(
        input: Value,
        p: float = 0.5,
        training: bool = op.parameters["training"].default,
        inplace: bool = False,
        *,
        train: bool | None = None,
        **options: Any,
    ) -> Value:
        training = training if train is None else train
        if not isinstance(input, Value):
            raise ArgumentError(f"{op.name}: input must be a Tensor; make one with client.tensor")
        if not training or p == 0:
            check_probability("p", p)
            return input
        dropped: Value = input._function(op.name)(input, p, True, **options)
        return input.copy_(dropped) if inplace else dropped

    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = op.doc
    return also_function(function)


class Random(Creating):
    __slots__ = ()

    dropout = _with_inplace(dropouts.dropout)
    dropout1d = _with_inplace(dropouts.dropout1d)
    dropout2d = _with_inplace(dropouts.dropout2d)
    dropout3d = _with_inplace(dropouts.dropout3d)
    alpha_dropout = _with_inplace(dropouts.alpha_dropout)
    feature_alpha_dropout = _with_inplace(dropouts.feature_alpha_dropout)

    def uniform_(self, from_: float = 0, to: float = 1) -> Self:
        """Fill it with uniform numbers from `from_` to just below `to`."""
        if not 0 <= to - from_ < math.inf:
            raise ArgumentError(f"uniform_: cannot draw from {from_} to {to}")
        if (from_, to) == (0, 1):
            return self.copy_(self.rand_like())
        drawn = (self._wide_uniform() * (to - from_) + from_).to_dtype(self.dtype)
        # Rounding may reach the open end.
        return self.copy_((drawn < to).where_cond(drawn, from_))

    def normal_(self, mean: float = 0, std: float = 1) -> Self:
        """Fill it with normal numbers."""
        return self.copy_(self._created("normal", {"mean": mean, "std": std}))

    def exponential_(self, lambd: float = 1) -> Self:
        """Fill it with exponential numbers, whose mean is `1 / lambd`. None of them is 0."""
        if not lambd > 0:
            raise ArgumentError(f"exponential_: lambd must be above 0; got {lambd}")
        uniform = self._wide_uniform()
        complement = 1 - uniform.clamp(2.0 ** -SIGNIFICANT_BITS[uniform.dtype])
        return self.copy_(complement.log() / -lambd)

    def bernoulli_(self, p: Operand = 0.5) -> Self:
        """Fill it with 1 with probability `p`, and otherwise 0. A tensor `p` broadcasts."""
        if isinstance(p, int | float):
            return self.copy_(self.detach().bernoulli(p))
        chances = self.new_tensor(p, dtype=float64 if self.dtype == float64 else float32)
        return self.copy_(chances.expand(self.shape).bernoulli())

    def random_(self, from_: int, to: int | None = None) -> Self:
        """Fill it with uniform integers from `from_` to just before `to`, or from 0 with one."""
        return self.copy_(self.randint_like(from_, to))

    def _wide_uniform(self) -> Self:
        return self.rand_like(dtype=float64 if float_dtype(self.dtype) == float64 else float32)
