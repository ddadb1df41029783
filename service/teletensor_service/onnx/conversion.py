"""Converting an upload in a child process, so that no file can crash or stall the server.

The child reads the upload by its path and writes to an inherited descriptor. It gets a `Request`
as its argument, and if it refuses the model, it prints a `Refusal`.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from teletensor.spec.errors import (
    ArgumentError,
    Error,
    OutOfMemoryError,
    ServerError,
    TooLargeError,
    from_reply,
)

from .model import ModelOptions

_log = logging.getLogger(__name__)
_LOGGED_BYTES = 2000
# The child's exit status after it has printed a `Refusal`, and when it has run out of memory.
REFUSED, OUT_OF_MEMORY = 3, 4


class ConversionLimits(NamedTuple):
    # What is left of the owner's disk quota. It bounds the unpacked upload and the stored model.
    most_bytes: int
    # Counted after functions are inlined, with those in branches.
    most_nodes: int
    # What the child may allocate after its imports. The upload is mapped, and does not count.
    memory_bytes: int
    seconds: float


class Request(NamedTuple):
    source: str
    target_descriptor: int
    version: str
    options: ModelOptions
    limits: ConversionLimits
    server_pid: int


class Refusal(NamedTuple):
    code: str
    message: str


def convert_upload(
    source: Path, target: BinaryIO, version: str, options: ModelOptions, limits: ConversionLimits
) -> None:
    """Write the stored form of the model at `source` to the empty file `target`. It blocks."""
    request = Request(os.fspath(source), target.fileno(), version, options, limits, os.getpid())
    # The child needs none of the server's settings, and must not see its keys.
    env = {name: value for name, value in os.environ.items() if not name.startswith("TELETENSOR_")}
    try:
        child = subprocess.run(
            # -P keeps the files of the working folder from standing in for the child's imports.
            [sys.executable, "-P", "-m", f"{__package__}.convert", json.dumps(request)],
            # Each of OpenBLAS's threads would reserve memory that counts against the limit.
            env={**env, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[target.fileno()],
            timeout=limits.seconds,
            # Ctrl-C is for the server, which may still finish the push.
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise _too_slow(limits) from None
    except OSError as error:
        raise ServerError(f"the model's converter did not start: {error.strerror}") from None
    if child.returncode:
        raise _failure(child, limits)


def _failure(child: "subprocess.CompletedProcess[bytes]", limits: ConversionLimits) -> Error:
    status = child.returncode
    if status == REFUSED:
        return from_reply(None, *msgspec.json.decode(child.stdout, type=Refusal))
    if status == OUT_OF_MEMORY or (status == -signal.SIGABRT and b"alloc" in child.stderr):
        return TooLargeError(
            f"converting the model takes more than {limits.memory_bytes} bytes of memory, "
            "which is the limit"
        )
    if status == -signal.SIGALRM:
        return _too_slow(limits)
    if status == -signal.SIGKILL:
        return OutOfMemoryError("the model's converter was killed, most likely for lack of memory")
    _log.warning("a model's converter ended with %d: %r", status, child.stderr[-_LOGGED_BYTES:])
    if status < 0:
        cause = f"its converter crashed on it ({signal.strsignal(-status)})"
        return ArgumentError(f"not a valid ONNX model: {cause}", "invalid_model")
    return ServerError("the model's converter failed; the server's log has the cause")


def _too_slow(limits: ConversionLimits) -> TooLargeError:
    return TooLargeError(
        f"converting the model takes more than {limits.seconds:g} seconds, which is the limit"
    )
