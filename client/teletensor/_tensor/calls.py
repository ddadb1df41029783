"""From a call in the user's program to a queued step."""

import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np

from .._arrays import from_reply, natural_dtype, to_dtype, to_operand
from .._lazy.session import Read
from .._lazy.state import ClientState, RemoteStorage, RemoteView, reference_to
from .._lazy.steps import Step, StorageRecord
from .._lazy.tasks import Task
from ..spec.codec import Message
from ..spec.dtypes import NAMES, Array
from ..spec.errors import ArgumentError, DeviceError
from ..spec.layout import HostView, View
from ..spec.ops import Call, Op
from ..spec.ops.copy import copy
from ..spec.ops.kinds import DTYPE, Kind
from ..spec.placement import device_mismatch, read_only_weight
from ..spec.tensors import tensor_fields

# A larger array is uploaded at the call; a smaller one is copied, and rides on the batch.
UPLOADED_ABOVE_BYTES = 2**20

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Handle:
    """The base of `Tensor`, which builds on this module."""

    __slots__ = ("_leaf", "_root", "_view")

    def __init__(self, view: RemoteView) -> None:
        self._view = view
        # The tape's: what it shares with its views, if not its storage's, and its own leaf.
        self._root: Any = None
        self._leaf: Any = None


def by_name(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > len(op.parameters):
        raise ArgumentError(f"{op.name}: takes {len(op.parameters)} arguments; got {len(args)}")
    given = dict(zip(op.parameters, args))  # noqa: B905 - a keyword doubles the cost of the call
    for name in kwargs:
        if name in given:
            raise ArgumentError(f"{op.name}: {name!r} is given both by position and by name")
        given[name] = kwargs[name]
    return given


def bind(op: Op, given: dict[str, Any]) -> Call:
    """Check the arguments by the server's own rules. A mistake costs no upload."""
    return op.bind(given, _from_python, natural_dtype)


def _from_python(kind: Kind, value: Any) -> Any:
    if isinstance(value, Handle):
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
) -> RemoteView:
    """Queue the call, and return what it will make or write to.

    `state` is needed only if no operand is resident. With `borrow`, arrays are not copied, so the
    result is right only if it is read before they change.
    """
    op, arguments, plan = call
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
            # The tensors of a list go by their order here.
            args[name] = None
            inline.append(name)
            continue
        if state is not None and storage.client_state is not state:
            raise _other_client(f"{op.name}: {name}")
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
    out = _target(op, arguments) if op.in_place else None
    server_info = session.server_info or state.server_info()
    load = 1 / server_info.batch_steps + plan.cost / server_info.batch_work
    # They must outlive the queueing of the step.
    uploads = []
    for name in inline:
        view = arguments[name]
        if view.storage.nbytes > UPLOADED_ABOVE_BYTES and state.can_block and not borrow:
            uploads.append(uploaded := upload(state, view, home))
            args[name] = uploaded.storage.reference
            assert uploaded.storage.record is not None
            reads.append(uploaded.storage.record)
        else:
            elements = view.storage if borrow else view.storage.copy()
            args[name] = tensor_fields(View(view.dtype, view.layout, elements))
            load += elements.nbytes / server_info.batch_bytes
    fields["args"], queue = op.regrouped(args), session.queue
    if queue.load + load > 1 and queue.steps:
        state.driver.run_soon(session.flush)
    if out is None:
        out = View(
            plan.result.dtype, plan.layout, RemoteStorage(state, home, plan.layout, plan.size)
        )
        fields["store"] = out.storage.reference["id"]
    else:
        out.storage.version += 1
    assert out.storage.record is not None
    queue.add_step(Step(fields, reads, out.storage.record, load, _users_line(), state.caller()))
    return out


def upload(state: ClientState, view: HostView, device: str) -> RemoteView:
    storage = RemoteStorage(state, device, view.layout, view.storage.size)
    assert storage.record is not None
    state.block_on(state.session.upload(storage.record, {"device": device, **tensor_fields(view)}))
    return View(view.dtype, view.layout, storage)


def read(state: ClientState, views: Sequence[RemoteView]) -> Task[list[Array]]:
    """The logical elements of each, in one request."""
    if any(view.storage.client_state is not state for view in views):
        raise _other_client("fetch: a tensor")
    reads = [Read(reference_to(view), view.storage.record) for view in views]
    arrays = [from_reply(each) for each in (yield from state.session.read(reads))] if reads else []
    # They share the reply's memory, all of which a small one would keep alive.
    half = sum([each.nbytes for each in arrays]) // 2
    return [each if each.nbytes >= half else each.copy() for each in arrays]


def _target(op: Op, arguments: dict[str, Any]) -> RemoteView:
    target: RemoteView = arguments[op.data_names[0]]
    if type(target.storage) is not RemoteStorage:
        raise ArgumentError(f"{op.name}: can write only to a Tensor; client.ops writes to arrays")
    if target.storage.record is None:
        raise read_only_weight(op.name)
    return target


def _other_client(what: str) -> DeviceError:
    return DeviceError(
        f"{what} belongs to another client; bring it over with to_device(client)", "device_mismatch"
    )


def _users_line() -> tuple[str, int]:
    frame: FrameType = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
