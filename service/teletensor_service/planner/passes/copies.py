"""Reading a view itself, in place of the copy that `contiguous` or `reshape` made of it."""

from typing import Any

from teletensor.spec.declare.formulas import Elementwise
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops.assemble import Assembly
from teletensor.spec.ops.copy import copy, copy_, to_dtype
from teletensor.spec.ops.matmul import linear, matmul

from ...backends.dims import merged_dims
from ..dataflow import Writes, find_writes, version, with_views

# These read a view with any strides about as fast as it could be copied.
_READ_ANY_VIEW = (copy, copy_, to_dtype, matmul, linear)


def remove_copies(graph: Graph) -> Graph:
    writes, nodes = find_writes(graph), [*graph.nodes]
    kept = {each.storage for each in graph.outputs} | writes.keys()
    # For each copy's result, each reader's position and the number of its operand.
    readers: dict[Placeholder, list[tuple[int, int]]] = {}
    for position, node in enumerate(nodes):
        for number, each in enumerate(node.operands):
            if each is not None and each.storage in readers:
                readers[each.storage].append((position, number))
        if node.op is copy and node.results[0].storage not in kept:
            readers[node.results[0].storage] = []
    remaining = []
    for position, node in enumerate(nodes):
        reads, source = readers.get(node.results[0].storage), node.operands and node.operands[0]
        # A reader's own write counts too, since it may come before the reader has read.
        if reads and source and _is_unwritten(writes, source, position, reads[-1][0] + 1):
            views = [_read_through(nodes[at], number, source, len(reads)) for at, number in reads]
            if all(views):
                for (at, number), view in zip(reads, views, strict=True):
                    if nodes[at] is graph.nodes[at]:
                        nodes[at] = with_views(nodes[at], [*nodes[at].operands], nodes[at].results)
                    nodes[at].operands[number] = view  # type: ignore[index]
                continue
        remaining.append(node)
    return graph._replace(nodes=remaining)


def _is_unwritten(writes: Writes, view: View[Any], start: int, end: int) -> bool:
    return version(writes, view.storage, start) == version(writes, view.storage, end)


def _read_through(reader: Node, number: int, source: View[Any], reads: int) -> View[Any] | None:
    """The reader's operand as a view of the copy's source, if there is one and it is no slower."""
    operand = reader.operands[number]
    if operand is None or type(reader.meta.result.params) is Assembly:
        return None
    layout = composed(operand.layout, source.layout)
    if layout is None:
        return None
    keeps_rows = layout.strides[-1:] == operand.layout.strides[-1:] or source.layout.numel() == 1
    takes_any = isinstance(reader.op, Elementwise) or reader.op in _READ_ANY_VIEW
    is_as_fast = keeps_rows or (takes_any and (reads == 1 or layout.strides[-1] == 0))
    return View(source.dtype, layout, source.storage) if is_as_fast else None


def composed(view: Layout, source: Layout) -> Layout | None:
    """Given a view of a row-major copy of `source`, the same elements in the source's storage.

    It is None if no strides give them.
    """
    if source.is_row_major():
        return view._replace(offset=view.offset + source.offset)
    if 0 in view.shape:
        return None
    # Each run is (size, stride in the copy, stride in the source), outermost first.
    runs = merged_dims(source.shape, Layout.row_major(source.shape).strides, source.strides)[::-1]
    starts = [view.offset // in_copy % size for size, in_copy, _ in runs]
    lows, highs, strides = starts.copy(), starts.copy(), []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if size == 1 or stride == 0:
            strides.append(stride)
            continue
        run = next(number for number, each in enumerate(runs) if each[1] <= abs(stride))
        step, rest = divmod(stride, runs[run][1])
        (lows if step < 0 else highs)[run] += step * (size - 1)
        # A dimension must stay within one run, where a step in the copy is one in the source.
        if rest or lows[run] < 0 or highs[run] >= runs[run][0]:
            return None
        strides.append(step * runs[run][2])
    offset = source.offset + sum(at * run[2] for at, run in zip(starts, runs, strict=True))
    return Layout(view.shape, tuple(strides), offset)
