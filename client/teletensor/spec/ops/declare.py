"""Declaring an op: its signature is the schema, its docstring the reference, its body the rule."""

import inspect
import struct
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from ..dtypes import ALL, NAMES, DType, bool_, float32, is_float
from ..errors import ArgumentError, DTypeError, Error, NotFoundError, shown, unknown
from ..layout import HostView, Layout, View
from ..numbers import NumberList, parse_number
from ..tensors import parse_tensor
from .kinds import Kind, parse_element
from .plans import Plan, Result, measured

# Fields of a request that belong to no op.
OPTIONS = ("device", "store")
_MAX_PLANS = 1024
# Each tensor of a list takes about a kilobyte once it is checked.
_MOST_KEPT_ARGUMENTS = 32
MOST_LISTED_TENSORS = 2**14
_pack_float = struct.Struct("d").pack
# A named tuple's own constructor is a Python function, and takes twice as long.
_new_tuple = tuple.__new__


class Parameter(NamedTuple):
    name: str
    kind: Kind
    required: bool
    default: Any


class Call(NamedTuple):
    """An op with arguments that have passed every check that needs no data."""

    op: "Op"
    # The arguments that were given, parsed, under their own names. The tensors of a list stand
    # one by one, as `tensors[0]` and so on.
    arguments: dict[str, Any]
    plan: Plan


# Programs repeat their calls, and a rule costs more than a small kernel.
_plans: dict[tuple[Any, ...], Plan] = {}


