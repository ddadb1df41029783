"""The methods of `client.ops`. Each runs an op in one request, and returns arrays."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import from_reply, to_numpy
from ._http.connection import Request
from ._lazy.state import ClientState, HasClientState, RemoteStorage, reference_to
from ._lazy.tasks import Task
from ._tensor.calls import bind, enqueue, read, scalar_to_wire
from ._tensor.dispatch import bind_unsized, described, queue_count
from ._tensor.seeding import seeded
from ._tensor.tensor import Tensor
from .spec.codec import Message
from .spec.counting import SizeNeededError
from .spec.dtypes import Array
from .spec.errors import ArgumentError, LayoutError
from .spec.layout import Layout, View
from .spec.ops import Call, Op
from .spec.ops.copy import copy
from .spec.tensors import tensor_fields


def array_method_for(op: Op) -> Callable[..., Any]:
    def method(
        self: HasClientState[Any], /, *args: Any, device: object = None, **kwargs: Any
    ) -> Any:
        state = self._state
        return state.driver.run(_start(state, op, op.by_name(args, kwargs), device))

    return described(method, op, inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY))


def _start(state: ClientState, op: Op, given: dict[str, Any], device: object) -> Task[Any]:
    """Check and queue the call at once, so that an awaited one keeps its order and its line."""
    try:
        call = seeded(bind(op, given), given, device, state)
    except SizeNeededError as error:
        return _start_unsized(state, op, given, device, error.argument)
    target = _callers_array(op, given["input"]) if op.in_place else None
    if not _needs_session(state, call):
        return _deliver(call, _call_directly(state, call, device), target)
    if op.in_place and not isinstance(given["input"], Tensor):
        operands = op.operands_by_name(given).values()
        home = next(each for each in operands if isinstance(each, Tensor)).device
        (stand_in,) = enqueue(bind(copy, {"input": call.arguments["input"]}), device or home, state)
        call = bind(op, {**given, "input": stand_in})
    results = enqueue(call, device, state, borrow=state.can_block and not op.in_place)
    return _deliver(call, read(state, results), target)


def _start_unsized(
    state: ClientState, op: Op, given: dict[str, Any], device: object, argument: str
) -> Task[Any]:
    """A call that leaves out a size. The server counts it, unless the call needs the session."""
    call = bind_unsized(op, given, argument)
    if _needs_session(state, call):
        counted = read(state, [queue_count(call, given)._view])
        return _start_counted(state, op, given, device, argument, counted)
    return _deliver(call, _call_directly(state, call, device), None)


def _start_counted(
    state: ClientState,
    op: Op,
    given: dict[str, Any],
    device: object,
    argument: str,
    counted: Task[list[Array]],
) -> Task[Any]:
    (size,) = yield from counted
    return (yield from _start(state, op, given | {argument: int(size)}, device))


def _needs_session(state: ClientState, call: Call) -> bool:
    """A call on arrays and weights needs no session, unless queued steps must run first."""
    for value in call.arguments.values():
        if type(value) is View and type(storage := value.storage) is RemoteStorage:
            is_own_weight = storage.record is None and storage.client_state is state
            if not is_own_weight or call.op.in_place or state.session.has_queued():
                return True
    return False


def _to_wire(value: Any) -> object:
    if type(value) is not View:
        return scalar_to_wire(value)
    return reference_to(value) if type(value.storage) is RemoteStorage else tensor_fields(value)


def _call_directly(state: ClientState, call: Call, device: object) -> Task[list[Array]]:
    request: Message = {} if device is None else {"device": str(device)}
    request |= state.session.options
    for name, value in call.arguments.items():
        request[name] = _to_wire(value)
    reply = yield Request("POST", f"/ops/{call.op.name}", call.op.regrouped(request))
    if call.meta.result.others:
        return [from_reply(each) for each in reply.get("outputs") or [None]]
    return [from_reply(reply.get("output"))]


def _deliver(call: Call, task: Task[list[Array]], target: Array | None) -> Task[Any]:
    results = yield from task
    if target is None:
        return call.op.returned(call.meta, results)
    target[...] = results[0]
    return target


def _callers_array(op: Op, value: Any) -> Array | None:
    """The caller's memory that an in-place op writes to. A list, a number or a Tensor has none."""
    if isinstance(value, list | tuple | int | float | np.generic | Tensor):
        return None
    array = to_numpy(value)
    if not array.flags.writeable:
        raise ArgumentError(f"{op.name}: cannot write to a read-only array; pass a copy")
    # What is sent may be a packed copy, whose elements no longer overlap.
    if not any(step % array.itemsize for step in array.strides):
        strides = tuple(step // array.itemsize for step in array.strides)
        try:
            Layout(array.shape, strides).check_writable()
        except LayoutError as error:
            error.prefix(op.name)
            raise
    return array
