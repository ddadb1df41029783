"""`tt.local()`: a client on a server of its own."""

import importlib.util
import os
import platform
import re
import secrets
import subprocess
import sys
import threading
import weakref

from ._client import Client
from ._connect import connect
from ._lazy.state import ClientState
from .spec.errors import ServerError, TransportError
from .spec.precision import parse_precision

# The server's libraries have no wheels for these.
if sys.platform == "win32":
    _REMEDY = (
        "The server does not run on Windows: start one in WSL or elsewhere, and connect to it."
    )
elif sys.platform == "darwin" and platform.machine() == "x86_64":
    _REMEDY = "The server does not run on Intel Macs: start one elsewhere, and connect to it."
else:
    _REMEDY = "Run `pip install .` in a clone of teletensor, or connect to a server elsewhere."
NEEDS_SERVER = f"needs the server, and only the client is installed. {_REMEDY}"
# A debugger's pause must not end the session; the server ends with its owner in any case.
_LEASE_SECONDS = 10**9
_NOT_INHERITED = ("TELETENSOR_API_KEY_FILE", "TELETENSOR_TLS_CERT", "TELETENSOR_TLS_KEY")

_servers: "weakref.WeakSet[_Server]" = weakref.WeakSet()


class _Server:
    """A process that ends when its standard input closes, which it does however we end."""

    def __init__(self, flags: list[str], secret: str) -> None:
        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        process = subprocess.Popen(
            # -P keeps the files of the user's folder from standing in for the server's imports.
            [sys.executable, "-P", "-m", "teletensor_service.private", *flags],
            env={**env, "TELETENSOR_API_KEY": secret},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            # Ctrl-C is for the user's program, which may catch it and go on.
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        self.release = process.stdin.close
        _servers.add(self)
        try:
            self.first_line = process.stdout.readline().decode(errors="replace").strip()
        except BaseException:
            self.release()
            raise
        finally:
            self._reaper = threading.Thread(target=_reap, args=(process,), daemon=True)
            self._reaper.start()

    def stop(self) -> None:
        self.release()
        self._reaper.join()


def _reap(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdout is not None
    with process.stdout:
        process.stdout.read()
    process.wait()


class _LocalClient(Client):
    def __init__(self, state: ClientState, server: _Server) -> None:
        super().__init__(state)
        self._server = server
        # Tensors may outlive their client. The closure keeps `server` in `_servers`.
        weakref.finalize(state, lambda: server.release()).atexit = False

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._server.stop()


def has_server() -> bool:
    return importlib.util.find_spec("teletensor_service") is not None


def local(
    *,
    device: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    precision: str | None = None,
) -> Client:
    """A client on a new server on loopback, which ends with the client or with this process.

    `device` is auto, cpu, cuda or webgpu. Weight sets go to `data_dir`, else TELETENSOR_DATA_DIR,
    else a temporary folder that ends with the server. It has a key of its own and no TLS; the
    server's other variables apply as usual. `precision` is as for `connect`.
    """
    if not has_server():
        raise ServerError(f"tt.local() {NEEDS_SERVER}")
    if precision is not None:
        # A bad one must not leave a server behind.
        parse_precision(precision)
    flags = ["--host=127.0.0.1", "--port=0", f"--lease-seconds={_LEASE_SECONDS}"]
    if device is not None:
        flags.append(f"--device={device}")
    if data_dir is not None:
        flags.append(f"--data-dir={os.fspath(data_dir)}")
    # Other users of this machine can reach its loopback too.
    secret = secrets.token_hex(16)
    server = _Server(flags, secret)
    listening = re.search(r"listening on (\S+)", server.first_line)
    if listening is None:
        server.stop()
        cause = server.first_line or "see its standard error"
        raise TransportError(f"the local server did not start: {cause}")
    return _LocalClient(connect(listening[1], api_key=secret, precision=precision)._state, server)


def _leave_to_parent() -> None:
    """A forked child must not keep its parent's server alive."""
    for server in _servers:
        server.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
