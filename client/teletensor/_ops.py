"""`client.ops`: each declared op as a function that returns an array, in one request."""

import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from ._arrays import from_reply, to_numpy
from ._http.connection import Request
from ._lazy.drivers import AsyncDriver, BlockingDriver
from ._lazy.state import (
    ClientState,
    Driver,
    HasClientState,
    RemoteStorage,
    RemoteView,
    reference_to,
)
from ._lazy.tasks import Task
from ._tensor.calls import Handle, bind, by_name, enqueue, read, scalar_to_wire
from ._tensor.methods import described
from ._tensor.signatures import OpMethods
from ._tensor.tensor import Tensor
from .spec.codec import Message
from .spec.dtypes import Array
from .spec.errors import ArgumentError, LayoutError, NotFoundError, unknown
from .spec.layout import Layout, View
from .spec.ops import OPS, Call, Op
from .spec.ops.copy import copy
from .spec.tensors import tensor_fields

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned", covariant=True)


class _Function(Protocol[Parameters, Returned]):
    @overload
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned: ...
    @overload
    def __call__(self, *args: Any, device: str | None, **kwargs: Any) -> Returned: ...


class _Method(Protocol[Parameters]):
    @overload
    def __get__(
        self, instance: HasClientState[BlockingDriver], owner: Any
    ) -> _Function[Parameters, Array]: ...
    @overload
    def __get__(
        self, instance: HasClientState[AsyncDriver], owner: Any
    ) -> _Function[Parameters, Coroutine[Any, Any, Array]]: ...


def _like(tensor_method: Callable[Parameters, Tensor]) -> _Method[Parameters]:
    op = OPS[tensor_method.__name__]

    def method(
        self: HasClientState[Any], /, *args: Any, device: object = None, **kwargs: Any
    ) -> Any:
        state = self._state
        return state.driver.run(_start(state, op, by_name(op, args, kwargs), device))

    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    return cast(_Method[Parameters], described(method, op, first))


def _start(state: ClientState, op: Op, given: dict[str, Any], device: object) -> Task[Array]:
    """Checks and queues at once, so that an awaited call keeps its place and its line."""
    call = bind(op, given)
    first = op.data_names[0]
    target = _callers_array(op, given[first]) if op.in_place else None
    if not _needs_session(state, call):
        return _deliver(_call_directly(call, device), target)
    if op.in_place and not isinstance(given[first], Handle):
        home = next(each for each in given.values() if isinstance(each, Tensor)).device
        stand_in = enqueue(bind(copy, {"input": call.arguments[first]}), device or home, state)
        call = bind(op, {**given, first: stand_in})
    out = enqueue(call, device, state, borrow=state.can_block and not op.in_place)
    return _deliver(_read_one(state, out), target)


def _needs_session(state: ClientState, call: Call) -> bool:
    """Reading weights needs none, unless there are queued steps to run first."""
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


def _call_directly(call: Call, device: object) -> Task[Array]:
    request: Message = {} if device is None else {"device": str(device)}
    for name, value in call.arguments.items():
        request[name] = _to_wire(value)
    reply = yield Request("POST", f"/ops/{call.op.name}", call.op.regrouped(request))
    return from_reply(reply.get("output"))


def _read_one(state: ClientState, view: RemoteView) -> Task[Array]:
    return (yield from read(state, [view]))[0]


def _deliver(task: Task[Array], target: Array | None) -> Task[Array]:
    result = yield from task
    if target is None:
        return result
    target[...] = result
    return target


def _callers_array(op: Op, value: Any) -> Array | None:
    """The caller's memory that an in-place op writes to. A list, a number or a Tensor has none."""
    if isinstance(value, list | tuple | int | float | np.generic | Handle):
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


class _UnknownOpError(NotFoundError, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


class Ops(HasClientState[Driver]):
    """The server's ops, from arrays or Tensors to a NumPy array."""

    abs = _like(OpMethods.abs)
    add = _like(OpMethods.add)
    amax = _like(OpMethods.amax)
    amin = _like(OpMethods.amin)
    argmax = _like(OpMethods.argmax)
    argmin = _like(OpMethods.argmin)
    cat = _like(OpMethods.cat)
    clamp = _like(OpMethods.clamp)
    clamp_ = _like(OpMethods.clamp_)
    conv1d = _like(OpMethods.conv1d)
    conv1d_weight = _like(OpMethods.conv1d_weight)
    conv_transpose1d = _like(OpMethods.conv_transpose1d)
    copy = _like(OpMethods.copy)
    copy_ = _like(OpMethods.copy_)
    cos = _like(OpMethods.cos)
    div = _like(OpMethods.div)
    embedding = _like(OpMethods.embedding)
    eq = _like(OpMethods.eq)
    exp = _like(OpMethods.exp)
    gather = _like(OpMethods.gather)
    ge = _like(OpMethods.ge)
    gelu = _like(OpMethods.gelu)
    gt = _like(OpMethods.gt)
    hardtanh = _like(OpMethods.hardtanh)
    hardtanh_ = _like(OpMethods.hardtanh_)
    index_add = _like(OpMethods.index_add)
    index_select = _like(OpMethods.index_select)
    layer_norm = _like(OpMethods.layer_norm)
    le = _like(OpMethods.le)
    linear = _like(OpMethods.linear)
    log = _like(OpMethods.log)
    log_softmax = _like(OpMethods.log_softmax)
    logical_and = _like(OpMethods.logical_and)
    logical_not = _like(OpMethods.logical_not)
    logical_or = _like(OpMethods.logical_or)
    logical_xor = _like(OpMethods.logical_xor)
    lt = _like(OpMethods.lt)
    matmul = _like(OpMethods.matmul)
    maximum = _like(OpMethods.maximum)
    mean = _like(OpMethods.mean)
    minimum = _like(OpMethods.minimum)
    mul = _like(OpMethods.mul)
    ne = _like(OpMethods.ne)
    neg = _like(OpMethods.neg)
    pad = _like(OpMethods.pad)
    pow = _like(OpMethods.pow)
    relu = _like(OpMethods.relu)
    remainder = _like(OpMethods.remainder)
    rsqrt = _like(OpMethods.rsqrt)
    scaled_dot_product_attention = _like(OpMethods.scaled_dot_product_attention)
    sigmoid = _like(OpMethods.sigmoid)
    silu = _like(OpMethods.silu)
    sin = _like(OpMethods.sin)
    softmax = _like(OpMethods.softmax)
    sqrt = _like(OpMethods.sqrt)
    stack = _like(OpMethods.stack)
    sub = _like(OpMethods.sub)
    sum = _like(OpMethods.sum)
    tanh = _like(OpMethods.tanh)
    to_dtype = _like(OpMethods.to_dtype)
    where = _like(OpMethods.where)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise _UnknownOpError(unknown("op", name, OPS), "unknown_op")
