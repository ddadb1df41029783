"""Elementwise ops: one scalar expression, from which each backend's code and the gradient come.

An op has a formula of its own name, and may have variants for some values of its options. Its rule
picks one, and the dtype to compute it in.
"""

import enum
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..dtypes import (
    ALL,
    FLOATS,
    HALVES,
    NAMES,
    RANGES,
    DType,
    bool_,
    convert_into,
    float32,
    float64,
    int64,
    is_float,
    result_type,
)
from ..errors import ArgumentError, DTypeError, shown
from ..expr import PRIMITIVES, Expr
from ..layout import View, broadcast_shapes
from ..numbers import Number
from .derived import derived_rule
from .kinds import CONDITION, ELEMENT_OR_TENSOR, NUMBER, TENSOR
from .meta import Result
from .op import ALL_OPERANDS, GradientRule, Op
from .registry import OPS

# A formula's operands are its tensors and its coefficients.
MOST_OPERANDS, MOST_TENSORS = 4, 3

# Besides `Expr`, a formula's operand may be one of these. Neither has a say in the dtype.
# A mask is a bool tensor, and a truth value in the formula.
Mask = Annotated[Expr, CONDITION]
# A coefficient is always a number. It is passed at run time, so a new value compiles nothing.
Coefficient = Annotated[Expr | float, NUMBER]
# Its default is None, which the op's `coefficients` function replaces.
OptionalCoefficient = Annotated[Any, NUMBER]
_OPERAND_ANNOTATIONS = Expr, Mask, Coefficient, OptionalCoefficient


_EXAMPLE_OPERANDS = [0.25, 1.0, 4.0], [[2], [4]], 0.5


class Formula(NamedTuple):
    """The `params` of an elementwise op.

    Its `numbers` hold one for each of the formula's operands, which is used where that is not a
    tensor. They are in `dtype`, or in float32 for the 16-bit floats.
    """

    # A key of `FORMULAS`.
    name: str
    # The tensors are cast to it, except for a mask. The 16-bit floats are then computed in float32,
    # and rounded once.
    dtype: DType


class Promotion(enum.Enum):
    """How a formula's dtype follows from those of its operands."""

    # The result has the operands' common dtype.
    ARITHMETIC = enum.auto()
    # It is as for arithmetic, but integers and bools give float32.
    REAL = enum.auto()
    # Every operand is cast to float64.
    DOUBLE = enum.auto()
    # It is as for arithmetic, and a number is first rounded to the common dtype.
    SELECTION = enum.auto()
    # It is as for a selection, but any integer may be compared.
    COMPARISON = enum.auto()
    # The operands are cast to bool, so whatever is not zero is true.
    LOGIC = enum.auto()


ARITHMETIC, REAL, DOUBLE, SELECTION, COMPARISON, LOGIC = Promotion


@dataclass(eq=False)
class Definition:
    """A formula, as the backends see it."""

    name: str
    function: Callable[..., Expr]
    # The names of the function's parameters that are expressions, in order.
    operand_names: tuple[str, ...]
    # How many of those may be tensors. The rest are coefficients.
    tensors: int
    # How many of the tensors are masks, which come first.
    masks: int
    promotion: Promotion
    # The dtypes that a backend needs the formula in.
    dtypes: tuple[DType, ...]

    @property
    def operands(self) -> int:
        return len(self.operand_names)

    def expression(self, *, is_float: bool) -> Expr:
        variables = {name: Expr(name, is_float=is_float) for name in self.operand_names}
        return self.function(**variables)

    def result_dtype(self, dtype: DType) -> DType:
        return bool_ if self._gives_truth_value else dtype

    @functools.cached_property
    def _gives_truth_value(self) -> bool:
        return self.expression(is_float=True).is_truth_value()

    @functools.cached_property
    def cost(self) -> int:
        """Roughly how many instructions its slowest primitive takes for each element."""
        primitives = self.expression(is_float=True).primitives()
        return max((PRIMITIVES[each] for each in primitives), default=1)

    @functools.cached_property
    def gradients(self) -> dict[str, GradientRule]:
        expression = self.expression(is_float=True)
        return {name: derived_rule(expression, name) for name in self.operand_names}


