"""conv_transpose2d, from the device's conv2d.

Along an axis, tap t of element i lands at `i * stride + t * dilation - left`. Taps that lie a
period apart land on the same positions, and form a plain convolution of their own: a *phase*.
Phases with equally many taps can share one call, in which each has its own output channels. An axis
has at most two such sets, so there are at most four calls.
"""

import itertools
import math
from typing import NamedTuple

from teletensor.spec.ops import conv2d as ops
from teletensor.spec.ops.conv2d import Conv2dGeometry
from teletensor.spec.windows import Axis

from ..builder import Builder, reshaped, strided, zero
from ..dims import ceil_div
from ..launches import Tensor
from ..widening import in_wide_dtype
from .registry import KERNELS

# So many output channels in a group fill a register block without those of another phase.
_MANY_CHANNELS = 16


class _Phases(NamedTuple):
    """Phases along one axis that have equally many taps."""

    # How many there are.
    size: int
    # The plain convolution that computes each of them.
    plain: Axis
    # The first phase's last tap, which the plain convolution has first, and the step between taps.
    last_tap: int
    period: int
    # The range of positions in which their outputs land. It may reach beyond the result.
    start: int
    end: int


def _phases_along(axis: Axis, channels: int) -> list[_Phases]:
    stride, dilation, found = axis.stride, axis.dilation, []
    period = stride // math.gcd(stride, dilation)
    count, longer = min(period, axis.taps), axis.taps % period
    # Two phases that share a call need the union of their ranges, which is larger than either.
    first_set = 1 if count == 2 and channels >= _MANY_CHANNELS else longer
    for phases in (range(first_set), range(first_set, count)):
        if not phases:
            continue
        taps, hop = ceil_div(axis.taps - phases[0], period), period * dilation // stride
        lowest, highest = (each * dilation - axis.left for each in (phases[0], phases[-1]))
        first, last = ceil_div(-highest, stride), (axis.length - 1 - lowest) // stride
        if first <= last:
            plain = Axis(axis.out_length, last - first + 1, taps, 1, hop, (taps - 1) * hop - first)
            landed = first * stride + lowest, last * stride + highest + 1
            last_tap = phases[0] + (taps - 1) * period
            found.append(_Phases(len(phases), plain, last_tap, period, *landed))
    return found


@KERNELS.register(ops.conv_transpose2d)
@in_wide_dtype
def conv_transpose2d(
    b: Builder, out: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None, g: Conv2dGeometry
) -> None:
    channels = g.groups * g.in_channels
    phases = [_phases_along(each, g.in_channels) for each in g.axes]
    if g.height.stride == g.width.stride == 1:
        _convolve(b, out, input, weight, bias, g, phases[0][0], phases[1][0])
        return
    top, left = (max([0, *(-each.start for each in along)]) for along in phases)
    height = top + max([g.height.length, *(each.end for each in phases[0])])
    width = left + max([g.width.length, *(each.end for each in phases[1])])
    is_cut = (height, width) != out.shape[-2:]
    uncut = b.temporary(out.dtype, (g.batch, channels, height, width)) if is_cut else out
    if any(min(each.taps, each.stride) < each.stride * each.dilation for each in g.axes):
        # Some positions may be reached by no tap.
        start = bias and strided(bias, [(channels, bias.layout.strides[0]), (1, 0), (1, 0)])
        b.copy(uncut, start or zero(out.dtype))
    planes = g.batch * channels, height * width
    for rows, columns in itertools.product(*phases):
        dims = [planes, (rows.size, g.height.dilation * width), (columns.size, g.width.dilation)]
        dims += [(rows.plain.out_length, g.height.stride * width)]
        dims += [(columns.plain.out_length, g.width.stride)]
        target = strided(uncut, dims, (top + rows.start) * width + left + columns.start)
        sums = b.temporary(out.dtype, target.shape)
        _convolve(b, sums, input, weight, bias, g, rows, columns)
        b.copy(target, sums)
    if is_cut:
        dims = [planes, (g.height.length, width), (g.width.length, 1)]
        kept = strided(uncut, dims, top * width + left)
        b.copy(reshaped(out, *kept.shape), kept)


def _convolve(
    b: Builder,
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    g: Conv2dGeometry,
    rows: _Phases,
    columns: _Phases,
) -> None:
    """The weight's channels change sides, and its taps reverse."""
    (short, long, down, across), count = weight.layout.strides, rows.size * columns.size
    plain = Conv2dGeometry(
        g.batch, g.groups, g.out_channels, g.in_channels * count, rows.plain, columns.plain
    )
    channels, taps = g.groups * plain.out_channels, (rows.plain.taps, columns.plain.taps)
    dims = [(g.groups, g.out_channels * short), (g.in_channels, long)]
    dims += (rows.size, down), (columns.size, across), (g.out_channels, short)
    dims += (taps[0], -rows.period * down), (taps[1], -columns.period * across)
    flipped = strided(weight, dims, rows.last_tap * down + columns.last_tap * across)
    flipped = b.reshape(flipped, (channels, g.out_channels, *taps))
    if bias is not None:
        repeated = strided(bias, [(channels // count, bias.layout.strides[0]), (count, 0)])
        bias = b.reshape(repeated, (channels,))
    result = reshaped(out, g.batch, channels, rows.plain.out_length, columns.plain.out_length)
    b.run_kernel(ops.conv2d, [result], [input, flipped, bias], plain)
