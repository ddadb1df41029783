"""A declared op: its signature is the schema, its docstring the reference, its body the rule.

The rule sees dtypes and layouts but no data, and runs on both the client and the server.
"""

import collections
import functools
import inspect
import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from ..dtypes import ALL, NAMES, DType, bool_, float32, is_float
from ..errors import ArgumentError, DTypeError, Error, unknown
from ..layout import HostView, Layout, View
from ..numbers import NumberList, parse_number
from ..tensors import parse_tensor
from .kinds import Kind, kind_of, parse_element
from .meta import CallMeta, Result, measured
from .seeds import check_seed, fresh_seed, seed_tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# The fields of a request that belong to no op.
OPTIONS = ("device", "precision", "store")
# As in PyTorch, every op takes NumPy's names for these parameters too.
NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_MOST_CACHED = 1024
# A call with more is not cached, since each tensor of a list takes about a kilobyte.
_MOST_CACHED_ARGUMENTS = 32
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
    meta: CallMeta


class GradientRule(NamedTuple):
    """A function that is called as `function(grad, *needs)`. See `Op.gradient`."""

    function: Callable[..., Any]
    needs: tuple[str, ...]


class Overload(NamedTuple):
    """Other names for a Python call's positional arguments. See `Op.overload`."""

    names: tuple[str, ...]
    applies: Callable[[tuple[Any, ...]], bool]


# It stands in place of an operand's name, for a rule that gives all the gradients by name.
ALL_OPERANDS = "*"

# Programs repeat their calls, and a rule costs more than a small kernel.
_metas: dict[tuple[Any, ...], CallMeta] = {}


def from_wire(kind: Kind, value: object) -> object:
    """A tensor object becomes a `View`, and a nested list a `NumberList`."""
    if kind.takes_tensor:
        if isinstance(value, dict):
            return parse_tensor(value)
        if isinstance(value, list):
            return NumberList.parse(value)
    return value


