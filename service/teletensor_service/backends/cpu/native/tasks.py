"""Task functions: what a launch runs on the CPU.

A task function is serial. It takes its task's number and its thread's scratch memory, then the
launch's pointers, and then its values: ints, and named tuples of ints, which a launch flattens.
If its last parameter is `Variadic`, that holds the addresses of any further pointers.
"""

import inspect
import struct
from collections.abc import Callable
from typing import Annotated, Any

from numba import types

from teletensor.spec.dtypes import NAMES, DType, int64

from . import compiler
from .pointers import Pointer, address_of, pointer_to

# The most pointers and flattened values of one launch.
MOST_ARGUMENTS = 128
# What one task of a memory-bound kernel writes: enough to pay for waking a thread.
TASK_BYTES = 256 * 1024

Variadic = Annotated[Pointer, int64, "variadic"]


class Specialization:
    """A task function for one dtype. Its address is zero until it has been compiled."""

    __slots__ = ("_dtype", "_function", "address", "arguments")

    def __init__(self, function: Callable[..., None], dtype: DType) -> None:
        self._function, self._dtype = function, dtype
        self.address = self.arguments = 0

    def __repr__(self) -> str:
        return f"{self._function.__name__}_{NAMES[self._dtype]}"

    def compile(self) -> int:
        if self.address:
            return self.address
        function = self._function
        task, scratch, *parameters = compiler.parameter_types(function, self._dtype)
        *_, last = inspect.signature(function).parameters.values()
        is_variadic = last.annotation == Variadic
        parameters = parameters[:-1] if is_variadic else parameters
        self.arguments = declared = sum(getattr(each, "count", 1) for each in parameters)
        assert self.arguments <= MOST_ARGUMENTS, self

        def plain(arguments: Any, task: int, scratch: Any) -> None:
            function(task, scratch, *arguments[0])

        def variadic(arguments: Any, task: int, scratch: Any) -> None:
            rest = pointer_to("int64", address_of(arguments)) + declared
            function(task, scratch, *(arguments[0] + (rest,)))

        entry = variadic if is_variadic else plain
        signature = types.none(types.CPointer(types.Tuple(parameters)), task, scratch)
        self.address = compiler.compile_c_function(entry, signature, repr(self))
        return self.address


class TaskFunction(dict[DType, Specialization]):
    """`function[dtype]` is what a launch names. The dtype is that of its plain `Pointer`s."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = compiler.native(function)

    def __missing__(self, dtype: DType) -> Specialization:
        return self.setdefault(dtype, Specialization(self._function, dtype))


class CFunction:
    """A function that launches call by its address, which is zero until it has been compiled."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self.address = function, 0

    def compile(self) -> int:
        if not self.address:
            signature = types.none(*compiler.parameter_types(self._function, int64))
            name = self._function.__name__.lstrip("_")
            self.address = compiler.compile_c_function(self._function, signature, name)
        return self.address


# These are compiled when the server starts, so that the main float32 ops never wait for Numba.
FOR_FLOAT32: list[Specialization | CFunction] = []


def task_function(*for_float32: DType) -> Callable[[Callable[..., None]], TaskFunction]:
    """Declare a task function, with the dtypes in which float32 ops launch it."""

    def declare(function: Callable[..., None]) -> TaskFunction:
        declared = TaskFunction(function)
        FOR_FLOAT32.extend(declared[dtype] for dtype in for_float32)
        return declared

    return declare


def c_function(function: Callable[..., None]) -> CFunction:
    """Declare a function that several task functions share. Numba would compile it into each."""
    FOR_FLOAT32.append(declared := CFunction(function))
    return declared


def float_word(number: float) -> int:
    """A float's bits, since a launch's values are all integers. `as_float` undoes it."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)
