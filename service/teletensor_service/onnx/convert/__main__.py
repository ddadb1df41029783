"""The child process that `conversion.py` starts. It limits itself before it opens the upload."""

import ctypes
import errno
import json
import os
import resource
import signal
import sys
from pathlib import Path

import msgspec

from teletensor.spec.errors import Error

from ..conversion import OUT_OF_MEMORY, REFUSED, Refusal, Request
from ..stored import write_model
from .upload import model_from_upload

_PR_SET_PDEATHSIG = 1


def main() -> int:
    # Unlike msgspec, `json` keeps a path that is not UTF-8.
    request = msgspec.convert(json.loads(sys.argv[1]), Request)
    _end_with_the_server(request)
    _limit_resources(request)
    try:
        with open(request.source, "rb") as source:
            model = model_from_upload(source, request.version, request.options, request.limits)
        with open(request.target_descriptor, "wb") as target:
            write_model(model, target, request.limits.most_bytes)
    except Error as error:
        return _refuse(error.code, str(error))
    except MemoryError:
        return OUT_OF_MEMORY
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM)
        message = f"the server cannot use its data folder (--data-dir): {error.strerror}"
        return _refuse("out_of_memory" if is_full else "internal", message)
    return 0


def _end_with_the_server(request: Request) -> None:
    """Both signals end the process without a handler, so also while it is inside ONNX's C++."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # Elsewhere, only this ends a child whose server has been killed.
    signal.setitimer(signal.ITIMER_REAL, request.limits.seconds)
    if os.getppid() != request.server_pid:
        sys.exit("the server has ended")


def _limit_resources(request: Request) -> None:
    # The limit on file size would leave a module's bytecode cut short.
    sys.dont_write_bytecode = True
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: request.limits.most_bytes}
    if sys.platform == "linux":
        # The sixth figure is the pages of data that the imports have taken.
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        limits[resource.RLIMIT_DATA] = pages * resource.getpagesize() + request.limits.memory_bytes
    for kind, most in limits.items():
        present, _ = resource.getrlimit(kind)
        ceiling = sys.maxsize if present == resource.RLIM_INFINITY else present
        resource.setrlimit(kind, (max(min(most, ceiling), 0),) * 2)


def _refuse(code: str, message: str) -> int:
    sys.stdout.buffer.write(msgspec.json.encode(Refusal(code, message)))
    sys.stdout.flush()
    return REFUSED


if __name__ == "__main__":
    # Tearing the interpreter down would only make the push wait.
    os._exit(main())
