"""conv1d with too few outputs in a channel to fill a vector: each output is one dot product.

Reading the weights is the whole cost here, and this reads them once, in order.
"""

from teletensor.spec.dtypes import float32
from teletensor.spec.ops.conv import ConvGeometry

from ....dims import ceil_div
from ...native.compiler import reassociated
from ...native.pointers import Pointer
from ...native.tasks import task_function
from .lines import ConvStrides

_MOST_POSITIONS = 4
_LEAST_DEPTH = 64
# Each task gathers the input for itself, so it needs many rows to use it on.
_LEAST_ROWS = 16
_LEAST_TASK_ROWS = 64
_TASKS_PER_THREAD = 3
_LEAST_TASK_PRODUCTS = 2**17
# The products in one partial sum, which bounds the scratch memory and the rounding error.
_PASS_DEPTH = 8192


def suits(g: ConvGeometry) -> bool:
    is_narrow = g.batch * g.out_length <= _MOST_POSITIONS
    has_rows = g.groups == 1 or g.out_channels >= _LEAST_ROWS
    return is_narrow and has_rows and g.in_channels * g.taps >= _LEAST_DEPTH


def share_out(g: ConvGeometry, threads: int) -> tuple[int, int]:
    """(tasks, rows in a task)."""
    products = g.batch * g.out_length * g.out_channels * g.in_channels * g.taps
    splits = ceil_div(threads * _TASKS_PER_THREAD, g.groups)
    splits = min(splits, ceil_div(products, _LEAST_TASK_PRODUCTS))
    task_rows = max(ceil_div(g.out_channels, 4 * splits) * 4, _LEAST_TASK_ROWS)
    return g.groups * ceil_div(g.out_channels, task_rows), task_rows


@task_function(float32)
def convolve_by_dots(
    task: int,
    scratch: Pointer,
    out: Pointer,
    input: Pointer,
    bias: Pointer,
    zero: Pointer,
    kernel: Pointer,
    task_rows: int,
    steps: ConvStrides,
    g: ConvGeometry,
) -> None:
    group, first_row = task % g.groups, task // g.groups * task_rows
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
        for row in range(first_row, min(first_row + task_rows, g.out_channels), 4):
            first, rows = group * g.out_channels + row, min(4, g.out_channels - row)
            weights = kernel + (first * depth + done)
            for position in range(positions):
                sample, place = divmod(position, g.out_length)
                sums = _four_dots(weights, depth, rows, scratch + position * count, count, zero)
                for number in range(first, first + rows):
                    at = (sample * g.groups * g.out_channels + number) * g.out_length + place
                    out[at] = sums[number - first] + (
                        out[at] if done else bias[number * steps.bias]
                    )


@reassociated
def _four_dots(
    weights: Pointer, pitch: int, rows: int, column: Pointer, count: int, zero: Pointer
) -> tuple[float, float, float, float]:
    """Four rows share each load of the column. Those past the last repeat it."""
    second, third = weights + min(1, rows - 1) * pitch, weights + min(2, rows - 1) * pitch
    fourth = weights + (rows - 1) * pitch
    # A product of zeros has the type that Numba gives the other products.
    a = b = c = d = zero[0] * zero[0]
    for i in range(count):
        a += weights[i] * column[i]
        b += second[i] * column[i]
        c += third[i] * column[i]
        d += fourth[i] * column[i]
    return a, b, c, d
