"""Lookups and scatters. The GPU checks indices, and the host reads the errors later."""

import numpy as np

from teletensor.spec.dtypes import ALL, Array, bool_, float32, float64, int64, uint64
from teletensor.spec.layout import MAX_RANK, Layout, Shape
from teletensor.spec.ops import counted

from ...builder import Builder, constant, element, reshaped
from ...dims import BITS, ceil_div, merged_dims
from ...launches import ErrorSlot, Tensor
from ...ops.advanced_indexing import register_advanced_indexing
from ...ops.indexing import Indexing, register_indexing
from ...selections import Reduction, Selection
from ..functions import Function, programs
from ..structs import DTYPE_NUMBERS, divisor, struct
from ..walks import PACK_BYTES, is_vectorizable, launch_walk, walk_along, walk_over
from .registry import KERNELS

_LOOKUPS = programs("indexing.cu", ALL, lambda dtype: BITS[dtype.itemsize])
_REDUCTIONS = programs(
    "scatter_reduce.cu", (float32, float64, int64, uint64), for_float32=(float32, int64)
)
_PLACES = programs("places.cu", (int64,), for_float32=(int64,))[int64]
# WALK_THREADS in walk.cuh.
_THREADS = 256


def gather(b: Builder, out: Tensor, table: Tensor, selection: Selection) -> None:
    dims = _dims(selection, Layout.row_major(selection.shape).strides)
    walk = walk_along(dims, _lanes(dims, out, table, selection))
    pointers = out, table, selection.indices, selection.errors
    launch_walk(b, _LOOKUPS[out.dtype], "gather", walk, pointers, _lookup(selection))


def scatter(
    b: Builder, table: Tensor, source: Tensor, selection: Selection, reduction: Reduction
) -> None:
    dims, lookup = _dims(selection, source.layout.strides), _lookup(selection)
    pointers = table, source, selection.indices, selection.errors
    if reduction is Reduction.ASSIGN:
        walk = walk_along(dims, _lanes(dims, source, table, selection))
        launch_walk(b, _LOOKUPS[table.dtype], "scatter", walk, pointers, lookup)
    else:
        function, walk = Function(_REDUCTIONS[table.dtype], "reduce", _THREADS), walk_along(dims, 1)
        b.launch(function, walk.grid, pointers, walk.struct, lookup, struct(int(reduction)))


def offsets(b: Builder, index: Tensor, size: int, step: int, errors: ErrorSlot) -> Tensor:
    out = b.temporary(int64, index.shape)
    walk = walk_over(1, out.layout, index.layout)
    dim = struct(DTYPE_NUMBERS[index.dtype], size, step, max(-step, 0) * (size - 1))
    function = Function(_PLACES, "offsets", _THREADS)
    b.launch(function, walk.grid, (out, index, errors), walk.struct, dim)
    return out


def _dims(selection: Selection, dense: Shape) -> list[Shape]:
    """A walk's views: the dense tensor, the table, the index, and the index's positions."""
    shape, index = selection.shape, selection.indices
    in_index = index.layout.strides, Layout.row_major(index.shape).strides
    if selection.has_elements:
        views = dense, selection.table_strides, *map(selection.broadcast, in_index)
    else:
        shape, unused = index.shape, (0,) * index.ndim
        views = unused, unused, *in_index
    ordered = merged_dims(shape, Layout.row_major(shape).strides, *views)
    return [(size, *steps) for size, _, *steps in ordered]


def _lanes(dims: list[Shape], dense: Tensor, table: Tensor, selection: Selection) -> int:
    """All the elements of a pack must have one index."""
    lanes = PACK_BYTES // table.dtype.itemsize
    can_pack = (
        dims[0][4] == 0
        and selection.has_elements
        and is_vectorizable(lanes, dims, 0, dense.layout.offset)
        and is_vectorizable(lanes, dims, 1, table.layout.offset, selection.step)
    )
    return lanes if can_pack else 1


def _lookup(selection: Selection) -> Array:
    index_dtype = DTYPE_NUMBERS[selection.indices.dtype]
    return struct(index_dtype, selection.size, selection.step, selection.has_elements)


@KERNELS.register(counted.nonzero_static)
def nonzero_static(b: Builder, out: Tensor, input: Tensor, fill_value: int) -> None:
    b.copy(out, element(constant(np.full(1, fill_value, int64))))
    if count := input.layout.numel():
        mask = reshaped(b.row_major(b.cast(input, bool_)), count)
        sizes = [divisor(size) for size in input.shape + (1,) * (MAX_RANK - input.ndim)]
        function = Function(_PLACES, "nonzero", _THREADS)
        pointers = out, b.call("cumsum", input=mask, dim=0)
        b.launch(function, (ceil_div(count, _THREADS),), pointers, struct(count, out.shape, sizes))


_DEVICE = Indexing(gather, scatter, offsets)
register_indexing(KERNELS, _DEVICE)
register_advanced_indexing(KERNELS, _DEVICE)