FORMULAS: dict[str, Definition] = {}


def formula(
    promotion: Promotion, dtypes: tuple[DType, ...] = ALL
) -> Callable[[Callable[..., Expr]], Definition]:
    """Declare a formula that is not an op, for an op to use as a variant."""

    def declare(function: Callable[..., Expr]) -> Definition:
        parameters = inspect.signature(function).parameters.values()
        operands = tuple(p.name for p in parameters if p.annotation in _OPERAND_ANNOTATIONS)
        tensors = sum(each.annotation in (Expr, Mask) for each in parameters)
        masks = sum(each.annotation == Mask for each in parameters)
        assert len(operands) <= MOST_OPERANDS
        assert tensors <= MOST_TENSORS
        computed = {Promotion.LOGIC: (bool_,), Promotion.REAL: FLOATS}.get(promotion, dtypes)
        name = function.__name__
        FORMULAS[name] = Definition(name, function, operands, tensors, masks, promotion, computed)
        return FORMULAS[name]

    return declare


class Elementwise(Op):
    def __init__(
        self,
        definition: Definition,
        dtypes: tuple[DType, ...],
        example: dict[str, Any] | None,
        for_bools: "Elementwise | None",
        is_scaling: bool,
        check: Callable[..., None] | None,
        coefficients: Callable[..., dict[str, Number]] | None,
    ) -> None:
        self.definition, self._is_scaling, self._check = definition, is_scaling, check
        self._coefficients = coefficients
        self._for_bools = None if for_bools is None else for_bools.definition
        self._variants: list[tuple[Definition, str, Callable[[Any], bool]]] = []
        declared = inspect.signature(definition.function).parameters.values()
        # These operands decide the dtype. If there are several, any of them may be a number.
        self._promoted = [each.name for each in declared if each.annotation is Expr]
        is_unary = len(self._promoted) == 1
        operand = Annotated[Expr, TENSOR if is_unary else ELEMENT_OR_TENSOR]

        @functools.wraps(definition.function)
        def rule(**arguments: Any) -> Result:
            return self._conclude(self._defaults | arguments)

        rule.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [p.replace(annotation=operand) if p.annotation is Expr else p for p in declared]
        )
        example = example or dict(zip(self._promoted, _EXAMPLE_OPERANDS, strict=False))
        super().__init__(rule, example, dtypes if is_unary else ALL)
        computed = {*dtypes, bool_} if for_bools else dtypes
        self.dtypes = tuple(each for each in ALL if each in computed)
        self._defaults = {name: each.default for name, each in self.parameters.items()}

    def use(self, variant: Definition, **when: Callable[[Any], bool]) -> None:
        """Use another formula where the one argument that is named passes its test."""
        ((name, test),) = when.items()
        self._variants.append((variant, name, test))

    def formulas(self) -> list[Definition]:
        """Every formula that a call may ask for."""
        others = [self._for_bools, *(variant for variant, _, _ in self._variants)]
        return [self.definition, *filter(None, others)]

    def gradients_for(self, params: Formula) -> Mapping[str, GradientRule]:
        if ALL_OPERANDS in self.gradients or self.gradients.keys() >= set(self._promoted):
            return self.gradients
        return FORMULAS[params.name].gradients | self.gradients

    @functools.cached_property
    def saves_operands(self) -> bool:
        """Whether a gradient may need the elements of a tensor operand."""
        variants = [self.gradients_for(Formula(each.name, float32)) for each in self.formulas()]
        needs = {name for rules in variants for rule in rules.values() for name in rule.needs}
        return not needs.isdisjoint(self.tensor_names)

    def _conclude(self, arguments: dict[str, Any]) -> Result:
        tensors = {name: arguments[name] for name in self.tensor_names}
        tensors = {name: each for name, each in tensors.items() if isinstance(each, View)}
        if not tensors:
            names = " and ".join(map(repr, self.tensor_names))
            raise ArgumentError(f"one of {names} must be a tensor")
        for name, each in tensors.items():
            if name not in self._promoted and each.dtype != bool_:
                raise DTypeError(f"{name} must be bool; got {NAMES[each.dtype]}")
        shape = broadcast_shapes(**{name: each.shape for name, each in tensors.items()})
        matching = (each for each, name, test in self._variants if test(arguments[name]))
        chosen = next(matching, self.definition)
        dtype = _computed_dtype(chosen.promotion, [arguments[name] for name in self._promoted])
        if dtype == bool_ and chosen is self.definition:
            chosen = self._for_bools or chosen
        if self._check is not None:
            self._check(dtype, **arguments)
        if dtype not in chosen.dtypes:
            raise DTypeError(f"it is not defined for {NAMES[dtype]}; cast with to_dtype")
        if self._coefficients is not None:
            arguments |= self._coefficients(dtype, **arguments)
        numbers = np.zeros(MOST_OPERANDS, float32 if dtype in HALVES else dtype)
        for index, name in enumerate(chosen.operand_names):
            if name not in tensors:
                numbers[index] = _number(name, arguments[name], dtype, chosen.promotion)
        result = chosen.result_dtype(dtype)
        if dtype in HALVES and self._is_scaling and chosen is self.definition:
            has_factor = any(not each.ndim and each.dtype != dtype for each in tensors.values())
            dtype = float32 if has_factor else dtype
        params = Formula(chosen.name, dtype)
        return Result(result, shape, params, chosen.cost, dtype, numbers=numbers)


