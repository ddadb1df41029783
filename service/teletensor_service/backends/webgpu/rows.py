"""Sharing a workgroup's threads out among rows, for reductions, softmax and layer_norm."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..builder import Builder
from ..dims import ceil_div
from .shaders import Walk, launch, wgsl
from .walks import element_count

_THREADS = 256
# So many neighbouring threads read a whole line of the cache.
_COALESCED = 16
# A thread adds its terms one after another, so more would lose accuracy.
_USUAL_TERMS, _MOST_TERMS = 32, 128
_THREADS_PER_PROCESSOR = 512


class Rows(NamedTuple):
    """How one launch takes its rows. `walk` has the start of each."""

    walk: Walk
    terms: int
    # Whether a row's terms lie closer together than the starts of the rows.
    is_along_rows: bool
    # The threads of each row.
    lanes: int

    @property
    def slices(self) -> int:
        """The parts into which a reduction cuts each row."""
        return max(ceil_div(self.terms, self.lanes * _MOST_TERMS), 1)

    def sliced(self, **steps: int) -> "Rows":
        """With a row for each slice, and a view `first` of its first term.

        `steps` has some views' strides from one slice to the next.
        """
        views, dims = self.walk
        last = self.slices, *(steps.get(each, 0) for each in views), self.lanes * _MOST_TERMS
        dims = [(*each, 0) for each in dims] + [last] * (self.slices > 1)
        return self._replace(walk=Walk((*views, "first"), dims))


def share_rows(b: Builder, walk: Walk, terms: int, *, is_along_rows: bool) -> Rows:
    rows, lanes = element_count(walk), 1
    most = _THREADS if is_along_rows or rows < _COALESCED else _THREADS // _COALESCED
    while lanes < most and 4 * lanes <= terms:
        is_idle = rows * lanes < b.target.processors * _THREADS_PER_PROCESSOR
        if not (is_idle or terms > lanes * _USUAL_TERMS or (is_along_rows and lanes < _COALESCED)):
            break
        lanes *= 2
    return Rows(walk, terms, is_along_rows, lanes)


def launch_rows(
    b: Builder,
    body: str,
    joins: Sequence[str],
    rows: Rows,
    values: Mapping[str, float],
    **pointers: Any,
) -> None:
    """`body` gets rows.wgsl, and lanes.wgsl for each of its functions that `joins` names."""
    parts = wgsl("rows", threads=_THREADS), *(wgsl("lanes", join=each) for each in joins), body
    count, (walk, terms, is_along_rows, lanes) = element_count(rows.walk), rows
    sizes = {"rows": count, "terms": terms, "lanes": lanes, "is_along_rows": is_along_rows}
    groups = ceil_div(count, _THREADS // lanes)
    launch(b, "".join(parts), groups, walk, values={**values, **sizes}, **pointers)


def launch_reduction(
    b: Builder, body: str, rows: Rows, values: Mapping[str, float], **pointers: Any
) -> None:
    """`body` is for reduce.wgsl, and the rows have been sliced."""
    values = {**values, "slice": rows.lanes * _MOST_TERMS}
    launch_rows(b, wgsl("reduce") + body, ["join"], rows, values, **pointers)
