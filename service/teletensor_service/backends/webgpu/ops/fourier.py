"""The launches of real_fft."""

from teletensor.spec.dtypes import float32
from teletensor.spec.errors import TooLargeError
from teletensor.spec.ops import fourier as ops

from ...builder import Builder
from ...launches import Tensor
from ...ops.fourier import FftPass, transform_by_passes
from ..shaders import Walk, wgsl
from ..walks import launch_each
from .registry import KERNELS

# A thread loops over a factor's terms, and Mesa's software driver ends longer loops.
_LARGEST_FACTOR = 2**15


@KERNELS.register(ops.real_fft)
def real_fft(b: Builder, out: Tensor, input: Tensor, transform: ops.Transform) -> None:
    wide = out if out.dtype == float32 else b.temporary(float32, out.shape)
    transform_by_passes(b, wide, b.cast(input, float32), transform, _launch_pass)
    if wide is not out:
        b.copy(out, wide)


def _launch_pass(b: Builder, target: Tensor, source: Tensor, roots: Tensor, p: FftPass) -> None:
    if p.radix > _LARGEST_FACTOR:
        raise TooLargeError(
            f"on webgpu, a length's prime factors may be at most {_LARGEST_FACTOR}; got {p.radix}"
        )
    dims = [(p.outputs, 2, 1, 0), (p.rows, 2 * p.outputs, 0, p.length)]
    walk, reads = Walk(("out", "output", "source"), dims), {"source": source, "roots": roots}
    launch_each(b, wgsl("fourier"), walk, p._asdict(), writes={"out": target}, reads=reads)
