"""From `{"id": ...}` and `{"weight": ...}` to the tensors that they name."""

import functools
from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

from teletensor.spec.declare.kinds import Kind
from teletensor.spec.declare.op import from_wire
from teletensor.spec.dtypes import NAMES, parse_dtype
from teletensor.spec.errors import (
    ArgumentError,
    ConflictError,
    DTypeError,
    Error,
    NotFoundError,
    shown,
    unknown,
)
from teletensor.spec.layout import MAX_RANK, View
from teletensor.spec.names import parse_name
from teletensor.spec.tensors import gives_layout, parse_layout, parse_shape

from .failures import Failure
from .limits import Limits
from .memory.storage import Resident, Weight
from .scheduling.context import RequestContext
from .scheduling.flow import Flow
from .stores.graphs import CapturedInputs, WeightInputs
from .stores.weights import WeightSet, WeightStore

Value = TypeVar("Value")

_VIEW_FIELDS = ("dtype", "shape", "strides", "offset")
_ID_FIELDS = ("id", *_VIEW_FIELDS)
_WEIGHT_FIELDS = ("weight", "version", *_VIEW_FIELDS)


class _SetNotLoaded(Exception):
    """A check has met a weight set, which takes too long to load on the spot."""


def names_an_id(value: object) -> bool:
    """Also in a list of tensors."""
    items = value if type(value) is list else [value]
    return any(type(each) is dict and "id" in each for each in items)


def check_nesting(limits: Limits, tensor: object) -> None:
    """Lists that are ragged, or deeper than any tensor can be, are the parser's to refuse."""
    listed, depth = tensor.get("data") if type(tensor) is dict else tensor, 0
    while type(listed) is list:
        listed, depth = listed[0] if listed else None, depth + 1
    if depth <= MAX_RANK:
        limits.check("max_nesting", depth, "the nested list")


def reference_to(id: str, view: View[Any]) -> dict[str, Any]:
    """A reference that gives this view when it is sent back."""
    fields: dict[str, Any] = {"id": id, "dtype": NAMES[view.dtype], "shape": view.shape}
    if view.layout.offset or not view.layout.is_row_major():
        fields["strides"], fields["offset"] = view.layout.strides, view.layout.offset
    return fields


class References:
    """What one request can name. It sees each weight set in one version."""

    def __init__(self, weights: WeightStore, owner: str, limits: Limits) -> None:
        self._weights, self._owner, self._limits = weights, owner, limits
        self._sets: dict[str, WeightSet | Failure] = {}
        self.stored: Mapping[str, Resident] = {}
        # Results of the request's own steps, which hide what is `stored`.
        self.planned: dict[str, Resident] = {}
        # By a graph, and the names of the inputs that a call of it gives.
        self.captured: dict[tuple[object, ...], CapturedInputs] = {}
        # The message for an id that is in neither.
        self.missing = "the session has no tensor {!r}"

    def checked(self, context: RequestContext, check: Callable[[], Value]) -> Flow[Value]:
        """`check()`, once the weight sets that it names are loaded."""
        while True:
            try:
                return check()
            except _SetNotLoaded as missing:
                (name,) = missing.args
            yield functools.partial(context.run_blocking, self._load, name)

    def _load(self, set_name: str) -> None:
        """A failure is kept for the step that names the set."""
        try:
            self._sets[set_name] = self._weights.load(self._owner, set_name)
        except Error as error:
            self._sets[set_name] = Failure.of(error)

    def convert(self, kind: Kind, value: Any) -> object:
        """For `Op.bind`."""
        if type(value) is dict and kind.takes_tensor:
            if "id" in value:
                view = self.find(value["id"])
                return view if len(value) == 1 else _viewed(view, value, _ID_FIELDS)
            if "weight" in value:
                view, is_bare = self._weight(value), len(value) == 1 + ("version" in value)
                return view if is_bare else _viewed(view, value, _WEIGHT_FIELDS)
        if kind.takes_tensor:
            check_nesting(self._limits, value)
        return from_wire(kind, value)

    def find(self, id: object) -> Resident:
        if type(id) is str and (view := self.planned.get(id) or self.stored.get(id)):
            return view
        raise NotFoundError(self.missing.format(parse_name("a tensor id", id)), "unknown_tensor")

    def _weight(self, fields: Mapping[str, Any]) -> View[Any]:
        path, version = fields["weight"], fields.get("version")
        if not isinstance(path, str) or "/" not in path:
            raise ArgumentError(f"weight must be SET/NAME; got {shown(path)}")
        if not isinstance(version, str | None):
            raise ArgumentError(f"version must be a string; got {shown(version)}")
        set_name, _, name = path.partition("/")
        tensors = self.weight_set(set_name, version)
        if name not in tensors:
            raise NotFoundError(f"{set_name}: {unknown('weight', name, tensors)}", "unknown_weight")
        return tensors[name]

    def weight_set(self, set_name: str, version: str | None) -> Mapping[str, View[Weight]]:
        if set_name not in self._sets:
            loaded = self._weights.if_loaded(self._owner, set_name)
            if loaded is None:
                raise _SetNotLoaded(set_name)
            self._sets[set_name] = loaded
        found = self._sets[set_name]
        if isinstance(found, Failure):
            raise found.error()
        current, tensors = found
        if version not in (None, current):
            raise ConflictError(
                f"the weight set {set_name!r} has been replaced, and is now version {current}; "
                "open it again",
                "weights_changed",
            )
        return tensors

    def weight_inputs(self, used: Set[Weight]) -> tuple[list[WeightInputs], list[View[Weight]]]:
        """The names of some of the weights that it has found, and those weights in that order."""
        sets, views = [], []
        for set_name, found in self._sets.items():
            if not isinstance(found, Failure):
                names = [name for name, each in found.tensors.items() if each.storage in used]
                sets.append(WeightInputs(set_name, found.version, names))
                views += [found.tensors[name] for name in names]
        return sets, views


def _viewed(view: View[Any], fields: Mapping[str, Any], known: tuple[str, ...]) -> View[Any]:
    for name in fields:
        if name not in known:
            raise ArgumentError(f"beside {known[0]!r}: {unknown('field', name, known)}")
    if fields.get("dtype") is not None and parse_dtype(fields["dtype"]) != view.dtype:
        raise DTypeError(
            f"the tensor is {NAMES[view.dtype]}, not {fields['dtype']}; the op to_dtype casts it"
        )
    if fields.get("shape") is None:
        if gives_layout(fields):
            raise ArgumentError("a reference with 'strides' or 'offset' needs a 'shape'")
        return view
    layout = parse_layout(parse_shape(fields["shape"]), fields, view.storage.size)
    return View(view.dtype, layout, view.storage)
