"""Planning and launching the kernels that visit every element of some views: see walk.cuh."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor.spec.dtypes import Array
from teletensor.spec.layout import MAX_RANK, Layout, Shape

from ..builder import Builder
from ..dims import ceil_div, merged_dims
from .compiler import Program
from .functions import Function
from .structs import WORD_BYTES, divisor, struct

# One vectorised load or store moves this many bytes.
PACK_BYTES = 16
_THREADS = 256
_PACKED_UNITS_PER_THREAD, _SINGLE_UNITS_PER_THREAD = 2, 4


class Walk(NamedTuple):
    """The launch of a strided loop, whose struct does the job of PyTorch's OffsetCalculator."""

    # Whether it uses vectorised loads and stores.
    is_packed: bool
    grid: tuple[int]
    struct: Array


# A call with a new number, such as a learning rate, gets a new plan but has the same layouts.
@functools.lru_cache(maxsize=1024)
def walk_over(lanes: int, out: Layout, *operands: Layout | None) -> Walk:
    """A walk in the order of `out`, to which the operands broadcast. None is an absent operand."""
    views = [out, *((each or Layout((), ())).broadcast_to(out.shape) for each in operands)]
    dims = merged_dims(out.shape, *(each.strides for each in views))
    can_pack = dims[0][1] == 1 and all(
        is_vectorizable(lanes, dims, number, view.offset) for number, view in enumerate(views)
    )
    return walk_along(dims, lanes if can_pack else 1)


def is_vectorizable(lanes: int, dims: Sequence[Shape], view: int, *offsets: int) -> bool:
    """Whether a view either repeats along the first dimension, or holds it in aligned units."""
    step, *others = (dim[1 + view] for dim in dims)
    is_aligned = not any(each % lanes for each in (*others, *offsets))
    return dims[0][0] >= lanes and (step == 0 or (step == 1 and is_aligned))


def walk_fields(dims: Sequence[Shape], lanes: int = 1) -> tuple[Any, ...]:
    """The fields of the struct `Walk`. The first is the number of units."""
    sizes = [ceil_div(dims[0][0], lanes), *(dim[0] for dim in dims[1:])]
    rows = [(divisor(size), dim[1:]) for size, dim in zip(sizes, dims, strict=True)]
    unused = bytes((MAX_RANK - len(dims)) * sum(map(len, rows[0])) * WORD_BYTES)
    return math.prod(sizes), len(dims), dims[0][0], rows, unused


def walk_along(dims: Sequence[Shape], lanes: int) -> Walk:
    """A walk over `merged_dims`' rows, in units of `lanes` elements."""
    fields = walk_fields(dims, lanes)
    per_thread = _PACKED_UNITS_PER_THREAD if lanes > 1 else _SINGLE_UNITS_PER_THREAD
    return Walk(lanes > 1, (ceil_div(fields[0], _THREADS * per_thread),), struct(*fields))


def launch_walk(
    b: Builder, program: Program, name: str, walk: Walk, pointers: Sequence[Any], *values: Any
) -> None:
    """Launch one of the pair of functions that `WALK_KERNELS` defines."""
    function = Function(program, f"{name}_{'packed' if walk.is_packed else 'single'}", _THREADS)
    b.launch(function, walk.grid, pointers, walk.struct, *values)
