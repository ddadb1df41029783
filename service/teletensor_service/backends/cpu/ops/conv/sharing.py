"""Cutting a convolution into tasks. Costs count vector multiply-adds.

More tasks let the threads end closer together, but each repeats some work: a further tile reads
the weights again, and a further split of the output rows packs the input again.
"""

import math
from typing import NamedTuple

from ....dims import ceil_div
from .registers import BLOCK_ROWS

# The cost that pays for waking a thread, and that of starting any task.
_LEAST_TASK_COST = 40_000
_TASK_START_COST = 4000
_MOST_TASKS_PER_THREAD = 8
# A job pauses only between tasks, so one should take about 2 ms at most.
_MOST_TASK_COST = 2**22
# What it is worth to shorten tasks by that much, as a part of the cost.
_LONG_TASK_PERCENT = 1
_LEAST_TASK_ROWS = 16
# The part of a task's time that the other threads spend waiting for the last one.
_IDLE_PERCENT = 20


class ConvWork(NamedTuple):
    """The convolution of one group."""

    cost: int
    fewest_tiles: int
    most_tiles: int
    tile_cost: int
    rows: int
    split_cost: int


def most_tasks(cost: int, threads: int) -> int:
    wanted = threads * _MOST_TASKS_PER_THREAD if threads > 1 else 1
    return max(min(ceil_div(cost, _LEAST_TASK_COST), wanted), cost // _MOST_TASK_COST)


def share_out(work: ConvWork, groups: int, threads: int) -> tuple[int, int]:
    """The (tiles, rows in a task) that waste the least."""
    cost, fewest_tiles, most_tiles, tile_cost, rows, split_cost = work
    wanted = ceil_div(most_tasks(groups * cost, threads), groups)
    usually_idle, least, best = (threads - 1) * _IDLE_PERCENT / 100, math.inf, (0, 0)
    for parts in range(1, max(min(rows // _LEAST_TASK_ROWS, wanted), 1) + 1):
        task_rows = ceil_div(rows, parts * BLOCK_ROWS) * BLOCK_ROWS
        splits = ceil_div(rows, task_rows)
        per_tile, for_splits = tile_cost + splits * _TASK_START_COST, splits * split_cost
        # Further splits can only repeat more.
        if min(fewest_tiles, most_tiles) * per_tile + for_splits >= least:
            break
        for fewer in (1, 2, 4, 8):
            tiles = min(max(ceil_div(wanted, fewer * parts), fewest_tiles), most_tiles)
            tasks = groups * tiles * splits
            idle_tasks = -tasks % threads + usually_idle
            too_long = max(cost / (tiles * splits * _MOST_TASK_COST) - 1, 0)
            lost = idle_tasks / tasks + too_long * _LONG_TASK_PERCENT / 100
            if (waste := tiles * per_tile + for_splits + cost * lost) < least:
                least, best = waste, (tiles, task_rows)
            if tiles <= fewest_tiles:
                break
    return best
