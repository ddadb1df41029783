"""Our server, and our client as a user would call it."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

import teletensor as tt

from .processes import CALL_SECONDS, LOOPBACK, logged, wait_for
from .workloads import AsyncCall, Call

WEIGHT_SET = "wire"


class Server(NamedTuple):
    port: int
    pid: int
    key: str | None

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def connect(self) -> tt.Client:
        return tt.connect(self.url, api_key=self.key, timeout=CALL_SECONDS)


def forget_settings() -> None:
    """The race is for the defaults, whatever the shell has set. The cache only saves time."""
    for name in list(os.environ):
        if name.startswith("TELETENSOR_") and name != "TELETENSOR_CACHE_DIR":
            del os.environ[name]


@contextlib.contextmanager
def served(key: str | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "teletensor.log")
        # The peers compute on the CPU, even where there is a GPU.
        flags = ["--port=0", "--device=cpu", f"--data-dir={folder}/data"]
        flags += [f"--api-key={key}"] if key else []
        with logged(log, sys.executable, "-m", "teletensor", "serve", *flags) as process:
            ready = re.compile(r"listening on \S+:(\d+).*Ready", re.DOTALL)
            found = wait_for(process, log, lambda: ready.search(log.read_text()))
            yield Server(int(found[1]), process.pid, key)


@contextlib.contextmanager
def client(server: Server, op: str) -> Iterator[Call]:
    with server.connect() as connected:
        ops = connected.ops
        if op == "clamp":
            yield lambda x: ops.clamp(x, -1.0, 1.0)
            return
        weight = connected.weights.open(WEIGHT_SET)[op]
        if op == "conv1d":
            yield lambda x: ops.conv1d(x, weight, padding=1)
        else:
            yield lambda ids: ops.embedding(ids, weight)


@contextlib.asynccontextmanager
async def async_client(server: Server, op: str) -> AsyncIterator[AsyncCall]:
    assert op == "clamp"
    async with tt.connect_async(server.url, api_key=server.key, timeout=CALL_SECONDS) as connected:
        yield lambda x: connected.ops.clamp(x, -1.0, 1.0)
