"""NumPy's functions on a Tensor. They read it, and keep their own meanings and result types.

Without these protocols NumPy would call the Tensor's method of the same name, which is PyTorch's.
"""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..spec.errors import ArgumentError
from ..spec.value import Value

# For the ufunc behind `array <operator> tensor`, the Tensor's own operator.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
}
_NEED_NO_ELEMENTS = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
# These write to their first argument.
_WRITING = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


class _UfuncProtocol(threading.local):
    """`__array_ufunc__`, which tells `array + tensor` from `np.add(array, tensor)`.

    The first gives a Tensor and the second an array, but NumPy passes both the same arguments. They
    differ only in that an operator looks this attribute up twice: first to see whether it is None.
    """

    # The frame and the instruction of the latest lookup that no call has followed.
    looked_up_at: tuple[int, int] | None = None

    def __get__(self, instance: Value | None, owner: type) -> Callable[..., Any]:
        caller = sys._getframe(1)
        earlier, self.looked_up_at = self.looked_up_at, (id(caller), caller.f_lasti)
        function = functools.partial(self._call, earlier == self.looked_up_at)
        return function if instance is None else functools.partial(function, instance)

    def _call(
        self, is_operator: bool, _: Value, ufunc: Any, method: str, /, *inputs: Any, **options: Any
    ) -> Any:
        self.looked_up_at = None
        if is_operator and method == "__call__" and not options and ufunc in _REFLECTED:
            left, right = inputs
            if isinstance(right, Value) and hasattr(right, _REFLECTED[ufunc]):
                return getattr(right, _REFLECTED[ufunc])(left)
        targets = [*options.get("out", ()), *inputs[: method == "at"]]
        _check_writes(ufunc.__name__, targets, inputs)
        return getattr(ufunc, method)(
            *_as_arrays(inputs, np.asarray), **_as_arrays(options, np.asarray)
        )


class NumPyProtocols(Value):
    __slots__ = ()

    __array_ufunc__ = _UfuncProtocol()

    def __array_function__(
        self, function: Any, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        _check_writes(function.__name__, [kwargs.get("out"), *args[: function in _WRITING]], ())
        convert = _without_elements if function in _NEED_NO_ELEMENTS else np.asarray
        # This entry point does not dispatch again, as it would for a Tensor in a generator.
        implementation = getattr(function, "_implementation", function)
        return implementation(*_as_arrays(args, convert), **_as_arrays(kwargs, convert))


def _check_writes(name: str, targets: list[Any], operands: tuple[Any, ...]) -> None:
    if any(isinstance(each, Value) for each in targets):
        raise ArgumentError(f"NumPy's {name} cannot write to a Tensor; use copy_")
    if targets and any(isinstance(each, Value) and each.requires_grad for each in operands):  # type: ignore[attr-defined]
        raise ArgumentError(
            "writing to an array would cut a Tensor off from its gradient; detach() it, or write "
            "`array = array + tensor`"
        )


def _without_elements(tensor: Value) -> Any:
    return np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)


def _as_arrays(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, Value):
        return convert(value)
    if type(value) is dict:
        return {name: _as_arrays(each, convert) for name, each in value.items()}
    if isinstance(value, list | tuple):
        items = [_as_arrays(each, convert) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return value
