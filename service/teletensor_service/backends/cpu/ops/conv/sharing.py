"""Cutting a convolution into tasks. Costs count vector multiply-adds.

More tasks let the threads end closer together, but each repeats some work: a further tile reads
the weights again, and a further split of the output rows packs the input again.
"""

from typing import NamedTuple

from ....dims import ceil_div
from .registers import BLOCK_ROWS

# The cost that pays for waking a thread, and that of starting any task.
_LEAST_TASK_COST = 40_000
_TASK_START_COST = 4000
_MOST_TASKS_PER_THREAD = 8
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
    return min(ceil_div(cost, _LEAST_TASK_COST), wanted)


def share_out(work: ConvWork, groups: int, threads: int) -> tuple[int, int]:
    """The (tiles, rows in a task) that waste the least."""

    def waste(choice: tuple[int, int]) -> float:
        tiles, task_rows = choice
        splits = ceil_div(work.rows, task_rows)
        repeated = tiles * (work.tile_cost + splits * _TASK_START_COST) + splits * work.split_cost
        tasks = groups * tiles * splits
        idle_tasks = -tasks % threads + (threads - 1) * _IDLE_PERCENT / 100
        return repeated + work.cost * idle_tasks / tasks

    wanted = ceil_div(most_tasks(groups * work.cost, threads), groups)
    choices = []
    for splits in range(1, max(min(work.rows // _LEAST_TASK_ROWS, wanted), 1) + 1):
        task_rows = ceil_div(work.rows, splits * BLOCK_ROWS) * BLOCK_ROWS
        for fewer in (1, 2, 4, 8):
            tiles = max(ceil_div(wanted, fewer * splits), work.fewest_tiles)
            choices.append((min(tiles, work.most_tiles), task_rows))
    return min(choices, key=waste)
