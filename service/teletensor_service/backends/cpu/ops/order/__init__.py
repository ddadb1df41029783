"""Sorting and selecting. Only integer keys are compared, so the kernels exist for two sizes.

Short rows are ranked many at a time. A longer row is cut into chunks, each of which is sorted by
one task, as far as it can hold wanted ranks. Further launches merge the chunks in pairs.
"""

from teletensor.spec.dtypes import float32, int32, int64, is_float
from teletensor.spec.layout import View
from teletensor.spec.ops.order import Ranks

from ....builder import Builder, strided
from ....dims import ceil_div
from ....launches import Tensor
from ....ops.order import key_code, register_order
from ..registry import KERNELS
from .chunks import sort_chunks
from .keys import CHUNK, Ranking
from .merges import MERGED, merge_runs
from .search import search
from .selection import select_one
from .short_rows import LONGEST_SHORT_ROW, rank_short_rows

# For one rank beyond this, counting digits takes less than sorting the keys before it.
_MOST_SORTED_PAST = 1024


def find_ranks(b: Builder, out: Tensor, input: Tensor, ranks: Ranks) -> None:
    if input.dtype.itemsize < int32.itemsize:
        input = b.cast(input, float32 if is_float(input.dtype) else int32)
    outer, length, inner = input.shape
    rows, code = outer * inner, key_code(input.dtype, ranks.is_descending)
    dtype = int32 if input.dtype.itemsize == int32.itemsize else int64
    bits, per_task = View(dtype, input.layout, input.storage), max(CHUNK // 2 // length, 1)
    first, wanted = ranks.first, ranks.wanted
    ranking = Ranking(rows, length, inner, per_task, first, wanted, wanted, inner, *code)
    if length <= CHUNK:
        function = rank_short_rows if length <= LONGEST_SHORT_ROW else sort_chunks
        b.launch(function[dtype], ceil_div(rows, per_task), (out, None, bits), *ranking)
    elif ranks.wanted == 1 and ranks.first > _MOST_SORTED_PAST:
        select_one(b, out, bits, ranking)
    else:
        _sort_and_merge(b, out, bits, ranking)


def _sort_and_merge(b: Builder, out: Tensor, bits: Tensor, whole: Ranking) -> None:
    (outer, length, inner), rows, dtype = bits.shape, whole.rows, bits.dtype
    run = min(whole.first + whole.wanted, CHUNK)
    kept = length // CHUNK * run + min(length % CHUNK, run)
    indices, keys = (b.temporary(each, (rows, kept)) for each in (int64, dtype))
    ranking = whole._replace(first=0, wanted=run, out_length=kept, out_inner=1)
    b.launch(sort_chunks[dtype], rows * ceil_div(length, CHUNK), (indices, keys, bits), *ranking)
    while run < kept:
        merged = [b.temporary(each, (rows, kept)) for each in (int64, dtype)]
        tasks = rows * ceil_div(kept, 2 * run) * ceil_div(2 * run, MERGED)
        b.launch(merge_runs[dtype], tasks, (*merged, indices, keys), kept, run)
        (indices, keys), run = merged, 2 * run
    dims = (outer, inner * kept), (whole.wanted, 1), (inner, kept)
    b.copy(out, strided(indices, dims, whole.first))


register_order(KERNELS, find_ranks, search)
