"""index and index_put. The indices become one vector of offsets, for a lookup or a scatter."""

import functools
import math
from typing import Any

from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import advanced_indexing as ops
from teletensor.spec.ops.advanced_indexing import Indexed

from ..builder import Builder, Kernels, reshaped
from ..launches import Tensor
from ..selections import Reduction, Selection, error_slot
from .indexing import Indexing, readable, working_copy


def register_advanced_indexing(kernels: Kernels, device: Indexing) -> None:
    register = functools.partial(kernels.register, runs_when_empty=True)
    register(ops.index)(functools.partial(_index, device))
    register(ops.index_put, ops.index_put_)(functools.partial(_index_put, device))


def _index(device: Indexing, b: Builder, out: Tensor, input: Tensor, *rest: Any) -> None:
    *indices, indexed = rest
    if found := _select(device, b, readable(b, input, out), indices, indexed):
        device.gather(b, out, *found)


def _index_put(device: Indexing, b: Builder, out: Tensor, input: Tensor, *rest: Any) -> None:
    *indices, values, indexed = rest
    reduction = Reduction.SUM if indexed.accumulate else Reduction.ASSIGN
    target = working_copy(b, out, input, reduction)
    if found := _select(device, b, target, indices, indexed):
        table, selection = found
        values = b.cast(values, target.dtype)
        source = View(values.dtype, values.layout.broadcast_to(indexed.shape), values.storage)
        device.scatter(b, table, b.reshape(source, selection.shape), selection, reduction)
    if target is not out:
        b.copy(out, target)


def _select(
    device: Indexing, b: Builder, input: Tensor, indices: list[Tensor], indexed: Indexed
) -> tuple[Tensor, Selection] | None:
    """Check the indices. Unless nothing is selected, give the table and the selection from it."""
    if 0 in indexed.points:
        return None
    (sizes, steps, _), is_empty, parts = input.layout, 0 in input.shape, []
    for dim, index in zip(indexed.dims, indices, strict=True):
        refuse = functools.partial(ops.bad_wrapped_index, dim=dim, size=sizes[dim])
        step = 0 if is_empty or sizes[dim] == 1 else steps[dim]
        parts.append(device.offsets(b, index, sizes[dim], step, error_slot(index, refuse)))
    if is_empty:
        return None
    offsets = functools.reduce(lambda total, part: b.call("add", input=total, other=part), parts)
    spanned = tuple(size if dim in indexed.dims else 1 for dim, size in enumerate(sizes))
    low, high = input.layout._replace(shape=spanned).span()
    dims = [(sizes[dim], steps[dim]) for dim in range(input.ndim) if dim not in indexed.dims]
    count = math.prod(indexed.points)
    dims.insert(indexed.before, (count, 0))
    shape, strides = zip(*dims, strict=True)
    index = reshaped(offsets, count)
    selection = Selection(shape, strides, index, indexed.before, high - low, 1, None)
    return View(input.dtype, Layout(shape, strides, low), input.storage), selection
