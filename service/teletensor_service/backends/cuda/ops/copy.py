"""Strided copy, and casts."""

import functools
import math
from typing import NamedTuple

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.layout import Layout
from teletensor.spec.ops import copy as ops

from ..dims import BITS, ceil_div, merged_dims
from .compiler import Program
from .dtypes import HOLDERS, reads_as
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, struct
from .walks import PACK_BYTES, WalkKernel, walk_along, walk_over

_TILE, _TILE_THREADS = 64, 256
# A thinner transpose would leave most of a tile empty, and the cache serves it well enough.
_LEAST_TILE_SIDE = 16
# From this size on, a contiguous copy is left to the driver.
_DRIVER_COPY_BYTES = 2**16
_CAST_LANES = 4


class Tiles(NamedTuple):
    grid: tuple[int]
    walk: Array
    plane: Array


@functools.lru_cache(maxsize=1024)
def transposing_tiles(target: Layout, source: Layout) -> Tiles | None:
    """None unless the two are most compact along different dimensions."""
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
    return Tiles(grid, walk_along(dims, 1).struct, struct(across, down))


@KERNELS.register(ops.copy, ops.copy_)
class Copy:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._context, program = context, Program("copy.cu", BITS[dtype.itemsize])
        self._walk = WalkKernel(context.gpu, program, "copy")
        self._transpose = context.gpu.function(program, "transpose")

    def __call__(self, out: DeviceView, *operands_and_params: DeviceView) -> None:
        self.into(out, operands_and_params[-2])

    def into(self, target: DeviceView, source: DeviceView) -> None:
        """`source` broadcasts, and does not overlap `target`."""
        if 0 in target.shape:
            return
        pointers, itemsize = (address(target), address(source)), target.dtype.itemsize
        if tiles := transposing_tiles(target.layout, source.layout):
            self._transpose(tiles.grid, _TILE_THREADS, *pointers, tiles.walk, tiles.plane)
            return
        size = target.layout.numel() * itemsize
        is_alike = size >= _DRIVER_COPY_BYTES and source.shape == target.shape
        if is_alike and target.layout.is_row_major() and source.layout.is_row_major():
            self._context.gpu.copy_bytes(*pointers, size)
        else:
            self._walk(pointers, walk_over(PACK_BYTES // itemsize, target.layout, source.layout))

    def row_major(self, view: DeviceView) -> DeviceView:
        """The view itself if it is row-major, else a copy that is."""
        if view.layout.is_row_major():
            return view
        packed = self._context.empty(view.dtype, view.shape)
        self.into(packed, view)
        return packed


class Casts:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kernels = {
            each: WalkKernel(context.gpu, Program("cast.cu", each), "cast")
            for each in dict.fromkeys(HOLDERS.values())
        }

    def into(self, target: DeviceView, source: DeviceView) -> None:
        if 0 not in target.shape:
            self._kernels[HOLDERS[source.dtype]](
                (address(target), address(source)),
                walk_over(_CAST_LANES, target.layout, source.layout),
                DTYPE_NUMBERS[target.dtype],
                DTYPE_NUMBERS[source.dtype],
            )

    def to(self, dtype: DType, view: DeviceView) -> DeviceView:
        """The view itself if it has that dtype."""
        if view.dtype == dtype:
            return view
        converted = self._context.empty(dtype, view.shape)
        self.into(converted, view)
        return converted

    def readable(self, dtype: DType, view: DeviceView) -> DeviceView:
        """The view's values in `dtype`, in a form that held.cuh reads for that dtype."""
        return view if reads_as(view.dtype, dtype) else self.to(dtype, view)


@KERNELS.register(ops.to_dtype)
class ToDType:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._copy, self._casts = Copy(context, dtype), Casts(context)

    def __call__(self, out: DeviceView, input: DeviceView, params: None) -> None:
        (self._copy if input.dtype == out.dtype else self._casts).into(out, input)
