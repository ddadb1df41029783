"""Making a Python function for each declared op, which queues it and records it for gradients."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .._autograd.mode import is_enabled, no_grad
from .._autograd.recording import edges_of, is_write_recorded, record, record_write
from .._autograd.tape import Tracked, may_have_gradients, root_of
from .._tracing import active
from ..spec.counting import SizeNeededError, count_of, reading_counts
from ..spec.dtypes import DType
from ..spec.layout import View
from ..spec.numbers import natural_dtype
from ..spec.ops import Call, Op
from ..spec.ops.copy import copy_, to_dtype
from ..spec.placement import device_mismatch
from ..spec.value import Value
from .calls import bind, enqueue, from_python
from .seeding import seeded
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


def function_for(op: Op, tensor_class: type[Tracked]) -> Callable[..., Any]:
    """The op as a function whose results are of this class."""
    # A composite with no gradient rules of its own gets its gradient from its parts.
    needs_its_parts = op.is_composite and not op.gradients
    is_cast = op is to_dtype

    def in_place(*args: Any, device: object = None, **kwargs: Any) -> Any:
        if op is copy_ and kwargs:
            kwargs.pop("non_blocking", None)
        return _write(op, op.by_name(args, kwargs), device)

    def function(*args: Any, device: object = None, **kwargs: Any) -> Any:
        given, is_unsized = op.by_name(args, kwargs), False
        try:
            call = op.bind(given, from_python, natural_dtype)
        except SizeNeededError as error:
            if not _can_wait(op, given):
                raise
            call, is_unsized = bind_unsized(op, given, error.argument), True
        if is_unsized:
            with reading_counts():
                return op.returned(call.meta, _run_parts(call, given, device))
        if op.is_random:
            call = seeded(call, given, device)
        if is_cast and device is None and _has_dtype(given["input"], call.meta.result.dtype):
            return given["input"]
        if needs_its_parts and is_enabled.get() and edges_of(op, given):
            return op.returned(call.meta, _run_parts(call, given, device))
        views = enqueue(call, device)
        results = [*map(tensor_class, views)]
        if may_have_gradients(views[0].storage) and is_enabled.get():
            record(call, edges_of(op, given), results)
        return results[0] if len(results) == 1 else op.returned(call.meta, results)

    return described(in_place if op.in_place else function, op)


def _run_parts(call: Call, given: dict[str, Any], device: object) -> list[Tracked]:
    """Run a composite's function on the caller's tensors, so that the tape sees each part."""
    op, tensors = call.op, call.op.operands_by_name(given)
    like = _first_tensor(tensors)
    if (
        device is not None
        and (named := like._view.storage.client_state.find_device(device)) != like.device
    ):
        raise device_mismatch(op.name, "device", named, like.device)
    arguments = _with_tensors(call, tensors, like)
    # As on the server, each result is row-major, and shares its storage with nothing.
    taken = {each._view.storage for each in arguments.values() if isinstance(each, Tracked)}
    results = []
    for each in op.decomposed(op.regrouped(arguments)).values():
        storage = each._view.storage
        is_new = storage not in taken and storage.size == each.numel() and each.is_contiguous()
        results.append(each if is_new else each.clone())
        taken.add(storage)
    return results


def _with_tensors(call: Call, tensors: dict[str, Any], like: Tracked) -> dict[str, Any]:
    """The call's arguments, with the caller's tensors, and each array stored beside `like`."""
    arguments = call.arguments.copy()
    for name, each in call.arguments.items():
        if type(each) is View:
            is_stored = isinstance(tensors[name], Tracked)
            arguments[name] = tensors[name] if is_stored else like._new(each)
    return arguments


def _can_wait(op: Op, given: dict[str, Any]) -> bool:
    tensors = [each for each in op.operands_by_name(given).values() if isinstance(each, Tracked)]
    return bool(tensors) and tensors[0]._view.storage.client_state.can_block and not active.get()


def bind_unsized(op: Op, given: dict[str, Any], argument: str) -> Call:
    """A call that leaves out the size `argument`. Its `meta` has the results' names, not shapes."""
    call = bind(op, given | {argument: 1})
    del call.arguments[argument]
    return call


@no_grad()
def queue_count(call: Call, given: dict[str, Any]) -> Value:
    """The size that a call leaves out. One of its operands is a Tensor."""
    tensors = call.op.operands_by_name(given)
    return count_of(call.op, _with_tensors(call, tensors, _first_tensor(tensors)))


def _first_tensor(operands: dict[str, Any]) -> Tracked:
    """One that is no weight, if there is any, since a weight is at home on every device."""
    tensors = [each for each in operands.values() if isinstance(each, Tracked)]
    return min(tensors, key=lambda each: each._view.storage.record is None)


def _write(op: Op, given: dict[str, Any], device: object) -> Any:
    target = given.get("input")
    if not isinstance(target, Tracked):
        # This raises the error that says what is wrong with the call.
        return enqueue(bind(op, given), device)
    call = bind(op, _with_cast_src(given, target.dtype) if op is copy_ else given)
    storage = target._view.storage
    has_gradient = may_have_gradients(storage) and is_enabled.get() and is_write_recorded(op, given)
    if storage.narrowed is not None:
        storage.narrowed.check_writable(op.name, has_gradient)
    if has_gradient:
        record_write(op, given)
    else:
        enqueue(call, device)
    if storage.narrowed is not None:
        storage.narrowed.write_back(storage, root_of(target) if has_gradient else None)
    return target


def _has_dtype(tensor: object, dtype: DType) -> bool:
    return isinstance(tensor, Tracked) and tensor._view.dtype == dtype


def _with_cast_src(given: dict[str, Any], dtype: DType) -> dict[str, Any]:
    """The op `copy_` needs one dtype, whereas the method casts, as PyTorch's does."""
    src = given.get("src")
    if src is None or _has_dtype(src, dtype):
        return given
    if not isinstance(src, Tracked):
        return given | {"src": values_as(src, dtype)}
    return given | {"src": enqueue(bind(to_dtype, {"input": src, "dtype": dtype}), None)[0]}
