"""Numbers and nested lists of numbers, parsed from requests and written in replies."""

import math
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .dtypes import NAMES, RANGES, Array, DType, bool_, float32, float64, int64, is_float
from .errors import ArgumentError, LayoutError, shown
from .layout import MAX_RANK, Shape

Number = int | float

# Parsing an integer takes time quadratic in its digits. The largest float64 has 309.
MAX_DIGITS = 640
_INTEGER = re.compile(rf"[+-]?[0-9]{{1,{MAX_DIGITS}}}")
_FLOAT = re.compile(
    r"[+-]?(([0-9]+\.[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|[0-9]+e[+-]?[0-9]+|inf|infinity|nan)",
    re.IGNORECASE | re.ASCII,
)
_LISTS = (list, tuple)
# A float of this magnitude or more may be an integer that was rounded.
_EXACT_FLOAT_LIMIT = 2**53


def parse_number(value: object) -> Number:
    """A number, bare or in a string. A point or an exponent makes it a float."""
    if type(value) is int or type(value) is float:
        return value
    if isinstance(value, str):
        if _INTEGER.fullmatch(value):
            return int(value)
        if _FLOAT.fullmatch(value):
            return float(value)
    raise ArgumentError(f"expected a number; got {shown(value)}")


def parse_integer(value: object) -> int:
    """An integer, bare or in a string. Some JSON writers spell every number as a float: 2.0."""
    if type(value) is int:
        return value
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value)
    number = float(value) if isinstance(value, str) and _FLOAT.fullmatch(value) else value
    if type(number) is float and number.is_integer() and abs(number) < _EXACT_FLOAT_LIMIT:
        return int(number)
    raise ArgumentError(f"expected an integer; got {shown(value)}")


class NumberList(NamedTuple):
    """A nested list of numbers, flattened, before it has a dtype."""

    shape: Shape
    values: Sequence[Any]
    kinds: set[type]

    @classmethod
    def parse(cls, nested: object) -> "NumberList":
        shape: list[int] = []
        level: Sequence[Any] = [nested]
        while True:
            kinds = set(map(type, level))
            are_lists = [issubclass(kind, _LISTS) for kind in kinds]
            if not any(are_lists):
                break
            if len(shape) == MAX_RANK:
                raise LayoutError(f"lists are nested more than {MAX_RANK} deep")
            if not all(are_lists) or len(set(map(len, level))) > 1:
                raise _ragged(level, shape)
            shape.append(len(level[0]))
            level = level[0] if len(level) == 1 else list(chain.from_iterable(level))
        if not kinds <= {bool, int, float}:
            level = [_element(value, index, shape) for index, value in enumerate(level)]
            kinds = set(map(type, level))
        return cls(tuple(shape), level, kinds)

    def to_array(self, dtype: DType) -> Array:
        """The values, flat. Floats round to the dtype; nothing wraps, truncates or overflows."""
        array = self._converted(dtype)
        if array is not None:
            return array
        low, high = RANGES[dtype]
        index = self._first_out_of_range(dtype)
        holds = f"{low:g} to {high:g}" if is_float(dtype) else f"the integers {low} to {high}"
        value = self.values[index]
        if isinstance(value, float) and low <= value <= high and value.is_integer():
            holds += "; past 2^53, write them without a point or an exponent"
        raise ArgumentError(
            f"{shown(value)} at {position(index, self.shape)} does not fit {NAMES[dtype]}, "
            f"which holds {holds}"
        )

    def cast(self, dtype: DType) -> Array:
        """As `to_array`, but floats are truncated to integers, and any number gives a bool."""
        if dtype == bool_:
            return np.not_equal(self.to_array(float64), 0)
        is_truncated = float in self.kinds and not is_float(dtype)
        return (self._truncated() if is_truncated else self).to_array(dtype)

    def _truncated(self) -> "NumberList":
        """With each float rounded toward zero, unless that would hide a loss of precision."""
        values = [int(each) if abs(each) < _EXACT_FLOAT_LIMIT else each for each in self.values]
        return NumberList(self.shape, values, set(map(type, values)))

    def _converted(self, dtype: DType) -> Array | None:
        return self._floats(dtype) if is_float(dtype) else self._integers(dtype)

    def _first_out_of_range(self, dtype: DType) -> int:
        """Index of the first value that does not fit. Bisects: each try takes microseconds."""
        start, end = 0, len(self.values)
        while end - start > 1:
            middle = (start + end) // 2
            fits = self._replace(values=self.values[start:middle])._converted(dtype) is not None
            start, end = (middle, end) if fits else (start, middle)
        return start

    def _floats(self, dtype: DType) -> Array | None:
        try:
            exact = np.array(self.values, float64)
        except OverflowError:
            return None
        with np.errstate(all="ignore"):
            rounded = exact.astype(dtype, copy=False)
            return None if (np.isinf(rounded) != np.isinf(exact)).any() else rounded

    def _integers(self, dtype: DType) -> Array | None:
        values, (low, high) = self.values, RANGES[dtype]
        if float in self.kinds:
            if not all(_fits(value, dtype) for value in values):
                return None
            values = list(map(int, values))
        elif values and not (low <= min(values) and max(values) <= high):
            return None
        return np.array(values, dtype)


