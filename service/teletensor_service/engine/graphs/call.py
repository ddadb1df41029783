"""Checking a step that calls a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

from teletensor.spec.declare.kinds import TENSOR
from teletensor.spec.declare.op import Op
from teletensor.spec.declare.seeds import fresh_seed
from teletensor.spec.dtypes import NAMES
from teletensor.spec.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    Error,
    LayoutError,
    NotFoundError,
    ShapeError,
    shown,
)
from teletensor.spec.layout import Layout, View
from teletensor.spec.names import parse_name
from teletensor.spec.numbers import NumberList

from ...planner.passes.inputs import Aliases, InputAssumptions
from ..memory.storage import Storage
from ..references import References
from ..steps import check_fields, named
from ..stores.graphs import CapturedInputs, DeclaredInput, GraphCall, Specialization, StoredGraph


class _GraphOp(Op):
    """The op of a node that calls a graph. It has no rule: the graph's own steps were checked."""

    def __init__(self) -> None:
        self.name, self.in_place = "graph", False


_GRAPH = _GraphOp()


def find_graph(graphs: Mapping[str, StoredGraph], id: object) -> StoredGraph:
    if type(id) is str and id in graphs:
        return graphs[id]
    raise NotFoundError(
        f"the session has no graph {parse_name('a graph id', id)!r}", "unknown_graph"
    )


def check_call(
    stored: StoredGraph, references: References, step: Mapping[str, Any], precision: str
) -> GraphCall:
    """An input that `args` leaves out is the session's tensor of the same id."""
    given, backend = named(step, "args"), stored.backend
    check_fields("input", given, stored.inputs.keys())
    if stored.fresh_seeds:
        given = given | {name: fresh_seed() for name in stored.fresh_seeds}
    captured = references.captured.get(key := (stored, *given))
    if captured is None or not references.planned.keys().isdisjoint(captured.ids):
        captured = references.captured[key] = _captured_inputs(stored, references, given)
    operands, starts = captured.operands.copy(), captured.starts.copy()
    storages = captured.storages.copy()
    for name, value in given.items():
        operands[stored.positions[name]] = view = _input(stored, references, name, starts, value)
        storages.add(id(view.storage))
    written = [operands[number] for number in stored.written]
    for number, view in zip(stored.written, written, strict=True):
        if type(view.storage) is not Storage:
            name = [*stored.inputs][number]
            raise ArgumentError(f"graph: it writes to input {name}, which must be given by its id")
    # Inputs that are only read may overlap as they like.
    may_alias = written and len(storages) < len(stored.inputs)
    aliases = _aliases(operands[: len(stored.inputs)], written) if may_alias else ()
    specialization = _specialization(stored, given, operands, aliases, starts, precision)
    results = [View(dtype, at, Storage(backend, size)) for dtype, at, size in stored.meta.outputs]
    return GraphCall(
        *(_GRAPH, stored.meta, operands, results, backend.device),
        graph=stored,
        specialization=specialization,
        starts=starts,
        written=written,
    )


def _captured_inputs(
    stored: StoredGraph, references: References, given: Mapping[str, Any]
) -> CapturedInputs:
    starts: dict[int, int] = {}
    operands = [
        None if name in given else _input(stored, references, name, starts)
        for name in stored.inputs
    ]
    storages = {id(each.storage) for each in operands if each is not None}
    for set_name, version, names in stored.weights:
        operands += map(references.weight_set(set_name, version).__getitem__, names)
    ids = stored.inputs.keys() - given.keys()
    return CapturedInputs([*operands, *stored.constants], starts, ids, storages)


def _input(
    stored: StoredGraph, references: References, name: str, starts: dict[int, int], *given: object
) -> View[Any]:
    """The tensor that is given, or else the session's. If it has an offset, `starts` gets that."""
    declared, backend = stored.inputs[name], stored.backend
    try:
        view = _given(references, given[0], declared) if given else references.find(name)
        if view.layout != declared.layout or view.dtype is not declared.dtype:
            starts[stored.positions[name]] = _start(view, declared)
        if type(view.storage) is Storage and view.storage.backend is not backend:
            raise DeviceError(
                f"it is on {view.storage.backend.device}, but the graph on {backend.device}",
                "device_mismatch",
            )
    except Error as error:
        error.prefix(f"graph: input {name}")
        raise
    return view


def parse_output_ids(store: object, results: int) -> list[str]:
    """An id for each of a graph's outputs, or none."""
    ids = [parse_name("store", each) for each in store] if type(store) is list else []
    if store is not None and not (type(store) is list and len(ids) == len(set(ids)) == results):
        raise ArgumentError(
            f"graph: store must be a list of {results} different ids, one for each output; "
            f"got {shown(store)}"
        )
    return ids


def _given(references: References, value: object, declared: DeclaredInput) -> View[Any]:
    """A bare list or a number takes the input's dtype."""
    found: Any = references.convert(TENSOR, value)
    if type(found) in (int, float, bool):
        found = NumberList((), [found], {type(found)})
    if type(found) is NumberList:
        return View(declared.dtype, Layout.row_major(found.shape), found.to_array(declared.dtype))
    return found if type(found) is View else TENSOR.parse_plain(found)


def _start(view: View[Any], declared: DeclaredInput) -> int:
    """The position of the view's lowest element, if it is such as the input declares."""
    dtype, (shape, strides, offset) = declared
    if view.dtype != dtype:
        raise DTypeError(f"it must be {NAMES[dtype]}; got {NAMES[view.dtype]}")
    if view.shape != shape:
        raise ShapeError(f"it must be {list(shape)}; got {list(view.shape)}")
    if 0 in shape:
        return 0
    if any(n > 1 and a != b for n, a, b in zip(shape, strides, view.layout.strides, strict=True)):
        raise LayoutError(f"its strides must be {list(strides)}; got {list(view.layout.strides)}")
    return view.layout.offset - offset


def _aliases(inputs: Sequence[View[Any]], written: Sequence[View[Any]]) -> Aliases:
    groups = {id(view.storage): number for number, view in enumerate(written)}
    found = ((number, groups.get(id(each.storage))) for number, each in enumerate(inputs))
    aliases = tuple([(number, group) for number, group in found if group is not None])
    return aliases if len(aliases) > len(groups) else ()


def _specialization(
    stored: StoredGraph,
    given: Mapping[str, Any],
    inputs: Sequence[View[Any]],
    aliases: Aliases,
    starts: dict[int, int],
    precision: str,
) -> Specialization:
    """It moves each of `starts` down to where the device lets a slot start."""
    target = stored.backend.target.at(precision)
    misalignments, alignment = [], target.slot_alignment
    for number, start in starts.items():
        if shift := start % max(alignment // inputs[number].dtype.itemsize, 1):
            starts[number] -= shift
            misalignments.append((number, shift))
    key = target, frozenset(given), aliases, tuple(sorted(misalignments))
    if (specialization := stored.specializations.get(key)) is None:
        constant = frozenset(range(len(stored.inputs), len(inputs)))
        captured = frozenset(n for n, name in enumerate(stored.inputs) if name not in given)
        specialization = stored.specializations[key] = Specialization(
            key, target, InputAssumptions(constant, captured, *key[2:])
        )
    return specialization
