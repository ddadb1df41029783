"""Proxies and certificates, as the environment and the command line give them."""

import asyncio
import contextlib
import os
import socket
import socketserver
import subprocess
import sys
import threading

import numpy as np
import pytest
import trustme
from safetensors.numpy import save_file

import teletensor as tt
from support.servers import Server

# Only the test's own proxy is ever asked for this name.
REMOTE = "http://tensors.invalid:8000"


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


def blocking_info(url, **options):
    with tt.connect(url, **options) as client:
        return client.info()


def awaited_info(url, **options):
    async def ask():
        async with tt.connect_async(url, **options) as client:
            return await client.info()

    return asyncio.run(ask())


@pytest.fixture(params=[blocking_info, awaited_info], ids=["blocking", "awaited"])
def info(request):
    return request.param


@pytest.fixture
def dead_port():
    """It is ours, and refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@contextlib.contextmanager
def socks_proxy(port, greeting=b"\5\0"):
    """RFC 1928's CONNECT, which always leads to `port`. Yields its URL and the requests."""
    requests = []

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(256)
            self.request.sendall(greeting)
            requests.append(self.request.recv(256))
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                self.request.sendall(b"\5\0\0\1" + bytes(6))
                threading.Thread(target=copy, args=(upstream, self.request), daemon=True).start()
                copy(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"socks5://127.0.0.1:{proxy.server_address[1]}", requests
        proxy.shutdown()


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server with a private CA's certificate; that CA's file; another CA's."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "tensors.invalid")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    flags = "--tls-cert", folder / "server.pem", "--tls-key", folder / "server.pem"
    with Server(*flags, "--allow-host", "tensors.invalid", "--data-dir", folder) as server:
        yield server, str(folder / "ca.pem"), str(folder / "other.pem")


def test_a_socks_proxy_carries_tls(info, tls, monkeypatch):
    server, ca_file, _ = tls
    with socks_proxy(server.port) as (proxy, requests):
        monkeypatch.setenv("ALL_PROXY", proxy)
        monkeypatch.setenv("NO_PROXY", "localhost,[::1],10.0.0.0/8,fd00::/8")
        assert info("https://tensors.invalid", verify=ca_file)["protocol_version"] == 1
    assert requests[0] == b"\5\1\0\3\x0ftensors.invalid" + (443).to_bytes(2)


def test_a_socks_proxy_that_speaks_something_else(info, server, monkeypatch):
    with socks_proxy(server.port, b"HTTP/1.1 400 Bad Request\r\n\r\n") as (proxy, _):
        monkeypatch.setenv("ALL_PROXY", proxy)
        with pytest.raises(tt.TransportError, match="through the proxy in ALL_PROXY"):
            info(REMOTE)


def test_a_socks_proxy_without_its_library(info, monkeypatch, dead_port):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{dead_port}")
    monkeypatch.setitem(sys.modules, "socksio", None)
    with pytest.raises(tt.ArgumentError, match="ALL_PROXY needs `pip install socksio`"):
        info(REMOTE)


@pytest.mark.parametrize("variable", ["ALL_PROXY", "http_proxy"])
@pytest.mark.parametrize(
    "proxy",
    [
        "socks://{}:1",
        "socks4://{}:1",
        "http://{}:port",
        "http://{}:65536",
        "http://{}..",
        "http://",
    ],
)
def test_a_malformed_proxy_is_named_without_its_password(monkeypatch, variable, proxy):
    monkeypatch.setenv(variable, proxy.format("me:hunter2@localhost"))
    with pytest.raises(tt.ArgumentError, match=variable) as caught:
        tt.connect(REMOTE)
    assert "hunter2" not in str(caught.value)


def test_a_proxy_that_is_down_is_named(info, monkeypatch, dead_port):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{dead_port}")
    with pytest.raises(tt.TransportError, match="through the proxy in HTTP_PROXY") as caught:
        info(REMOTE)
    assert "teletensor serve" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_exempt"),
    [
        ("gpu.team.invalid", "[::1], .team.invalid", True),
        ("gpu.team.invalid", "team.invalid", True),
        ("gpu.team.invalid", "am.invalid", False),
        ("gpu.team.invalid", "gpu.team.invalid:8000", True),
        ("gpu.team.invalid", "gpu.team.invalid:9000", False),
        ("gpu.team.invalid", "http://gpu.team.invalid", True),
        ("gpu.team.invalid", "localhost,*", True),
        ("[2001:db8::1]", "[2001:db8::1]", True),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("192.0.2.1", "192.0.2.1", True),
        ("192.0.2.1", "192.0.2.0/24", False),
    ],
)
def test_which_hosts_no_proxy_exempts(monkeypatch, host, no_proxy, is_exempt):
    """`connect` sends nothing, and refuses this proxy only if it would use it."""
    monkeypatch.setenv("ALL_PROXY", "unusable://")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    with contextlib.nullcontext() if is_exempt else pytest.raises(tt.ArgumentError):
        tt.connect(f"https://{host}:8000" if "://" not in no_proxy else f"http://{host}:8000")


def test_settings_that_do_not_concern_the_server_are_ignored(info, server, monkeypatch, tmp_path):
    for name in ("SSL_CERT_FILE", "TELETENSOR_CA_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "missing.pem"))
    monkeypatch.setenv("ALL_PROXY", "unusable://")
    assert info(server.url)["protocol_version"] == 1


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "TELETENSOR_CA_FILE"])
def test_a_ca_file_in_the_environment(info, tls, monkeypatch, tmp_path, variable):
    server, ca_file, other = tls
    (tmp_path / "notes.txt").write_text("no certificate")
    for path, kind, cause in [
        (tmp_path / "missing.pem", tt.ArgumentError, "No such file"),
        (tmp_path / "notes.txt", tt.ArgumentError, "PEM"),
        (other, tt.TransportError, "CERTIFICATE_VERIFY_FAILED"),
    ]:
        monkeypatch.setenv(variable, str(path))
        with pytest.raises(kind, match=cause) as caught:
            info(server.url)
        assert f"{variable}={path}" in str(caught.value)
    assert info(server.url, verify=ca_file)["protocol_version"] == 1
    monkeypatch.setenv("SSL_CERT_FILE", other)
    monkeypatch.setenv(variable, ca_file)
    assert info(server.url)["protocol_version"] == 1


def test_the_commands_take_a_ca_file(tls, tmp_path):
    def teletensor(*arguments):
        command = [sys.executable, "-m", "teletensor", *arguments, "--url", server.url]
        return subprocess.run(command, capture_output=True, text=True)

    server, ca_file, _ = tls
    save_file({"w": np.float32([1])}, tmp_path / "w")
    assert "as --ca-file" in teletensor("info").stderr
    assert "protocol 1" in teletensor("info", "--ca-file", ca_file).stdout
    assert "w: stored" in teletensor("push", "w", tmp_path / "w", "--ca-file", ca_file).stdout
