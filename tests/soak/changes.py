"""What changes under the clients meanwhile: their models, and the file of keys."""

import hashlib
import itertools
import os
import signal
import time
from pathlib import Path

import httpx
import numpy as np

from support.models import parse_model
from support.servers import Server

KEYS = {f"owner{number}": f"secret{number}" for number in range(4)}
WIDTH = 512
_PAUSE_SECONDS, _RELOAD_SECONDS = 2, 10


def _version(seed: int) -> tuple[bytes, np.ndarray]:
    weight = np.random.default_rng(seed).integers(-4, 5, (WIDTH, WIDTH)).astype(np.float32)
    text = f"net (float[n, 8, {WIDTH}] x) => (float[n, 8, {WIDTH}] y) {{ y = MatMul(x, weight) }}"
    return parse_model(text, weight=weight).SerializeToString(), weight


_FILES = dict(map(_version, range(3)))
# By version, what the model multiplies by.
WEIGHTS = {hashlib.sha256(file).hexdigest(): weight for file, weight in _FILES.items()}


def write_keys(file: Path, *more: str) -> None:
    lines = [*(f"{owner}:{secret}" for owner, secret in KEYS.items()), *more]
    file.with_suffix(".new").write_text("\n".join(lines))
    file.with_suffix(".new").replace(file)


class Operator:
    def __init__(self, server: Server, key_file: Path) -> None:
        """Each owner has a model once it is made."""
        self._server, self._key_file = server, key_file
        # It keeps no connection, so it works in a forked process too.
        self._http = server.http(limits=httpx.Limits(max_keepalive_connections=0))
        self._pushes = zip(itertools.cycle(KEYS.values()), itertools.cycle(_FILES))
        self._reloads = 0
        for _ in KEYS:
            self._replace_model()

    def run(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._replace_model()
            self._reload_keys()
            time.sleep(_PAUSE_SECONDS)
        print(f"{self._reloads} models replaced, and as many reloads of the keys", flush=True)

    def _replace_model(self) -> None:
        secret, file = next(self._pushes)
        headers = {"authorization": f"Bearer {secret}"}
        self._http.put("/models/net?max_batch=8", content=file, headers=headers).raise_for_status()

    def _reload_keys(self) -> None:
        """A guest's key changes. At every other turn, a signal announces that."""
        old, new = f"guest{self._reloads}", f"guest{self._reloads + 1}"
        write_keys(self._key_file, f"guest:{new}")
        if self._reloads % 2:
            os.kill(self._server.process.pid, signal.SIGHUP)
        deadline = time.monotonic() + _RELOAD_SECONDS
        while self._status(new) != 200:
            assert time.monotonic() < deadline, "a new key does not work"
            time.sleep(0.1)
        assert self._status(old) == 401, "an old key still works"
        self._reloads += 1

    def _status(self, secret: str) -> int:
        return self._http.get("/info", headers={"authorization": f"Bearer {secret}"}).status_code
