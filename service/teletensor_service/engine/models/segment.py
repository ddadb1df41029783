"""A segment of a model with its plan, which becomes a node of each call that meets it."""

from collections.abc import Container, Sequence
from typing import Any

from teletensor.spec.declare.meta import CallMeta, Output, Result
from teletensor.spec.declare.op import Op
from teletensor.spec.dtypes import DType, uint8
from teletensor.spec.graph import Node
from teletensor.spec.layout import Layout, View
from teletensor.spec.value import Value

from ...backends.launches import Plan
from ...backends.protocol import Backend
from ...onnx.instructions import host_bytes, is_on_device
from ...onnx.recording import Argument
from ...onnx.tracing import Segment
from ...planner.cache import CachedPlan, with_plan
from ...planner.passes.inputs import InputAssumptions
from ...planner.plan import plan_graph
from ...planner.support import UnsupportedError
from ..limits import Limits
from ..memory.storage import Storage
from ..scheduling.flow import scheduled_work

# Measured with tracemalloc, and rounded up.
_BYTES_PER_LAUNCH, _BYTES_PER_TENSOR = 2048, 512


class _SegmentOp(Op):
    """The op of a node that runs a segment. It has no rule: the segment's own ops were checked."""

    def __init__(self) -> None:
        self.name, self.in_place = "model", False


SEGMENT = _SegmentOp()


def segment_meta(plan: CachedPlan, outputs: Sequence[Output], work: int) -> CallMeta:
    return with_plan(CallMeta(Result(uint8, ()), tuple(outputs), work, 0, 0, 0, {}), plan)


def plan_of(segment: Node) -> Plan:
    """The one plan that `segment_meta` gave the node."""
    cached: CachedPlan = next(iter(segment.meta.plans.values()))
    return cached.plan


def plan_bytes(plan: Plan, tensors: int) -> int:
    """The memory of a plan, and of the descriptions of so many tensors."""
    return _BYTES_PER_LAUNCH * len(plan.launches) + _BYTES_PER_TENSOR * (1 + tensors)


class PlannedSegment:
    """It keeps the plan, and lets the graph go."""

    def __init__(
        self,
        segment: Segment,
        weights: Container[str],
        backend: Backend,
        precision: str,
        limits: Limits,
    ) -> None:
        graph, values, self.end, self.awaited = segment
        for node in graph.nodes:
            _check_limits(node, limits)
        self.ops, self.cost = len(graph.nodes), sum(node.meta.cost for node in graph.nodes)
        limits.check("max_batch_work", self.cost, "the call")
        self._operands = [each.storage.name for each in graph.inputs if each is not None]
        self._known = {name: each for name, each in values.items() if not is_on_device(each)}
        # A storage goes by the name of an earlier value that views it, or by its result's number.
        numbers = {each.storage: number for number, each in enumerate(graph.outputs)}
        self._views: list[tuple[str, DType, Layout, Any]] = []
        for name, value in values.items():
            if isinstance(value, Value) and name not in self._known:
                storage = value._view.storage
                source = storage.name if type(storage) is Argument else numbers[storage]
                self._views.append((name, value.dtype, value._view.layout, source))

        # Joining sibling products copies their weights, and saves only launches, which a CPU's
        # threads start in microseconds.
        fixed = () if backend.is_host else weights
        captured = frozenset(n for n, name in enumerate(self._operands) if name in fixed)
        target, assumptions = backend.target.at(precision), InputAssumptions(captured=captured)
        # A segment that lacks kernels must not run, but tracing goes on, to list all that do.
        self.lacks: Sequence[str] = ()
        try:
            plan = plan_graph(graph, target, assumptions)
        except UnsupportedError as error:
            plan, self.lacks = Plan((), 0), error.lacks
        self.plan = CachedPlan(backend, plan)
        outputs = [Output(each.dtype, each.layout, each.storage.size) for each in graph.outputs]
        self._meta = segment_meta(self.plan, outputs, sum(map(scheduled_work, graph.nodes)))
        self.bytes = plan_bytes(plan, len(graph.inputs) + len(values))
        self.bytes += sum(map(host_bytes, self._known.values()))

    def apply(self, values: dict[str, Any], nodes: list[Node]) -> None:
        """Bind its names in `values`, and add the node that fills their storages, if any."""
        backend, outputs = self.plan.backend, self._meta.outputs
        results = [View(dtype, layout, Storage(backend, size)) for dtype, layout, size in outputs]
        if results:
            operands = [*map(values.__getitem__, self._operands)]
            nodes.append(Node(SEGMENT, self._meta, operands, results, backend.device))
        views = {}
        for name, dtype, layout, source in self._views:
            viewed = results[source] if type(source) is int else values[source]
            views[name] = View(dtype, layout, viewed.storage)
        values.update(views)
        values.update(self._known)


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
