"""A plan as a table of 64-bit words, and the compiled loop that runs it with no Python between.

The table holds one launch after another, and then a zero. A launch is its function's address, its
number of tasks and of arguments, and then a (base, byte offset) pair for each argument. Each run
supplies an array or None for each base, so the table never changes.
"""

import array
import ctypes
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, uint64
from teletensor.spec.layout import View

from ..launches import ARENA, ERROR_WORDS, Buffer, ErrorSlot, Plan, byte_offset
from ..protocol import Deadline, DeferredError
from .native.atomics import stack_words
from .native.compiler import compile_for_python, inlined
from .native.pointers import ARRAY_DATA_AT, Words, address_of, array_address, pointer_to
from .native.tasks import MOST_ARGUMENTS
from .native.threads import ThreadPool, has_passed, run_tasks

FUNCTION, TASKS, ARGUMENTS, HEADER_WORDS = range(4)
# The bases. NULL is None, or address zero, for values and constants. The plan's slots come last.
NULL, ERRORS, NUMBERS_BASE, ARENA_BASE = range(4)
_FIRST_SLOT = ARENA_BASE - ARENA

# A run returns DONE, or where it stopped: a launch's place in the table, and below it a task.
DONE = -1
_TASK_BITS = 36
_NO_ERROR = np.full(ERROR_WORDS, 2**64 - 1, uint64)


@inlined
def _address(bases: Words, base: int) -> int:
    """`bases` has each one's `id`. Finding a model's addresses in Python would take 50 µs."""
    return 0 if bases[base] == bases[NULL] else pointer_to("int64", bases[base] + ARRAY_DATA_AT)[0]


def _run_launches(
    board: Words, scratch: int, table: Words, bases: Words, deadline: int, start: int
) -> int:
    """Stops when the deadline has passed, and at a launch that has reported an error."""
    arguments, errors = stack_words(MOST_ARGUMENTS), pointer_to("int64", _address(bases, ERRORS))
    place, task = start >> _TASK_BITS, start % (1 << _TASK_BITS)
    while table[place + FUNCTION]:
        launch = table + place
        pairs, count, tasks = launch + HEADER_WORDS, launch[ARGUMENTS], launch[TASKS]
        for i in range(count):
            arguments[i] = _address(bases, pairs[2 * i]) + pairs[2 * i + 1]
        job = launch[FUNCTION], address_of(arguments), tasks, deadline
        task = run_tasks(board, scratch, job, task)
        if task < tasks or (address_of(errors) != 0 and errors[0] != -1):
            return place << _TASK_BITS | task
        place, task = int(place + HEADER_WORDS + 2 * count), 0
        if table[place + FUNCTION] != 0 and has_passed(board, deadline):
            return place << _TASK_BITS
    return DONE


class Launcher:
    """Runs tables on one thread pool."""

    def __init__(self, pool: ThreadPool) -> None:
        self._board, self._scratch = pool.board_address, pool.scratch
        self._run = compile_for_python(_run_launches, returns=ctypes.c_int64)

    def run(self, table: bytes, bases: bytes, deadline: int, start: int) -> int:
        stop: int = self._run(self._board, self._scratch.address, table, bases, deadline, start)
        return stop


class CpuExecutable:
    __slots__ = ("_allocate", "_error_slots", "_launcher", "_plan", "_table")

    def __init__(self, plan: Plan, launcher: Launcher, allocate: Callable[[int], Array]) -> None:
        # The plan keeps alive the constants and the loops whose addresses the table holds.
        self._plan, self._launcher, self._allocate = plan, launcher, allocate
        # By the place of their launch.
        self._error_slots: dict[int, ErrorSlot] = {}
        words: list[int] = []
        for function, tasks, pointers, values, _ in plan.launches:
            place, address = len(words), function.address or function.compile()
            declared, count = function.arguments - len(values), len(pointers) + len(values)
            assert declared <= len(pointers), function
            assert count <= MOST_ARGUMENTS, function
            words += address, tasks, count
            for pointer in pointers[:declared]:
                words += self._base_and_offset(pointer, place)
            with_bases = [NULL] * (2 * len(values))
            with_bases[1::2] = values
            words += with_bases
            for pointer in pointers[declared:]:
                words += self._base_and_offset(pointer, place)
        words.append(0)
        self._table = array.array("q", words).tobytes()

    def run(
        self, storages: Sequence[Array | None], deadline: Deadline, numbers: Array | None = None
    ) -> Generator[None, None, Sequence[DeferredError]]:
        arena = self._allocate(self._plan.arena_bytes) if self._plan.arena_bytes else None
        errors = _NO_ERROR.copy() if self._error_slots else None
        bases = None, errors, numbers, arena, *storages
        ids, stop = array.array("Q", [*map(id, bases)]).tobytes(), 0
        while (stop := self._launcher.run(self._table, ids, deadline.address, stop)) != DONE:
            # Tasks are claimed in order, so even a paused launch has found its first bad value.
            if errors is not None and errors[0] != _NO_ERROR[0]:
                raise self._error_slots[stop >> _TASK_BITS].error(errors.tolist())
            yield
        return ()

    def _base_and_offset(self, pointer: Any, place: int) -> tuple[int, int]:
        if type(pointer) is View:
            storage = pointer.storage
            if type(storage) is Buffer:
                return _FIRST_SLOT + storage.slot, storage.offset + byte_offset(pointer)
            return NULL, array_address(storage) + byte_offset(pointer)
        if type(pointer) is np.ndarray:
            return NULL, array_address(pointer)
        if type(pointer) is ErrorSlot:
            self._error_slots[place] = pointer
            return ERRORS, 0
        return NULL, 0 if pointer is None else pointer.address or pointer.compile()
