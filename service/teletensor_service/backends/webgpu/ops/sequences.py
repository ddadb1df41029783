"""arange and linspace. Their numbers are int64, or float64 that the shader reads as bits."""

from teletensor.spec.dtypes import DType, float32, int64, is_float
from teletensor.spec.ops import sequences as ops

from ...builder import Builder
from ...launches import Tensor
from ..elements import as_bits, converted
from ..walks import launch_each, walk_over
from .registry import KERNELS

_RAMP = """
// The numbers are the start, the step and the end. Elements from `rising` on count from the end.
fn each(at: Offsets) {{
  let steps = select(at.out - p.count + 1, at.out, at.out < p.rising);
  let base = load_numbers(select(2, 0, at.out < p.rising));
  let step = load_numbers(1);
  store_out(at.out, {value});
}}
"""
_IN_FLOAT64 = "double_plus(decode_double(base), double_times(decode_double(step), steps))"


@KERNELS.register(ops.arange, ops.linspace)
def ramp(b: Builder, out: Tensor, numbers: Tensor, params: tuple[int, DType]) -> None:
    rising, wide = params
    if wide == int64:
        value = converted("base + i64(steps) * step", int64, out.dtype)
    elif is_float(out.dtype):
        value = converted(f"double_to_f32({_IN_FLOAT64})", float32, out.dtype)
    else:
        value = converted(f"double_to_i64({_IN_FLOAT64})", int64, out.dtype)
    body, walk = _RAMP.format(value=value), walk_over(out.shape, out=(1,))
    pointers = {"writes": {"out": out}, "reads": {"numbers": as_bits(numbers)}}
    launch_each(b, body, walk, {"rising": rising}, **pointers)
