"""The random choices from which an entry builds an op's arguments."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.random import Generator

from teletensor.spec.dtypes import INTEGERS, DType

from .values import Values, below, finite

Shape = tuple[int, ...]
Choice = TypeVar("Choice")


def random_size(rng: Generator, most: int) -> int:
    """From 1 to `most`, with each order of magnitude as likely as the next."""
    return int(math.exp(rng.uniform(0, math.log(most + 1))))


class Draw(ABC):
    """The source of one call's arguments, in one dtype.

    Each kind of test has a subclass, which decides how large the tensors are and how they lie in
    memory. The fuzz tests' tensors are too large to exist, so a function that draws arguments may
    pass a tensor on, but must not look inside it.
    """

    def __init__(self, rng: Generator, dtype: DType) -> None:
        self.rng, self.dtype = rng, dtype

    @abstractmethod
    def tensor(
        self,
        shape: Sequence[int],
        values: Values = finite,
        dtype: DType | None = None,
        *,
        writable: bool = False,
    ) -> Any:
        """A tensor, by default in the call's dtype. A writable one has no overlapping elements."""

    @abstractmethod
    def shape(self, least_rank: int = 0, *, most: int | None = None) -> Shape:
        """A shape that may be empty. `most` replaces the usual limit on a random one's elements."""

    def affordable(self, products: int) -> int:
        """The share of so many multiplications that this kind of test has time for."""
        return products

    def size(self, most: int) -> int:
        return random_size(self.rng, most)

    def sizes(self, *most: int, products: int, may_be_empty: bool = False) -> list[int]:
        """One size for each limit in `most`. Multiplied together, they stay within `products`."""
        while math.prod(sizes := [self.size(each) for each in most]) > self.affordable(products):
            pass
        if may_be_empty and self.chance(0.05):
            sizes[self.integer(0, len(sizes) - 1)] = 0
        return sizes

    def other_dtype(self, *choices: DType) -> DType:
        """A dtype for an operand that need not have the call's."""
        return self.pick(*choices)

    def indices(self, shape: Sequence[int], size: int) -> Any:
        """A tensor of any integer dtype, whose elements index a dimension of `size`."""
        return self.tensor(shape, below(size), self.pick(*INTEGERS))

    def element(self, values: Values = finite) -> Any:
        """A Python number that the call's dtype holds exactly."""
        number = values(self.rng, self.dtype, 1).item()
        return int(number) if type(number) is bool else number

    def integer(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most, endpoint=True))

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.integer(0, len(choices) - 1)]

    def maybe(self, value: Choice) -> Choice | None:
        """An optional argument, which is left out of one call in three."""
        return value if self.chance(2 / 3) else None

    def broadcastable(self, shape: Sequence[int]) -> Shape:
        """A shape that broadcasts to this one."""
        kept = shape[self.integer(0, len(shape)) :]
        return tuple(1 if self.chance(0.3) else each for each in kept)

    def dim(self, rank: int) -> int:
        """A dimension, counted from either end. As in PyTorch, rank 0 has one."""
        return self.integer(-max(rank, 1), max(rank, 1) - 1)

    def dims(self, rank: int) -> list[int]:
        """One dimension or more, in any order, and each counted from either end."""
        rank = max(rank, 1)
        chosen = self.rng.permutation(rank)[: self.integer(1, rank)]
        return [int(each) - self.pick(0, rank) for each in chosen]
