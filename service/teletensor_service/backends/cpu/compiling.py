"""Compiling several kernels at once, so that no first use waits for another's.

Numba compiles one function at a time in a process. While it is busy, a further kernel is compiled
by a child process, which runs this module and leaves the code in the cache.
"""

import contextlib
import importlib
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from teletensor.spec.dtypes import NAMES, parse_dtype

from .. import host
from ..cache import NotCached, only_cached
from .native import compiler
from .native.tasks import CFunction, Specialization, TaskFunction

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
        if self._load():
            return
        if not _numba.acquire(blocking=False):
            if _MOST_CHILDREN and (name := _name_of(self.function)):
                with _children:
                    self._compile_in_child(name)
                if self._load():
                    return
            _numba.acquire()
        try:
            self.function.compile()
        finally:
            _numba.release()

    def _load(self) -> bool:
        with contextlib.suppress(NotCached), only_cached():
            self.function.compile()
        return bool(self.function.address)

    def _compile_in_child(self, name: list[str]) -> None:
        """If it fails, the caller compiles the function itself, and reports any error."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                # -P keeps the files of the working folder from standing in for the child's imports.
                [sys.executable, "-P", "-c", _CHILD, self.cache_dir, *name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_SECONDS,
                # Ctrl-C is for the server, which may still need the kernel.
                start_new_session=True,
                check=False,
            )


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
    cache_dir, module, name, *dtype = sys.argv[1:]
    compiler.use_cache(Path(cache_dir))
    function = getattr(importlib.import_module(module), name)
    (function[parse_dtype(dtype[0])] if dtype else function).compile()
