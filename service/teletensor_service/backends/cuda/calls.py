"""Launches in the form that CUDA takes, with all but their addresses worked out in advance.

A run has a list of base addresses: its slots', then its constants' from last to first, then its
error slots', and then its arena's. A pointer is an index into that list, and an offset in bytes.
"""

import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array

from ..launches import ARENA, Buffer, ErrorSlot, Launch
from .functions import MEMCPY
from .gpu import Gpu
from .library import LibraryCall, RefusedCall
from .structs import WORD_BYTES, ByValue

ERRORS = ARENA - 1
FIRST_CONSTANT = ERRORS - 1

# The argument's position, the index of its base, and its offset. A null pointer has no entry.
Pointer = tuple[int, int, int]


class Call:
    """One launch. Its error slots lie side by side, from the base `ERRORS` on."""

    __slots__ = ("error_slots", "pointers", "takes_numbers")

    def __init__(self, launch: Launch, pointers: Sequence[Pointer]) -> None:
        self.pointers = pointers
        self.error_slots = [each for each in launch.pointers if type(each) is ErrorSlot]
        # Whether the run's numbers are passed to it by value.
        self.takes_numbers = False

    def queue(self, bases: Sequence[int], numbers: Array | None, stream: int) -> None:
        """It is called inside `with gpu`."""
        raise NotImplementedError


def link_call(gpu: Gpu, launch: Launch, pointers: Sequence[Pointer]) -> Call:
    if isinstance(launch.function, LibraryCall):
        return _LibraryCall(gpu, launch, pointers)
    return (_Copy if launch.function is MEMCPY else KernelCall)(gpu, launch, pointers)


class KernelCall(Call):
    """It keeps the kernel's arguments in one block, after which comes a table of their addresses.

    CUDA copies the arguments as it queues a launch, so each run may overwrite the last one's.
    """

    __slots__ = ("_function", "_last_numbers", "_launch", "_numbers", "_shape", "_table", "_words")

    def __init__(self, gpu: Gpu, launch: Launch, pointers: Sequence[Pointer]) -> None:
        super().__init__(launch, pointers)
        program, name, threads = launch.function
        self._function, self._launch = gpu.function(program, name), gpu.driver.launchKernel
        across, down = launch.grid if len(launch.grid) > 1 else (*launch.grid, 1)
        self._shape = self._function.ptr, across, down, threads
        words = self._words = array.array("Q", [0] * len(launch.pointers))
        starts, of_each_run = [*range(len(words))], []
        for value in launch.values:
            starts.append(len(words))
            if type(value) is ByValue and type(value.numbers.storage) is Buffer:
                of_each_run.append((value.dtype, value.numbers.shape[0], len(words) * WORD_BYTES))
            data = argument_bytes(value)
            words.frombytes(data + bytes(-len(data) % WORD_BYTES))
        # The block grows for the last time here, so its address stays.
        words.extend(starts)
        address, table = words.buffer_info()[0], len(words) - len(starts)
        for at, start in enumerate(starts, table):
            words[at] = address + start * WORD_BYTES
        self._table = address + table * WORD_BYTES
        self._numbers = [np.frombuffer(words, *each) for each in of_each_run]
        self.takes_numbers = bool(of_each_run)
        # Equal calls share their numbers, which never change.
        self._last_numbers: Array | None = None

    def queue(self, bases: Sequence[int], numbers: Array | None, stream: int) -> None:
        words = self._words
        for position, base, offset in self.pointers:
            words[position] = bases[base] + offset
        if numbers is not self._last_numbers:
            self._last_numbers = numbers
            for argument in self._numbers:
                argument[...] = numbers
        function, across, down, threads = self._shape
        self._launch(function, across, down, 1, threads, 1, 1, 0, stream, self._table, 0)


def argument_bytes(value: Any) -> bytes:
    """An int or a float has 64 bits, and a struct is a NumPy array of one element."""
    if type(value) is not ByValue:
        return np.asarray(value).tobytes()
    if type(value.numbers.storage) is Buffer:
        return bytes(value.numbers.shape[0] * value.dtype.itemsize)
    return np.asarray(value.numbers.storage, value.dtype).tobytes()


class _Copy(Call):
    __slots__ = ("_gpu", "_size")

    def __init__(self, gpu: Gpu, launch: Launch, pointers: Sequence[Pointer]) -> None:
        super().__init__(launch, pointers)
        self._gpu, (self._size,) = gpu, launch.values

    def queue(self, bases: Sequence[int], numbers: Array | None, stream: int) -> None:
        (_, target, to_offset), (_, source, from_offset) = self.pointers
        sides = bases[target] + to_offset, bases[source] + from_offset
        self._gpu.queue_copy(*sides, self._size, stream)


class _LibraryCall(Call):
    __slots__ = ("_count", "_queue")

    def __init__(self, gpu: Gpu, launch: Launch, pointers: Sequence[Pointer]) -> None:
        super().__init__(launch, pointers)
        self._count = len(launch.pointers)
        with gpu:
            self._queue = launch.function.link(gpu)

    def queue(self, bases: Sequence[int], numbers: Array | None, stream: int) -> None:
        addresses = [0] * self._count
        for position, base, offset in self.pointers:
            addresses[position] = bases[base] + offset
        self._queue(addresses, stream)


class FallbackCall(Call):
    """A check covers a class of sizes, so a library may still refuse one size among them."""

    __slots__ = ("_calls", "_path", "_plain", "_status")

    def __init__(self, gpu: Gpu, path: str, calls: Sequence[Call], plain: Sequence[Call]) -> None:
        self.pointers = [pointer for each in (*calls, *plain) for pointer in each.pointers]
        self.error_slots, self.takes_numbers = [], False
        self._status, self._path, self._calls, self._plain = gpu.fast_paths, path, calls, plain

    def queue(self, bases: Sequence[int], numbers: Array | None, stream: int) -> None:
        try:
            for call in self._calls:
                call.queue(bases, numbers, stream)
        except RefusedCall as error:
            self._status.report(self._path, str(error))
            self._calls = self._plain
            self.queue(bases, numbers, stream)
