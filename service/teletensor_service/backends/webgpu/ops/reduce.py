"""Sums, products and extremes. A long row is cut into slices, which further launches join."""

import functools
import math

from teletensor.spec.dtypes import DType, int32
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops import reduce as ops

from ...builder import Builder
from ...dims import merged_dims
from ...launches import Tensor
from ..elements import VALUE_TYPES, converted, wide_dtype
from ..rows import Rows, launch_reduction, share_rows
from ..shaders import Walk, wgsl
from ..walks import dense, element_count, walk_over
from .registry import KERNELS

_TOTAL = """
alias Total = {T};
fn identity(at: Offsets) -> Total {{ return Total({identity}); }}
fn term(at: Offsets, k: i32) -> Total {{ return {term}; }}
fn join(a: Total, b: Total) -> Total {{ return {join}_{T}(a, b); }}
fn finish(at: Offsets, total: Total) {{ store_out(at.out, {result}); }}
"""


def _rows_of(b: Builder, input: Tensor, dims: Shape, *, in_order: bool) -> tuple[Tensor, Rows, int]:
    """The input, its rows, and the one stride of their terms. Terms that have none are copied."""
    shape, strides, offset = input.layout
    kept = [dim for dim in range(input.ndim) if dim not in dims]
    sizes, steps = (tuple(each[dim] for dim in dims) for each in (shape, strides))
    merged = merged_dims(sizes, dense(sizes) if in_order else steps, steps)
    if len(merged) > 1 and 0 not in sizes:
        moved = (tuple(each[dim] for dim in (*kept, *dims)) for each in (shape, strides))
        copied = b.copied(
            View(input.dtype, Layout(next(moved), next(moved), offset), input.storage)
        )
        return _rows_of(b, copied, tuple(range(len(kept), input.ndim)), in_order=in_order)
    outer = tuple(shape[dim] for dim in kept)
    walk = walk_over(outer, out=dense(outer), input=tuple(strides[dim] for dim in kept))
    step = merged[0][2]
    is_along_rows = abs(step) <= abs(walk.dims[0][2])
    return input, share_rows(b, walk, math.prod(sizes), is_along_rows=is_along_rows), step


def total(
    b: Builder,
    out: Tensor,
    input: Tensor,
    dims: Shape,
    *,
    join: str = "add",
    term_dtype: DType | None = None,
    divisor: int | None = None,
) -> None:
    """Each term is first cast to `term_dtype`, which by default is the result's."""
    input, rows, step = _rows_of(b, input, dims, in_order=False)
    count, wide = element_count(rows.walk), wide_dtype(out.dtype)
    written = b.temporary(wide, (rows.slices, count)) if rows.slices > 1 else out
    result = "div_f32(total, p.divisor)" if divisor is not None and written is out else "total"
    term_dtype = out.dtype if term_dtype is None else term_dtype
    body = _TOTAL.format(
        T=VALUE_TYPES[wide],
        identity=int(join == "mul"),
        term=converted("load_input(at.input + k * p.step)", input.dtype, term_dtype),
        join=join,
        result=result,
    )
    values = {"step": step, "divisor": float(divisor or 0)}
    pointers = {"writes": {"out": written}, "reads": {"input": input}}
    launch_reduction(b, body, rows.sliced(out=count), values, **pointers)
    if written is not out:
        total(b, out, written, (0,), join=join, term_dtype=wide, divisor=divisor)


@KERNELS.register(ops.mean)
def mean(b: Builder, out: Tensor, input: Tensor, dims: Shape) -> None:
    total(b, out, input, dims, divisor=math.prod(input.shape[dim] for dim in dims))


def _extreme(
    b: Builder, out: Tensor, input: Tensor, dims: Shape, *, beats: str, gives_index: bool
) -> None:
    """Each slice gives the index of its winner, and the next launch compares those elements."""
    input, rows, step = _rows_of(b, input, dims, in_order=gives_index)
    count, starts, reads = element_count(rows.walk), rows.walk, {"input": input}
    while True:
        written = b.temporary(int32, (rows.slices, count)) if rows.slices > 1 else out
        result = "i64(total.index)" if gives_index else "total.value"
        body = wgsl(
            "extreme",
            T=VALUE_TYPES[input.dtype],
            beats=beats,
            index="load_winners(at.winners + k * p.count)" if "winners" in reads else "k",
            result=result if written is out else "total.index",
        )
        values, writes = {"step": step, "count": count}, {"out": written}
        launch_reduction(b, body, rows.sliced(out=count), values, writes=writes, reads=reads)
        if written is out:
            return
        walk = Walk((*starts.views, "winners"), [(*dim, dim[1]) for dim in starts.dims])
        rows = share_rows(b, walk, rows.slices, is_along_rows=False)
        reads = {"input": input, "winners": written}


KERNELS.register(ops.sum)(total)
KERNELS.register(ops.prod)(functools.partial(total, join="mul"))
KERNELS.register(ops.amax)(functools.partial(_extreme, beats="is_above", gives_index=False))
KERNELS.register(ops.amin)(functools.partial(_extreme, beats="is_below", gives_index=False))
KERNELS.register(ops.argmax)(functools.partial(_extreme, beats="is_above", gives_index=True))
KERNELS.register(ops.argmin)(functools.partial(_extreme, beats="is_below", gives_index=True))
