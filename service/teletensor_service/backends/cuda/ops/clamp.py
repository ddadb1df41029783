"""clamp and hardtanh."""

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.ops import clamp as ops

from .compiler import Program
from .copy import Casts, Copy, transposing_tiles
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import by_value
from .walks import PACK_BYTES, WalkKernel, walk_over


@KERNELS.register(ops.clamp, ops.clamp_)
class Clamp:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._context, self._dtype, program = context, dtype, Program("clamp.cu", dtype)
        self._by_numbers = WalkKernel(context.gpu, program, "by_numbers")
        self._by_tensors = WalkKernel(context.gpu, program, "by_tensors")
        self._copy, self._casts = Copy(context, dtype), Casts(context)

    def __call__(
        self,
        out: DeviceView,
        input: DeviceView,
        low: DeviceView | None,
        high: DeviceView | None,
        numbers: Array,
    ) -> None:
        if 0 in out.shape:
            return
        dtype, cast = self._dtype, self._casts.to
        result = out if out.dtype == dtype else self._context.empty(dtype, out.shape)
        input, lanes = cast(dtype, input), PACK_BYTES // dtype.itemsize
        if transposing_tiles(result.layout, input.layout):
            self._copy.into(result, input)
            input = result
        pointers = address(result), address(input)
        if low is None and high is None:
            walk = walk_over(lanes, result.layout, input.layout)
            self._by_numbers(pointers, walk, by_value(numbers))
        else:
            bounds = [each and cast(dtype, each) for each in (low, high)]
            walk = walk_over(lanes, result.layout, input.layout, *(b and b.layout for b in bounds))
            addresses = (each and address(each) for each in bounds)
            self._by_tensors((*pointers, *addresses), walk, by_value(numbers))
        if result is not out:
            self._casts.into(out, result)


@KERNELS.register(ops.hardtanh, ops.hardtanh_)
class Hardtanh:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._clamp = Clamp(context, dtype)

    def __call__(self, out: DeviceView, input: DeviceView, numbers: Array) -> None:
        self._clamp(out, input, None, None, numbers)
