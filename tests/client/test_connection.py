import contextlib
import gzip
import os
import re
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trustme

import teletensor as tt
from support.patience import PATIENCE_SECONDS, stretched
from support.servers import Server
from support.sessions import eventually

INFO = b'{"version": "x"}'
OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(INFO), INFO)


@contextlib.contextmanager
def scripted(*replies, tls=None):
    """A peer that gives each reply on a connection of its own, a byte at a time, and hangs up.

    For None it stays silent until the client leaves. Yields its URL and the requests' heads.
    """
    heads = []

    def answer(listener):
        for reply in replies:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                connection = stack.enter_context(listener.accept()[0])
                if tls:
                    connection = stack.enter_context(tls.wrap_socket(connection, server_side=True))
                heads.append(connection.recv(65536).decode("latin-1"))
                while reply is None and connection.recv(65536):
                    pass
                for byte in reply or b"":
                    connection.sendall(bytes([byte]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        thread = threading.Thread(target=answer, args=(listener,), daemon=True)
        thread.start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}", heads
        thread.join()


@pytest.mark.parametrize(
    "reply",
    [
        OK,
        b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + OK,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\nf\r\n%s\r\n0\r\n\r\n"
        % INFO[1:],
        b"HTTP/1.0 200 OK\r\n\r\n" + INFO,
    ],
)
def test_replies_as_proxies_frame_them_and_a_connection_closed_while_idle(connect, reply):
    with scripted(reply, reply) as (url, _), connect(url) as client:
        assert client.info() == client.info() == {"version": "x"}


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (b"", tt.TransportError, "without replying"),
        (OK[:-3], tt.TransportError, "3 bytes early"),
        (OK[:20], tt.TransportError, "ended early"),
        (b"SSH-2.0-OpenSSH\r\n", tt.TransportError, "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**63, tt.TransportError, "no memory"),
        (None, tt.TransportError, "timed out"),
        (b"HTTP/1.0 200 OK\r\n\r\n<html>", tt.TransportError, "is that a teletensor server?"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\nno upstream", tt.ServerError, "502 'no upstream'"),
        (b"HTTP/1.0 413 Too Large\r\n\r\n<html>", tt.TooLargeError, "413"),
    ],
)
@stretched
def test_a_broken_reply_is_an_error_and_the_next_call_works(stretch, connect, reply, kind, cause):
    with scripted(reply, OK) as (url, _), connect(url, timeout=stretch / 2) as client:
        with pytest.raises(kind) as caught:
            client.info()
        assert cause in str(caught.value)
        assert client.info() == {"version": "x"}


@pytest.mark.parametrize("password", ["", "me:hunter2@"], ids=["own transport", "httpx"])
@pytest.mark.parametrize(
    ("status", "location", "target"),
    [
        (308, "https://127.0.0.1:1/info", "https://127.0.0.1:1/info"),
        (302, "/sign-in?token=hunter2", "{url}/sign-in"),
    ],
)
def test_a_redirect_names_its_target(connect, password, status, location, target):
    reply = f"HTTP/1.1 {status} Moved\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n"
    with scripted(reply.encode()) as (url, _), pytest.raises(tt.TransportError) as caught:
        connect(url.replace("://", f"://{password}")).info()
    assert f"{status}, a redirect to '{target.format(url=url)}'" in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("password", "encoding"), [("", "gzip"), ("me:secret@", "compress")])
def test_no_compression_is_asked_for_and_any_that_comes_is_named(connect, password, encoding):
    reply = f"HTTP/1.0 200 OK\r\nContent-Encoding: {encoding}\r\n\r\n".encode()
    with (
        scripted(reply + gzip.compress(INFO)) as (url, heads),
        pytest.raises(tt.TransportError, match=f"Content-Encoding '{encoding}'"),
    ):
        connect(url.replace("://", f"://{password}")).info()
    assert re.findall(r"accept-encoding: (.*)\r", heads[0].lower()) == ["identity"]


