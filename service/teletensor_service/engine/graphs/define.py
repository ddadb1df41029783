"""From a graph's wire form to a `StoredGraph`.

Its steps are checked as a batch's are, on storages that stay empty. A step can name only what an
input or an earlier step has defined, so there can be no cycle.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from teletensor.spec.declare.meta import CallMeta, Output, Result
from teletensor.spec.dtypes import int64, parse_dtype, uint8
from teletensor.spec.errors import ArgumentError, Error, shown
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View
from teletensor.spec.names import parse_name
from teletensor.spec.ops.copy import copy
from teletensor.spec.tensors import parse_counts, parse_layout, parse_shape

from ..engine import Engine
from ..garbage import collection_paused
from ..memory.storage import Storage, Weight
from ..references import References
from ..steps import check_fields, check_steps, listed, named, parse_step, parse_store
from ..stores.graphs import DeclaredInput, StoredGraph

_FIELDS = dict.fromkeys(("inputs", "steps", "outputs", "device")).keys()
_INPUT_FIELDS = dict.fromkeys(("dtype", "shape", "strides")).keys()
_STEP_FIELDS = dict.fromkeys(("op", "args", "store", "label")).keys()
_MOST_LABEL_CHARACTERS = 512
# Measured with tracemalloc, and rounded up.
_BYTES_PER_STEP, _BYTES_PER_TENSOR = 1024, 512
# Equal constants up to this size become one, so that calls that use them can be seen as equal.
_MOST_MERGED_BYTES = 256


@collection_paused()
def define_graph(engine: Engine, references: References, request: Mapping[str, Any]) -> StoredGraph:
    check_fields("field", request, _FIELDS)
    limits, backend = engine.limits, engine.devices.find(request.get("device"))
    given, wanted = named(request, "inputs"), listed(request, "outputs")
    limits.check("max_steps", len(given), "with a step for each input, the graph")
    limits.check("max_steps", len(wanted), "with a step for each output, the graph")
    inputs = {name: _parse_input(name, fields) for name, fields in given.items()}
    views = [View(dtype, at, Storage(backend, at.span()[1])) for dtype, at in inputs.values()]
    references.stored, references.planned = {}, dict(zip(inputs, views, strict=True))
    references.missing = "no input and no earlier step of the graph has the id {!r}"
    seeds: list[View[Any]] = []
    check = functools.partial(_check_step, engine, references, backend.device, seeds)
    nodes = check_steps(limits, listed(request, "steps"), check, "graph")
    # These names are no valid ids, so they differ from those of the declared inputs.
    fresh_seeds = [f"seed {number}" for number in range(len(seeds))]
    inputs |= dict.fromkeys(fresh_seeds, DeclaredInput(int64, Layout((), ())))
    views += seeds
    # An output may have to be copied, so it is held to the limits as a copy is.
    copies = [_check_output(engine, references, backend.device, *e) for e in enumerate(wanted)]
    metas = [each.meta for each in (*nodes, *copies)]
    work, cost = sum(each.work for each in metas), sum(each.cost for each in metas)
    limits.check("max_batch_work", cost, "the graph")
    parts = sum(len(each.result.parts) or 1 for each in metas[: len(nodes)])
    limits.check("max_steps", parts, "counting the parts of its composite ops, the graph")

    placeholders = _Placeholders()
    declared = [*map(placeholders.view, views)]
    for number, node in enumerate(nodes):
        node.operands = [each and placeholders.view(each) for each in node.operands]
        node.results = [*map(placeholders.view, node.results)]
        node.label = node.label or f"step {number}"
    outputs = [placeholders.view(each.operands[0]) for each in copies]
    weights, weight_views = references.weight_inputs(placeholders.weights)
    others = [*weight_views, *placeholders.constants.values()]
    graph = Graph([*declared, *map(placeholders.view, others)], nodes, outputs)
    targets = {node.results[0].storage for node in nodes if node.op.in_place}
    written = [number for number, each in enumerate(declared) if each.storage in targets]

    results: tuple[Output, ...] = tuple(each.meta.outputs[0] for each in copies)
    meta = CallMeta(Result(uint8, ()), results, work, cost, 0, 0, {})
    tensors = len(graph.inputs) + len(outputs) + sum(len(node.operands) for node in nodes)
    size = _BYTES_PER_STEP * (1 + parts) + _BYTES_PER_TENSOR * tensors
    constants = [*placeholders.constants.values()]
    size += sum(each.storage.elements.nbytes for each in constants)
    return StoredGraph(graph, backend, inputs, weights, constants, written, meta, size, fresh_seeds)


def _parse_input(name: object, fields: object) -> DeclaredInput:
    parse_name("an input's id", name)
    try:
        if type(fields) is not dict or None in (fields.get("dtype"), fields.get("shape")):
            raise ArgumentError(f"expected an object with 'dtype' and 'shape'; got {shown(fields)}")
        check_fields("field", fields, _INPUT_FIELDS)
        layout = Layout.row_major(shape := parse_shape(fields["shape"]))
        if fields.get("strides") is not None:
            strides = parse_counts("strides", fields["strides"])
            # With too few or too many strides, `parse_layout` says so.
            low, high = Layout(shape, strides).span() if len(strides) == len(shape) else (0, 0)
            layout = parse_layout(shape, {**fields, "offset": -low}, high - low)
        return DeclaredInput(parse_dtype(fields["dtype"]), layout)
    except Error as error:
        error.prefix(f"input {name}")
        raise


def _check_step(
    engine: Engine, references: References, device: str, seeds: list[View[Any]], step: Any
) -> Node:
    """A random step that names no seed gets an input of its own for one, which joins `seeds`."""
    op, arguments = parse_step(step, _STEP_FIELDS)
    label = step.get("label") or ""
    if type(label) is not str:
        raise ArgumentError(f"label must be a string; got {shown(label)}")
    label = label[-_MOST_LABEL_CHARACTERS:]
    try:
        node = engine.check(op, arguments, device, references.convert)
        if op.is_random and arguments.get("seed") is None and (drawn := node.operands[-1]):
            seeds.append(View(int64, drawn.layout, Storage(engine.devices.backends[device], 1)))
            node.operands = [*node.operands[:-1], seeds[-1]]
        if op.in_place and node.results[0] is not node.operands[0]:
            raise ArgumentError(f"{op.name}: in a graph it can write only to an id")
    except Error as error:
        error.args = (f"{error} (traced at {label})",) if label else error.args
        raise
    ids = parse_store(node, step.get("store"))
    references.planned.update(zip(ids, node.results, strict=False))
    node.label = label
    return node


def _check_output(
    engine: Engine, references: References, device: str, number: int, tensor: object
) -> Node:
    try:
        return engine.check(copy, {"input": tensor}, device, references.convert)
    except Error as error:
        error.prefix(f"output {number}")
        raise


class _Placeholders:
    """Gives each storage its placeholder, and notes those that become further inputs."""

    def __init__(self) -> None:
        self._found: dict[object, Placeholder] = {}
        self.weights: set[Weight] = set()
        self.constants: dict[object, View[Weight]] = {}

    def view(self, view: Any) -> View[Placeholder]:
        storage = view.storage
        if isinstance(storage, np.ndarray):
            is_small = storage.nbytes <= _MOST_MERGED_BYTES
            key = (view.dtype, storage.tobytes()) if is_small else len(self.constants)
            if key not in self.constants:
                # The copy lets go of the request's body.
                flat = Layout.row_major(storage.shape)
                self.constants[key] = View(view.dtype, flat, Weight(storage.copy()))
                self._found[self.constants[key].storage] = Placeholder(storage.size)
            storage = self.constants[key].storage
        if storage not in self._found:
            self._found[storage] = Placeholder(storage.size)
            if type(storage) is Weight:
                self.weights.add(storage)
        return View(view.dtype, view.layout, self._found[storage])
