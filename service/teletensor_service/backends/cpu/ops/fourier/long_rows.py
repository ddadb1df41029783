"""real_fft of rows that do not fit the scratch memory.

Such a row is read as a matrix. Its columns are transformed as short rows are, each result is
multiplied by a root of unity, and then the matrix's rows are transformed. A length that does not
split so, because a prime factor is very large, takes Stockham's passes.
"""

from typing import NamedTuple

from teletensor.spec.ops.fourier import Transform, radices_of

from ....builder import Builder, reshaped
from ....dims import ceil_div
from ....launches import Tensor
from ....ops.fourier import FftPass, root_factors, rows_last, transform_by_passes
from ...native.compiler import inlined
from ...native.pointers import Pointer, Words, lane_count, lanes_of
from ...native.tasks import task_function
from ...native.vectors import store_zeros
from .butterflies import tables_for, transform
from .short_rows import TERMS_PER_TASK, fits, suits, transform_short_rows


class RowAsMatrix(NamedTuple):
    height: int
    width: int
    # As in `FftPass`.
    bits: int


def transform_long_rows(b: Builder, out: Tensor, input: Tensor, params: Transform) -> None:
    length, width = params.length, 1
    for radix in radices_of(length):
        width *= radix if (width * radix) ** 2 <= length else 1
    if not (fits(width) and suits(height := length // width)):
        transform_by_passes(b, out, input, params, _launch_pass)
        return
    source, result = rows_last(b, input, out, params.dim)
    rows, bins = source.layout.numel() // length, height // 2 + 1
    columns = b.temporary(out.dtype, (rows, bins, width, 2))
    transform_short_rows(b, columns, reshaped(source, rows, height, width), 1)
    target = result if result.layout.is_row_major() else b.temporary(out.dtype, result.shape)
    factors, bits = root_factors(length, out.dtype)
    pointers = target, columns, factors, *tables_for(width, width, out.dtype)
    tasks = rows * ceil_div(bins, lanes_of(out.dtype))
    b.launch(join_columns[out.dtype], tasks, pointers, *RowAsMatrix(height, width, bits))
    if target is not result:
        b.copy(result, target)


@inlined
def _root(factors: Pointer, bits: int, number: int) -> tuple[float, float]:
    low, high = (
        factors + 2 * (number & (1 << bits) - 1),
        factors + 2 * ((1 << bits) + (number >> bits)),
    )
    return low[0] * high[0] - low[1] * high[1], low[0] * high[1] + low[1] * high[0]


@task_function()
def join_columns(
    task: int,
    work: Pointer,
    out: Pointer,
    columns: Pointer,
    factors: Pointer,
    radices: Words,
    places: Words,
    roots: Pointer,
    m: RowAsMatrix,
) -> None:
    """The matrix's row r gives the frequencies `r + k * height`, or else their mirror images."""
    lanes, bins, length = lane_count(work), m.height // 2 + 1, m.height * m.width
    signal, part = divmod(task, (bins - 1) // lanes + 1)
    first, used = part * lanes, min(lanes, bins - part * lanes)
    source, target = (
        columns + 2 * (signal * bins + first) * m.width,
        out + 2 * signal * (length // 2 + 1),
    )
    for k in range(m.width):
        point = work + 2 * k * lanes
        store_zeros(point)
        store_zeros(point + lanes)
        for lane in range(used):
            cosine, sine = _root(factors, m.bits, (first + lane) * k)
            x, y = source[2 * (lane * m.width + k)], source[2 * (lane * m.width + k) + 1]
            point[lane], point[lanes + lane] = x * cosine - y * sine, x * sine + y * cosine
    transform(work, m.width, radices, roots, 1)
    for k in range(m.width):
        point = work + 2 * places[k] * lanes
        for lane in range(used):
            frequency, x, y = first + lane + k * m.height, point[lane], point[lanes + lane]
            if 2 * frequency <= length:
                target[2 * frequency], target[2 * frequency + 1] = x, y
            # The first row and a middle one hold their own mirror images.
            elif 0 < 2 * (first + lane) < m.height:
                target[2 * (length - frequency)], target[2 * (length - frequency) + 1] = x, -y


def _launch_pass(b: Builder, target: Tensor, source: Tensor, roots: Tensor, p: FftPass) -> None:
    per_task = ceil_div(TERMS_PER_TASK, p.radix)
    tasks = ceil_div(p.rows * p.outputs, per_task)
    b.launch(fourier_pass[target.dtype], tasks, (target, source, roots), per_task, *p)


@task_function()
def fourier_pass(
    task: int,
    scratch: Pointer,
    target: Pointer,
    source: Pointer,
    roots: Pointer,
    per_task: int,
    p: FftPass,
) -> None:
    apart, width = p.length // p.radix, 2 - p.is_real
    for index in range(task * per_task, min((task + 1) * per_task, p.rows * p.outputs)):
        row, output = divmod(index, p.outputs)
        group, frequency = divmod(output, p.done * p.radix)
        term = source + (row * p.length + group * p.done + frequency % p.done) * width
        real, imaginary, root, turn = 0.0, 0.0, 0, frequency * (apart // p.done)
        for _ in range(p.radix):
            cosine, sine = _root(roots, p.bits, root)
            x, y = term[0], 0.0 if p.is_real else term[1]
            real, imaginary = real + (x * cosine - y * sine), imaginary + (x * sine + y * cosine)
            root = root + turn if root + turn < p.length else root + turn - p.length
            term = term + apart * width
        target[2 * index], target[2 * index + 1] = real, imaginary
