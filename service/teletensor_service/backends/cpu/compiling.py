"""Compiling several kernels at once.

Numba compiles one function at a time in a process, so further kernels are compiled by child
processes, which run this module and leave the code in the cache. A child only saves time: the
server compiles whatever it then misses, and reports any error. A child ends when its standard
input closes, and so does not outlive the server.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from teletensor.spec.dtypes import NAMES, parse_dtype

from .. import host
from ..cache import NotCached, only_cached, without_waiting, writable_folder
from .native import compiler
from .native.tasks import FOR_FLOAT32, CFunction, Specialization, TaskFunction

# A child takes about 300 MB, which no quota counts.
_MOST_CHILDREN = min(host.usable_memory_bytes() // 2**31, 3)
_LONGEST_SECONDS = 300
_CHILD = f"from {__name__} import main; main()"

_numba = threading.Lock()
_children = threading.Semaphore(_MOST_CHILDREN)


@dataclass(frozen=True)
class KernelCompilation:
    """Calling it gives the function its address. Those of one function are equal."""

    function: Specialization | CFunction
    cache_dir: Path

    def __call__(self) -> None:
        if _load(self.function):
            return
        if not _numba.acquire(blocking=False):
            if _MOST_CHILDREN and (name := _name_of(self.function)):
                with _children:
                    _run_child(self.cache_dir, *name)
                if _load(self.function):
                    return
            _numba.acquire()
        try:
            self.function.compile()
        finally:
            _numba.release()


def start_float32_children(cache_dir: Path, threads: int) -> None:
    """Load what is cached of `FOR_FLOAT32`, and start a child on each further core for the rest.

    It does not wait. The caller goes through the list from its start, and the children from its
    end, so the caller waits for a child only when no kernel is left to begin.
    """
    missing = sum(not _load(each) for each in FOR_FLOAT32)
    if missing and writable_folder(cache_dir / compiler.folder_name()):
        processes = min(missing, threads, host.usable_cpus())
        for _ in range(min(processes - 1, _MOST_CHILDREN)):
            threading.Thread(target=_run_child, args=(cache_dir,), daemon=True).start()


def _load(function: Specialization | CFunction) -> bool:
    with contextlib.suppress(NotCached), only_cached():
        function.compile()
    return bool(function.address)


def _run_child(cache_dir: Path, *name: str) -> None:
    with (
        contextlib.suppress(OSError),
        subprocess.Popen(
            # -P keeps the files of the working folder from standing in for the child's imports.
            [sys.executable, "-P", "-c", _CHILD, cache_dir, *name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Ctrl-C is for the server, which may still need the kernel.
            start_new_session=True,
        ) as child,
    ):
        try:
            child.wait(_LONGEST_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()


def _name_of(function: Specialization | CFunction) -> list[str]:
    """A module, a name in it, and for a task function the dtype. It is empty if there is none."""
    modules = [name for name in list(sys.modules) if name.startswith(f"{__package__}.")]
    for module in modules:
        for name, value in list(vars(sys.modules[module]).items()):
            if value is function:
                return [module, name]
            for dtype, each in list(value.items()) if type(value) is TaskFunction else ():
                if each is function:
                    return [module, name, NAMES[dtype]]
    return []


def main() -> None:
    """Compile the named kernel, or else each of `FOR_FLOAT32` that no other process has begun."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cache_dir, *name = sys.argv[1:]
    compiler.use_cache(Path(cache_dir))
    if name:
        module, attribute, *dtype = name
        function = getattr(importlib.import_module(module), attribute)
        (function[parse_dtype(dtype[0])] if dtype else function).compile()
        return
    for function in reversed(FOR_FLOAT32):
        with contextlib.suppress(NotCached), without_waiting():
            function.compile()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
