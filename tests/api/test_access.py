"""Keys, owners, web pages and TLS."""

import json
import os
import ssl
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton
import trustme
from safetensors.numpy import save
from tritonclient.utils import InferenceServerException

import teletensor as tt
from support.patience import PATIENCE_SECONDS
from support.servers import Server
from support.wire import assert_error, spread
from teletensor_service.api.access.keys import Keys
from teletensor_service.api.access.policy import Access

PAGE = "https://app.example"
CLAMP = {"input": [-1, 1], "min": 0}
SECRETS = "alice-old", "alice-new", "bob:s3cret", "no-owner"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """With TLS from a private CA, and keys from the environment and from a file."""
    folder, authority = tmp_path_factory.mktemp("keyed"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "keys").write_bytes(b"\xef\xbb\xbf# team\r\nbob:bob:s3cret \r\n\r\nno-owner")
    flags = ["--api-key-file", folder / "keys", "--data-dir", folder, "--log-requests", "text"]
    flags += ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
    env = {"TELETENSOR_API_KEY": "alice:alice-old alice:alice-new"}
    with Server(*flags, "--allow-origin", PAGE, env=env) as server:
        server.ca = folder / "ca.pem"
        yield server


def caller(server, secret=None):
    headers = {"authorization": f"Bearer {secret}"} if secret else {}
    return server.http(headers=headers, verify=ssl.create_default_context(cafile=server.ca))


def test_only_health_and_the_docs_are_open(keyed):
    with caller(keyed) as http:
        paths = http.get("/openapi.json").json()["paths"]
        assert len(paths) > 70
        for path, operations in {**paths, "/nowhere": ["get"], "/docsx": ["get"]}.items():
            for method in operations:
                reply = http.request(method, path.replace("{", "").replace("}", ""))
                assert reply.status_code == (200 if "/health/" in path else 401), path
        assert reply.headers["www-authenticate"] == "Bearer"
        assert http.get("/docs").status_code == 200
        assert http.get("/docs/assets/swagger-ui.css").status_code == 200
        assert_error(http.get("/docs/assets/%2e%2e/core.py"), 404, "not_found")


@pytest.mark.parametrize(
    "header",
    [
        "",
        "Bearer",
        "alice-old",
        "Basic alice-old",
        "Bearer alice",
        "Bearer alice-ol",
        b"Bearer \xff",
    ],
)
def test_a_wrong_key_is_refused(keyed, header):
    with caller(keyed) as http:
        reply = http.post("/ops/clamp", json=CLAMP, headers={"authorization": header})
    assert_error(reply, 401, "unauthorized")


def test_sessions_and_weights_belong_to_the_owner_not_the_secret(keyed):
    old, new, bob, default = (caller(keyed, secret) for secret in SECRETS)
    with old, new, bob, default:
        session = {"x-session-id": "shared-name"}
        old.post("/session", headers=session)
        for headers in (session, {}):
            old.put("/tensors/x", json={"dtype": "int8", "data": [7]}, headers=headers)
            assert new.get("/tensors/x?format=list", headers=headers).json()["data"] == [7]
        old.put("/weights/model", content=save({"w": np.ones(1, np.float32)}))
        assert list(new.get("/weights").json()["weights"]) == ["model"]
        for other in (bob, default):
            assert_error(other.delete("/session", headers=session), 410, "session_gone")
            assert_error(other.get("/tensors/x"), 404, "unknown_tensor")
            assert_error(other.delete("/weights/model"), 404, "unknown_weight")
            reply = other.post("/ops/copy", json={"input": {"weight": "../alice/model/w"}})
            assert_error(reply, 422, "invalid_argument")
        uses = [each.get("/info").json()["use"] for each in (new, bob, default)]
        assert [(u["owner"], u["tensors"]) for u in uses] == [
            ("alice", 2),
            ("bob", 0),
            ("default", 0),
        ]
        limits = bob.get("/info").json()["limits"]
        assert limits["max_owner_bytes"] == limits["max_memory_bytes"] // 2
        bob.get("/info?key=alice-old", headers={"x-request-id": "last"})
    keyed.wait_for("request_id=last")
    assert not any(secret in keyed.output() for secret in SECRETS)


def test_tritons_client_sends_its_key_as_a_header(server_with):
    address = server_with("--api-key=for-triton").url.removeprefix("http://")
    given = [triton.InferInput("input", [1], "FP32").set_data_from_numpy(np.float32([2]))]
    with triton.InferenceServerClient(address, network_timeout=PATIENCE_SECONDS) as v2:
        with pytest.raises(InferenceServerException, match="needs a key"):
            v2.infer("neg", given)
        result = v2.infer("neg", given, headers={"Authorization": "Bearer for-triton"})
    assert result.as_numpy("output").tolist() == [-2]


