"""A model's call as a step of the session, whose results stay on the server.

Only the server knows the results' shapes. So the step ends its batch, the batch goes at once, and
the results become Tensors when its reply has described them.
"""

from collections.abc import Iterable
from typing import Any

from .._lazy.state import ClientState, RemoteStorage, reference_to
from .._lazy.steps import ModelStep, StorageRecord
from .._lazy.tasks import Task
from .._tensor.calls import other_client, users_line
from .._tensor.tensor import Tensor
from .._tracing import active
from ..spec.codec import Message
from ..spec.dtypes import parse_dtype
from ..spec.errors import ArgumentError, TransportError, shown
from ..spec.layout import Layout, View
from ..spec.tensors import tensor_fields

_NO_LAYOUT_YET = Layout.row_major((0,))


def queue_call(
    state: ClientState, fields: Message, inputs: dict[str, View[Any]], outputs: Iterable[str]
) -> Task[dict[str, Tensor]]:
    """Queue the step now. The task that is returned sends it, and gives the results."""
    if active.get() is not None:
        raise ArgumentError(
            "a compiled function cannot call a model on Tensors, as {}:{} does; call the model "
            "outside it, and pass the results in".format(*users_line())
        )
    state.session.check_open()
    server_info = state.session.server_info or state.server_info()
    wire: Message = {}
    reads: list[StorageRecord] = []
    load = 1 / server_info.batch_steps
    for name, view in inputs.items():
        storage = view.storage
        if type(storage) is not RemoteStorage:
            # A blocking caller cannot change its array before the step is sent.
            elements = storage if state.can_block else storage.copy()
            wire[name] = tensor_fields(View(view.dtype, view.layout, elements))
            load += elements.nbytes / server_info.batch_bytes
        elif storage.client_state is not state:
            raise other_client(f"{fields['model']}: the input {shown(name)}")
        else:
            wire[name] = reference_to(view)
            reads += [] if storage.record is None else [storage.record]
    results = {name: RemoteStorage(state, "", _NO_LAYOUT_YET, 0) for name in outputs}
    writes = [each.record for each in results.values() if each.record is not None]
    store = {name: each.reference["id"] for name, each in results.items()}
    fields = {**fields, "inputs": wire, "store": store}
    step = ModelStep(fields, reads, writes, load, users_line(), state.caller())
    state.session.queue.add_step(step)
    return _results(state, step, results)


def _results(
    state: ClientState, step: ModelStep, results: dict[str, RemoteStorage]
) -> Task[dict[str, Tensor]]:
    """If this task is dropped, as by Ctrl-C, `results` die with it, and are freed as any are."""
    yield from state.session.flush()
    if len(step.described) != len(results) or None in step.described:
        for record in step.writes:
            if record.failure is not None:
                raise state.session.queue.mark_raised(record.failure)
        raise TransportError("the reply does not describe the model's results")
    tensors = {}
    for (name, storage), fields in zip(results.items(), step.described, strict=True):
        layout = Layout.row_major(tuple(fields["shape"]))
        storage.device, storage.layout, storage.size = fields["device"], layout, layout.numel()
        tensors[name] = Tensor(View(parse_dtype(fields["dtype"]), layout, storage))
    return tensors
