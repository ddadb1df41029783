"""A trace's steps as a graph in its wire form, and the step that calls that graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._lazy.server_info import ServerInfo
from .._lazy.state import ClientState, RemoteStorage, RemoteView, reference_to
from .._lazy.steps import GraphStep, RemoteGraph, StorageRecord
from .._tensor.calls import users_line
from .._tensor.tensor import Tensor
from ..spec.codec import Message
from ..spec.dtypes import NAMES, DType
from ..spec.errors import TooLargeError
from ..spec.layout import Layout, View
from .steps import Argument, RecordedStep, StepRecorder, stored_operands


class WireGraph:
    """A trace's graph. It keeps alive the storages that it captures, and none that it makes."""

    def __init__(self, steps: StepRecorder, outputs: dict[RemoteStorage, DType]) -> None:
        assert steps.state is not None
        self.device, self._captured = steps.device, [*steps.captured]
        self.captured_records = [_record(each) for each in steps.captured]
        used = {e.storage for step in steps.recorded for e in stored_operands(step.call).values()}
        arguments = [each for storage, each in steps.arguments.items() if storage in used]
        # The position of each argument that a step uses, its id, and whether all its storage goes.
        self._arguments = [
            (e.position, _id(e.placeholder), e.needs_whole_storage) for e in arguments
        ]
        self._ids = [_id(each.placeholder) for each in steps.arguments.values()]
        self._declared = [*map(_declared, steps.arguments.values())]
        self._inputs = {self._ids[each.position]: _declared(each) for each in arguments}
        for storage, dtype in steps.captured.items():
            self._inputs[_record(storage).id] = {"dtype": NAMES[dtype], "shape": storage.layout[0]}
        self._numbers_id = steps.numbers and _record(steps.numbers).id
        if steps.numbers and self._numbers_id:
            self._inputs[self._numbers_id] = {"dtype": "f64", "shape": (steps.numbers.size,)}
        self._steps = [_wire_step(each, steps.arguments) for each in steps.recorded]
        self._outputs = [each.reference for each in outputs]
        limits = steps.state.server_info()
        work = sum(each.call.meta.cost for each in steps.recorded)
        _check_limits(limits, steps.recorded, work)
        operands = len(self._inputs) + len(outputs)
        self.load = (
            1 / limits.batch_steps + work / limits.batch_work + operands / limits.batch_operands
        )
        self._remote: dict[tuple[int, ...], RemoteGraph] = {}

    def free_on_server(self) -> None:
        """A later call sends it again."""
        self._remote = {}

    def remote(self, state: ClientState, zeroed: tuple[int, ...]) -> RemoteGraph:
        """The graph that makes zeros for the `zeroed` arguments, and returns them last."""
        if (found := self._remote.get(zeroed)) is None:
            ids = [self._ids[position] for position in zeroed]
            body = {
                "device": self.device,
                "inputs": {id: each for id, each in self._inputs.items() if id not in ids},
                "steps": [_zeros(self._ids[n], self._declared[n]) for n in zeroed] + self._steps,
                "outputs": self._outputs + [{"id": id} for id in ids],
            }
            found = self._remote[zeroed] = RemoteGraph(body, state.session.queue.add_storage)
        return found

    def step(
        self,
        state: ClientState,
        tensors: Sequence[Tensor | None],
        numbers: list[float],
        zeroed: tuple[int, ...],
    ) -> GraphStep:
        """The call, which stores nothing yet. The tensors at the `zeroed` positions are None."""
        args: Message = {}
        reads = self.captured_records.copy()
        for position, id, needs_whole_storage in self._arguments:
            if (tensor := tensors[position]) is not None:
                view = tensor._view
                storage = view.storage
                if needs_whole_storage:
                    view = View(view.dtype, Layout.row_major((storage.size,)), storage)
                args[id] = reference_to(view)
                if storage.record is not None:
                    reads.append(storage.record)
        if self._numbers_id:
            values = np.array(numbers, np.float64)
            args[self._numbers_id] = {"dtype": "f64", "shape": values.shape, "data": values}
        graph = self.remote(state, zeroed)
        fields = {"graph": graph.id, "args": args}
        step = GraphStep(fields, reads, [], self.load, users_line(), state.caller())
        step.graph = graph
        return step


def _check_limits(limits: ServerInfo, steps: list[RecordedStep], work: int) -> None:
    """The server's refusal would come later, and spoil all that the function writes to."""
    count = sum(len(each.call.meta.result.parts) or 1 for each in steps)
    for amount, unit, most, flag in (
        (count, "ops", limits.max_steps, "--max-steps"),
        (work, "units of work", limits.max_batch_work, "--max-batch-work"),
    ):
        if amount > most:
            raise TooLargeError(
                f"the compiled function has {amount} {unit}, but the server's {flag} is {most}; "
                "compile it in parts"
            )


def _record(storage: RemoteStorage) -> StorageRecord:
    assert storage.record is not None
    return storage.record


def _id(placeholder: Tensor) -> str:
    return _record(placeholder._view.storage).id


def _declared(argument: Argument) -> Message:
    view = argument.placeholder._view
    shape, strides, _ = view.storage.layout if argument.needs_whole_storage else view.layout
    return {"dtype": NAMES[view.dtype], "shape": shape, "strides": strides}


def _zeros(id: str, declared: Message) -> Message:
    shape = declared["shape"]
    zero = {"dtype": declared["dtype"], "shape": shape, "strides": (0,) * len(shape), "data": [0]}
    return {"op": "copy", "args": {"input": zero}, "store": id}


def _wire_step(step: RecordedStep, arguments: dict[RemoteStorage, Argument]) -> Message:
    op, args = step.call.op, step.args.copy()
    for name, each in stored_operands(step.call).items():
        if each.storage in arguments:
            args[name] = _rebased(each, arguments[each.storage])
    file, line = step.site
    fields: dict[str, Any] = {"op": op.name, "args": op.regrouped(args), "label": f"{file}:{line}"}
    if not op.in_place:
        ids = [_record(each.storage).id for each in step.results]
        fields["store"] = ids if len(ids) > 1 else ids[0]
    return fields


def _rebased(view: RemoteView, argument: Argument) -> Message:
    """In a graph, an input's storage starts at its lowest element, wherever a call has that."""
    shape, strides, offset = view.layout
    if not argument.needs_whole_storage:
        offset = 0 if 0 in shape else offset - argument.placeholder._view.layout.span()[0]
    return {**view.storage.reference, "shape": shape, "strides": strides, "offset": offset}
