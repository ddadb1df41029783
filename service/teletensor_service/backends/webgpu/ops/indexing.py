"""Lookups and scatters. The GPU checks indices, and the host reads the errors later."""

from typing import Any

from teletensor.spec.dtypes import int64
from teletensor.spec.layout import Layout, View

from ...builder import Builder
from ...launches import ErrorSlot, Tensor
from ...ops.advanced_indexing import register_advanced_indexing
from ...ops.indexing import Indexing, register_indexing
from ...selections import Reduction, Selection
from ..elements import VALUE_TYPES, as_bits, converted
from ..shaders import Walk, check_count
from ..walks import dense, launch_each, walk_over
from .registry import KERNELS

# Mesa's software driver ends a thread's loops after 65,535 iterations in all.
_MOST_ITERATIONS = 2**14
_ROW = """
// The index, or -1 if it is out of range. To a negative one, `p.wrap` is added first.
fn row_at(offset: i32, position: i32) -> i32 {{
  let index = {index};
  let row = select(index, index + widened({wrap}), index < 0);
  if row >= 0 && row < widened(p.size) {{
    return i32(row);
  }}
  {report}
  return -1;
}}
"""
_CHECK = "fn each(at: Offsets) { row_at(at.index, at.position); }"
_GATHER = """
fn each(at: Offsets) {
  let row = row_at(at.index, at.position);
  store_out(at.dense, load_table(at.table + max(row, 0) * p.step));
}
"""
_SCATTER = """
fn each(at: Offsets) {{
  for (var k = p.first; k < p.end; k++) {{
    let row = row_at(at.index + k * p.index_step, at.position + k * p.position_step);
    if row >= 0 {{
      let place = at.table + row * p.step;
      let old = load_table(place);
      let given = load_source(at.dense + k * p.dense_step);
      store_table(place, {joined});
    }}
  }}
}}
"""
_JOINED = {
    Reduction.ASSIGN: "given",
    Reduction.SUM: "add_{T}(old, given)",
    Reduction.PROD: "mul_{T}(old, given)",
    Reduction.AMAX: "select_{T}(is_above_{T}(given, old), given, old)",
    Reduction.AMIN: "select_{T}(is_below_{T}(given, old), given, old)",
}
_OFFSETS = """
fn each(at: Offsets) {
  store_out(at.position, i64(p.lowest + max(row_at(at.index, at.position), 0) * p.step));
}
"""


def _launch(
    b: Builder,
    body: str,
    walk: Walk,
    index: Tensor,
    errors: ErrorSlot | None,
    values: dict[str, int],
    **pointers: Any,
) -> None:
    """`body` may call `row_at`. An unsigned index never counts from the end."""
    row = _ROW.format(
        index=converted("load_index(offset)", index.dtype, int64),
        wrap="p.wrap" if index.dtype.kind == "i" else 0,
        report="" if errors is None else "report_bad_index(position, index);",
    )
    pointers = {"writes": {}, **pointers, "reads": {**pointers.get("reads", {}), "index": index}}
    check_count(values["size"])
    launch_each(b, row + body, walk, {"wrap": 0, **values}, errors=errors, **pointers)


def _index_walk(index: Tensor) -> Walk:
    return walk_over(index.shape, position=dense(index.shape), index=index.layout.strides)


def _check(b: Builder, selection: Selection) -> None:
    index = selection.indices
    _launch(b, _CHECK, _index_walk(index), index, selection.errors, {"size": selection.size})


def _views(selection: Selection, dense_strides: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """The strides of the dense tensor, the table, the index, and the index's positions."""
    index = selection.indices
    return {
        "dense": dense_strides,
        "table": selection.table_strides,
        "index": selection.broadcast(index.layout.strides),
        "position": selection.broadcast(dense(index.shape)),
    }


def gather(b: Builder, out: Tensor, table: Tensor, selection: Selection) -> None:
    if not selection.has_elements:
        _check(b, selection)
        return
    walk = walk_over(selection.shape, **_views(selection, dense(selection.shape)))
    values = {"size": selection.size, "step": selection.step}
    pointers = {
        "writes": {"out": as_bits(out)},
        "reads": {"table": as_bits(_whole(table, selection))},
    }
    _launch(b, _GATHER, walk, selection.indices, selection.errors, values, **pointers)


def scatter(
    b: Builder, table: Tensor, source: Tensor, selection: Selection, reduction: Reduction
) -> None:
    """A thread takes all the indices that might name one element, in order, so no atomic is needed.

    Only where elements are assigned, and fill whole words, does each index get its own thread.
    """
    if selection.errors is not None:
        _check(b, selection)
    if not selection.has_elements:
        return
    shape, views = selection.shape, _views(selection, source.layout.strides)
    table, length, steps = _whole(table, selection), 1, dict.fromkeys(views, 0)
    if reduction is Reduction.ASSIGN:
        table, source = as_bits(table), as_bits(source)
    if reduction is not Reduction.ASSIGN or table.dtype.itemsize < 4:
        # A scatter's index moves through the table along at most one dimension.
        for dim, size in enumerate(selection.shape):
            if size > 1 and not selection.table_strides[dim]:
                length, steps = size, {name: each[dim] for name, each in views.items()}
                shape = *shape[:dim], 1, *shape[dim + 1 :]
    values = {"size": selection.size, "step": selection.step}
    values |= {f"{name}_step": step for name, step in steps.items()}
    body = _SCATTER.format(joined=_JOINED[reduction].format(T=VALUE_TYPES[table.dtype]))
    walk, pointers = (
        walk_over(shape, **views),
        {"writes": {"table": table}, "reads": {"source": source}},
    )
    for first in range(0, length, _MOST_ITERATIONS):
        bounds = {"first": first, "end": min(first + _MOST_ITERATIONS, length)}
        _launch(b, body, walk, selection.indices, None, values | bounds, **pointers)


def _whole(table: Tensor, selection: Selection) -> Tensor:
    """A view whose span is all that the selection can reach, which the table's need not be."""
    shape, strides = (*selection.shape, selection.size), (*selection.table_strides, selection.step)
    layout = Layout(shape, strides, table.layout.offset)
    low, high = layout.span()
    # It starts where the table does, and reaches both ends of the span.
    ends = Layout((2, 2), (low - layout.offset, high - 1 - layout.offset), layout.offset)
    return View(table.dtype, ends, table.storage)


def offsets(b: Builder, index: Tensor, size: int, step: int, errors: ErrorSlot) -> Tensor:
    out = b.temporary(int64, index.shape)
    values = {"size": size, "wrap": size, "step": step, "lowest": max(-step, 0) * (size - 1)}
    _launch(b, _OFFSETS, _index_walk(index), index, errors, values, writes={"out": out})
    return out


_DEVICE = Indexing(gather, scatter, offsets)
register_indexing(KERNELS, _DEVICE)
register_advanced_indexing(KERNELS, _DEVICE)
