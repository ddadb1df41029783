"""The indexing ops, on top of three functions that each device writes."""

import functools
from collections.abc import Callable

from teletensor.spec.dtypes import HALVES, DType, float32, int64, is_float
from teletensor.spec.errors import Error
from teletensor.spec.layout import Shape
from teletensor.spec.numbers import position
from teletensor.spec.ops import indexing as ops
from teletensor.spec.ops.indexing import Addition

from ..builder import Builder, Kernels, reshaped
from ..dims import around
from ..launches import ErrorSlot, Tensor

# Called as look_up(b, out, input, dim, index, by_slices, errors), with an index that is not empty.
# Each index picks a whole slice of the input if `by_slices`, else one element.
LookUp = Callable[[Builder, Tensor, Tensor, int, Tensor, bool, ErrorSlot], None]
# Called as add_rows(b, sums, source, index, errors): sums[:, index[i]] += source[:, i], for
# row-major operands of rank 3, and a vector `index` that is not empty.
AddRows = Callable[[Builder, Tensor, Tensor, Tensor, ErrorSlot], None]
# Called as put_slices(b, target, dim, index, source, errors): slice i of the source along `dim`
# goes to the target's slice index[i]. Both have a rank, and `index` is a vector that is not empty.
PutSlices = Callable[[Builder, Tensor, int, Tensor, Tensor, ErrorSlot], None]


def register_indexing(
    kernels: Kernels, look_up: LookUp, add_rows: AddRows, put_slices: PutSlices
) -> None:
    register = functools.partial(kernels.register, runs_when_empty=True)

    @register(ops.embedding)
    def embedding(b: Builder, out: Tensor, ids: Tensor, table: Tensor, params: None) -> None:
        if 0 not in ids.shape:
            errors = _error_slot(ids, functools.partial(ops.bad_id, vocab=table.shape[0]))
            look_up(b, out, table, 0, ids, True, errors)

    @register(ops.index_select)
    def index_select(b: Builder, out: Tensor, input: Tensor, index: Tensor, dim: int) -> None:
        if 0 not in index.shape:
            look_up(b, out, input, dim, index, True, _bad_index(input, dim, index))

    @register(ops.gather)
    def gather(b: Builder, out: Tensor, input: Tensor, index: Tensor, dim: int) -> None:
        if 0 not in index.shape:
            look_up(b, out, input, dim, index, False, _bad_index(input, dim, index))

    register(ops.index_add)(functools.partial(_index_add, add_rows))

    @register(ops.index_copy_)
    def index_copy_(
        b: Builder, out: Tensor, input: Tensor, index: Tensor, source: Tensor, dim: int
    ) -> None:
        if 0 not in index.shape:
            errors = _bad_index(input, dim, index)
            put_slices(b, _with_rank(out), dim, _with_rank(index), _with_rank(source), errors)

    @register(ops.index_copy)
    def index_copy(
        b: Builder, out: Tensor, input: Tensor, index: Tensor, source: Tensor, dim: int
    ) -> None:
        index_copy_(b, b.copy(out, input), input, index, source, dim)


def _with_rank(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim else reshaped(tensor, 1)


def _index_add(
    add_rows: AddRows,
    b: Builder,
    out: Tensor,
    input: Tensor,
    index: Tensor,
    source: Tensor,
    addition: Addition,
) -> None:
    (dim, alpha), count = addition, index.layout.numel()
    dtype = float32 if out.dtype in HALVES else out.dtype if is_float(out.dtype) else int64
    sums = b.copy(out, input) if out.dtype == dtype else b.copied(input, dtype)
    if source.dtype != dtype or not source.layout.is_row_major():
        source = b.copied(source, dtype)
    if alpha != 1:
        source = b.call("mul", input=source, other=alpha)
    if count:
        outer, size, inner = around(out.shape, dim)
        rows = reshaped(sums, outer, size, inner), reshaped(source, outer, count, inner)
        add_rows(b, *rows, index, _bad_index(input, dim, index))
    if sums is not out:
        b.copy(out, sums)


def _bad_index(input: Tensor, dim: int, index: Tensor) -> ErrorSlot:
    size = (input.shape or (1,))[dim]
    return _error_slot(index, functools.partial(ops.bad_index, dim=dim, size=size))


def _error_slot(index: Tensor, refuse: Callable[[int, list[int]], Error]) -> ErrorSlot:
    return ErrorSlot(functools.partial(_describe, refuse, index.dtype, index.shape))


def _describe(
    refuse: Callable[[int, list[int]], Error], dtype: DType, shape: Shape, place: int, bits: int
) -> Error:
    is_negative = dtype.kind == "i" and bits >> 63
    return refuse(bits - 2**64 if is_negative else bits, position(place, shape))
