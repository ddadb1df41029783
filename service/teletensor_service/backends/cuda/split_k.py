"""Splitting each block's sum into ranges, so that the multiprocessors get equal shares of the work.

144 blocks on 132 multiprocessors take as long as 264 do. Cut into thirds they are 432, of which no
multiprocessor gets more than four, so the launch takes two thirds of the time.

Costs are in cycles of one multiprocessor. They are estimates, and have not been tuned on a GPU.
"""

from typing import NamedTuple

from ..dims import ceil_div

_LAUNCH_CYCLES = 5000
# The bytes that each multiprocessor moves to or from the L2 cache in a cycle.
_BYTES_PER_CYCLE = 24
# This bounds the memory of the partial sums, whatever the length of a sum.
_MOST_BLOCKS_PER_PROCESSOR = 8


class Split(NamedTuple):
    cycles: float
    ranges: int
    # The steps in each range but the last.
    steps: int


def cheapest_split(
    blocks: int,
    steps: int,
    processors: int,
    *,
    step_cycles: float,
    block_cycles: float,
    result_bytes: int,
) -> Split:
    """The best way to split `blocks` that each take `block_cycles`, and `steps` of a sum.

    With several ranges, each writes `result_bytes` of partial sums, which a second launch reads.
    """

    def split(wanted: int) -> Split:
        size = max(ceil_div(steps, wanted), 1)
        ranges = max(ceil_div(steps, size), 1)
        cycles = ceil_div(blocks * ranges, processors) * (size * step_cycles + block_cycles)
        if ranges > 1:
            cycles += _LAUNCH_CYCLES + 2 * ranges * result_bytes / (processors * _BYTES_PER_CYCLE)
        return Split(cycles, ranges, size)

    most = max(min(_MOST_BLOCKS_PER_PROCESSOR * processors // blocks, steps), 1)
    # Besides a few ranges, only counts that just fill each wave of blocks can be the best.
    filling = (waves * processors // blocks for waves in range(1, _MOST_BLOCKS_PER_PROCESSOR + 1))
    return min(split(min(max(each, 1), most)) for each in {1, 2, 3, 4, *filling})
