"""The image's entry point and health check, around a stand-in for the server."""

import os
import signal
import subprocess
import sys

import pytest
import trustme

from support.deployment import DEPLOY, ENTRYPOINT, new_address
from support.patience import PATIENCE_SECONDS

pytestmark = pytest.mark.deploy

# Answers every request with the status in its argument, and exits with 7 on SIGTERM, 8 on SIGHUP.
STAND_IN = """
import http.server, os, signal, ssl, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(int(sys.argv[1]))

signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
signal.signal(signal.SIGHUP, lambda *_: os._exit(8))
signal.alarm(600)
server = http.server.socketserver.TCPServer((os.environ["TELETENSOR_HOST"], 8000), Handler)
if certificate := os.environ.get("TELETENSOR_TLS_CERT"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
"""


@pytest.fixture
def env():
    return {"PATH": os.environ["PATH"], "TELETENSOR_HOST": new_address()}


@pytest.fixture
def start(env):
    processes = []

    def start(status, entrypoint=ENTRYPOINT):
        command = [*entrypoint, sys.executable, "-c", STAND_IN, str(status)]
        processes.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        assert processes[-1].stdout.readline() == b"listening\n"
        return processes[-1]

    yield start
    for process in processes:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE_SECONDS)


def check_health(env):
    return subprocess.run([sys.executable, DEPLOY / "image/health.py"], env=env).returncode


@pytest.mark.parametrize("seconds", ["", "1"])
def test_sigterm_reaches_the_server_after_the_drain(start, env, seconds):
    env["DRAIN_SECONDS"] = seconds
    process = start(200)
    process.terminate()
    assert process.wait(PATIENCE_SECONDS) == 7


def test_sighup_reaches_the_server_with_no_drain(start, env):
    env["DRAIN_SECONDS"] = "3600"
    process = start(200)
    process.send_signal(signal.SIGHUP)
    assert process.wait(PATIENCE_SECONDS) == 8


def test_a_server_that_is_not_live_is_killed(start):
    assert start(503).wait(PATIENCE_SECONDS) == 128 + signal.SIGKILL


def test_the_health_check_fails_with_no_server_or_one_that_is_not_ready(start, env):
    assert check_health(env) == 1
    start(503, entrypoint=[])
    assert check_health(env) == 1


def test_the_health_check_follows_the_server_to_tls(start, env):
    certificate = trustme.CA().issue_cert("tensors.example.com")
    with certificate.private_key_and_cert_chain_pem.tempfile() as path:
        env["TELETENSOR_TLS_CERT"] = path
        start(200)
    assert check_health(env) == 0
