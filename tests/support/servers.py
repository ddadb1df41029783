"""Real server processes on loopback."""

import ctypes
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from .patience import PATIENCE_SECONDS

START_SECONDS = PATIENCE_SECONDS
# httpx's own timeout is 5 s. With no TLS to verify, loading the certificates would be waste.
HTTPX_OPTIONS = {"timeout": PATIENCE_SECONDS, "trust_env": False, "verify": False}


def obey_permissions():
    """Root writes to read-only folders, unless it gives that capability up."""
    drop_capability, override_permissions = 24, 1
    if os.geteuid() == 0 and sys.platform == "linux":
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


class Server:
    def __init__(self, *flags, command=None, env=None, wait_for="Ready after", **popen):
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115 - closed in stop
        self.process = subprocess.Popen(
            [*(command or [sys.executable, "-m", "teletensor"]), "serve", *flags],
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env={**os.environ, "TELETENSOR_PORT": "0", **(env or {})},
            **popen,
        )
        try:
            self.wait_for(wait_for)
        except BaseException:
            self.stop()
            raise
        self.url = re.search(r"listening on (\S+)", self.output())[1]
        self.port = int(self.url.rpartition(":")[2])

    def output(self):
        return Path(self._log.name).read_text()

    def wait_for(self, text):
        deadline = time.monotonic() + START_SECONDS
        while text not in self.output():
            assert self.process.poll() is None, self.output()
            assert time.monotonic() < deadline, self.output()
            time.sleep(0.02)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE_SECONDS)

    def http(self, **options):
        return httpx.Client(base_url=self.url, **HTTPX_OPTIONS | options)

    def memory(self, field):
        """A size from Linux's /proc/PID/status, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024

    def reset_peak_memory(self):
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._log.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