def test_a_refusal_is_read_while_the_upload_is_stalled(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        client = connect(f"127.0.0.1:{listener.getsockname()[1]}")
        call = pool.submit(client.ops.copy, np.zeros(2**26, np.uint8))
        with listener.accept()[0] as connection, pytest.raises(tt.AuthError):  # noqa: PT012
            connection.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
            call.result()


def test_a_refusal_is_read_though_the_server_hangs_up_on_the_upload(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        client = connect(f"127.0.0.1:{listener.getsockname()[1]}")
        for _ in range(10):
            call = pool.submit(client.ops.copy, np.zeros(2**26, np.uint8))
            with listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.recv(2**20, socket.MSG_WAITALL)
                connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
            assert isinstance(call.exception(), tt.TooLargeError)


def test_an_upload_that_is_not_taken_times_out(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = connect(f"127.0.0.1:{listener.getsockname()[1]}", timeout=0.1)
        with pytest.raises(tt.TransportError, match="timed out"):
            client.ops.copy(np.zeros(2**26, np.uint8))


def test_a_large_array_returns_whole(connect, server):
    x = np.arange(3_000_001, dtype=np.int32)
    with connect(server.url) as client:
        result = client.ops.copy(x)
    assert np.array_equal(result, x)
    assert result.flags.writeable


@pytest.mark.parametrize("timeout", [None, 1e12, float("inf")])
def test_waiting_without_limit(connect, server, timeout):
    assert connect(server.url, timeout=timeout).ops.copy(np.ones(10**5)).sum() == 10**5


def test_ctrl_c_leaves_no_half_read_socket():
    def interrupt(heads):
        eventually(lambda: heads)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)

    with scripted(None, OK) as (url, heads), tt.connect(url) as client:
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            threading.Thread(target=interrupt, args=(heads,)).start()
            with pytest.raises(KeyboardInterrupt):
                client.info()
        finally:
            signal.signal(signal.SIGALRM, previous)
        assert client.info() == {"version": "x"}


def test_url_and_key_come_from_the_environment(connect, monkeypatch):
    with scripted(OK) as (url, heads):
        monkeypatch.setenv("TELETENSOR_URL", url.removeprefix("http://") + "/behind/proxy/")
        monkeypatch.setenv("TELETENSOR_API_KEY", "secret\n")
        connect().info()
    assert heads[0].startswith("GET /behind/proxy/info HTTP/1.1\r\n")
    assert "authorization: Bearer secret\r\n" in heads[0]


def test_a_proxy_in_the_environment_is_used_but_not_for_loopback(connect, monkeypatch, server):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with scripted(OK) as (url, heads):
        monkeypatch.setenv("http_proxy", url)
        assert connect(server.url).info()["protocol_version"] == 1
        with connect("http://tensors.invalid") as client:
            assert client.info() == {"version": "x"}
    assert heads[0].startswith("GET http://tensors.invalid/info ")


def test_tls_is_verified(connect, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with scripted(OK, OK, tls=context) as (url, _):
        with connect(url) as client, pytest.raises(tt.TransportError, match="CERTIFICATE"):
            client.info()
        with connect(url, verify=tmp_path / "ca.pem") as client:
            assert client.info() == {"version": "x"}


def test_the_callers_own_httpx_client_carries_the_requests(server):
    seen, x = [], np.arange(10**6, dtype=np.float32)
    options = {"headers": {"user-agent": "audio"}, "event_hooks": {"request": [seen.append]}}
    with server.http(**options) as http:
        with tt.connect(http=http) as client:
            result = client.ops.copy(x)
        assert not http.is_closed
    assert np.array_equal(result, x)
    assert result.flags.writeable
    assert [request.headers["user-agent"] for request in seen] == ["audio"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"url": url} for url in ("ftp://x", "http://x:port", "http://x:-1", "http://x..y")),
        {"timeout": 0},
        {"api_key": "a\nb"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(tt.ArgumentError):
        tt.connect(**settings)


def test_a_server_that_dies_and_returns(connects):
    with Server() as first:
        clients = [connect(first.url) for connect in connects]
        assert all(client.ops.copy([1.0]) == 1 for client in clients)
    for client in clients:
        with pytest.raises(tt.TransportError, match="teletensor serve") as caught:
            client.ops.copy([2.0])
        assert isinstance(caught.value, ConnectionError)
        assert caught.value.status is None
    with Server("--port", str(first.port)):
        for client in clients:
            with client:
                assert client.ops.copy([3.0]) == 3
            with pytest.raises(tt.TransportError, match="closed"):
                client.info()


def echoes(client, number):
    sizes = np.random.default_rng(number).integers(1, 60_000, 40)
    return all(
        (client.ops.copy(np.full(size, number, np.float32)) == number).all() for size in sizes
    )


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda number: echoes(client, number), range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_sockets_of_its_own(connect, server):
    client = connect(server.url)
    client.info()
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if echoes(client, 1) else 1)
        finally:
            os._exit(2)
    assert echoes(client, 2)
    assert os.waitpid(child, 0)[1] == 0
    assert echoes(client, 3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_may_not_share_the_callers_own_connections(server):
    with (
        server.http() as http,
        tt.connect(http=http) as client,
    ):
        client.info()
        if (child := os.fork()) == 0:
            try:
                with pytest.raises(tt.TransportError, match="after a fork"):
                    client.info()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert client.ones(1).item() == 1
