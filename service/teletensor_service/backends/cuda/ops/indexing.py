"""Selecting by index. The GPU checks the indices, and the host hears at the end of the batch."""

import functools
from collections.abc import Callable

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, Shape
from teletensor.spec.numbers import position
from teletensor.spec.ops import indexing as ops

from .. import Verdict
from ..dims import BITS, merged_dims
from .compiler import Program
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, struct
from .walks import PACK_BYTES, Walk, WalkKernel, lies_in_packs, walk_along

# Called with the first bad index and its position.
_Refuse = Callable[[int, list[int]], Error]


@functools.lru_cache(maxsize=1024)
def _plan(
    lanes: int, shape: Shape, input: Layout, dim: int, index: Layout, dtype: DType, by_slices: bool
) -> tuple[Walk, Array]:
    """Each index picks a slice of the input, or else one element, for a result of `shape`."""
    sizes, steps = input.shape or (1,), input.strides or (0,)
    before, after = steps[:dim], steps[dim + 1 :]
    in_index = [index.strides, Layout.row_major(index.shape).strides]
    if 0 in shape:
        in_input, walked = (0,) * len(index.shape), index.shape
    elif by_slices:
        in_input = (*before, *(0,) * len(index.shape), *after)
        in_index = [(0,) * len(before) + each + (0,) * len(after) for each in in_index]
        walked = (*sizes[:dim], *index.shape, *sizes[dim + 1 :])
    else:
        in_input, walked = (*before, 0, *after)[: len(shape)], shape
    if 0 in sizes:
        in_input = (0,) * len(walked)
    dims = merged_dims(walked, Layout.row_major(walked).strides, in_input, *in_index)
    # All the elements of a unit must have one index.
    can_pack = (
        dims[0][4] == 0
        and lies_in_packs(lanes, dims, 0)
        and lies_in_packs(lanes, dims, 1, input.offset, steps[dim])
    )
    lookup = struct(DTYPE_NUMBERS[dtype], sizes[dim], steps[dim], 0 not in shape)
    return walk_along(dims, lanes if can_pack else 1), lookup


def describe_fault(refuse: _Refuse, dtype: DType, shape: Shape, place: int, bits: int) -> Error:
    is_negative = dtype.kind == "i" and bits >> 63
    return refuse(bits - 2**64 if is_negative else bits, position(place, shape))


class _Lookup:
    _by_slices = True

    def __init__(self, context: Context, dtype: DType) -> None:
        self._faults, self._lanes = context.faults, PACK_BYTES // dtype.itemsize
        program = Program("indexing.cu", BITS[dtype.itemsize])
        self._gather = WalkKernel(context.gpu, program, "gather")

    def _look_up(
        self, out: DeviceView, input: DeviceView, dim: int, index: DeviceView, refuse: _Refuse
    ) -> Verdict | None:
        if 0 in index.shape:
            return None
        describe = functools.partial(describe_fault, refuse, index.dtype, index.shape)
        slot, verdict = self._faults.watch(describe)
        indexing = dim, index.layout, index.dtype, self._by_slices
        pointers = address(out), address(input), address(index), slot
        self._gather(pointers, *_plan(self._lanes, out.shape, input.layout, *indexing))
        return verdict


@KERNELS.register(ops.embedding)
class Embedding(_Lookup):
    def __call__(
        self, out: DeviceView, ids: DeviceView, table: DeviceView, params: None
    ) -> Verdict | None:
        refuse = functools.partial(ops.bad_id, vocab=table.shape[0])
        return self._look_up(out, table, 0, ids, refuse)


@KERNELS.register(ops.index_select)
class IndexSelect(_Lookup):
    def __call__(
        self, out: DeviceView, input: DeviceView, index: DeviceView, dim: int
    ) -> Verdict | None:
        refuse = functools.partial(ops.bad_index, dim=dim, size=(input.shape or (1,))[dim])
        return self._look_up(out, input, dim, index, refuse)


@KERNELS.register(ops.gather)
class Gather(IndexSelect):
    _by_slices = False
