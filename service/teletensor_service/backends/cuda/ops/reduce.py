"""Sums, products and extremes."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import ALL, Array, DType, int64, uint64
from teletensor.spec.layout import Layout, Shape
from teletensor.spec.ops import reduce as ops

from ...builder import Builder
from ...dims import ceil_div, merged_dims
from ...launches import Tensor
from ..dtypes import COMPUTE_DTYPES, cast_if_needed
from ..functions import Function, programs
from ..structs import DTYPE_NUMBERS, struct
from ..thread_groups import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, choose_groups, split_terms
from ..walks import walk_fields
from .registry import KERNELS


def element_dtype(dtype: DType) -> DType:
    """The kernels treat uint64 as the int64 with the same bits."""
    return int64 if dtype == uint64 else COMPUTE_DTYPES[dtype]


_PROGRAMS = programs("reduce.cu", ALL, element_dtype)
# A shorter slice would not repay the second launch.
_LEAST_SLICE_ROUNDS = 4
_SIGN_BIT = -(2**63)


class _ReductionPass(NamedTuple):
    """One launch. With several slices, a second pass reduces their results."""

    # The number of blocks, and that of the slices of each row.
    grid: tuple[int, int]
    rows: int
    length: int
    struct: Array


def _plan_pass(
    b: Builder, input: Layout, dims: Shape, needs_indices: bool, can_slice: bool = True
) -> _ReductionPass:
    """A pass over `dims`. It takes the terms in memory order, unless their indices are wanted."""
    length, processors = math.prod(input.shape[dim] for dim in dims), b.target.processors
    if not length:
        input = Layout(tuple(size or 1 for size in input.shape), (0,) * len(input.shape))

    def along(chosen: list[int], in_order: bool) -> list[Shape]:
        shape, strides = (tuple(each[dim] for dim in chosen) for each in input[:2])
        order = Layout.row_major(shape).strides if in_order else strides
        return [(size, step) for size, _, step in merged_dims(shape, order, strides)]

    kept = along([dim for dim in range(len(input.shape)) if dim not in dims], True)
    terms, rows = along(list(dims), needs_indices), math.prod(size for size, _ in kept)
    groups = choose_groups(rows, length, abs(terms[0][1]) <= abs(kept[0][1]), processors)
    blocks = ceil_div(rows, groups.per_block)
    wanted = BLOCKS_PER_PROCESSOR * processors // blocks if can_slice else 1
    slices, size = split_terms(length, wanted, _LEAST_SLICE_ROUNDS * groups.round_terms)
    fields = walk_fields(kept), walk_fields(terms), groups, length, slices, size
    return _ReductionPass((blocks, slices), rows, length, struct(*fields))


def _partials(b: Builder, first: _ReductionPass, dtype: DType) -> Tensor | None:
    return b.temporary(dtype, (first.rows, first.grid[1])) if first.grid[1] > 1 else None


def _second_pass(b: Builder, partials: Tensor) -> _ReductionPass:
    return _plan_pass(b, partials.layout, (1,), needs_indices=True, can_slice=False)


def dtype_number(tensor: Tensor) -> int:
    return DTYPE_NUMBERS[int64 if tensor.dtype == uint64 else tensor.dtype]


def extreme_flip(dtype: DType, *, is_least: bool) -> int:
    """What makes the wanted extreme the greatest element.

    A kernel XORs integers with it: all bits reverse their order, and the sign bit puts uint64 in
    int64's order. It negates floats if the flip is not 0.
    """
    return -int(is_least) ^ (_SIGN_BIT if dtype == uint64 else 0)


def _sum(b: Builder, out: Tensor, input: Tensor, dims: Shape, *, is_mean: bool) -> None:
    program = _PROGRAMS[out.dtype]

    def launch(out: Tensor, input: Tensor, each: _ReductionPass, divisor: int) -> None:
        values = each.struct, dtype_number(out), dtype_number(input), divisor
        b.launch(Function(program, "sum", BLOCK_THREADS), each.grid, (out, input), *values)

    input = cast_if_needed(b, input, out.dtype)
    last = first = _plan_pass(b, input.layout, dims, needs_indices=False)
    if partials := _partials(b, first, program.dtype):
        launch(partials, input, first, 1)
        input, last = partials, _second_pass(b, partials)
    launch(out, input, last, first.length if is_mean else 1)


@KERNELS.register(ops.prod)
def prod(b: Builder, out: Tensor, input: Tensor, dims: Shape) -> None:
    program, input = _PROGRAMS[out.dtype], cast_if_needed(b, input, out.dtype)

    def launch(out: Tensor, input: Tensor, each: _ReductionPass) -> None:
        values = each.struct, dtype_number(out), dtype_number(input)
        b.launch(Function(program, "product", BLOCK_THREADS), each.grid, (out, input), *values)

    last = first = _plan_pass(b, input.layout, dims, needs_indices=False)
    if partials := _partials(b, first, program.dtype):
        launch(partials, input, first)
        input, last = partials, _second_pass(b, partials)
    launch(out, input, last)


def _extreme(
    b: Builder, out: Tensor, input: Tensor, dims: Shape, *, is_least: bool, gives_index: bool
) -> None:
    function = Function(_PROGRAMS[input.dtype], "extreme", BLOCK_THREADS)
    dtype_and_flip = dtype_number(input), extreme_flip(input.dtype, is_least=is_least)
    last = first = _plan_pass(b, input.layout, dims, needs_indices=gives_index)
    origins = None
    if partials := _partials(b, first, input.dtype):
        origins = _partials(b, first, int64) if gives_index else None
        b.launch(
            function, first.grid, (partials, origins, input, None), first.struct, *dtype_and_flip
        )
        input, last = partials, _second_pass(b, partials)
    values, indices = (None, out) if gives_index else (out, None)
    b.launch(function, last.grid, (values, indices, input, origins), last.struct, *dtype_and_flip)


KERNELS.register(ops.sum)(functools.partial(_sum, is_mean=False))
KERNELS.register(ops.mean)(functools.partial(_sum, is_mean=True))
KERNELS.register(ops.amax)(functools.partial(_extreme, is_least=False, gives_index=False))
KERNELS.register(ops.amin)(functools.partial(_extreme, is_least=True, gives_index=False))
KERNELS.register(ops.argmax)(functools.partial(_extreme, is_least=False, gives_index=True))
KERNELS.register(ops.argmin)(functools.partial(_extreme, is_least=True, gives_index=True))
