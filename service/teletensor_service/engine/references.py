"""From `{"id": ...}` and `{"weight": ...}` to the tensors that they name, and to models."""

import functools
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple, TypeVar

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
from .stores.loaded_model import LoadedModel
from .stores.models import ModelStore, check_version
from .stores.statistics import ModelStatistics
from .stores.weights import WeightSet, WeightStore

Value = TypeVar("Value")

_VIEW_FIELDS = ("dtype", "shape", "strides", "offset")
_ID_FIELDS = ("id", *_VIEW_FIELDS)
_WEIGHT_FIELDS = ("weight", "version", *_VIEW_FIELDS)


class Stores(NamedTuple):
    """What is kept in the data folder."""

    weights: WeightStore
    models: ModelStore


class _NotLoaded(Exception):
    """A check has met a weight set or a model, which takes too long to load on the spot.

    Its arguments are the method that loads it, and its name.
    """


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
    """What one request can name. It sees each weight set and each model in one version."""

    def __init__(self, stores: Stores, owner: str, limits: Limits) -> None:
        self._stores, self._owner, self._limits = stores, owner, limits
        # A failure to load one is kept for the step that names it.
        self._sets: dict[str, WeightSet | Failure] = {}
        self._models: dict[str, LoadedModel | Failure] = {}
        self.stored: Mapping[str, Resident] = {}
        # Results of the request's own steps, which hide what is `stored`.
        self.planned: dict[str, Resident] = {}
        # By a graph, and the names of the inputs that a call of it gives.
        self.captured: dict[tuple[object, ...], CapturedInputs] = {}
        # The message for an id that is in neither.
        self.missing = "the session has no tensor {!r}"

    def checked(self, context: RequestContext, check: Callable[[], Value]) -> Flow[Value]:
        """`check()`, once the weight sets and models that it names are loaded."""
        while True:
            try:
                return check()
            except _NotLoaded as missing:
                load, name = missing.args
            yield functools.partial(load, context, name)

    async def _load_set(self, context: RequestContext, name: str) -> None:
        weights = self._stores.weights
        try:
            self._sets[name] = await context.run_blocking(weights.load, self._owner, name)
        except Error as error:
            self._sets[name] = Failure.of(error)

    async def _load_model(self, context: RequestContext, name: str) -> None:
        models = self._stores.models
        try:
            loaded = await models.load(self._owner, name, context.run_blocking)
            if models.if_loaded(self._owner, name) is not loaded:
                # The cache has no room for it, so its memory is this request's.
                context.reservation.add("the model", loaded.own_bytes)
            self._models[name] = loaded
        except Error as error:
            self._models[name] = Failure.of(error)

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
            loaded = self._stores.weights.if_loaded(self._owner, set_name)
            if loaded is None:
                raise _NotLoaded(self._load_set, set_name)
            self._sets[set_name] = loaded
        found = self._sets[set_name]
        if isinstance(found, Failure):
            raise found.error()
        current, tensors = found
        if version is not None and version.lower() != current:
            raise ConflictError(
                f"the weight set {set_name!r} has been replaced, and is now version {current}; "
                "open it again",
                "weights_changed",
            )
        return tensors

    def model(self, name: object, version: object = None) -> LoadedModel:
        """The request keeps it for as long as it runs, even if it is replaced or unloaded."""
        name = parse_name("the name of a model", name)
        if not isinstance(version, str | None):
            raise ArgumentError(f"version must be a string; got {shown(version)}")
        if name not in self._models:
            loaded = self._stores.models.if_loaded(self._owner, name)
            if loaded is None:
                raise _NotLoaded(self._load_model, name)
            self._models[name] = loaded
        found = self._models[name]
        if isinstance(found, Failure):
            raise found.error()
        check_version(name, found.model, version)
        return found

    def model_statistics(self, name: str) -> ModelStatistics:
        return self._stores.models.statistics(self._owner, name)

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
