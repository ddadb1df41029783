"""The thread pool. Helpers live in compiled code, so handing them work never involves the GIL.

A job is a C function, its arguments and a number of tasks. The caller posts it on a shared board,
wakes the helpers and starts on the tasks itself. A thread claims a task by counting UNCLAIMED
down, and only then reads the job, which cannot be replaced while a claimed task is unfinished. A
helper that wakes late just finds nothing to claim. The board holds one job: a second caller does
its tasks alone.

A thread that ends a task after the job's deadline withdraws all that are still unclaimed. Tasks
are claimed in order, so those that have run are always the first, and the job can resume there.
"""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.buffers import ALIGNMENT
from teletensor.spec.dtypes import int64

from .atomics import call, exchange, fence, fetch_add, peek, stack_words
from .compiler import compile_for_python, native
from .pointers import Words, address_of, pointer_to

# (the function, its arguments, the number of tasks, the deadline), all but the third as addresses
Job = tuple[int, int, int, int]

# Each thread's working memory. Only the pages that a kernel touches take up room.
SCRATCH_BYTES = 3 * 2**20
# Polls before a helper sleeps: about 0.3 ms, which bridges the gap between two launches.
_POLLS = 800
_MONOTONIC = time.CLOCK_MONOTONIC

# The board's slots. Each helper has two more from SEATS on: whether it sleeps, and on which lock.
FUNCTION, ARGUMENTS, TASKS, DEADLINE, UNCLAIMED, UNFINISHED, WITHDRAWN, TAKEN = range(8)
STOPPING, HELPERS, ACQUIRE, RELEASE, YIELD, CLOCK, SEATS = range(8, 15)


@native
def has_passed(board: Words, deadline: int) -> bool:
    now = stack_words(2)
    call(board[CLOCK], (_MONOTONIC, address_of(now)))
    return bool(now[0] * 1_000_000_000 + now[1] > peek(pointer_to("int64", deadline)))


@native
def _work(board: Words, scratch: int) -> None:
    while peek(board + UNCLAIMED) > 0:
        unclaimed = fetch_add(board + UNCLAIMED, -1)
        if unclaimed > 0:
            call(board[FUNCTION], (board[ARGUMENTS], board[TASKS] - unclaimed, scratch))
            withdrawn = 0
            if unclaimed > 1 and has_passed(board, board[DEADLINE]):
                withdrawn = max(exchange(board + UNCLAIMED, 0), 0)
                fetch_add(board + WITHDRAWN, withdrawn)
            fence()
            fetch_add(board + UNFINISHED, -1 - withdrawn)


@native
def run_tasks(board: Words, scratch: int, job: Job, first: int) -> int:
    """Call `function(arguments, task, scratch)` from task `first` on. Returns the next to run."""
    function, arguments, tasks, deadline = job
    if tasks - first <= 1 or board[HELPERS] == 0 or exchange(board + TAKEN, 1):
        task = first
        while task < tasks and (task == first or not has_passed(board, deadline)):
            call(function, (arguments, task, scratch))
            task += 1
        fence()
        return task
    board[FUNCTION], board[ARGUMENTS], board[TASKS], board[DEADLINE] = job
    board[UNFINISHED], board[WITHDRAWN] = tasks - first, 0
    exchange(board + UNCLAIMED, tasks - first)
    for helper in range(min(board[HELPERS], tasks - first - 1)):
        seat = board + (SEATS + 2 * helper)
        if exchange(seat, 0):
            call(board[RELEASE], (seat[1],))
    _work(board, scratch)
    while peek(board + UNFINISHED):
        call(board[YIELD], ())
    done: int = tasks - peek(board + WITHDRAWN)
    exchange(board + TAKEN, 0)
    return done


def _help(board: Words, helper: int, scratch: int) -> None:
    seat = board + (SEATS + 2 * helper)
    polls = 0
    while not peek(board + STOPPING):
        if peek(board + UNCLAIMED) > 0:
            _work(board, scratch)
            polls = 0
        elif polls < _POLLS:
            call(board[YIELD], ())
            polls += 1
        else:
            # Whoever clears the flag ends the sleep: a caller does so by releasing the lock.
            exchange(seat, 1)
            if peek(board + UNCLAIMED) <= 0 or not exchange(seat, 0):
                call(board[ACQUIRE], (seat[1], 1))
            polls = 0


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.memory = np.zeros(SCRATCH_BYTES + ALIGNMENT, np.uint8)
        self.address = self.memory.ctypes.data + -self.memory.ctypes.data % ALIGNMENT


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.scratch = _Scratch()
        self._board = board = np.zeros(SEATS + 2 * threads, int64)
        self.board_address = board.ctypes.data
        help_ = compile_for_python(_help)
        # CPython's own locks are portable, need no GIL, and may be released by any thread.
        python = ctypes.pythonapi
        board[ACQUIRE] = _address(python.PyThread_acquire_lock)
        board[RELEASE] = _address(python.PyThread_release_lock)
        board[YIELD] = _address(ctypes.CDLL(None).sched_yield)
        board[CLOCK] = _address(ctypes.CDLL(None).clock_gettime)
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(_address(python.PyThread_allocate_lock))
        self._locks = [new_lock() for _ in range(threads - 1)]
        self._helpers = []
        for helper, lock in enumerate(self._locks):
            python.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            board[SEATS + 2 * helper + 1] = lock
            thread = threading.Thread(target=self._serve, args=(help_, helper), daemon=True)
            thread.start()
            self._helpers.append(thread)
        board[HELPERS] = len(self._helpers)
        atexit.register(self._stop)

    def _serve(self, help_: Callable[..., None], helper: int) -> None:
        help_(self.board_address, helper, self.scratch.address)

    def _stop(self) -> None:
        """Get the helpers out of compiled code before the interpreter frees it."""
        self._board[HELPERS], self._board[STOPPING] = 0, 1
        for lock, thread in zip(self._locks, self._helpers, strict=True):
            ctypes.pythonapi.PyThread_release_lock(ctypes.c_void_p(lock))
            thread.join()


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
