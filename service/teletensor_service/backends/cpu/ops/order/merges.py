"""Merging sorted runs in pairs. A task finds by bisection where its part of a merge starts."""

from ...native.pointers import Pointer, Words
from ...native.tasks import task_function

# One task writes this many elements.
MERGED = 2**16


@task_function()
def merge_runs(
    task: int,
    scratch: Pointer,
    out_indices: Words,
    out_keys: Pointer,
    indices: Words,
    keys: Pointer,
    length: int,
    run: int,
) -> None:
    """All four are `[rows, length]`. A row's last run may be short, or have no partner."""
    pairs, parts = (length + 2 * run - 1) // (2 * run), (2 * run + MERGED - 1) // MERGED
    row, pair, done = task // parts // pairs, task // parts % pairs, task % parts * MERGED
    start, row_end = row * length + pair * 2 * run, (row + 1) * length
    middle, end = min(start + run, row_end), min(start + 2 * run, row_end)
    if start + done >= end:
        return
    # The first `done` results hold the left run up to `left`. Of equal keys, the left one is first.
    left, beyond = start + max(done - (end - middle), 0), min(start + done, middle)
    while left < beyond:
        tried = (left + beyond) // 2
        if keys[tried] <= keys[middle + done - (tried - start) - 1]:
            left = tried + 1
        else:
            beyond = tried
    right = middle + done - (left - start)
    for at in range(start + done, min(start + done + MERGED, end)):
        left_key, right_key = keys[min(left, end - 1)], keys[min(right, end - 1)]
        takes_left = (right == end) | ((left < middle) & (left_key <= right_key))
        # Arithmetic chooses, since a branch would be mispredicted half the time.
        taken = right + (left - right) * takes_left
        out_keys[at], out_indices[at] = keys[taken], indices[taken]
        left, right = left + takes_left, right + 1 - takes_left
