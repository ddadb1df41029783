"""Strided copy, and casts."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import ALL, Array
from teletensor.spec.layout import Layout
from teletensor.spec.ops import copy as ops

from ...builder import Builder
from ...dims import BITS, ceil_div, merged_dims
from ...launches import Tensor
from ..dtypes import COMPUTE_DTYPES
from ..functions import MEMCPY, Function, programs
from ..structs import DTYPE_NUMBERS, struct
from ..walks import PACK_BYTES, launch_walk, walk_along, walk_over
from .registry import KERNELS

_COPIES = programs("copy.cu", ALL, lambda dtype: BITS[dtype.itemsize])
# A cast's program follows the source's dtype. A float32 op may have to cast an operand of any.
_CASTS = programs("cast.cu", ALL, COMPUTE_DTYPES.__getitem__, for_float32=ALL)
_TILE, _TILE_THREADS = 64, 256
# A thinner transpose would leave most of a tile empty, and the cache serves it well enough.
_LEAST_TILE_SIDE = 16
# From this size on, a contiguous copy is left to the driver.
_DRIVER_COPY_BYTES = 2**16
_CAST_LANES = 4


class TransposeTiles(NamedTuple):
    grid: tuple[int]
    walk: Array
    plane: Array


@functools.lru_cache(maxsize=1024)
def transposing_tiles(target: Layout, source: Layout) -> TransposeTiles | None:
    """The tiles of a transpose, if the two layouts are most compact along different dimensions."""
    strides = target.strides, source.broadcast_to(target.shape).strides
    across, *others = merged_dims(target.shape, *strides)
    # A broadcast dimension reads nothing new.
    down = min(others, key=lambda dim: abs(dim[2]) or math.inf, default=across)
    if not 0 < abs(down[2]) < abs(across[2]) or min(across[0], down[0]) < _LEAST_TILE_SIDE:
        return None
    others.remove(down)
    dims = [
        (ceil_div(size, _TILE), *(_TILE * step for step in (*steps, *place)))
        for (size, *steps), place in ((across, (1, 0)), (down, (0, 1)))
    ] + [(*dim, 0, 0) for dim in others]
    grid = (math.prod(dim[0] for dim in dims),)
    return TransposeTiles(grid, walk_along(dims, 1).struct, struct(across, down))


@KERNELS.register(ops.to_dtype)
def to_dtype(b: Builder, out: Tensor, input: Tensor, params: None) -> None:
    """Copy or cast. `out` may have any layout and the input broadcasts, as `Builder.copy` needs."""
    program, pointers, itemsize = _COPIES[out.dtype], (out, input), out.dtype.itemsize
    size = out.layout.numel() * itemsize
    if input.dtype != out.dtype:
        walk = walk_over(_CAST_LANES, out.layout, input.layout)
        dtypes = DTYPE_NUMBERS[out.dtype], DTYPE_NUMBERS[input.dtype]
        launch_walk(b, _CASTS[input.dtype], "cast", walk, pointers, *dtypes)
    elif size >= _DRIVER_COPY_BYTES and _are_both_row_major(out.layout, input.layout):
        b.launch(MEMCPY, None, pointers, size)
    elif tiles := transposing_tiles(out.layout, input.layout):
        transpose = Function(program, "transpose", _TILE_THREADS)
        b.launch(transpose, tiles.grid, pointers, tiles.walk, tiles.plane)
    else:
        walk = walk_over(PACK_BYTES // itemsize, out.layout, input.layout)
        launch_walk(b, program, "copy", walk, pointers)


def _are_both_row_major(target: Layout, source: Layout) -> bool:
    return source.shape == target.shape and target.is_row_major() and source.is_row_major()
