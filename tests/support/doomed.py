"""`teletensor serve`, again and again: each server kills itself at a later stage of an upload.

The last one lives. They are forks, which spares each the imports.
"""

import fcntl
import importlib
import os
import signal
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from teletensor_service.engine.stores import uploads

# Copies for `uploads` alone, since the cache of kernels locks and renames files too.
_os, _fcntl = SimpleNamespace(**vars(os)), SimpleNamespace(**vars(fcntl))

# The function in which it dies, and the calls of it that it survives.
STAGES: dict[str, tuple[Any, str, int]] = {
    "created": (_fcntl, "flock", 0),
    "half written": (uploads.Upload, "write", 1),
    "written": (_os, "fsync", 0),
    "checked": (_os, "replace", 0),
    "renamed": (_os, "fsync", 1),
    "in place": (uploads.Upload, "close", 0),
}


def _fatal(function: Callable[..., Any], survived: int) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        nonlocal survived
        if not survived:
            os.kill(os.getpid(), signal.SIGKILL)
        survived -= 1
        return function(*arguments)

    return call


def main() -> None:
    from teletensor_service.commands.serve import serve

    for slow in ("numba", "teletensor_service.api.server.main", "teletensor_service.backends.cpu"):
        importlib.import_module(slow)
    uploads.os, uploads.fcntl = _os, _fcntl
    for stage, (holder, name, survived) in STAGES.items():
        if not (pid := os.fork()):
            setattr(holder, name, _fatal(getattr(holder, name), survived))
            break
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(f"{stage}: ended with {status}", flush=True)
    serve(sys.argv[2:])


if __name__ == "__main__":
    main()
