"""The kinds of argument that an op's signature may use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from ..dtypes import NAMES, DType, bool_, int64, is_float, parse_dtype
from ..errors import ArgumentError, DTypeError, shown, unknown
from ..layout import MAX_COUNT, MAX_RANK, Shape, View
from ..numbers import Number, parse_integer, parse_number
from ..value import Value


@dataclass(frozen=True, eq=False)
class Kind:
    """How one argument is parsed, and how the API describes it."""

    name: str
    # It parses a value that is not a tensor, and is None if the argument is always a tensor.
    parse: Callable[[Any], Any] | None = None
    # The JSON Schema of what `parse` takes.
    schema: dict[str, Any] | None = None
    takes_tensor: bool = False
    # The dtype of a bare list. It is None for a data operand, whose list takes the others' dtype.
    list_dtype: DType | None = None
    # Whether the argument is a list of tensors.
    is_many: bool = False

    def parse_plain(self, value: object) -> Any:
        if self.parse is None:
            raise ArgumentError(f"expected a tensor object or a nested list; got {shown(value)}")
        return self.parse(value)


def parse_count(value: object, least: int) -> int:
    count = parse_integer(value)
    if count < least:
        raise ArgumentError(f"must be at least {least}; got {shown(count)}")
    if count > MAX_COUNT:
        raise ArgumentError(f"{shown(count)} overflows; the most is {MAX_COUNT}")
    return count


def _parse_dims(value: object) -> Shape:
    values = value if isinstance(value, list) else [value]
    if len(values) > 2 * MAX_RANK:
        raise ArgumentError(f"expected at most {2 * MAX_RANK} integers; got {len(values)}")
    return tuple([parse_count(each, -MAX_COUNT) for each in values])


def _parse_flag(value: object) -> bool:
    if type(value) is not bool:
        raise ArgumentError(f"expected true or false; got {shown(value)}")
    return value


def parse_element(value: object) -> Number:
    return value if type(value) is bool else parse_number(value)


def choice(*names: str) -> Kind:
    def parse(value: object) -> object:
        if value not in names:
            raise ArgumentError(unknown("value", value, names))
        return value

    return Kind("choice", parse, {"enum": list(names)})


def check_same_dtype(**operands: View[Any] | None) -> None:
    """Raise unless the operands share a dtype. The error names the cast to make."""
    (first, dtype), *others = ((name, each.dtype) for name, each in operands.items() if each)
    for name, other in others:
        if other != dtype:
            is_up = is_float(other) and not is_float(dtype)
            cast = f"{first} to {NAMES[other]}" if is_up else f"{name} to {NAMES[dtype]}"
            raise DTypeError(f"{first} is {NAMES[dtype]} but {name} is {NAMES[other]}; cast {cast}")


def count_schema(least: int) -> dict[str, Any]:
    return {"anyOf": [{"type": "integer", "minimum": least}, {"type": "string"}]}


def list_schema(items: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


def count_or_list_of_one(least: int) -> Kind:
    """PyTorch's 1-D modules store their counts in lists of one."""

    def parse(value: object) -> int:
        count = value[0] if isinstance(value, list) and len(value) == 1 else value
        return parse_count(count, least)

    schema = count_schema(least)
    return Kind("integer", parse, {"anyOf": [schema, list_schema(schema, 1)]})


_NUMBER = {"type": ["number", "string"]}
_INTEGER = {"type": ["integer", "string"]}
_ELEMENT = {"type": ["number", "boolean", "string"]}

TENSOR = Kind("tensor", takes_tensor=True)
TENSORS = Kind("tensors", takes_tensor=True, is_many=True)
INDICES = Kind("indices", takes_tensor=True, list_dtype=int64)
# A bare list is bool, unless it holds a float.
CONDITION = Kind("condition", takes_tensor=True, list_dtype=bool_)
NUMBER = Kind("number", parse_number, _NUMBER)
ELEMENT_OR_TENSOR = Kind("number or tensor", parse_element, _ELEMENT, takes_tensor=True)
FLAG = Kind("flag", _parse_flag, {"type": "boolean"})
DTYPE = Kind("dtype", parse_dtype, {"type": "string"})

Operand = Annotated[View[Any], TENSOR]
Indices = Annotated[View[Any], INDICES]
Scalar = Annotated[Number, NUMBER]
Element = Annotated[Number, Kind("number", parse_element, _ELEMENT)]
ScalarOrOperand = Annotated[
    Number | View[Any], Kind("number or tensor", parse_number, _NUMBER, takes_tensor=True)
]
Count = Annotated[int, Kind("integer", lambda value: parse_count(value, 1), count_schema(1))]
Size = Annotated[int, Kind("integer", lambda value: parse_count(value, 0), count_schema(0))]
# An integer that is no size or position, so that the rule checks its range.
Integer = Annotated[int, Kind("integer", parse_integer, _INTEGER)]
Step = Annotated[int, count_or_list_of_one(1)]
DTypeName = Annotated[DType, DTYPE]
Condition = Annotated[View[Any], CONDITION]
Operands = Annotated[list[View[Any]], TENSORS]
Dim = Annotated[int, Kind("integer", lambda value: parse_count(value, -MAX_COUNT), _INTEGER)]
Dims = Annotated[
    Shape,
    Kind("integers", _parse_dims, {"anyOf": [_INTEGER, {"type": "array", "items": _INTEGER}]}),
]
Flag = Annotated[bool, FLAG]


def kind_of(annotation: Any) -> Kind:
    """The kind that an annotation names, which may also allow None."""
    if type(None) in get_args(annotation):
        annotation, _none = get_args(annotation)
    if get_origin(annotation) is not Annotated:
        return {Value: TENSOR, list[Value]: TENSORS}[annotation]
    kind: Kind = annotation.__metadata__[0]
    return kind
