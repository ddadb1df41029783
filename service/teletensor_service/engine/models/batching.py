"""`max_batch`: running a model's waiting calls as one, joined along dimension 0.

Calls that could be joined stand in one line. The first runs at once, and takes along those that
wait behind it by then. When it ends, the next in line does the same. So no call waits for company,
and the busier the model is, the larger its batches are.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from teletensor.spec.errors import Error
from teletensor.spec.graph import Node
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops.assemble import cat

from ..engine import Engine
from ..memory.storage import Operand, Resident
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow

Results = dict[str, Resident]
# It runs the model on these inputs, after the nodes that make them, and uses no session.
RunBatch = Callable[[list[Operand], list[Node]], Flow[Results]]

# Each number of rows needs plans of its own, so it is rounded up to one with so many binary digits.
_SIGNIFICANT_BITS = 4
# Up to this, NumPy joins inline tensors in less time than it takes to plan a `cat`.
_MOST_COPIED_ELEMENTS = 2**16
_lock = threading.Lock()


def count_rows(inputs: Sequence[Operand]) -> int:
    """It is 0 if the inputs have no dimension 0 in common."""
    sizes = {each.shape[0] if each.shape else 0 for each in inputs}
    return sizes.pop() if len(sizes) == 1 else 0


class Place:
    """One call's place in its line. Leave the `with` block when the call has run."""

    def __init__(
        self,
        context: RequestContext,
        lines: dict[Hashable, list["Place"]],
        key: Hashable,
        inputs: Sequence[Operand],
    ) -> None:
        self._context, self._lines = context, lines
        self._inputs, self._rows = inputs, count_rows(inputs)
        self._key = key, *[(each.dtype, each.shape[1:]) for each in inputs]
        # It is done once this call is first, or once the call that took it along has ended.
        self._turn: concurrent.futures.Future[None] | None = None
        self._results: Results | None = None
        self._has_ended = False

    def __enter__(self) -> "Place":
        with _lock:
            self._line = self._lines.setdefault(self._key, [])
            if self._line:
                self._turn = concurrent.futures.Future()
                # Nobody can cancel it from now on.
                self._turn.set_running_or_notify_cancel()
            self._line.append(self)
        self._context.is_in_line = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._has_ended = True
        self._leave()

    def results(
        self, engine: Engine, device: str, most_rows: int, run: RunBatch
    ) -> Flow[Results | None]:
        """Its rows of a batch's results, or None if it is to run by itself."""
        context = self._context
        while self._turn is not None and not self._turn.done():
            yield self._wait
            context.check()
        if len(group := self._take_along(most_rows)) < 2:
            return self._results
        reserved, rows = context.reservation.snapshot(), sum(each._rows for each in group)
        padded, nodes = min(_rounded_up(rows), most_rows), list[Node]()
        job, others = context.job, group[1:]
        changes_session = job is not None and job.changes_session()
        context.is_still_needed = lambda: changes_session or not all(e._has_ended for e in others)
        try:
            columns = zip(*(each._inputs for each in group), strict=True)
            inputs = [_joined(engine, each, padded - rows, device, nodes) for each in columns]
            results = yield from run(inputs, nodes)
            if all(each.shape[:1] == (padded,) for each in results.values()):
                _share_out(results, group)
        except (Error, MemoryError):
            context.reservation.release(reserved)
            # Unless it was stopped, each call now runs by itself, so only one at fault fails.
            if context.why_stop() is not None:
                self._put_back(others)
                others = []
        finally:
            context.is_still_needed, context.job = None, job
            self._leave()
            for each in others:
                each._wake()
        context.check()
        return self._results

    async def _wait(self) -> None:
        assert self._turn is not None
        # The memory of its body comes free only after the calls before it have had theirs.
        self._context.reservation.is_blocked = True
        await self._context.wait(asyncio.wrap_future(self._turn))
        self._context.reservation.is_blocked = False

    def _wake(self) -> None:
        assert self._turn is not None
        self._turn.set_result(None)

    def _take_along(self, most_rows: int) -> list["Place"]:
        """This call and those that fit beside it, which leave the line. None unless it is first."""
        with _lock:
            if self._line[:1] != [self]:
                return []
            group, left, rows = list[Place](), [self], 0
            for each in self._line:
                fits = rows + each._rows <= most_rows
                (group if fits else left).append(each)
                rows += each._rows * fits
            self._line[:] = left
        return group

    def _put_back(self, others: list["Place"]) -> None:
        """Right behind this call, so that they make the next batch."""
        with _lock:
            self._line[1:1] = [each for each in others if not each._has_ended]

    def _leave(self) -> None:
        self._context.is_in_line = False
        with _lock:
            if self not in self._line:
                return
            was_first = self._line[0] is self
            self._line.remove(self)
            if not self._line:
                del self._lines[self._key]
            elif was_first:
                self._line[0]._wake()


def _rounded_up(rows: int) -> int:
    step = 1 << max(rows.bit_length() - _SIGNIFICANT_BITS, 0)
    return -(-rows // step) * step


def _joined(
    engine: Engine, parts: Sequence[Operand], padding: int, device: str, nodes: list[Node]
) -> Operand:
    """The padding repeats a row, since made-up values might not be valid."""
    first = parts[0]
    if padding:
        shape, strides, offset = first.layout
        repeated = Layout((padding, *shape[1:]), (0, *strides[1:]), offset)
        parts = [*parts, View(first.dtype, repeated, first.storage)]
    inline: list[Any] = [each for each in parts if type(each.storage) is np.ndarray]
    if len(inline) == len(parts) and sum(e.layout.numel() for e in parts) <= _MOST_COPIED_ELEMENTS:
        array = np.concatenate([*map(as_array, inline)])
        return View(array.dtype, Layout.row_major(array.shape), array.ravel())
    nodes.append(engine.check(cat, {"tensors": [*parts]}, device))
    joined: Operand = nodes[-1].results[0]
    return joined


def _share_out(results: Mapping[str, Resident], group: Sequence[Place]) -> None:
    start = 0
    for place in group:
        place._results = {name: _rows(e, start, place._rows) for name, e in results.items()}
        start += place._rows


def _rows(view: Resident, start: int, count: int) -> Resident:
    shape, strides, _ = view.layout
    return View(view.dtype, Layout((count, *shape[1:]), strides, start * strides[0]), view.storage)
