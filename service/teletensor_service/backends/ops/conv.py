"""conv_transpose1d and conv1d_weight, from the device's conv1d and matmul.

`g` is the geometry of the plain convolution: its input is the long side, and its output the short.
"""

import math

from teletensor.spec.dtypes import HALVES, float32
from teletensor.spec.ops import conv as ops
from teletensor.spec.ops.conv import ConvGeometry

from ..builder import Builder, reshaped, strided, zero
from ..dims import ceil_div
from ..launches import Tensor
from .registry import KERNELS

# conv1d_weight holds the products of several samples at once, up to this many elements.
MOST_PARTIALS = 2**24
# It holds more only if it would otherwise take more rounds than this, since a plan lists each.
_MOST_ROUNDS = 256


def _steps(tensor: Tensor) -> tuple[int, ...]:
    """The strides to the next sample, channel and position."""
    return (0, *tensor.layout.strides)[-3:]


@KERNELS.register(ops.conv_transpose1d)
def conv_transpose1d(
    b: Builder, out: Tensor, input: Tensor, kernel: Tensor, bias: Tensor | None, g: ConvGeometry
) -> None:
    """Tap t of position i lands at `i * stride + t * dilation`.

    Taps that lie a period apart land on the same positions, and form a plain convolution of their
    own: a phase. Phases with equally many taps, of which there are two kinds, share one call.
    """
    channels, reach = g.groups * g.in_channels, (g.taps - 1) * g.dilation
    right = g.left + g.length - g.out_length
    if g.stride == 1 and g.left <= reach and right >= 0:
        options = {"padding": [reach - g.left, right], "dilation": g.dilation, "groups": g.groups}
        reversed_taps = _phase_kernel(b, kernel, g, range(1), g.taps, 1)
        b.call("conv1d", out, input=input, kernel=reversed_taps, bias=bias, **options)
        return
    reached = (g.out_length - 1) * g.stride + reach + 1
    length = max(reached, g.left + g.length)
    padded = out if length == g.length else b.temporary(out.dtype, (g.batch, channels, length))
    start = strided(bias, [(channels, bias.layout.strides[0]), (1, 0)]) if bias else None
    if g.dilation > 1 or g.taps < g.stride or reached < length:
        # Some positions may be reached by no tap.
        b.copy(padded, start or zero(out.dtype))
    period = g.stride // math.gcd(g.stride, g.dilation)
    dilation = period * g.dilation // g.stride
    for phases in (range(g.taps % period), range(g.taps % period, min(period, g.taps))):
        if not phases:
            continue
        taps = ceil_div(g.taps - phases[0], period)
        biases = start and b.copy(b.temporary(out.dtype, (channels, len(phases))), start)
        sums = b.call(
            "conv1d",
            input=input,
            kernel=_phase_kernel(b, kernel, g, phases, taps, period),
            bias=biases and reshaped(biases, channels * len(phases)),
            padding=(taps - 1) * dilation,
            dilation=dilation,
            groups=g.groups,
        )
        dims = [(g.batch * channels, length), (len(phases), g.dilation), (sums.shape[-1], g.stride)]
        target = strided(padded, dims, phases[0] * g.dilation)
        b.copy(target, reshaped(sums, *target.shape))
    if padded is not out:
        kept = strided(padded, [(g.batch * channels, length), (g.length, 1)], g.left)
        b.copy(reshaped(out, *kept.shape), kept)


def _phase_kernel(
    b: Builder, kernel: Tensor, g: ConvGeometry, phases: range, taps: int, period: int
) -> Tensor:
    """Channels change sides, each output channel has a row for each phase, and taps reverse."""
    short, long, tap = kernel.layout.strides
    dims = [
        (g.groups, g.out_channels * short),
        (g.in_channels, long),
        (len(phases), tap),
        (g.out_channels, short),
        (taps, -period * tap),
    ]
    packed = b.copied(strided(kernel, dims, (phases[0] + (taps - 1) * period) * tap))
    return reshaped(packed, g.groups * g.in_channels * len(phases), g.out_channels, taps)


@KERNELS.register(ops.conv1d_weight)
def conv1d_weight(b: Builder, out: Tensor, input: Tensor, grad: Tensor, g: ConvGeometry) -> None:
    """For each sample, group and tap, a product over the positions.

    With more taps than input channels, the two change roles.
    """
    if not g.batch:
        b.copy(out, zero(out.dtype))
        return
    if out.dtype in HALVES:
        input, grad = b.copied(input, float32), b.copied(grad, float32)
    right = (g.out_length - 1) * g.stride + (g.taps - 1) * g.dilation + 1 - g.left - g.length
    if g.left or right > 0:
        input = b.call("pad", input=input, pad=[g.left, max(right, 0)])
    (sample, channel, step), (grad_sample, grad_channel, grad_step) = _steps(input), _steps(grad)
    # Each side has its size, its stride in the input, and its stride in the result.
    sides = (g.in_channels, channel, g.taps), (g.taps, step * g.dilation, 1)
    outer, columns = sides if g.taps > g.in_channels else sides[::-1]
    together = max(MOST_PARTIALS // out.layout.numel(), ceil_div(g.batch, _MOST_ROUNDS))
    total = None
    for first in range(0, g.batch, together):
        count = min(together, g.batch - first)
        left = [(count, grad_sample), (g.groups, g.out_channels * grad_channel), (1, 0)]
        left += (g.out_channels, grad_channel), (g.out_length, grad_step)
        windows = [(count, sample), (g.groups, g.in_channels * channel), outer[:2]]
        windows += (g.out_length, step * g.stride), columns[:2]
        part = b.call(
            "matmul",
            input=strided(grad, left, first * grad_sample),
            other=strided(input, windows, first * sample),
        )
        if count > 1:
            part = b.call("sum", input=part, dim=0, keepdim=True)
        total = part if total is None else b.call("add", input=total, other=part)
    assert total is not None
    row = g.in_channels * g.taps
    dims = [(1, 0), (g.groups, g.out_channels * row), outer[::2], (g.out_channels, row)]
    b.copy(strided(out, [*dims, columns[::2]]), total)
