"""Random operands, which are the same for both libraries."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# No operand has more elements.
_POOL = 2**25 + 2**12
_rng = np.random.default_rng(0)
_NORMAL, _UNIFORM = _rng.standard_normal(_POOL, np.float32), _rng.uniform(0.02, 0.98, _POOL)


class Operands:
    """Each is a part of one large tensor, so that a new shape costs no upload."""

    def __init__(self, tensor: Callable[[np.ndarray], Any]) -> None:
        self.tensor = tensor
        self._normal, self._uniform = tensor(_NORMAL), tensor(_UNIFORM.astype(np.float32))
        self._taken = 0

    def reset(self) -> None:
        """The next operands start from the same place again."""
        self._taken = 0

    def normal(self, *shape: int) -> Any:
        return self._part(self._normal, shape)

    def uniform(self, *shape: int) -> Any:
        """Between 0 and 1, where every function is defined but acosh."""
        return self._part(self._uniform, shape)

    def below(self, limit: int, *shape: int) -> Any:
        return ((self.uniform(*shape) - 0.02) * (limit / 0.961)).long()

    def mask(self, *shape: int) -> Any:
        return self.normal(*shape) > 0

    def permutation(self, count: int) -> Any:
        return self.tensor(np.random.default_rng(0).permutation(count))

    def _part(self, pool: Any, shape: tuple[int, ...]) -> Any:
        """A copy, so that no two operands share memory, and any may be written."""
        self._taken += 1
        return pool[self._taken :][: math.prod(shape)].view(shape).clone()
