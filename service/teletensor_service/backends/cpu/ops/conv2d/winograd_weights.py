"""The weights of Winograd's algorithm, transformed a panel of output channels at a time."""

from ...native.compiler import inlined, native
from ...native.pointers import Pointer, Words, address_of, lane_count, pointer_like
from ...native.tasks import task_function
from ...native.vectors import load, store
from ..conv.lines import zero_run
from .dense_tasks import PANEL_VECTORS, FactorStrides, LoopNest, fill_offsets, pack_panel
from .winograd_transforms import POINTS, TAPS, transform_weights

_WEIGHT_PASS_CHANNELS = 32


@inlined
def point_size_of(channels: int, width: int) -> int:
    """An odd number of rows spreads the points over the cache's sets."""
    return (channels | 1) * width


@inlined
def panel_size(channels: int, width: int) -> int:
    """A panel's weights are `[point, channel, width]`, and then each column's sum of squares."""
    return POINTS * point_size_of(channels, width) + width


@task_function()
def prepare_panel(
    task: int,
    offsets: Words,
    prepared: Pointer,
    weight: Pointer,
    unless: Pointer,
    in_channels: int,
    out_channels: int,
    steps: FactorStrides,
) -> None:
    """It does nothing if `unless` is not null, since that has the same contents."""
    if not address_of(unless):
        target = prepared + task * panel_size(in_channels, PANEL_VECTORS * lane_count(weight))
        transform_panel(target, offsets, weight, task, (in_channels, out_channels), steps)


@native
def transform_panel(
    target: Pointer,
    offsets: Words,
    weight: Pointer,
    number: int,
    channels: tuple[int, int],
    steps: FactorStrides,
) -> None:
    """Transform the weights of the panel `number`. `offsets` is the start of scratch memory."""
    (in_channels, out_channels), lanes, taps = channels, lane_count(weight), TAPS * TAPS
    width, most_terms = PANEL_VECTORS * lanes, _WEIGHT_PASS_CHANNELS * taps
    panel = pointer_like(weight, address_of(offsets + most_terms))
    spare, point_size = panel + most_terms * width, point_size_of(in_channels, width)
    squares, walk = target + POINTS * point_size, LoopNest(TAPS, TAPS, *steps[1:])
    source = weight + number * width * steps.column
    columns = min(width, out_channels - number * width)
    zero_run(squares, width)
    for first in range(0, in_channels, _WEIGHT_PASS_CHANNELS):
        count = min(_WEIGHT_PASS_CHANNELS, in_channels - first)
        fill_offsets(offsets, first * taps, count * taps, walk)
        pack_panel(panel, source, offsets, count * taps, columns, steps.column)
        for channel in range(count):
            for i in range(0, width, lanes):
                weights = (panel + (channel * taps * width + i), TAPS * width, width)
                to = target + ((first + channel) * width + i)
                added = transform_weights(to, point_size, weights, spare)
                store(squares + i, load(squares + i) + added)
