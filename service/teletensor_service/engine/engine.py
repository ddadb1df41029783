"""The way in: `check` makes a graph's node of each call, and `run` runs the graph for a request."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

from teletensor.spec.declare.kinds import Kind
from teletensor.spec.declare.op import from_wire
from teletensor.spec.graph import Graph, Node
from teletensor.spec.layout import HostView, View
from teletensor.spec.ops import Call, Op
from teletensor.spec.ops.copy import copy
from teletensor.spec.placement import place, read_only_weight
from teletensor.spec.precision import HIGHEST, parse_precision

from ..backends.protocol import NEVER, Backend, Compilation
from ..planner.cache import CachedPlan, PlanCache
from .devices import Devices
from .early_uploads import upload_early
from .execution import run_node
from .footprint import reserve_memory
from .job import Job, Outputs
from .limits import Limits
from .memory.storage import Operand, Resident, Storage, Weight
from .scheduling.context import RequestContext
from .scheduling.flow import SMALL_WORK, Flow, Work, needs_worker
from .waiting import memory_granted_or_stopped

Convert = Callable[[Kind, Any], Any]

# In the kernels' inner-loop steps.
_WORK_PER_PLANNED_STEP = 2**20


class Engine:
    def __init__(self, devices: Devices, limits: Limits, default_precision: str = HIGHEST) -> None:
        self.devices, self.limits, self._plans = devices, limits, PlanCache()
        self.default_precision = default_precision

    def precision(self, given: object, fallback: str | None = None) -> str:
        """A request's own, else `fallback`, else the server's."""
        return (fallback or self.default_precision) if given is None else parse_precision(given)

    def check(
        self,
        op: Op,
        arguments: Mapping[str, Any],
        device: object = None,
        convert: Convert = from_wire,
    ) -> Node:
        """A call that is within the limits. Its new results have storages, which are still empty.

        `convert` is `Op.bind`'s, and finds the tensors that references name.
        """
        devices, limits = self.devices, self.limits
        named = None if device is None else devices.find(device).device
        _, parsed, meta = call = op.bind(arguments, convert)
        if (
            meta.largest_bytes > limits.max_tensor_bytes
            or meta.work > limits.max_work
            or meta.largest_rank > limits.max_rank
        ):
            self._check_limits(call)
        operands: list[Operand | None] = []
        homes = {}
        for name in op.operand_names(parsed):
            operand = parsed.get(name)
            if type(operand) is not View:
                operand = None
            elif type(operand.storage) is Storage:
                homes[name] = operand.storage.backend.device
            operands.append(operand)
        computes_on, results_on = place(op.name, homes, named, devices.default.device)
        backend = devices.backends[results_on]
        if op.in_place:
            results = [_target(op, parsed[op.data_names[0]], backend)]
        else:
            results = []
            for dtype, layout, size in meta.outputs:
                results.append(View(dtype, layout, Storage(backend, size)))
        return Node(op, meta, operands, results, computes_on)

    def check_fetch(self, tensor: object, convert: Convert) -> tuple[list[Node], Operand]:
        """The row-major view to read back for a tensor, after the node that copies it, if any."""
        node = self.check(copy, {"input": tensor}, None, convert)
        (view,) = node.operands
        assert view is not None
        return ([], view) if view.layout.is_row_major() else ([node], node.results[0])

    def run(self, job: Job, context: RequestContext, reply_work: int = 0) -> Flow[Outputs]:
        """Plan, reserve, compile, and compute. Nothing changes before the last of these.

        `reply_work` is what the caller will spend on the outputs, on the same thread.
        """
        context.job = job
        try:
            if job.unplanned_steps:
                yield Work(job.unplanned_steps * _WORK_PER_PLANNED_STEP)
            job.plan(self._plan, context.reservation)
            reserve_memory(job, context.reservation)
            if context.reservation.wanted:
                yield from memory_granted_or_stopped(job, context)
            for compilation in job.uncompiled():
                yield functools.partial(context.compile, compilation)
            if not job.is_on_host:
                yield from upload_early(job, context)
            if needs_worker(context, work := job.work + reply_work, job.is_on_host):
                yield Work(work, job.device)
            yield from job.compute(context.deadline, context)
        finally:
            context.job = None
        if not job.is_on_host and (size := sum(e.layout.numel() for e in job.outputs)) > SMALL_WORK:
            # A GPU can copy while it computes, so the next job need not wait for this.
            yield Work(size, f"{job.device} copies")
        return job.read_outputs()

    def call(self, op: Op, arguments: Mapping[str, Any], device: object = None) -> list[HostView]:
        """Run one op on this thread, with no quota. An in-place op gives its whole storage back."""
        node = self.check(op, arguments, device)
        job = Job(Graph((), [node], ()), precision=self.default_precision)
        job.plan(self._plan)
        for _ in job.compute(NEVER):
            pass
        return [
            View(each.dtype, each.layout, each.storage.download(0, each.storage.size))
            for each in node.results
        ]

    def launch(self, node: Node) -> None:
        """Queue a node on its device, and do not wait for it. It serves to time a GPU."""
        for _ in run_node(node, self._plan(node, self.default_precision), NEVER):
            pass

    def float32_compilations(self) -> list[Compilation]:
        """What the default device and the CPU compile at the start. A further GPU waits."""
        warm = self.devices.default.device, "cpu"
        backends = (each for each in self.devices.backends.values() if each.device in warm)
        return [each for backend in backends for each in backend.float32_compilations()]

    def _plan(self, node: Node, precision: str) -> CachedPlan:
        assert node.device is not None
        return self._plans.plan(node, self.devices.backends[node.device], precision)

    def _check_limits(self, call: Call) -> None:
        # A kernel may have to lay a broadcast operand out in full. Weights have their own limit.
        sized = {
            name: each
            for name, each in call.arguments.items()
            if type(each) is View
            and not (type(each.storage) is Weight and each.layout.numel() <= each.storage.size)
        }
        for name, each in (sized | {"the result": call.meta.result}).items():
            what = f"{call.op.name}: {name}, of shape {list(each.shape)},"
            self.limits.check("max_tensor_bytes", math.prod(each.shape) * each.dtype.itemsize, what)
        name, meta = call.op.name, call.meta
        interim_bytes = meta.result.interim * meta.result.dtype.itemsize
        interim = "an intermediate result" if call.op.is_composite else "the padded tensor"
        self.limits.check("max_tensor_bytes", interim_bytes, f"{name}: {interim}")
        self.limits.check("max_rank", meta.largest_rank, f"{name}: a tensor")
        self.limits.check("max_work", meta.work, f"{name}: this call")


def _target(op: Op, first: View[Any], backend: Backend) -> Resident:
    if type(first.storage) is Storage:
        return first
    if type(first.storage) is Weight:
        raise read_only_weight(op.name)
    return View(first.dtype, first.layout, Storage(backend, first.storage.size))
