"""Declaring an op: its signature is the schema, its docstring the reference, its body the rule."""

import inspect
import math
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from ..dtypes import ALL, NAMES, DType, float32, is_float
from ..errors import ArgumentError, DTypeError, Error, LayoutError, NotFoundError, shown, unknown
from ..layout import Layout, Shape, View, check_shape
from ..numbers import Listed
from ..tensors import parse_tensor
from .kinds import Kind

# Fields of a request that belong to no op.
OPTIONS = ("device",)


class Result(NamedTuple):
    """What a rule concludes, without looking at any data."""

    # Selects the kernel. An in-place op computes in it, and stores in its input's dtype.
    dtype: DType
    shape: Shape
    # Whatever the rule resolved for the kernel, so that no backend works it out again.
    params: Any = None
    # Inner-loop steps for each element of the result.
    depth: int = 1


class Parameter(NamedTuple):
    name: str
    kind: Kind
    required: bool
    default: Any


class Call(NamedTuple):
    """An op with arguments that have passed every check that needs no data."""

    op: "Op"
    # The arguments that were given, parsed, under their own names.
    arguments: dict[str, Any]
    # One for each parameter that takes a tensor; None where it got none.
    operands: list[View[Any] | None]
    result: Result

    def work(self) -> int:
        """A rough count of inner-loop steps."""
        read = sum(math.prod(operand.shape) for operand in self.operands if operand is not None)
        return read + math.prod(self.result.shape) * self.result.depth


class Op:
    def __init__(
        self,
        rule: Callable[..., Result],
        example: dict[str, Any],
        dtypes: tuple[DType, ...],
        aliases: Mapping[str, str],
    ) -> None:
        self.name = rule.__name__
        self.doc = inspect.getdoc(rule) or ""
        self.rule, self.example, self.dtypes, self.aliases = rule, example, dtypes, aliases
        # As in PyTorch, a trailing underscore means that the op writes to its first operand.
        self.in_place = self.name.endswith("_")
        self.parameters = {
            name: Parameter(name, _kind(each.annotation), each.default is each.empty, each.default)
            for name, each in inspect.signature(rule).parameters.items()
        }
        self._by_any_name = self.parameters | {a: self.parameters[n] for a, n in aliases.items()}
        self._required = [name for name, each in self.parameters.items() if each.required]
        self._tensors = [name for name, each in self.parameters.items() if each.kind.takes_tensor]
        self.data_names = [n for n in self._tensors if self.parameters[n].kind.list_dtype is None]

    def aliases_of(self, name: str) -> list[str]:
        return [alias for alias, target in self.aliases.items() if target == name]

    def _parameter(self, name: str) -> Parameter:
        """The parameter with this name or alias."""
        try:
            return self._by_any_name[name]
        except KeyError:
            raise ArgumentError(unknown("argument", name, [*self._by_any_name, *OPTIONS])) from None

    def bind(
        self,
        given: Mapping[str, Any],
        convert: Callable[[Kind, Any], Any] | None = None,
        list_dtype: Callable[[list[Listed]], DType] = lambda lists: float32,
    ) -> Call:
        """Check arguments as the wire has them. A tensor may also be a `View` or a `Listed`.

        `convert` first turns a caller's own values into those. `list_dtype` chooses the dtype of
        the data operands when all of them are bare lists.
        """
        try:
            arguments = self._parse(given, convert)
            if Listed in map(type, arguments.values()):
                self._type_lists(arguments, list_dtype)
            first = arguments[self.data_names[0]]
            if first.dtype not in self.dtypes:
                raise DTypeError(
                    f"{self.data_names[0]} may not be {NAMES[first.dtype]}; "
                    f"cast it to one of {', '.join(NAMES[dtype] for dtype in self.dtypes)}"
                )
            result = self.rule(**arguments)
            check_shape(result.shape)
        except Error as error:
            error.prefix(self.name)
            raise
        if self.in_place:
            self.check_writable(first.layout)
        tensors = map(arguments.get, self._tensors)
        return Call(self, arguments, [t if type(t) is View else None for t in tensors], result)

    def check_writable(self, layout: Layout) -> None:
        if layout.overlaps_itself():
            raise LayoutError(
                f"{self.name}: cannot write to a view whose elements overlap: {layout}"
            )

    def _parse(
        self, given: Mapping[str, Any], convert: Callable[[Kind, Any], Any] | None
    ) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for key, value in given.items():
            name, kind, _, _ = self._parameter(key)
            if value is None:
                continue
            if name in arguments:
                aliases = " and ".join(map(repr, self.aliases_of(name)))
                raise ArgumentError(f"{name!r} and {aliases} name the same argument; give one")
            try:
                arguments[name] = _parse_value(kind, convert(kind, value) if convert else value)
            except Error as error:
                error.prefix(key)
                raise
        for name in self._required:
            if name not in arguments:
                raise ArgumentError(f"the argument {name!r} is missing")
        return arguments

    def _type_lists(
        self, arguments: dict[str, Any], list_dtype: Callable[[list[Listed]], DType]
    ) -> None:
        data = [arguments.get(name) for name in self.data_names]
        typed = [operand.dtype for operand in data if type(operand) is View]
        usual = typed[0] if typed else list_dtype([each for each in data if type(each) is Listed])
        for name, listed in arguments.items():
            if type(listed) is not Listed:
                continue
            dtype = self.parameters[name].kind.list_dtype
            if dtype is None:
                dtype = float32 if float in listed.kinds and not is_float(usual) else usual
            try:
                storage = listed.to_array(dtype)
            except Error as error:
                error.prefix(name)
                raise
            arguments[name] = View(dtype, Layout.row_major(listed.shape), storage)


def _parse_value(kind: Kind, value: object) -> Any:
    if kind.takes_tensor:
        if isinstance(value, View | Listed):
            return value
        if isinstance(value, dict):
            return parse_tensor(value)
        if isinstance(value, list):
            return Listed.parse(value)
    if kind.parse is None:
        raise ArgumentError(f"expected a tensor object or a nested list; got {shown(value)}")
    return kind.parse(value)


def _kind(annotation: Any) -> Kind:
    if typing.get_origin(annotation) is not Annotated:
        annotation, _none = typing.get_args(annotation)
    kind: Kind = annotation.__metadata__[0]
    return kind


OPS: dict[str, Op] = {}


def op(
    *,
    example: dict[str, Any],
    dtypes: tuple[DType, ...] = ALL,
    aliases: Mapping[str, str] | None = None,
) -> Callable[[Callable[..., Result]], Op]:
    """Declare an op.

    `example` is a request body that runs as it stands. `dtypes` are those of the first data
    operand. `aliases` maps further names to those of parameters.
    """

    def declare(rule: Callable[..., Result]) -> Op:
        OPS[rule.__name__] = declared = Op(rule, example, dtypes, aliases or {})
        return declared

    return declare


def find_op(name: str) -> Op:
    try:
        return OPS[name]
    except KeyError:
        raise NotFoundError(unknown("op", name, OPS), "unknown_op") from None
