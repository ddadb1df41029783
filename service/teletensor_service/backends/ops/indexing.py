"""Lookups and scatters, on top of three functions that each device writes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from teletensor.spec.dtypes import RANGES, DType, accumulated_dtype, int64, is_float, uint64
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops import indexing as ops
from teletensor.spec.ops import scatter as scatter_ops
from teletensor.spec.ops.indexing import Addition

from ..builder import Builder, Kernels, element
from ..launches import ErrorSlot, Tensor
from ..selections import Reduction, Selection, select_elements, select_slices

# A table with fewer elements stays in the cache, in whatever order it is read.
_LEAST_COPIED = 2**14
_REDUCTIONS = {
    None: Reduction.ASSIGN,
    "sum": Reduction.SUM,
    "mean": Reduction.SUM,
    "prod": Reduction.PROD,
    "amax": Reduction.AMAX,
    "amin": Reduction.AMIN,
}


class Indexing(NamedTuple):
    """One device's functions. Each checks the indices, also where there is no element to move."""

    # Called as gather(b, out, table, selection), with a row-major `out`.
    gather: Callable[[Builder, Tensor, Tensor, Selection], None]
    # Called as scatter(b, table, source, selection, reduction). The source has the table's dtype
    # and the selection's shape, in which at most one dimension has a table stride of 0. Unless it
    # assigns, the dtype is one that `accumulated_dtype` gives.
    scatter: Callable[[Builder, Tensor, Tensor, Selection, Reduction], None]
    # Called as offsets(b, index, size, step, errors), with an index in [-size, size) that is not
    # empty. It gives, in row-major int64, how far each named element lies from the lowest one.
    offsets: Callable[[Builder, Tensor, int, int, ErrorSlot], Tensor]


def register_indexing(kernels: Kernels, device: Indexing) -> None:
    register = functools.partial(kernels.register, runs_when_empty=True)
    register(ops.embedding)(functools.partial(_embedding, device))
    register(ops.index_select)(functools.partial(_index_select, device))
    register(ops.gather)(functools.partial(_gather, device))
    register(ops.index_add, ops.index_add_)(functools.partial(_index_add, device))
    register(ops.index_copy, ops.index_copy_)(functools.partial(_index_copy, device))
    register(*scatter_ops.PRIMITIVES)(functools.partial(_scatter, device))


def _embedding(
    device: Indexing, b: Builder, out: Tensor, ids: Tensor, table: Tensor, params: None
) -> None:
    if 0 not in ids.shape:
        refuse = functools.partial(ops.bad_id, vocab=table.shape[0])
        table = readable(b, table, out)
        device.gather(b, out, table, select_slices(table, 0, ids, refuse))


def _index_select(
    device: Indexing, b: Builder, out: Tensor, input: Tensor, index: Tensor, dim: int
) -> None:
    if 0 not in index.shape:
        input = readable(b, input, out)
        device.gather(b, out, input, select_slices(input, dim, index))


def _gather(
    device: Indexing, b: Builder, out: Tensor, input: Tensor, index: Tensor, dim: int
) -> None:
    if 0 not in index.shape:
        input = readable(b, input, out)
        device.gather(b, out, input, select_elements(input, dim, index))


def _index_copy(
    device: Indexing,
    b: Builder,
    out: Tensor,
    input: Tensor,
    index: Tensor,
    source: Tensor,
    dim: int,
) -> None:
    table = working_copy(b, out, input, Reduction.ASSIGN)
    if 0 not in index.shape:
        selection = select_slices(table, dim, index)
        device.scatter(b, table, b.reshape(source, selection.shape), selection, Reduction.ASSIGN)


def _index_add(
    device: Indexing,
    b: Builder,
    out: Tensor,
    input: Tensor,
    index: Tensor,
    source: Tensor,
    addition: Addition,
) -> None:
    sums = working_copy(b, out, input, Reduction.SUM)
    if 0 not in index.shape:
        source, selection = b.cast(source, sums.dtype), select_slices(sums, addition.dim, index)
        if addition.alpha != 1:
            alpha = addition.alpha % 2**64 if sums.dtype == uint64 else addition.alpha
            source = b.call("mul", input=source, other=alpha)
        device.scatter(b, sums, b.reshape(source, selection.shape), selection, Reduction.SUM)
    if sums is not out:
        b.copy(out, sums)


def _scatter(
    device: Indexing, b: Builder, out: Tensor, input: Tensor, index: Tensor, *rest: Any
) -> None:
    """`rest` is `src`, the op's numbers if `src` is a number, and its params."""
    *sources, (dim, reduce, include_self) = rest
    reduction = _REDUCTIONS[reduce]
    table = working_copy(b, out, input, reduction)
    if 0 not in index.shape:
        src = sources[0] or element(sources[1])
        strides = src.layout.strides[: index.ndim] or (0,) * index.ndim
        src = View(src.dtype, Layout(index.shape, strides, src.layout.offset), src.storage)
        selection = select_elements(table, dim, index)
        if not include_self:
            identity = _repeated(_identity(reduction, table.dtype), table.dtype, index.shape)
            device.scatter(b, table, identity, selection, Reduction.ASSIGN)
        device.scatter(b, table, b.cast(src, table.dtype), selection, reduction)
        if reduce == "mean":
            table = _means(device, b, table, selection, include_self)
    if table is not out:
        b.copy(out, table)


def _means(
    device: Indexing, b: Builder, sums: Tensor, selection: Selection, include_self: bool
) -> Tensor:
    """Each of the row-major sums, divided by its number of terms."""
    dtype = uint64 if sums.dtype == uint64 else int64
    counts = b.copied(_repeated(int(include_self), dtype, sums.shape))
    device.scatter(b, counts, _repeated(1, dtype, selection.shape), selection, Reduction.SUM)
    counts = b.call("maximum", input=counts, other=1)
    rounding_mode = None if is_float(sums.dtype) else "floor"
    return b.call("div", input=sums, other=counts, rounding_mode=rounding_mode)


def _identity(reduction: Reduction, dtype: DType) -> float:
    least, most = (-np.inf, np.inf) if is_float(dtype) else RANGES[dtype]
    return {Reduction.PROD: 1, Reduction.AMAX: least, Reduction.AMIN: most}.get(reduction, 0)


def _repeated(value: float, dtype: DType, shape: Shape) -> Tensor:
    return View(dtype, Layout((), ()).broadcast_to(shape), np.full(1, value, dtype))


def readable(b: Builder, table: Tensor, out: Tensor) -> Tensor:
    """A transposed table of which much is read, as a row-major copy, which is made in tiles."""
    steps = [abs(step) for size, step in zip(*table.layout[:2], strict=True) if size > 1]
    is_much_read = _LEAST_COPIED <= table.layout.numel() <= 2 * out.layout.numel()
    return b.copied(table) if is_much_read and 0 < min(steps) < steps[-1] else table


def working_copy(b: Builder, out: Tensor, input: Tensor, reduction: Reduction) -> Tensor:
    """The elements of `input`, to scatter into. Unless it is `out`, the caller copies it there."""
    dtype = out.dtype if reduction is Reduction.ASSIGN else accumulated_dtype(out.dtype)
    if dtype != out.dtype:
        return b.copied(input, dtype)
    is_in_place = out.storage is input.storage and out.layout == input.layout
    return out if is_in_place else b.copy(out, input)
