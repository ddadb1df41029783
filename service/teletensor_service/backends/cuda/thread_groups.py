"""Dividing a block into groups of threads, each of which reduces one row: see thread_groups.cuh.

The choices here have not been tuned on a GPU.
"""

from typing import NamedTuple

from ..dims import ceil_div

BLOCK_THREADS = 256
# A multiprocessor runs this many such blocks at once.
BLOCKS_PER_PROCESSOR = 8
# This is CUDA's limit on gridDim.y.
MOST_RANGES = 2**16 - 1
_WARP = 32
# Each thread loads this many terms at once, as `BATCH` in row_terms.cuh says.
_TERMS_PER_LOAD = 8


class GroupLayout(NamedTuple):
    """The struct of the same name in thread_groups.cuh."""

    log2_size: int
    is_contiguous: bool

    @property
    def per_block(self) -> int:
        return BLOCK_THREADS >> self.log2_size

    @property
    def round_terms(self) -> int:
        """The number of terms that a whole group loads at once."""
        return _TERMS_PER_LOAD << self.log2_size


def _ceil_log2(count: int) -> int:
    return (max(count, 1) - 1).bit_length()


def choose_groups(rows: int, terms: int, is_along_terms: bool, processors: int) -> GroupLayout:
    """The smallest groups that fill the GPU, and with which a warp's loads coalesce."""
    filling = ceil_div(processors * BLOCKS_PER_PROCESSOR * BLOCK_THREADS, rows)
    least, most = (_WARP, BLOCK_THREADS) if is_along_terms else (1, BLOCK_THREADS // _WARP)
    most = max(most, BLOCK_THREADS >> _ceil_log2(rows))
    size = min(max(filling, least), most, ceil_div(terms, _TERMS_PER_LOAD))
    return GroupLayout(_ceil_log2(size), is_along_terms)


def split_terms(terms: int, wanted: int, multiple: int) -> tuple[int, int]:
    """Split a sum into at most `wanted` ranges (split-K). Returns their number and their size."""
    size = max(ceil_div(terms, min(max(wanted, 1), MOST_RANGES) * multiple), 1) * multiple
    return max(ceil_div(terms, size), 1), size
