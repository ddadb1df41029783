"""`tt.compile`, and the function that it returns."""

import copy
import functools
import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from .._autograd.mode import is_deferred, is_enabled
from .._tensor.tensor import Tensor
from .._tracing import active
from ..spec.errors import ArgumentError, shown
from . import tracer
from .cache import Key, TraceCache
from .explanation import Explanation, explain
from .trace import Trace
from .trees import aliasing, signature

Parameters = ParamSpec("Parameters")
Remaining = ParamSpec("Remaining")
Returned = TypeVar("Returned")

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def compile(function: Callable[Parameters, Returned]) -> "Compiled[Parameters, Returned]":
    """Trace a function once, and have each call queue it as one step, which the server has planned.

    It is traced again for other dtypes, shapes, strides or devices, and for other values of the
    arguments that are not tensors.
    """
    if not callable(function) or is_deferred(function):
        raise ArgumentError(
            f"compile: takes a function that is no coroutine or generator; got {shown(function)}"
        )
    return Compiled(function)


class Compiled(Generic[Parameters, Returned]):
    """A function that `tt.compile` has made. As a method, it keeps each instance's traces apart."""

    def __init__(self, function: Callable[Parameters, Returned]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., Returned] = function
        self._name: str = getattr(function, "__qualname__", type(function).__name__)
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        # A call with this many positional arguments needs no binding.
        is_plain = all(each.kind in _POSITIONAL for each in parameters.values())
        self._count = len(parameters) if is_plain else None
        self._traces = TraceCache(self._name, [*parameters])
        # For the id of each instance, the method with its traces, but without the instance.
        self._methods: dict[int, Compiled[Any, Returned]] = {}

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        if active.get() is not None:
            return self._function(*args, **kwargs)
        trace, tensors = self._trace_for(args, kwargs)
        result: Returned = trace.call(tensors)
        return result

    def explain(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        """The launches of such a call, with their bytes and times. It changes no tensor.

        With an async client's tensors, it is awaited.
        """
        if active.get() is not None:
            raise ArgumentError("explain: cannot be called inside a compiled function")
        trace, tensors = self._trace_for(args, kwargs)
        if (trial := trace.trial_step(tensors)) is not None:
            return trial[0].driver.run(explain(*trial, (trace, tensors)))
        state = tensors[0]._view.storage.client_state if tensors else None
        return Explanation() if state is None else state.driver.run(explain(state, None, ()))

    def _trace_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Trace, list[Any]]:
        if kwargs or len(args) != self._count:
            bound = self._signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        tensors: list[Tensor] = []
        parts = [signature(each, tensors) for each in args]
        if shared := aliasing(tensors) if len(tensors) > 1 else None:
            tensors = [*dict.fromkeys(tensors)]
        key = (*parts, shared, is_enabled.get())
        try:
            found = self._traces.find(key, tensors)
        except TypeError:
            self._check_hashable(key)
            raise
        if found is None:
            make = functools.partial(tracer.trace, self._name, self._run, args, tensors)
            found = self._traces.add(key, tensors, make)
        return found

    def _run(self, values: tuple[Any, ...]) -> Returned:
        named: Any = dict(zip(self._signature.parameters, values, strict=True))
        bound = inspect.BoundArguments(self._signature, named)
        return self._function(*bound.args, **bound.kwargs)

    def _check_hashable(self, key: Key) -> None:
        for name, part in zip(self._signature.parameters, key, strict=False):
            try:
                hash(part)
            except TypeError as error:
                raise ArgumentError(
                    f"{self._name}: argument {name!r} must be a Tensor or hashable, but has an "
                    f"{error}; make an array a Tensor with client.tensor"
                ) from None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Compiled[Parameters, Returned]":
        return Compiled(copy.deepcopy(self._function, memo))

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: "Compiled[Concatenate[Any, Remaining], Returned]", instance: object, owner: type
    ) -> "Compiled[Remaining, Returned]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self._function), "__get__", None)
        method = bind and bind(self._function, instance, owner)
        if not inspect.ismethod(method) or method == self._function:
            return self
        if (unbound := self._methods.get(id(instance))) is None:
            try:
                weakref.finalize(instance, self._methods.pop, id(instance), None)
            except TypeError:
                # What has no weak references, such as a named tuple, is an argument like any other.
                return types.MethodType(self, instance)
            unbound = Compiled(method)
            del unbound._function, vars(unbound)["__wrapped__"]
            unbound = self._methods.setdefault(id(instance), unbound)
        bound = object.__new__(Compiled)
        vars(bound).update(vars(unbound), _function=method, __wrapped__=method)
        return bound