def elementwise(
    promotion: Promotion,
    dtypes: tuple[DType, ...] = ALL,
    *,
    example: dict[str, Any] | None = None,
    for_bools: Elementwise | None = None,
    is_scaling: bool = False,
    check: Callable[..., None] | None = None,
    coefficients: Callable[..., dict[str, Number]] | None = None,
) -> Callable[[Callable[..., Expr]], Elementwise]:
    """Declare an op as an expression of its operands.

    Its tensor parameters come first, and are annotated `Expr` or `Mask`. Then come any of
    `Coefficient`, and options of other kinds, which only choose a variant. The gradient is derived
    from the expression, for each operand that has no rule of its own.

    `for_bools` is the op that stands in for it on bools. With `is_scaling`, a factor of rank 0 is
    not rounded to 16 bits, which a count or a loss scale may not fit. `check(dtype, **arguments)`
    may refuse a call. `coefficients`, which is called likewise, gives the values of those that the
    caller does not give as they are.
    """

    def declare(function: Callable[..., Expr]) -> Elementwise:
        definition = formula(promotion, dtypes)(function)
        options = example, for_bools, is_scaling, check, coefficients
        declared = Elementwise(definition, dtypes, *options)
        OPS[declared.name] = declared
        return declared

    return declare


def _computed_dtype(promotion: Promotion, operands: list[Number | View[Any]]) -> DType:
    if promotion is Promotion.LOGIC:
        return bool_
    if promotion is Promotion.DOUBLE:
        return float64
    tensors = [(each.dtype, each.ndim) for each in operands if isinstance(each, View)]
    numbers = [each for each in operands if not isinstance(each, View)]
    dtype = result_type(tensors, numbers)
    if is_float(dtype):
        return dtype
    if promotion is Promotion.REAL:
        return float32
    low, high = RANGES[dtype]
    if promotion is Promotion.COMPARISON and not all(low <= each <= high for each in numbers):
        fits = dtype.itemsize < int64.itemsize and all(abs(each) < 2**63 for each in numbers)
        return int64 if fits else float64
    return dtype


def _number(name: str, value: Any, dtype: DType, promotion: Promotion) -> Number:
    """An argument as a number that a kernel of this dtype can take."""
    if promotion is Promotion.LOGIC:
        return bool(value)
    low, high = RANGES[dtype]
    if not is_float(dtype):
        if isinstance(value, float) or not low <= value <= high:
            raise ArgumentError(
                f"{name} {shown(value)} does not fit {NAMES[dtype]}, which holds the integers "
                f"{low} to {high}"
            )
        return int(value)
    if abs(value) > RANGES[float64][1]:
        return math.inf if value > 0 else -math.inf
    is_rounded = promotion in (Promotion.SELECTION, Promotion.COMPARISON) or dtype not in HALVES
    rounded = np.empty((), dtype if is_rounded else float32)
    convert_into(rounded, np.array(float(value)))
    return float(rounded)
