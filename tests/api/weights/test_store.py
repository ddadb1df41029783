"""Storing weight sets: `/weights`, its files and its quota."""

import base64
import contextlib
import hashlib
import json
import sys
from http.client import HTTPResponse

import httpx
import numpy as np
import pytest
from safetensors.numpy import save

from support import wire
from support.servers import Server
from support.sessions import eventually
from support.weight_sets import (
    GOOD,
    MIB,
    NEWER,
    TABLE,
    by_hand,
    copy,
    entry,
    files,
    ok,
    push,
    read,
    sha256,
)

QUOTA = 100_000


def of_size(size):
    header = json.dumps({"w": entry(0, size - 128, "U8", [size - 128])}).encode().ljust(120)
    return by_hand(header, bytes(size - 128))


@contextlib.contextmanager
def half_sent(server, name, file, folder):
    """An upload that has reached the disk, with the second half of `file` still to send."""
    before = files(folder)
    with server.connect() as connection:
        head = f"PUT /weights/{name} HTTP/1.1\r\nContent-Length: {len(file)}\r\n\r\n"
        connection.sendall(head.encode() + file[: len(file) // 2])
        eventually(lambda: files(folder) != before)
        yield connection


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with Server("--data-dir", folder, "--max-weights-bytes", str(QUOTA)) as running:
        yield running, folder


@pytest.fixture
def small(small_server):
    with small_server[0].http() as client:
        yield client
        for name in ok(client.get("/weights"))["weights"]:
            ok(client.delete(f"/weights/{name}"))


def test_a_set_is_stored_described_listed_and_deleted(http, home):
    file = save({"w": TABLE, "n": np.array(5)}, metadata={"format": "pt"})
    path = home / "data/weights/default/a.b-c_1.safetensors"
    described = {
        "version": sha256(file),
        "tensors": {
            "w": {"dtype": "float32", "shape": [4, 3]},
            "n": {"dtype": "int64", "shape": []},
        },
    }
    assert push(http, "a.b-c_1", file) == ok(http.get("/weights/a.b-c_1")) == described
    assert path.read_bytes() == file
    assert ok(http.get("/weights"))["weights"]["a.b-c_1"] == {"bytes": len(file)}
    assert ok(http.delete("/weights/a.b-c_1")) == {}
    assert not path.exists()
    assert "a.b-c_1" not in ok(http.get("/weights"))["weights"]
    for reply in (
        http.get("/weights/a.b-c_1"),
        http.delete("/weights/a.b-c_1"),
        copy(http, "a.b-c_1/w"),
    ):
        wire.assert_error(reply, 404, "unknown_weight", "a.b-c_1")


@pytest.mark.parametrize(
    "content_type", ["application/json", "application/x-www-form-urlencoded", "image/png"]
)
def test_the_content_type_of_a_push_does_not_matter(http, model, content_type):
    reply = push(http, model, NEWER, headers={"content-type": content_type})
    assert reply["version"] == sha256(NEWER)


def test_servers_on_one_folder_see_each_others_changes(http, keeper, home, model):
    old = {"weight": f"{model}/w", "version": sha256(GOOD)}
    file = of_size(MIB)
    with (
        half_sent(keeper, "on-its-way", file, home) as upload,
        Server("--data-dir", home / "data") as second,
        second.http() as other,
    ):
        assert read(other, **old) == read(http, **old) == TABLE.tolist()
        push(other, model, NEWER)
        wire.assert_error(copy(http, **old), 409, "weights_changed")
        assert read(http, f"{model}/w") == (TABLE + 100).tolist()
        push(http, model, GOOD)
        assert ok(other.get(f"/weights/{model}"))["version"] == sha256(GOOD)
        ok(http.delete(f"/weights/{model}"))
        wire.assert_error(copy(other, **old), 404, "unknown_weight")
        # Neither the second server's start nor its push took this upload for abandoned.
        upload.sendall(file[len(file) // 2 :])
        assert ok(reply_on(upload))["version"] == sha256(file)


def test_a_set_survives_a_server_that_is_killed_while_replacing_it(tmp_path):
    with Server("--data-dir", tmp_path) as first, first.http() as http:
        push(http, "model", GOOD)
        with half_sent(first, "model", of_size(10 * MIB), tmp_path):
            first.stop()
    with Server("--data-dir", tmp_path) as second, second.http() as http:
        assert read(http, "model/w", version=sha256(GOOD)) == TABLE.tolist()
        assert files(tmp_path) == {"weights/default/model.safetensors"}


BROKEN = {
    "empty": b"",
    "shorter than a length": NEWER[:5],
    "cut in the header": NEWER[:20],
    "cut in the data": NEWER[:-1],
    "too long": NEWER + b"\0",
    "a web page": b"<!DOCTYPE html><title>404</title>",
    "a huge header": b"\xff" * 8 + NEWER[8:],
    "not JSON": NEWER[:8] + b"?" + NEWER[9:],
    "not UTF-8": NEWER.replace(b'"w"', b'"\xff"'),
    "not an object": by_hand([]),
    "nested deeply": by_hand(b'{"w":' + b"[" * 100_000 + b"]" * 100_000 + b"}"),
    "no offsets": by_hand({"w": {"dtype": "F32", "shape": [1]}}, bytes(4)),
    "overlapping": by_hand({"a": entry(0, 8), "b": entry(4, 12)}, bytes(12)),
    "the same bytes twice": by_hand({"a": entry(0, 8), "b": entry(0, 8)}, bytes(8)),
    "a hole": by_hand({"a": entry(0, 4), "b": entry(8, 12)}, bytes(12)),
    "inside the header": by_hand({"w": entry(-4, 4)}, bytes(4)),
    "another size than its shape": by_hand({"w": entry(0, 8, shape=[3])}, bytes(8)),
    "negative sizes": by_hand({"w": entry(0, 8, shape=[-1, -2])}, bytes(8)),
    "sizes that wrap": by_hand({"w": entry(0, 0, shape=[2**32, 2**32])}),
    "a bool of 2": by_hand({"w": entry(0, 2, "BOOL", [2])}, b"\1\2"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_replaces_nothing_and_leaves_nothing(http, model, unharmed, case):
    for name in (model, "new"):
        reply = http.put(f"/weights/{name}", content=BROKEN[case])
        wire.assert_error(reply, 422, "invalid_argument", "safetensors")
    unharmed()


def test_an_unsupported_dtype_is_named(http, model, unharmed):
    reply = http.put(f"/weights/{model}", content=save({"z": np.ones(2, np.complex64)}))
    wire.assert_error(reply, 422, "dtype_mismatch", "C64")
    unharmed()


def test_an_upload_is_invisible_until_whole_and_vanishes_if_cut(
    http, keeper, home, model, unharmed
):
    before, listed = files(home), ok(http.get("/weights"))
    with half_sent(keeper, model, of_size(10 * MIB), home):
        assert ok(http.get("/weights")) == listed
        assert read(http, f"{model}/w") == TABLE.tolist()
    eventually(lambda: files(home) == before)
    unharmed()


def test_content_digest_is_checked(http, model, unharmed):
    def digest(file):
        encoded = base64.b64encode(hashlib.sha256(file).digest()).decode()
        return {"content-digest": f"sha-512=:AAAA:, sha-256=:{encoded}:"}

    reply = http.put(f"/weights/{model}", content=NEWER, headers=digest(GOOD))
    wire.assert_error(reply, 422, "invalid_argument", "Content-Digest")
    unharmed()
    assert push(http, model, NEWER, headers=digest(NEWER))["version"] == sha256(NEWER)


@pytest.mark.parametrize(
    "name",
    [
        *("", ".", "..", "../out", "../../../out", "..%2F..%2F..%2Fout", "%2E%2E%2Fout"),
        *("..%252Fout", "..%5Cout", "HOME/out", "../default/MODEL", "MODEL/", "./MODEL"),
        *("MODEL%00", "MODEL%0A", ".hidden", "-flag", "%C3%A9", pytest.param("x" * 129, id="long")),
    ],
)
def test_a_bad_set_name_reaches_no_file(keeper, home, model, unharmed, name):
    # HTTP clients tidy such paths, so they go through a socket.
    path = "/weights/" + name.replace("MODEL", model).replace("HOME", str(home))
    # No route matches a path with a line break.
    refusal = (404, "not_found") if "%0A" in name else (422, "invalid_argument")
    for method, body in (("GET", b""), ("PUT", NEWER), ("DELETE", b"")):
        with keeper.connect() as connection:
            head = f"{method} {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall(head.encode() + body)
            wire.assert_error(reply_on(connection), *refusal)
    unharmed()


@pytest.mark.parametrize("chunked", [False, True])
def test_the_quota_bounds_all_sets_together(small_server, small, chunked):
    def put(name, size):
        file = of_size(size)
        pieces = (file[i : i + 9000] for i in range(0, size, 9000))
        return small.put(f"/weights/{name}", content=pieces if chunked else file)

    def assert_refused(name, size):
        wire.assert_error(put(name, size), 413, "too_large", str(QUOTA), "--max-weights-bytes")

    assert_refused("a", QUOTA + 1)
    ok(put("a", 60_000))
    assert_refused("b", 40_001)
    ok(put("b", 40_000))
    # The version that a push replaces does not count.
    ok(put("a", 60_000))
    assert_refused("a", 60_001)
    assert ok(small.get("/weights")) == {"weights": {"a": {"bytes": 60000}, "b": {"bytes": 40000}}}
    ok(small.delete("/weights/a"))
    ok(put("b", QUOTA))
    assert files(small_server[1]) == {"weights/default/b.safetensors"}


@pytest.mark.parametrize("chunked", [False, True])
def test_a_push_beyond_the_quota_is_refused_before_it_ends(small_server, chunked):
    start = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s" % (2**30, bytes(5 * MIB))
    with small_server[0].connect() as connection:
        connection.sendall(b"PUT /weights/a HTTP/1.1\r\n")
        connection.sendall(start if chunked else b"Content-Length: %d\r\n\r\n" % 2**30)
        wire.assert_error(reply_on(connection), 413, "too_large", "--max-weights-bytes")
    assert files(small_server[1]) == set()


def test_pushes_that_overlap_cannot_exceed_the_quota_together(small_server, small):
    (server, folder), file = small_server, of_size(60_000)
    with half_sent(server, "slow", file, folder) as upload:
        push(small, "quick", file)
        upload.sendall(file[len(file) // 2 :])
        wire.assert_error(reply_on(upload), 413, "too_large")
    assert files(folder) == {"weights/default/quick.safetensors"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_set_far_above_the_body_limit_is_pushed_and_used_in_little_memory(http, keeper, model):
    rows, width, digest = 300, MIB // 4, hashlib.sha256()
    header = by_hand({"w": entry(0, rows * MIB, shape=[rows, width])})

    def pieces():
        for row in range(-1, rows):
            piece = header if row < 0 else np.full(width, row, np.float32).tobytes()
            digest.update(piece)
            yield piece

    keeper.reset_peak_memory()
    before = keeper.memory("VmRSS")
    length = {"content-length": str(len(header) + rows * MIB)}
    assert push(http, model, pieces(), headers=length)["version"] == digest.hexdigest()
    table = {"weight": f"{model}/w", "shape": [rows, 2], "strides": [width, width - 1]}
    reply = wire.post(http, "embedding", {"ids": [299, 7], "table": table})
    assert wire.output(reply)["data"] == [[299, 299], [7, 7]]
    assert keeper.memory("VmHWM") - before < 50 * MIB
