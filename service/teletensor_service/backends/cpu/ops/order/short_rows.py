"""Ranking short rows, one in each lane of a vector. A rank is a count of the keys that precede."""

from ...native.arithmetic import filled
from ...native.comparisons import count_less
from ...native.pointers import Pointer, Words, lane_count
from ...native.tasks import task_function
from ...native.vectors import load, store
from .keys import Ranking, make_keys, row_start

# The work for each element grows with the row. Past this length, a radix sort takes less.
LONGEST_SHORT_ROW = 128
# So many rows are ranked together. It is a multiple of every vector's lanes.
_GROUP = 32


@task_function()
def rank_short_rows(
    task: int, scratch: Pointer, indices: Words, unused: Pointer, input: Pointer, r: Ranking
) -> None:
    """It takes the arguments of `sort_chunks`. Scratch memory has a column for each row."""
    length, end = r.length, min((task + 1) * r.per_task, r.rows)
    keys, ranks = scratch, scratch + length * _GROUP
    sorted_places = ranks + length * _GROUP
    for first_row in range(task * r.per_task, end, _GROUP):
        rows = min(_GROUP, end - first_row)
        for row in range(rows):
            source = input + row_start(first_row + row, length, r.inner)
            for i in range(length):
                keys[i * _GROUP + row] = source[i * r.inner]
        make_keys(keys, length * _GROUP, r)
        for row in range(0, rows, lane_count(keys)):
            for i in range(length):
                own, greater = load(keys + (i * _GROUP + row)), filled(keys, 0)
                preceding = filled(keys, i)
                for j in range(i):
                    greater = count_less((greater, own, load(keys + (j * _GROUP + row))))
                for j in range(i + 1, length):
                    preceding = count_less((preceding, load(keys + (j * _GROUP + row)), own))
                store(ranks + (i * _GROUP + row), preceding - greater)
        for row in range(rows):
            for i in range(length):
                sorted_places[ranks[i * _GROUP + row]] = i
            target = indices + row_start(first_row + row, r.out_length, r.out_inner)
            for i in range(r.wanted):
                target[i * r.out_inner] = sorted_places[r.first + i]
