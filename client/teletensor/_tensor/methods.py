"""Making a function for each declared op."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .._gradients.recording import edges_of, needs_recording, record, write
from .._gradients.tape import is_enabled, no_grad
from .._lazy.state import RemoteView
from ..spec.dtypes import DType
from ..spec.ops import Op
from ..spec.ops import copy as copy_ops
from .calls import Handle, bind, by_name, enqueue
from .storing import values_as

Function = TypeVar("Function", bound=Callable[..., Any])


def described(function: Function, op: Op, *before: inspect.Parameter) -> Function:
    """Give `help` and `inspect` the op's name, arguments and reference."""
    declared = inspect.signature(op.rule).parameters.values()
    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = [*before, *(each.replace(annotation=each.empty) for each in declared), device]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = op.doc
    return function


def method_for(op: Op, wrap: Callable[[RemoteView], Any]) -> Callable[..., Handle]:
    first = op.data_names[0]

    def method(*args: Any, device: object = None, **kwargs: Any) -> Any:
        given = by_name(op, args, kwargs)
        if op.in_place:
            return _write(op, given, device)
        call = bind(op, given)
        if op is copy_ops.to_dtype and _is_already(given[first], call.plan.result.dtype, device):
            return given[first]
        view = enqueue(call, device)
        out = wrap(view)
        if (
            view.storage.client_state.has_gradients
            and is_enabled.get()
            and (edges := edges_of(op, given))
        ):
            record(call, edges, out)
        return out

    return described(method, op)


def _write(op: Op, given: dict[str, Any], device: object = None) -> Any:
    target, original = given.get("input"), given.copy()
    if op is copy_ops.copy_:
        _cast_src(given)
    call = bind(op, given)
    has_gradients = isinstance(target, Handle) and target._view.storage.client_state.has_gradients
    if has_gradients and is_enabled.get() and needs_recording(op, original):
        return write(op, original, _copy_unrecorded)
    enqueue(call, device)
    return target


@no_grad()
def _copy_unrecorded(target: Handle, src: object) -> Any:
    return _write(copy_ops.copy_, {"input": target, "src": src})


def _is_already(tensor: object, dtype: DType, device: object) -> bool:
    return isinstance(tensor, Handle) and tensor._view.dtype == dtype and device is None


def _cast_src(given: dict[str, Any]) -> None:
    target, src = given.get("input"), given.get("src")
    if not isinstance(target, Handle) or src is None:
        return
    dtype = target._view.dtype
    if not isinstance(src, Handle):
        given["src"] = values_as(src, dtype)
    elif src._view.dtype != dtype:
        given["src"] = enqueue(bind(copy_ops.to_dtype, {"input": src, "dtype": dtype}), None)
