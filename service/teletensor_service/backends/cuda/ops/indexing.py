"""Selecting, adding and copying by index. The GPU checks indices, and the host hears later."""

from teletensor.spec.dtypes import ALL, float32, float64, int64, is_float, uint64
from teletensor.spec.layout import Layout

from ...builder import Builder
from ...dims import BITS, ceil_div, merged_dims
from ...launches import ErrorSlot, Tensor
from ...ops.indexing import register_indexing
from ..functions import Function, programs
from ..structs import DTYPE_NUMBERS, divisor, struct
from ..walks import PACK_BYTES, is_vectorizable, launch_walk, walk_along
from .registry import KERNELS

_LOOKUPS = programs("indexing.cu", ALL, lambda dtype: BITS[dtype.itemsize])
_ADDITIONS = programs(
    "index_add.cu", (float32, float64, int64), lambda dtype: dtype if is_float(dtype) else uint64
)
_ADDING_THREADS = 256


def look_up(
    b: Builder,
    out: Tensor,
    input: Tensor,
    dim: int,
    index: Tensor,
    by_slices: bool,
    errors: ErrorSlot,
) -> None:
    # The walk's views are the result, the input, the index, and the index's row-major positions.
    shape, lanes = out.shape, PACK_BYTES // out.dtype.itemsize
    sizes, steps = input.shape or (1,), input.layout.strides or (0,)
    before, after = steps[:dim], steps[dim + 1 :]
    index_strides = [index.layout.strides, Layout.row_major(index.shape).strides]
    if 0 in shape:
        input_strides, walked = (0,) * index.ndim, index.shape
    elif by_slices:
        input_strides = (*before, *(0,) * index.ndim, *after)
        index_strides = [(0,) * len(before) + each + (0,) * len(after) for each in index_strides]
        walked = (*sizes[:dim], *index.shape, *sizes[dim + 1 :])
    else:
        input_strides, walked = (*before, 0, *after)[: len(shape)], shape
    if 0 in sizes:
        input_strides = (0,) * len(walked)
    dims = merged_dims(walked, Layout.row_major(walked).strides, input_strides, *index_strides)
    # All the elements of a pack must have one index.
    can_pack = (
        dims[0][4] == 0
        and is_vectorizable(lanes, dims, 0)
        and is_vectorizable(lanes, dims, 1, input.layout.offset, steps[dim])
    )
    walk = walk_along(dims, lanes if can_pack else 1)
    lookup = struct(DTYPE_NUMBERS[index.dtype], sizes[dim], steps[dim], 0 not in shape)
    launch_walk(b, _LOOKUPS[out.dtype], "gather", walk, (out, input, index, errors), lookup)


def add_rows(b: Builder, sums: Tensor, source: Tensor, index: Tensor, errors: ErrorSlot) -> None:
    (_, added, inner), size, elements = source.shape, sums.shape[1], source.layout.numel()
    threads, indices = elements or added, (sum(index.layout.strides), DTYPE_NUMBERS[index.dtype])
    rows = struct(
        divisor(inner if elements else 1), divisor(added), threads, size, elements > 0, indices
    )
    function = Function(_ADDITIONS[sums.dtype], "add_rows", _ADDING_THREADS)
    b.launch(function, (ceil_div(threads, _ADDING_THREADS),), (sums, source, index, errors), rows)


def put_slices(
    b: Builder, target: Tensor, dim: int, index: Tensor, source: Tensor, errors: ErrorSlot
) -> None:
    # The walk's views are those of `look_up`, with the source in the result's place.
    lanes, steps = PACK_BYTES // target.dtype.itemsize, target.layout.strides
    is_along = [number == dim for number in range(source.ndim)]
    has_elements = 0 not in source.shape and 0 not in target.shape
    walked = tuple(n if has_elements or d == dim else 1 for d, n in enumerate(source.shape))
    in_target = (*steps[:dim], 0, *steps[dim + 1 :])
    in_index = [tuple(step * each for each in is_along) for step in (index.layout.strides[0], 1)]
    dims = merged_dims(walked, source.layout.strides, in_target, *in_index)
    can_pack = (
        dims[0][4] == 0
        and is_vectorizable(lanes, dims, 0, source.layout.offset)
        and is_vectorizable(lanes, dims, 1, target.layout.offset, steps[dim])
    )
    walk = walk_along(dims, lanes if can_pack and has_elements else 1)
    lookup = struct(DTYPE_NUMBERS[index.dtype], target.shape[dim], steps[dim], has_elements)
    pointers = target, source, index, errors
    launch_walk(b, _LOOKUPS[target.dtype], "scatter", walk, pointers, lookup)


register_indexing(KERNELS, look_up, add_rows, put_slices)
