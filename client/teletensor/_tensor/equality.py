"""Comparing whole tensors. As in PyTorch the answer is a Python bool, so it takes a round trip."""

from .._autograd.tape import Tracked
from ..spec.function_forms import also_function
from ..spec.value import Operand


class Equality(Tracked):
    __slots__ = ()

    @also_function
    def equal(self, other: Operand) -> bool:  # type: ignore[override]
        """Whether both have the same shape and equal elements. NaN equals nothing."""
        return bool(self._function("equal")(self, other))

    @also_function
    def allclose(  # type: ignore[override]
        self, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        """Whether `isclose` holds for all elements."""
        return bool(self._function("allclose")(self, other, rtol, atol, equal_nan))
