"""A segment of a model with its plan, and the cache that keeps the latest ones."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from typing import Any

from teletensor.spec.declare.meta import CallMeta, Output, Result
from teletensor.spec.declare.op import Op
from teletensor.spec.dtypes import uint8
from teletensor.spec.graph import Node, Placeholder
from teletensor.spec.layout import Layout, View

from ...backends.protocol import Backend
from ...onnx.tracing import Segment
from ...planner.cache import CachedPlan, with_plan
from ...planner.passes.inputs import InputAssumptions
from ...planner.plan import plan_graph
from ..limits import Limits
from ..memory.cache import Entry
from ..memory.quotas import HOST, Reservation
from ..memory.storage import Storage, Weight

# Measured with tracemalloc, and rounded up.
_BYTES_PER_LAUNCH, _BYTES_PER_TENSOR = 2048, 512
# What one model's plans may take, however many input shapes it meets.
_MOST_CACHED_BYTES = 24 * 2**20


class _SegmentOp(Op):
    """The op of a node that runs a segment. It has no rule: the segment's own ops were checked."""

    def __init__(self) -> None:
        self.name, self.in_place = "model", False


SEGMENT = _SegmentOp()


class PlannedSegment:
    """It keeps the plan, and lets the graph go."""

    def __init__(
        self,
        segment: Segment,
        weights: Mapping[Placeholder, Weight],
        backend: Backend,
        limits: Limits,
    ) -> None:
        graph, self.end = segment
        self.ops = len(graph.nodes)
        # For a first segment, what stands for the storages of the call's inputs and seeds.
        self.arguments: Sequence[Placeholder] = ()
        # It stands for this segment in the keys of those that follow it, and keeps nothing alive.
        self.key = object()
        for node in graph.nodes:
            _check_limits(node, limits)
        inputs = [each for each in graph.inputs if each is not None]
        self._operands = [View(e.dtype, e.layout, weights.get(e.storage)) for e in inputs]
        # The operands that differ from call to call, by their positions.
        self._given = {n: e.storage for n, e in enumerate(inputs) if e.storage not in weights}
        self._made = [each.storage for each in graph.outputs]

        outputs = tuple(_output(each, limits) for each in graph.outputs)
        moved = sum(each.size for each in outputs)
        work = moved + sum(node.meta.work for node in graph.nodes)
        self.cost = moved + sum(node.meta.cost for node in graph.nodes)
        limits.check("max_batch_work", self.cost, "the call")
        captured = frozenset(range(len(inputs))) - self._given.keys()
        plan = plan_graph(graph, backend.target, InputAssumptions(captured=captured))
        self.plan = CachedPlan(backend, plan)
        self._meta = with_plan(CallMeta(Result(uint8, ()), outputs, work, 0, 0, 0, {}), self.plan)
        tensors = 1 + len(inputs) + (len(self.end.values) if self.end else 0)
        self.bytes = _BYTES_PER_LAUNCH * len(plan.launches) + _BYTES_PER_TENSOR * tensors

    def nodes(self, storages: MutableMapping[Placeholder, Any]) -> list[Node]:
        """A node that runs it, unless it only reads. `storages` gains that node's results."""
        if not self._made:
            return []
        operands, backend = self._operands.copy(), self.plan.backend
        for number, storage in self._given.items():
            declared = operands[number]
            operands[number] = View(declared.dtype, declared.layout, storages[storage])
        outputs = self._meta.outputs
        results = [View(dtype, layout, Storage(backend, size)) for dtype, layout, size in outputs]
        storages.update(zip(self._made, [each.storage for each in results], strict=True))
        return [Node(SEGMENT, self._meta, operands, results, backend.device)]


def _output(view: View[Any], limits: Limits) -> Output:
    size = view.layout.numel()
    what = f"a result of shape {list(view.shape)}"
    limits.check("max_tensor_bytes", size * view.dtype.itemsize, what)
    return Output(view.dtype, Layout.row_major(view.shape), size)


def _check_limits(node: Node, limits: Limits) -> None:
    meta = node.meta
    if meta.work > limits.max_work or meta.largest_rank > limits.max_rank:
        limits.check("max_work", meta.work, node.label)
        limits.check("max_rank", meta.largest_rank, f"{node.label}: a tensor")
    if meta.largest_bytes > limits.max_tensor_bytes:
        # An operand that exists in full, as a weight does, has met its own limit.
        spread = [e for e in node.operands if e is not None and e.layout.numel() > e.storage.size]
        sizes = [each.layout.numel() * each.dtype.itemsize for each in (*spread, *node.results)]
        sizes.append(meta.result.interim * meta.result.dtype.itemsize)
        limits.check("max_tensor_bytes", max(sizes), f"{node.label}: a tensor")


class SegmentCache:
    """One model's latest segments. Any thread may find one, but only the worker adds one."""

    def __init__(self) -> None:
        # The least recently used comes first. Each has its size beside it.
        self._entries = OrderedDict[Hashable, tuple[Entry[PlannedSegment], int]]()
        self._bytes = 0

    def find(self, key: Hashable) -> PlannedSegment | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0].get()
        except KeyError:
            return None

    def add(self, key: Hashable, segment: PlannedSegment, reservation: Reservation) -> None:
        self._bytes -= self._entries.pop(key, (None, 0))[1]
        while self._entries and self._bytes + segment.bytes > _MOST_CACHED_BYTES:
            self._bytes -= self._entries.popitem(last=False)[1][1]
        if entry := reservation.cache(segment, segment.bytes, HOST, evicts=True):
            self._entries[key] = entry, segment.bytes
            self._bytes += segment.bytes
