"""Images with their channels along the vectors, for ops that treat each channel alone.

A *bundle* is as many channels as fill two vectors. A task takes a band of its rows into scratch
memory, where each position holds the whole bundle. Narrow images then fill every lane, and strides
and edges cost nothing.
"""

from typing import NamedTuple

from teletensor.spec.dtypes import DType

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ..native.compiler import inlined, native
from ..native.pointers import Pointer, lane_count, lanes_of
from ..native.runs import copy_run
from ..native.vectors import TRANSPOSE_SIDE
from .copy import transpose_tile

BUNDLE_VECTORS = 2
# A band aims to stay near the first-level cache. A few of the largest must fit the scratch memory.
_BAND_BYTES, _MOST_BAND_BYTES = 48 * 1024, 600 * 1024
_LEAST_BAND_ROWS = 6
_TASK_POSITIONS = 2**12


class Bundles(NamedTuple):
    """The input's sizes and strides. Bands count through [sample, bundle, band]."""

    samples: int
    channels: int
    sample_step: int
    channel_step: int
    row_step: int
    column_step: int
    # The output rows in a band, the bands in an image and in a task, and the most input rows read.
    rows: int
    per_image: int
    per_task: int
    read_rows: int


def bundle_size(dtype: DType) -> int:
    return BUNDLE_VECTORS * lanes_of(dtype)


def band_rows(dtype: DType, pitch: int, out_rows: int, stride: int, window: int) -> int:
    """The output rows in a band, with `pitch` positions in a row. It is 0 if none fits."""
    row_bytes = pitch * bundle_size(dtype) * dtype.itemsize
    most = (_MOST_BAND_BYTES // row_bytes - window) // stride + 1
    wanted = max(_BAND_BYTES // row_bytes // stride, _LEAST_BAND_ROWS // stride, 1)
    return ceil_div(out_rows, ceil_div(out_rows, min(wanted, most))) if most > 0 else 0


def bundled(
    b: Builder, images: Tensor, out_rows: int, rows: int, read_rows: int, *, joins_samples: bool
) -> tuple[Tensor, Bundles]:
    """The images in a layout that `load_rows` can read. A bundle may span samples if it `joins`."""
    samples, channels, height, width = (1, *images.shape)[-4:]
    sample, channel, down, across = (0, *images.layout.strides)[-4:]
    is_flat = (across == 1 or width == 1) and (down == width or height == 1)
    if channel != 1 and not is_flat:
        images = b.copied(images)
        sample, channel, down, across = (0, *images.layout.strides)[-4:]
    if joins_samples and sample == channels * channel:
        samples, channels = 1, samples * channels
    elif joins_samples and channels == 1 and is_flat:
        samples, channels, channel = 1, samples, sample
    band = rows, ceil_div(out_rows, rows), ceil_div(_TASK_POSITIONS, read_rows * width), read_rows
    return images, Bundles(samples, channels, sample, channel, down, across, *band)


def count_bands(s: Bundles, dtype: DType) -> int:
    return s.samples * ceil_div(s.channels, bundle_size(dtype)) * s.per_image


@inlined
def band_at(number: int, s: Bundles, size: int) -> tuple[int, int, int, int]:
    """(sample, first channel, channels, first output row), for bundles of `size`."""
    image, bundles = number // s.per_image, -(-s.channels // size)
    channel = image % bundles * size
    return image // bundles, channel, min(size, s.channels - channel), number % s.per_image * s.rows


@native
def transpose(
    target: Pointer, pitch: int, source: Pointer, source_pitch: int, across: int, down: int
) -> None:
    """target[j * pitch + i] = source[i * source_pitch + j], for i below `across`."""
    if min(across, down) >= TRANSPOSE_SIDE:
        transpose_tile(target, pitch, source, source_pitch, across, down)
        return
    for j in range(down):
        for i in range(across):
            target[j * pitch + i] = source[i * source_pitch + j]


@native
def load_rows(
    target: Pointer, source: Pointer, channels: int, rows: int, width: int, s: Bundles
) -> None:
    """Lay whole rows of some channels out as `[rows, width, bundle]`."""
    size = BUNDLE_VECTORS * lane_count(target)
    if s.channel_step != 1:
        transpose(target, size, source, s.channel_step, channels, rows * width)
        return
    for row in range(rows):
        for column in range(width):
            position = source + (row * s.row_step + column * s.column_step)
            copy_run(target + (row * width + column) * size, position, channels)
