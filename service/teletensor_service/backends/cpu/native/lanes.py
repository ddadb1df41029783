"""Writing vector formulas as plain expressions, which emit LLVM IR."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .target import HAS_FUSED_MULTIPLY_ADD

_WORD = ir.IntType(32)


def _arithmetic(real: str, whole: str, *, swapped: bool = False) -> Callable[..., "Lanes"]:
    def emit(self: "Lanes", other: Any) -> "Lanes":
        operands = (self.value, self.like(other).value)[:: -1 if swapped else 1]
        if self.is_float:
            # This flag lets LLVM fuse a product into a sum, and change nothing else.
            return self._with(getattr(self.builder, real)(*operands, flags=["contract"]))
        return self._with(getattr(self.builder, whole)(*operands))

    return emit


def _comparison(symbol: str) -> Callable[..., "Lanes"]:
    def emit(self: "Lanes", other: Any) -> "Lanes":
        builder = self.builder
        if self.is_float:
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if self.is_signed else builder.icmp_unsigned
        return self._with(compare(symbol, self.value, self.like(other).value))

    return emit


class Lanes:
    """A vector of floats, of integers that wrap, or of the truth values that a comparison gives."""

    def __init__(self, builder: ir.IRBuilder, value: Any, *, is_signed: bool = True) -> None:
        self.builder, self.value, self.is_signed = builder, value, is_signed
        element = value.type.element
        self.is_float = not isinstance(element, ir.IntType)
        self.bits = (32 if element == ir.FloatType() else 64) if self.is_float else element.width

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swapped=True)
    __and__, __or__, __xor__ = (_arithmetic("", name) for name in ("and_", "or_", "xor"))
    __lshift__ = _arithmetic("", "shl")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Lanes":
        return self._with(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs") if self.is_float else select(self < 0, -self, self)

    def __rshift__(self, other: Any) -> "Lanes":
        shift = self.builder.ashr if self.is_signed else self.builder.lshr
        return self._with(shift(self.value, self.like(other).value))

    def like(self, other: Any) -> "Lanes":
        """A number in every lane of such a vector. A vector stays as it is."""
        if isinstance(other, Lanes):
            return other
        return self._with(self.value.type(float(other) if self.is_float else other))

    def divided(self, by: "Lanes") -> tuple["Lanes", "Lanes"]:
        """The quotient toward zero and the remainder of integers. `by` is neither 0 nor -1."""
        divide = self.builder.sdiv if self.is_signed else self.builder.udiv
        quotient = self._with(divide(self.value, by.value))
        return quotient, self - quotient * by

    def reinterpreted(self) -> "Lanes":
        """A bit cast from floats to integers, or the reverse."""
        real = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        element = ir.IntType(self.bits) if self.is_float else real
        kind = ir.VectorType(element, self.value.type.count)
        return Lanes(self.builder, self.builder.bitcast(self.value, kind))

    def as_float64(self) -> "Lanes":
        kind = ir.VectorType(ir.DoubleType(), self.value.type.count)
        return self._with(self.builder.fpext(self.value, kind))

    def as_float32(self) -> "Lanes":
        kind = ir.VectorType(ir.FloatType(), self.value.type.count)
        return self._with(self.builder.fptrunc(self.value, kind))

    def any(self) -> Any:
        """Whether some lane is true, as a condition to branch on."""
        word = ir.IntType(self.value.type.count)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(self.value, word), word(0))

    def with_sign_of(self, other: "Lanes") -> "Lanes":
        return self.intrinsic("copysign", other)

    def intrinsic(self, name: str, *others: "Lanes") -> "Lanes":
        """Call one of LLVM's intrinsics on floats."""
        kind, rest = self.value.type, [each.value for each in others]
        return self._with(self._call(f"llvm.{name}.v{kind.count}f{self.bits}", self.value, rest))

    def from_library(self, name: str, *others: "Lanes") -> "Lanes":
        """Call a function of the C library, for one lane at a time."""
        builder, result = self.builder, self.value
        for lane in map(_WORD, range(result.type.count)):
            first, *rest = (builder.extract_element(each.value, lane) for each in (self, *others))
            value = self._call(name + "f" * (self.bits == 32), first, rest)
            result = builder.insert_element(result, value, lane)
        return self._with(result)

    def _call(self, name: str, first: Any, others: Sequence[Any]) -> Any:
        arguments = [first, *others]
        kind = ir.FunctionType(first.type, [first.type] * len(arguments))
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def _with(self, value: Any) -> "Lanes":
        return Lanes(self.builder, value, is_signed=self.is_signed)


def select(condition: Lanes, if_true: Lanes | float, if_false: Lanes | float) -> Lanes:
    """Choose for each lane. At least one of the two choices must be a vector."""
    model = if_true if isinstance(if_true, Lanes) else if_false
    assert isinstance(model, Lanes)
    values = (model.like(each).value for each in (if_true, if_false))
    return model._with(model.builder.select(condition.value, *values))


def select_rarely(condition: Lanes, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
    """As `select`, but the first choice is computed only for a vector in which a lane needs it."""
    builder, before = condition.builder, condition.builder.block
    with builder.if_then(condition.any(), likely=False):
        mixed, last = select(condition, if_true(), if_false), builder.block
    merged = builder.phi(mixed.value.type)
    merged.add_incoming(if_false.value, before)
    merged.add_incoming(mixed.value, last)
    return if_false._with(merged)


def repeat_while(
    test: Callable[..., Lanes], step: Callable[..., Sequence[Lanes]], *start: Lanes
) -> Sequence[Lanes]:
    """Replace the vectors by `step` of them: once, and again while `test` is true in any lane."""
    builder, before = start[0].builder, start[0].builder.block
    body, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    current = [each._with(builder.phi(each.value.type)) for each in start]
    following = step(*current)
    for now, first, later in zip(current, start, following, strict=True):
        now.value.add_incoming(first.value, before)
        now.value.add_incoming(later.value, builder.block)
    builder.cbranch(test(*following).any(), body, after)
    builder.position_at_end(after)
    return following


def multiply_add(a: Lanes, b: Lanes | float, c: Lanes) -> Lanes:
    """`a * b + c` in float32, without rounding the product."""
    b = a.like(b)
    if HAS_FUSED_MULTIPLY_ADD:
        return a.intrinsic("fma", b, c)
    return (a.as_float64() * b.as_float64() + c.as_float64()).as_float32()