def test_the_client_verifies_the_certificate_and_reads_its_key(keyed, monkeypatch):
    with pytest.raises(tt.TransportError, match="CERTIFICATE_VERIFY_FAILED"):
        tt.connect(keyed.url, api_key="no-owner").info()
    with pytest.raises(tt.AuthError, match="TELETENSOR_API_KEY"):
        tt.connect(keyed.url, verify=keyed.ca).info()
    with pytest.raises(tt.AuthError, match="without 'OWNER:'"):
        tt.connect(keyed.url, api_key="alice:alice-old", verify=keyed.ca).info()
    monkeypatch.setenv("TELETENSOR_API_KEY", "bob:s3cret")
    values = np.arange(2**20, dtype=np.float32)
    with tt.connect(keyed.url, verify=keyed.ca) as client:
        np.testing.assert_array_equal(client.tensor(values).neg().numpy(), -values)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the server's memory")
def test_under_tls_an_unread_reply_is_counted_and_not_copied(keyed):
    body = json.dumps({"input": spread(2**25)}).encode()
    head = (
        b"POST /ops/copy HTTP/1.1\r\nauthorization: Bearer no-owner\r\naccept: application/msgpack"
    )
    context, before = ssl.create_default_context(cafile=keyed.ca), keyed.memory("VmRSS")
    with context.wrap_socket(keyed.connect(), server_hostname="127.0.0.1") as reader:
        reader.sendall(b"%s\r\ncontent-length: %d\r\n\r\n%s" % (head, len(body), body))
        assert reader.recv(12) == b"HTTP/1.1 200"
        with caller(keyed, "no-owner") as http:
            assert http.get("/info").json()["devices"][0]["used_bytes"] >= 2**27
        assert keyed.memory("VmRSS") - before < 1.25 * 2**27


def test_info_shows_a_table_through_a_private_ca(keyed):
    env = {**os.environ, "SSL_CERT_FILE": str(keyed.ca), "TELETENSOR_API_KEY": "bob:s3cret"}
    command = [sys.executable, "-m", "teletensor", "info", "--url", keyed.url]
    rows = [
        line.split() for line in subprocess.check_output(command, env=env, text=True).splitlines()
    ]
    assert rows[2][:3] == ["Device", "Name", "Memory"]
    assert rows[3][:2] == ["cpu", "(default)"]
    assert ["Owner", "bob", "Now", "Limit"] in rows
    assert ["max_body_bytes", "2.0", "GiB"] in rows


def test_an_allowed_page_passes_its_preflight_and_can_read_errors(keyed):
    asking = {"access-control-request-method": "POST"}
    asking["access-control-request-headers"] = "authorization"
    with caller(keyed) as http:
        reply = http.options("/ops/clamp", headers={**asking, "origin": PAGE})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, PAGE)
        reply = http.post("/ops/clamp", json=CLAMP, headers={"origin": PAGE})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (401, PAGE)
        reply = http.options("/ops/clamp", headers={**asking, "origin": "https://other.example"})
        assert_error(reply, 401, "unauthorized")
        assert "access-control-allow-origin" not in reply.headers


@pytest.mark.parametrize(
    ("headers", "flag"),
    [
        ({"origin": "https://evil.example"}, "--allow-origin"),
        ({"origin": "null"}, "--allow-origin"),
        ({"origin": "http://127.0.0.1:1"}, "--allow-origin"),
        ({"sec-fetch-site": "cross-site"}, "--allow-origin"),
        ({"host": "evil.example"}, "--allow-host"),
        ({"host": "localhost.evil.example:80"}, "--allow-host"),
        ({"host": "evil.example", "origin": "http://evil.example"}, "--allow-host"),
    ],
)
def test_a_web_page_cannot_use_a_keyless_server(http, headers, flag):
    reply = http.post("/ops/clamp", json={**CLAMP, "store": "planted"}, headers=headers)
    assert_error(reply, 403, "forbidden", flag)
    assert_error(http.get("/tensors/planted"), 404, "unknown_tensor")


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:80", "127.0.0.1:9"])
def test_the_servers_own_page_can(http, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert http.post("/ops/clamp", json=CLAMP, headers=headers).status_code == 200


def test_names_and_origins_are_allowed_by_flag():
    def check(access, host, origin=None):
        headers = {b"host": host} | ({b"origin": origin} if origin else {})
        access.check_sender(headers, is_open_route=False)

    local = Access(Keys(), [f"{PAGE.upper()}/"], ["Box.lan"], is_local=True)
    check(local, b"box.lan:8000", PAGE.encode())
    check(local, b"box.lan", b"http://box.lan")
    anonymous = Access(Keys(), [], [], is_local=False)
    check(anonymous, b"any.name")
    with pytest.raises(tt.AuthError):
        check(anonymous, b"any.name", b"http://any.name")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "0.0.0.0"], "--allow-anonymous"),
        (["--host", ""], "--allow-anonymous"),
        (["--api-key", "alice:"], "--api-key number 1: a secret"),
        (["--api-key", "hunter2/x:y"], "the owner"),
        (["--api-key", "a:hunter2", "--api-key", "b:hunter2"], "same secret"),
        (["--api-key-file", os.devnull], "holds no key"),
        (["--tls-cert", os.devnull], "--tls-cert"),
        (["--allow-origin", "app.example"], "not an origin"),
    ],
)
def test_an_unsafe_start_is_refused(flags, words):
    from click.testing import CliRunner

    from teletensor_service.commands.serve import serve

    result = CliRunner().invoke(serve, ["--port", "0", *flags])
    assert result.exit_code in (1, 2)
    assert words in result.output
    assert "hunter2" not in result.output
