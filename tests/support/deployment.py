"""The shipped HAProxy config in front of real servers, each on a loopback address of its own."""

import contextlib
import csv
import os
import random
import re
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import httpx
import pytest

from .servers import HTTPX_OPTIONS, Server
from .sessions import eventually

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ENTRYPOINT = [sys.executable, DEPLOY / "image/entrypoint.py"]
SECRET = "a-secret-for-the-deployment-tests"
KEY = f"team:{SECRET}"
AUTHORIZED = {"authorization": f"Bearer {SECRET}"}
_TOOLS = [ROOT / ".cache/deploy-tools/bin", Path(sys.executable).parent, "/usr/sbin"]


def tool(*names):
    path = os.pathsep.join([*map(str, _TOOLS), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    pytest.fail(f"{names[0]} is missing; run .ci/deploy-tools")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def new_address():
    """The config's ports are fixed, so each process needs an address that nothing else uses."""
    return "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))


class Container(Server):
    """A server behind the image's entry point. Stopping it ends both, as a runtime would."""

    def stop(self):
        if self.process.poll() is None:
            pid = self.process.pid
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(child), signal.SIGKILL)
                # The entry point exits once the server's sockets have closed.
                self.process.wait()
        super().stop()


class Replica(Container):
    def __init__(self, data_dir):
        self.address = new_address()
        env = {
            "TELETENSOR_HOST": self.address,
            "TELETENSOR_PORT": "8000",
            "TELETENSOR_API_KEY": KEY,
            "TELETENSOR_DATA_DIR": str(data_dir),
            "TELETENSOR_REQUIRE_SESSION": "true",
            "TELETENSOR_LEASE_SECONDS": "3600",
            "TELETENSOR_THREADS": "1",
            # A test ends the drain itself, with a second signal.
            "DRAIN_SECONDS": "3600",
        }
        super().__init__(command=[*ENTRYPOINT, sys.executable, "-m", "teletensor"], env=env)


class NameServer(socketserver.UDPServer):
    """Answers every query for IPv4 with `addresses`, as a headless service does."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.addresses = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, sender):
        query, connection = request
        question = query[12 : query.index(0, 12) + 5]
        addresses = self.addresses if question[-4:-2] == b"\0\1" else []
        records = [
            struct.pack("!HHHIH4s", 0xC00C, 1, 1, 1, 4, socket.inet_aton(each))
            for each in addresses
        ]
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        connection.sendto(head + question + b"".join(records), sender)


class Proxy:
    def __init__(self, settle_seconds=0):
        self.dns, self.address = NameServer(), new_address()
        self.url = f"http://{self.address}:8000"
        # pytest's own folders can be too long for a socket's name.
        self._folder = tempfile.TemporaryDirectory()
        env = {
            "REPLICAS": "replicas.test",
            "LISTEN": f"{self.address}:8000",
            "NAMESERVER": "{}:{}".format(*self.dns.server_address),
            "RUN_DIR": self._folder.name,
            "SETTLE_SECONDS": str(settle_seconds),
        }
        # The flags that HAProxy's image adds.
        command = [tool("haproxy"), "-W", "-db", "-f", DEPLOY / "haproxy/haproxy.cfg"]
        self.process = subprocess.Popen(command, env=env, start_new_session=True)
        eventually(self.worker)

    def ask(self, command):
        assert self.process.poll() is None
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as admin:
            admin.connect(f"{self._folder.name}/admin.sock")
            admin.sendall(f"{command}\n".encode())
            with admin.makefile() as reply:
                return reply.read()
        return ""

    def worker(self):
        return [line for line in self.ask("show info").splitlines() if line.startswith("Pid:")]

    def slots(self):
        """HAProxy's statistics, by the replica's address."""
        rows = csv.DictReader(self.ask("show stat replicas 4 -1").splitlines())
        return {row["addr"].partition(":")[0]: row for row in rows if row.get("addr")}

    def replicas_that_are(self, status):
        return {name for name, row in self.slots().items() if row["status"].startswith(status)}

    def use(self, replicas):
        self.dns.addresses = [each.address for each in replicas]
        eventually(lambda: self.replicas_that_are("UP") == set(self.dns.addresses))

    def can_hand_over(self):
        """A new HAProxy first waits ten seconds for a table, and passes on none until then."""
        has_waited = 0b11
        return (
            int(re.search(r"flags=(\w+)", self.ask("show peers"))[1], 16) & has_waited == has_waited
        )

    def table(self):
        return self.ask("show table replicas")

    def request(self, method, path, session=None, headers=AUTHORIZED, **options):
        return request(self.url, method, path, session, headers, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.dns.shutdown()
        self.dns.server_close()
        self._folder.cleanup()


def request(url, method, path, session=None, headers=AUTHORIZED, **options):
    """On a new connection, so that no reply owes its replica to the one before."""
    headers = headers | ({"x-session-id": session} if session else {})
    with httpx.Client(**HTTPX_OPTIONS) as http:
        return http.request(method, url + path, headers=headers, **options)
