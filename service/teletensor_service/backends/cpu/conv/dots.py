"""conv1d with too few outputs in a channel to fill a vector: each output is one dot product.

Reading the weights is the whole cost here, and this reads them once, in order.
"""

from teletensor.spec.ops.conv import ConvGeometry

from ..native.compiler import native, reassociated
from ..native.pointers import Pointer
from ..views import ceil_div
from .lines import Steps

_MOST_POSITIONS = 4
_LEAST_DEPTH = 64
# Each task gathers the input for itself, so it needs many rows to use it on.
_LEAST_ROWS = 16
_TASK_ROWS = 128
# The products in one partial sum, which bounds the scratch memory and the rounding error.
_PASS_DEPTH = 8192


def suits(g: ConvGeometry) -> bool:
    is_narrow = g.batch * g.out_length <= _MOST_POSITIONS
    return is_narrow and g.out_channels >= _LEAST_ROWS and g.in_channels * g.taps >= _LEAST_DEPTH


def task_count(g: ConvGeometry) -> int:
    return g.groups * ceil_div(g.out_channels, _TASK_ROWS)


@native
def convolve_by_dots(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    bias: Pointer,
    zero: Pointer,
    kernel: Pointer,
    steps: Steps,
    g: ConvGeometry,
) -> None:
    group, first_row = task % g.groups, task // g.groups * _TASK_ROWS
    depth, positions = g.in_channels * g.taps, g.batch * g.out_length
    for done in range(0, depth, _PASS_DEPTH):
        count = min(_PASS_DEPTH, depth - done)
        for position in range(positions):
            sample, place = divmod(position, g.out_length)
            source = input + (sample * steps.sample + group * g.in_channels * steps.channel)
            channel, tap = divmod(done, g.taps)
            for j in range(position * count, (position + 1) * count):
                at = place * g.stride + tap * g.dilation - g.left
                inside = 0 <= at < g.length
                scratch[j] = (
                    source[channel * steps.channel + at * steps.element] if inside else zero[0]
                )
                channel, tap = (channel, tap + 1) if tap + 1 < g.taps else (channel + 1, 0)
        for row in range(first_row, min(first_row + _TASK_ROWS, g.out_channels)):
            number = group * g.out_channels + row
            for sample in range(g.batch):
                target = out + (sample * g.groups * g.out_channels + number) * g.out_length
                for place in range(g.out_length):
                    column = scratch + (sample * g.out_length + place) * count
                    total = _dot(kernel + (number * depth + done), column, count, zero)
                    target[place] = total + (target[place] if done else bias[number * steps.bias])


@reassociated
def _dot(a: Pointer, b: Pointer, count: int, zero: Pointer) -> float:
    # A product of zeros has the type that Numba gives the other products.
    total: float = zero[0] * zero[0]
    for i in range(count):
        total += a[i] * b[i]
    return total
