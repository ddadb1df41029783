"""Sums and extremes."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import Array, DType, int64, uint64
from teletensor.spec.layout import Layout, Shape
from teletensor.spec.ops import reduce as ops

from ..dims import ceil_div, merged_dims
from .compiler import Program
from .copy import Casts
from .dtypes import HOLDERS
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, struct
from .teams import BLOCK_THREADS, BLOCKS_PER_PROCESSOR, choose_teams, split_terms
from .walks import walk_fields

# A shorter slice would not repay the second launch.
_LEAST_SLICE_ROUNDS = 4
_SIGN_BIT = -(2**63)


class _Plan(NamedTuple):
    # Blocks, and slices.
    grid: tuple[int, int]
    rows: int
    length: int
    struct: Array


@functools.lru_cache(maxsize=1024)
def _plan(
    input: Layout, dims: Shape, counts_terms: bool, processors: int, can_slice: bool
) -> _Plan:
    """Unless their indices are wanted, the terms are taken in the order that they lie in."""
    length = math.prod(input.shape[dim] for dim in dims)
    if not length:
        input = Layout(tuple(size or 1 for size in input.shape), (0,) * len(input.shape))

    def along(chosen: list[int], in_order: bool) -> list[Shape]:
        shape, strides = (tuple(each[dim] for dim in chosen) for each in input[:2])
        order = Layout.row_major(shape).strides if in_order else strides
        return [(size, step) for size, _, step in merged_dims(shape, order, strides)]

    kept = along([dim for dim in range(len(input.shape)) if dim not in dims], True)
    terms, rows = along(list(dims), counts_terms), math.prod(size for size, _ in kept)
    teams = choose_teams(rows, length, abs(terms[0][1]) <= abs(kept[0][1]), processors)
    blocks = ceil_div(rows, teams.per_block)
    wanted = BLOCKS_PER_PROCESSOR * processors // blocks if can_slice else 1
    slices, size = split_terms(length, wanted, _LEAST_SLICE_ROUNDS * teams.round_terms)
    fields = walk_fields(kept), walk_fields(terms), teams, length, slices, size
    return _Plan((blocks, slices), rows, length, struct(*fields))


def _number(view: DeviceView) -> int:
    """uint64 goes by its bits."""
    return DTYPE_NUMBERS[int64 if view.dtype == uint64 else view.dtype]


class _Reduction:
    _kernel: str

    def __init__(self, context: Context, dtype: DType) -> None:
        self._context, self._dtype = context, dtype
        self._holder = int64 if dtype == uint64 else HOLDERS[dtype]
        self._launch = context.gpu.function(Program("reduce.cu", self._holder), self._kernel)

    def _first_pass(self, input: DeviceView, dims: Shape, counts_terms: bool = False) -> _Plan:
        return _plan(input.layout, dims, counts_terms, self._context.gpu.processors, True)

    def _second_pass(self, parts: DeviceView) -> _Plan:
        return _plan(parts.layout, (1,), True, self._context.gpu.processors, False)

    def _parts(self, plan: _Plan, dtype: DType) -> DeviceView | None:
        return self._context.empty(dtype, (plan.rows, plan.grid[1])) if plan.grid[1] > 1 else None


@KERNELS.register(ops.sum)
class Sum(_Reduction):
    _kernel, _is_mean = "sum", False

    def __init__(self, context: Context, dtype: DType) -> None:
        super().__init__(context, dtype)
        self._casts = Casts(context)

    def __call__(self, out: DeviceView, input: DeviceView, dims: Shape) -> None:
        if 0 in out.shape:
            return
        input = self._casts.readable(self._dtype, input)
        plan = self._first_pass(input, dims)
        divisor = plan.length if self._is_mean else 1
        if parts := self._parts(plan, self._holder):
            self._run(parts, input, plan, 1)
            input, plan = parts, self._second_pass(parts)
        self._run(out, input, plan, divisor)

    def _run(self, out: DeviceView, input: DeviceView, plan: _Plan, divisor: int) -> None:
        arguments = address(out), address(input), plan.struct, _number(out), _number(input)
        self._launch(plan.grid, BLOCK_THREADS, *arguments, divisor)


@KERNELS.register(ops.mean)
class Mean(Sum):
    _is_mean = True


@KERNELS.register(ops.amax)
class Amax(_Reduction):
    _kernel, _is_least, _gives_index = "extreme", False, False

    def __call__(self, out: DeviceView, input: DeviceView, dims: Shape) -> None:
        if 0 in out.shape:
            return
        plan, origins = self._first_pass(input, dims, self._gives_index), None
        if parts := self._parts(plan, self._dtype):
            origins = self._parts(plan, int64) if self._gives_index else None
            self._run(parts, origins, input, None, plan)
            input, plan = parts, self._second_pass(parts)
        values, indices = (None, out) if self._gives_index else (out, None)
        self._run(values, indices, input, origins, plan)

    def _run(
        self,
        values: DeviceView | None,
        indices: DeviceView | None,
        input: DeviceView,
        origins: DeviceView | None,
        plan: _Plan,
    ) -> None:
        # Inverting every bit turns the order round, and the sign bit puts uint64 in int64's order.
        flip = -int(self._is_least) ^ (_SIGN_BIT if self._dtype == uint64 else 0)
        pointers = (each and address(each) for each in (values, indices, input, origins))
        self._launch(plan.grid, BLOCK_THREADS, *pointers, plan.struct, _number(input), flip)


@KERNELS.register(ops.amin)
class Amin(Amax):
    _is_least = True


@KERNELS.register(ops.argmax)
class Argmax(Amax):
    _gives_index = True


@KERNELS.register(ops.argmin)
class Argmin(Argmax):
    _is_least = True