def from_wire(kind: Kind, value: object) -> object:
    """A tensor object becomes a `View`, and a nested list a `NumberList`."""
    if kind.takes_tensor:
        if isinstance(value, dict):
            return parse_tensor(value)
        if isinstance(value, list):
            return NumberList.parse(value)
    return value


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
        named = self.parameters | {alias: self.parameters[name] for alias, name in aliases.items()}
        self._by_any_name = {
            spelled: (each.name, each.kind, each.kind.parse in (parse_number, parse_element))
            for spelled, each in named.items()
        }
        self._required = [name for name, each in self.parameters.items() if each.required]
        self.tensor_names = [n for n, each in self.parameters.items() if each.kind.takes_tensor]
        self.data_names = [
            name for name in self.tensor_names if self.parameters[name].kind.list_dtype is None
        ]

    def operand_names(self, arguments: Mapping[str, Any]) -> list[str]:
        """The arguments that the kernel gets, given or not."""
        return self.tensor_names

    def regrouped(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments, or what stands for each, as the signature has them."""
        return arguments

    def aliases_of(self, name: str) -> list[str]:
        return [alias for alias, target in self.aliases.items() if target == name]

    def bind(
        self,
        given: Mapping[str, Any],
        convert: Callable[[Kind, Any], Any] = from_wire,
        list_dtype: Callable[[list[NumberList]], DType] = lambda lists: float32,
    ) -> Call:
        """Check the arguments.

        `convert` turns the caller's tensors into a `View` or a `NumberList`, and its other values
        into the wire's. `list_dtype` chooses the data operands' dtype when all are bare lists.
        """
        try:
            arguments, key = self._parse(given, convert, list_dtype)
            plan = _plans.get(key)
            if plan is None:
                if len(_plans) >= _MAX_PLANS:
                    _plans.clear()
                plan = self._plan(arguments)
                if len(arguments) <= _MOST_KEPT_ARGUMENTS:
                    _plans[key] = plan
        except Error as error:
            error.prefix(self.name)
            raise
        return _new_tuple(Call, (self, arguments, plan))

    def _plan(self, arguments: dict[str, Any]) -> Plan:
        declared = self.regrouped(arguments)
        for name in self._required:
            if name not in declared:
                raise ArgumentError(f"the argument {name!r} is missing")
        first: Any = arguments.get(self.data_names[0])
        if type(first) is View and first.dtype not in self.dtypes:
            raise DTypeError(
                f"{self.data_names[0]} may not be {NAMES[first.dtype]}; "
                f"cast it to one of {', '.join(NAMES[dtype] for dtype in self.dtypes)}"
            )
        result = self.rule(**declared)
        if self.in_place:
            first.layout.check_writable()
        return measured(result, arguments, self.data_names[0] if self.in_place else None)

    def _parse(
        self,
        given: Mapping[str, Any],
        convert: Callable[[Kind, Any], Any],
        list_dtype: Callable[[list[NumberList]], DType],
    ) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The arguments, and all of them that a plan depends on."""
        arguments: dict[str, Any] = {}
        key: list[Any] = [self]
        has_lists = False
        for spelled, value in given.items():
            try:
                name, kind, takes_any_number = self._by_any_name[spelled]
            except KeyError:
                known = [*self._by_any_name, *OPTIONS]
                raise ArgumentError(unknown("argument", spelled, known)) from None
            if value is None:
                continue
            if name in arguments:
                aliases = " and ".join(map(repr, self.aliases_of(name)))
                raise ArgumentError(f"{name!r} and {aliases} name the same argument; give one")
            if not (takes_any_number and (type(value) is float or type(value) is int)):
                try:
                    value = convert(kind, value)
                    if type(value) is not View and type(value) is not NumberList:
                        value = kind.parse_plain(value)
                except Error as error:
                    error.prefix(spelled)
                    raise
            arguments[name] = value
            if type(value) is View:
                key += name, value.dtype, value.layout
            elif type(value) is float:
                # As numbers, 1.0 equals 1, -0.0 equals 0.0, and NaN equals nothing.
                key += name, _pack_float(value)
            elif type(value) is NumberList:
                has_lists = True
            else:
                key += name, type(value), value
        if has_lists:
            for name, view in self._type_lists(arguments, list_dtype):
                arguments[name] = view
                key += name, view.dtype, view.layout
        return arguments, tuple(key)

    def _type_lists(
        self, arguments: dict[str, Any], list_dtype: Callable[[list[NumberList]], DType]
    ) -> Iterator[tuple[str, HostView]]:
        kinds = {name: self._by_any_name[name][1] for name in self.operand_names(arguments)}
        data = [arguments.get(name) for name, kind in kinds.items() if kind.list_dtype is None]
        typed = [operand.dtype for operand in data if type(operand) is View]
        usual = (
            typed[0] if typed else list_dtype([each for each in data if type(each) is NumberList])
        )
        for name, listed in arguments.items():
            if type(listed) is not NumberList:
                continue
            dtype = kinds[name].list_dtype
            if dtype is None or (dtype is bool_ and float in listed.kinds):
                dtype = float32 if float in listed.kinds and not is_float(usual) else usual
            try:
                storage = listed.to_array(dtype)
            except Error as error:
                error.prefix(name)
                raise
            yield name, View(dtype, Layout.row_major(listed.shape), storage)


class _Numbered(dict[str, tuple[str, Kind, bool]]):
    """Also knows `tensors[0]` and so on."""

    def __missing__(self, spelled: str) -> tuple[str, Kind, bool]:
        if type(spelled) is not _ItemName:
            raise KeyError(spelled)
        return spelled, self[spelled.partition("[")[0]][1], False


class _ItemName(str):
    """No caller can pass one of these."""


class _ListOp(Op):
    """An op whose first argument is a list of tensors."""

    def __init__(self, *declaration: Any) -> None:
        super().__init__(*declaration)
        self._by_any_name = _Numbered(self._by_any_name)

    def operand_names(self, arguments: Mapping[str, Any]) -> list[str]:
        return [name for name in arguments if type(name) is _ItemName]

    def regrouped(self, arguments: dict[str, Any]) -> dict[str, Any]:
        others = {name: each for name, each in arguments.items() if type(name) is not _ItemName}
        items = [arguments[name] for name in self.operand_names(arguments)]
        return {self.tensor_names[0]: items, **others}

    def _parse(self, given: Mapping[str, Any], *how: Any) -> tuple[dict[str, Any], tuple[Any, ...]]:
        others, name = dict(given), self.tensor_names[0]
        items = others.pop(name, None)
        if not isinstance(items, list | tuple) or not items or any(each is None for each in items):
            raise ArgumentError(
                f"{name!r} must be a list of one tensor or more; got {shown(items)}"
            )
        if len(items) > MOST_LISTED_TENSORS:
            raise ArgumentError(
                f"{name!r} may hold {MOST_LISTED_TENSORS} tensors; got {len(items)}. "
                "Join them in parts"
            )
        for number, each in enumerate(items):
            if others.pop(item_name := _ItemName(f"{name}[{number}]"), None) is not None:
                raise ArgumentError(unknown("argument", item_name, self.parameters))
            others[item_name] = each
        return super()._parse(others, *how)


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
        first, *_ = inspect.signature(rule).parameters.values()
        kind = _ListOp if _kind(first.annotation).is_many else Op
        OPS[rule.__name__] = declared = kind(rule, example, dtypes, aliases or {})
        return declared

    return declare


def find_op(name: str) -> Op:
    try:
        return OPS[name]
    except KeyError:
        raise NotFoundError(unknown("op", name, OPS), "unknown_op") from None