class Op:
    # Whether the first tensor argument is a list, so that the op is a class method.
    takes_list = False
    # The parameter that is a list of tensors, if there is one.
    list_name = ""

    def __init__(
        self,
        rule: Callable[..., Result],
        example: dict[str, Any],
        dtypes: tuple[DType, ...] = ALL,
        aliases: Mapping[str, str] | None = None,
        result_names: tuple[str, ...] = (),
        several_if: tuple[str, ...] = (),
        is_internal: bool = False,
    ) -> None:
        self.name = f"_{rule.__name__}" if is_internal else rule.__name__
        self.is_internal = is_internal
        self.doc = inspect.getdoc(rule) or ""
        self.family = rule.__module__.rpartition(".")[2]
        self.rule, self.example, self.dtypes = rule, example, dtypes
        # The first data operand may have these, which exceed `dtypes` if the op promotes it.
        self._first_dtypes = dtypes
        # All that a call with several results may give. `names_for` has those of one call.
        self.result_names, self.several_if = result_names, several_if
        self.overloads: list[Overload] = []
        # For a composite, this is the function that computes it from other ops.
        self.decomposition: Callable[..., Any] | None = None
        self.gradients: dict[str, GradientRule] = {}
        # As in PyTorch, a trailing underscore means that the op writes to its first operand.
        self.in_place = self.name.endswith("_")
        self.parameters = {
            name: Parameter(
                name, kind_of(each.annotation), each.default is each.empty, each.default
            )
            for name, each in inspect.signature(rule).parameters.items()
        }
        self.aliases = aliases = {
            **{alias: name for alias, name in NUMPY_NAMES.items() if name in self.parameters},
            **(aliases or {}),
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
        # The seed of a random op is its last parameter.
        self.is_random = "seed" in self.parameters
        # Whether a call of a random op, with these arguments, draws any numbers.
        self.draws: Callable[[Mapping[str, Any]], bool] = lambda arguments: True
        # A creation op has no operand that would name its client, so it is no method or `tt.<op>`.
        self.is_creation = self.tensor_names in ([], ["seed"])

    @property
    def is_composite(self) -> bool:
        """Whether its `params` are a graph of other ops, so that it needs no kernel."""
        return self.decomposition is not None

    def gradient(self, operand: str = ALL_OPERANDS) -> Callable[[Function], Function]:
        """Declare the rule for one operand's gradient, or else one that gives a dict of them all.

        A rule takes `grad`, the gradient for the result, and then any of these, by name:

        - the op's own arguments, with a `Value` for each tensor;
        - `out`, the result that `grad` belongs to, and any of the op's `result_names`, which
          is None if the call does not give it;
        - `shapes`, the shape of each tensor operand;
        - `params`, which the op's rule concluded;
        - `wanted`, the names of the operands that need a gradient.

        The tape saves only what the rules name. It sums what they give over the dimensions that
        were broadcast, and casts it to the operand's dtype.
        """

        def declare(function: Function) -> Function:
            _, *needs = inspect.signature(function).parameters
            self.gradients[operand] = GradientRule(function, tuple(needs))
            return function

        return declare

    def gradients_for(self, params: Any) -> Mapping[str, GradientRule]:
        """The rules for a call that has these `params`."""
        return self.gradients

    def overload(self, *names: str, when: Callable[[tuple[Any, ...]], bool]) -> None:
        """Give a Python call's positional arguments these names, if they pass the test.

        PyTorch has several signatures for some ops, such as `max(x, dim)` and `max(x, other)`.
        """
        self.overloads.append(Overload(names, when))

    def names_for(self, meta: CallMeta) -> tuple[str, ...]:
        """The names of a call's results. A lone one has none, and is in no tuple or list."""
        return (meta.result.names or self.result_names) if meta.result.others else ()

    def returned(self, meta: CallMeta, results: list[Any]) -> Any:
        """What a Python function gives: the only result, or a named tuple of several."""
        if len(results) == 1:
            return results[0]
        return _result_tuple(self.name, self.names_for(meta))(*results)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a Python call, ready for `bind`."""
        names: Collection[str] = self.parameters
        for overload in self.overloads:
            if overload.applies(args):
                names = overload.names
        if len(args) > len(names):
            raise ArgumentError(f"{self.name}: takes {len(names)} arguments; got {len(args)}")
        given = dict(zip(names, args))  # noqa: B905 - a keyword doubles the call's cost
        for name in kwargs:
            if name in given:
                raise ArgumentError(f"{self.name}: {name!r} is given both by position and by name")
            given[name] = kwargs[name]
        return given

    def operands_by_name(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What a call gave for its tensor parameters, under the names of `Call.arguments`."""
        operands: dict[str, Any] = {}
        for spelled, value in given.items():
            name, kind, _ = self._by_any_name[spelled]
            if kind.is_many:
                operands |= {f"{name}[{number}]": each for number, each in enumerate(value)}
            elif kind.takes_tensor and value is not None:
                operands[name] = value
        return operands

    def decomposed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The results of a composite's function by name. Its tensor arguments are `Value`s."""
        assert self.decomposition is not None
        returned = self.decomposition(**arguments)
        if isinstance(returned, tuple):
            return dict(zip(self.result_names, returned, strict=True))
        return returned if isinstance(returned, dict) else {"out": returned}

    def operand_names(self, arguments: Mapping[str, Any]) -> list[str]:
        """The names of the arguments that the kernel gets as operands, given or not."""
        return self.tensor_names

    def regrouped(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments, or a value for each, with the tensors of a list in a list again."""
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
            meta = _metas.get(key)
            if meta is None:
                if len(_metas) >= _MOST_CACHED:
                    _metas.clear()
                meta = self._infer(arguments)
                if len(arguments) <= _MOST_CACHED_ARGUMENTS:
                    _metas[key] = meta
        except Error as error:
            error.prefix(self.name)
            raise
        return _new_tuple(Call, (self, arguments, meta))

    def _infer(self, arguments: dict[str, Any]) -> CallMeta:
        declared = self.regrouped(arguments)
        for name in self._required:
            if name not in declared:
                raise ArgumentError(f"the argument {name!r} is missing")
        first: Any = arguments.get(self.data_names[0]) if self.data_names else None
        if type(first) is View and first.dtype not in self._first_dtypes:
            raise DTypeError(
                f"{self.data_names[0]} may not be {NAMES[first.dtype]}; "
                f"cast it to one of {', '.join(NAMES[dtype] for dtype in self._first_dtypes)}"
            )
        if "seed" in arguments:
            check_seed(arguments["seed"])
        result = self.rule(**declared)
        if self.in_place:
            first.layout.check_writable()
        return measured(result, arguments)

    def _parse(
        self,
        given: Mapping[str, Any],
        convert: Callable[[Kind, Any], Any],
        list_dtype: Callable[[list[NumberList]], DType],
    ) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The arguments, and a key that holds all that the rule may look at."""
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
        if self.is_random and "seed" not in arguments and self.draws(arguments):
            arguments["seed"] = view = seed_tensor(fresh_seed())
            key += "seed", view.dtype, view.layout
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
            elif dtype is not bool_ and listed.kinds == {bool}:
                raise DTypeError(f"{name} must be integers; got bools, which would be a mask")
            try:
                storage = listed.to_array(dtype)
            except Error as error:
                error.prefix(name)
                raise
            yield name, View(dtype, Layout.row_major(listed.shape), storage)


@functools.cache
def _result_tuple(op: str, names: tuple[str, ...]) -> Any:
    return collections.namedtuple(op, names)
