"""Searching sorted rows by bisection, for many values in step, so that their loads overlap."""

from ....builder import Builder
from ....dims import ceil_div
from ....launches import Tensor
from ....widening import wide_dtype
from ...native.pointers import Pointer, Words
from ...native.tasks import task_function

_VALUES_PER_TASK, _IN_STEP = 2**13, 64


def search(b: Builder, out: Tensor, sequences: Tensor, values: Tensor, is_right: bool) -> None:
    dtype, count = wide_dtype(values.dtype), out.layout.numel()
    pointers = out, b.cast(sequences, dtype), b.cast(values, dtype)
    sizes = count, values.shape[1], sequences.shape[1]
    b.launch(search_rows[dtype], ceil_div(count, _VALUES_PER_TASK), pointers, *sizes, is_right)


@task_function()
def search_rows(
    task: int,
    starts: Words,
    out: Words,
    sequences: Pointer,
    values: Pointer,
    count: int,
    per_row: int,
    length: int,
    is_right: int,
) -> None:
    """`starts` has the offset of each value's sequence."""
    end = min((task + 1) * _VALUES_PER_TASK, count)
    for first in range(task * _VALUES_PER_TASK, end, _IN_STEP):
        group, found, wanted = min(_IN_STEP, end - first), out + first, values + first
        for i in range(group):
            found[i] = starts[i] = 0 if per_row == count else (first + i) // per_row * length
        # Each answer is one of the `left` places from `found[i]` on.
        left = length + 1
        while left > 1:
            half = left // 2
            for i in range(group):
                value, probed = wanted[i], sequences[found[i] + half - 1]
                is_past = (probed < value) | ((value != value) & (probed == probed))
                is_equal = (probed == value) | (value != value)
                found[i] += half * (is_past | (is_equal & (is_right != 0)))
            left -= half
        for i in range(group):
            found[i] -= starts[i]
