"""A whole call of a model as one node with one plan, for input shapes that keep coming back.

A model is planned a layer at a time, so that a new shape is cheap. But then each call goes through
its layers in Python, and a GPU replays a graph for each.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from teletensor.spec.declare.meta import Output
from teletensor.spec.graph import Node
from teletensor.spec.layout import View

from ...backends.launches import ARENA, Buffer
from ...backends.protocol import Backend
from ...onnx.instructions import host_bytes
from ...planner.concatenate import concatenate_plans
from ..binding import BoundPlan
from ..memory.storage import Storage, Weight, stored_bytes
from .segment import SEGMENT, plan_bytes, plan_of, segment_meta


def can_run_whole(arguments: Mapping[str, Any], results: Mapping[str, Any]) -> bool:
    """A node must have a result. And if arguments share a storage, no node tells which it reads."""
    given = [id(each.storage) for each in arguments.values() if type(each) is View]
    storages = (each.storage for each in results.values() if type(each) is View)
    has_result = any(type(each) is Storage and id(each) not in given for each in storages)
    return has_result and len(set(given)) == len(given)


class WholeCall:
    def __init__(
        self,
        nodes: Sequence[Node],
        arguments: Mapping[str, Any],
        results: Mapping[str, Any],
        backend: Backend,
    ) -> None:
        """From a call that has not run yet: its segments' nodes, and its values by name."""
        given = {name: each for name, each in arguments.items() if type(each) is View}
        views = {name: each for name, each in results.items() if type(each) is View}
        # An inline tensor's storage has no hash, so storages go by their ids.
        inputs = {id(each.storage): each for each in given.values()}
        made = {id(each.storage): each for node in nodes for each in node.results}
        kept = {key: made[key] for each in views.values() if (key := id(each.storage)) in made}
        read = (each.storage for node in nodes for each in node.operands if each)
        weights = {id(e): e for e in read if type(e) is Weight and id(e) not in inputs}

        buffers = {key: Buffer(ARENA, stored_bytes(each)) for key, each in made.items()}
        buffers |= {key: Buffer(slot) for slot, key in enumerate([*inputs, *kept, *weights])}
        parts = [
            (plan_of(node), [buffers[id(e.storage)] for e in (*node.operands, *node.results) if e])
            for node in nodes
        ]
        end, alignment = len(inputs) + len(kept), backend.target.alignment
        plan = concatenate_plans(parts, end + len(weights), range(len(inputs), end), alignment)
        self.plan = BoundPlan(backend, plan, len(inputs), [*weights.values()])
        outputs = [Output(each.dtype, each.layout, each.storage.size) for each in kept.values()]
        self._meta = segment_meta(self.plan, outputs, sum(node.meta.work for node in nodes))
        self._arguments = [*given]
        self._views = {
            name: (each.dtype, each.layout, buffers[key].slot)
            for name, each in views.items()
            if (key := id(each.storage)) in inputs or key in kept
        }
        # The others are the same at each call: tracing has worked them out, or they view a weight.
        self._known = {name: each for name, each in results.items() if name not in self._views}
        self.bytes = plan_bytes(plan, len(inputs) + len(results))
        self.bytes += sum(map(host_bytes, self._known.values()))

    def apply(self, arguments: Mapping[str, Any], nodes: list[Node]) -> dict[str, Any]:
        """The results by name. It adds the node that fills their storages."""
        backend, outputs = self.plan.backend, self._meta.outputs
        operands = [*map(arguments.__getitem__, self._arguments)]
        results = [View(dtype, layout, Storage(backend, size)) for dtype, layout, size in outputs]
        nodes.append(Node(SEGMENT, self._meta, operands, results, backend.device))
        slots = operands + results
        views = {
            name: View(dtype, layout, slots[slot].storage)
            for name, (dtype, layout, slot) in self._views.items()
        }
        return self._known | views
