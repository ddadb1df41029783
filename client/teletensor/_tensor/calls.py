"""From a call in the user's program to a queued step."""

import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from .._arrays import from_replies, to_dtype, to_operand
from .._lazy.session import Read
from .._lazy.state import ClientState, RemoteStorage, RemoteView, reference_to
from .._lazy.steps import Step, StorageRecord
from .._lazy.tasks import Task
from .._tracing import active
from ..spec.codec import Message
from ..spec.declare.kinds import DTYPE, Kind
from ..spec.dtypes import NAMES, Array
from ..spec.errors import ArgumentError, DeviceError
from ..spec.layout import HostView, View
from ..spec.numbers import natural_dtype
from ..spec.ops import Call, CallMeta, Op
from ..spec.ops.copy import copy
from ..spec.placement import device_mismatch, read_only_weight
from ..spec.tensors import tensor_fields
from ..spec.value import Value

# A larger array is uploaded at the call. A smaller one is copied, and sent with the batch.
_UPLOADED_ABOVE_BYTES = 2**20

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def bind(op: Op, given: dict[str, Any]) -> Call:
    """Check the arguments by the server's own rules. A mistake costs no upload."""
    return op.bind(given, from_python, natural_dtype)


def from_python(kind: Kind, value: Any) -> Any:
    if isinstance(value, Value):
        if not kind.takes_tensor:
            raise ArgumentError("expected a plain value, not a Tensor; read it with item()")
        return value._view
    if type(value) is View or (type(value) is int and kind.parse is not None):
        return value
    if kind is DTYPE:
        return NAMES[to_dtype(value)]
    is_number = isinstance(value, int | float | str | np.generic)
    if kind.takes_tensor and not (is_number and kind.parse is not None):
        return to_operand(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def scalar_to_wire(value: Any) -> Any:
    if type(value) is int:
        # msgpack's integers end at 64 bits, but any number may travel as a string.
        return value if -(2**63) <= value < 2**64 else str(value)
    return NAMES[value] if isinstance(value, np.dtype) else value


def enqueue(
    call: Call, device: object, state: ClientState | None = None, *, borrow: bool = False
) -> list[RemoteView]:
    """Queue the call, and return the views that it will make or write to.

    `state` is needed only if no operand is resident. With `borrow`, arrays are not copied, so the
    result is right only if it is read before they change.
    """
    op, arguments, meta = call
    args: Message = {}
    reads: list[StorageRecord] = []
    inline: list[str] = []
    home = None
    for name, value in arguments.items():
        if type(value) is not View:
            args[name] = value if type(value) is float else scalar_to_wire(value)
            continue
        storage = value.storage
        if type(storage) is not RemoteStorage:
            # This holds its place, since the order of `args` is that of a list's tensors.
            args[name] = None
            inline.append(name)
            continue
        if state is not None and storage.client_state is not state:
            raise other_client(f"{op.name}: {name}")
        state, args[name] = storage.client_state, reference_to(value)
        if storage.record is not None:
            if home is not None and storage.device != home:
                raise device_mismatch(op.name, name, storage.device, home)
            home = storage.device
            reads.append(storage.record)
    if state is None:
        raise ArgumentError(
            f"{op.name}: no operand is a Tensor; make one with client.tensor, or call client.ops"
        )
    session, fields = state.session, {"op": op.name, "args": args}
    if session.is_closed:
        session.check_open()
    if home is None or device is not None:
        fields["device"] = named = state.find_device(device)
        if home not in (None, named) and op is not copy:
            raise device_mismatch(op.name, "device", named, home or named)
        home = named
    target = _target(op, arguments) if op.in_place else None
    server_info, tracer = session.server_info or state.server_info(), active.get()
    load = 1 / server_info.batch_steps + meta.cost / server_info.batch_work
    # An upload's storage must live until the step that reads it is queued, or it would be freed.
    uploads = []
    for name in inline:
        view = arguments[name]
        if is_uploaded(state, view) and not borrow:
            uploads.append(uploaded := upload(state, view, home))
            args[name] = uploaded.storage.reference
            assert uploaded.storage.record is not None
            reads.append(uploaded.storage.record)
        else:
            elements = view.storage if borrow else view.storage.copy()
            args[name] = tensor_fields(View(view.dtype, view.layout, elements))
            load += elements.nbytes / server_info.batch_bytes
    if tracer is not None:
        results = _new_views(state, home, meta) if target is None else [target]
        tracer.steps.add_step(call, args, results, home)
        return results
    if op.list_name:
        fields["args"] = op.regrouped(args)
    make_room(state, load)
    written: list[Any]
    if target is not None:
        results, written = [target], [target.storage.record]
        target.storage.version += 1
    elif meta.result.others:
        results = _new_views(state, home, meta)
        written = [each.storage.record for each in results]
        fields["store"] = [each.id for each in written]
    else:
        ((dtype, layout, size),) = meta.outputs
        storage = RemoteStorage(state, home, layout, size)
        results, written = [View(dtype, layout, storage)], [storage.record]
        fields["store"] = storage.reference["id"]
    session.queue.add_step(Step(fields, reads, written, load, users_line(), state.caller()))
    return results


def make_room(state: ClientState, load: float) -> None:
    """Send the queue if one more step of this load would overfill a batch."""
    queue = state.session.queue
    if queue.load + load > 1 and queue.steps:
        state.driver.run_soon(state.session.flush)


def _new_views(state: ClientState, device: str, meta: CallMeta) -> list[RemoteView]:
    return [
        View(dtype, at, RemoteStorage(state, device, at, size)) for dtype, at, size in meta.outputs
    ]


def is_uploaded(state: ClientState, view: HostView) -> bool:
    """If it is not, it travels with its step. In a trace that makes it a constant of the graph."""
    return view.storage.nbytes > _UPLOADED_ABOVE_BYTES and state.can_block and not active.get()


def upload(state: ClientState, view: HostView, device: str) -> RemoteView:
    storage = RemoteStorage(state, device, view.layout, view.storage.size)
    assert storage.record is not None
    state.block_on(state.session.upload(storage.record, {"device": device, **tensor_fields(view)}))
    return View(view.dtype, view.layout, storage)


def read(state: ClientState, views: Sequence[RemoteView]) -> Task[list[Array]]:
    """The logical elements of each view, in one request."""
    if active.get() is not None:
        raise ArgumentError(
            "a compiled function cannot read a tensor's value, as {}:{} does; return the tensor, "
            "or choose with where()".format(*users_line())
        )
    if any(view.storage.client_state is not state for view in views):
        raise other_client("fetch: a tensor")
    reads = [Read(reference_to(view), view.storage.record) for view in views]
    return from_replies((yield from state.session.read(reads))) if reads else []


def _target(op: Op, arguments: dict[str, Any]) -> RemoteView:
    target: RemoteView = arguments[op.data_names[0]]
    if type(target.storage) is not RemoteStorage:
        raise ArgumentError(f"{op.name}: can write only to a Tensor; client.ops writes to arrays")
    if target.storage.record is None:
        raise read_only_weight(op.name)
    return target


def other_client(what: str) -> DeviceError:
    return DeviceError(
        f"{what} belongs to another client; bring it over with to_device(client)", "device_mismatch"
    )


def users_line() -> tuple[str, int]:
    frame: FrameType = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