def natural_dtype(lists: list[NumberList]) -> DType:
    """bool, int64 or float32, as PyTorch would choose for all these numbers."""
    kinds = set().union(*(listed.kinds for listed in lists))
    return float32 if float in kinds or not kinds else int64 if int in kinds else bool_


def number_as(number: Number, dtype: DType) -> Array:
    """A vector of one element. A float is truncated to an integer, and nothing may overflow."""
    return NumberList((), [number], {type(number)}).cast(dtype)


def position(index: int, shape: Sequence[int]) -> list[int]:
    """The coordinates of the element that is number `index` in row-major order."""
    return [int(coordinate) for coordinate in np.unravel_index(index, tuple(shape))]


def to_list(array: Array, *, strict_json: bool) -> Any:
    """Nested lists. Strict JSON has no NaN or infinity, so there they become strings."""
    if not is_float(array.dtype):
        return array.tolist()
    with np.errstate(invalid="ignore"):
        wide = array.astype(float64, copy=False)
    if not strict_json or np.isfinite(wide).all():
        return wide.tolist()
    spelled = wide.astype(object)
    spelled[np.isnan(wide)] = "NaN"
    spelled[wide == math.inf] = "Infinity"
    spelled[wide == -math.inf] = "-Infinity"
    return spelled.tolist()


def _fits(value: Number, dtype: DType) -> bool:
    """Whether an integer dtype holds the value exactly."""
    low, high = RANGES[dtype]
    if isinstance(value, float) and not (value.is_integer() and abs(value) < _EXACT_FLOAT_LIMIT):
        return False
    return low <= value <= high


def _element(value: object, index: int, shape: Sequence[int]) -> Number:
    if isinstance(value, np.generic):
        value = value.item()
    try:
        number = value if isinstance(value, bool) else parse_number(value)
    except ArgumentError:
        got = "null" if value is None else shown(value)
        raise ArgumentError(f"expected a number at {position(index, shape)}; got {got}") from None
    if isinstance(value, str) and abs(number) == math.inf and "inf" not in value.lower():
        raise ArgumentError(f"{shown(value)} at {position(index, shape)} does not fit any dtype")
    return number


def _ragged(level: Sequence[Any], shape: Sequence[int]) -> ArgumentError:
    def described(item: Any) -> str:
        return f"a list of {len(item)}" if isinstance(item, _LISTS) else "not a list"

    first = described(level[0])
    index = next(i for i, item in enumerate(level) if described(item) != first)
    return ArgumentError(
        f"ragged lists: the item at {position(0, shape)} is {first}, "
        f"but the one at {position(index, shape)} is {described(level[index])}"
    )
