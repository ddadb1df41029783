"""Each limit refuses by name, before anything is allocated or changed."""

import contextlib
import dataclasses
import gzip
import json
import resource
import select
import sys
import zlib

import msgpack
import numpy as np
import pytest
from safetensors.numpy import save

import teletensor as tt
from support.servers import Server
from support.sessions import eventually
from support.wire import MSGPACK, assert_error, spread
from teletensor_service.backends.host import usable_memory_bytes
from teletensor_service.engine import Limits

MIB = 2**20
LIMITS = {
    "max_body_bytes": 8 * MIB,
    "max_body_items": 50_000,
    "max_nesting": 3,
    "max_rank": 4,
    "max_work": 10**8,
    "max_batch_work": 2 * 10**9,
    "max_steps": 40,
    "max_memory_bytes": 24 * MIB,
    "max_owner_bytes": 16 * MIB,
    "max_sessions": 3,
    "max_tensors": 50,
    "max_weight_sets": 2,
    "max_connections": 20,
}


@pytest.fixture(scope="module")
def tight(server_with):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in LIMITS.items()]
    return server_with(*flags, "--api-key=a:a", "--api-key=b:b")


@pytest.fixture
def owners(tight):
    a, b = (tight.http(headers={"authorization": f"Bearer {name}"}) for name in "ab")
    with a, b:
        yield a, b
        for each in (a, b):
            each.delete("/session")
        eventually(lambda: a.get("/info").json()["devices"][0]["used_bytes"] == 0)


@pytest.fixture
def a(owners):
    return owners[0]


def assert_refused(reply, limit):
    assert_error(reply, 413, "too_large", limit, f"--{limit.replace('_', '-')}")


def fill(id, mebibytes):
    return {"op": "copy", "args": {"input": spread(mebibytes * MIB // 4)}, "store": id}


def store(http, id, mebibytes):
    return http.post("/ops/copy", json={**fill(id, mebibytes)["args"], "store": id})


def test_info_has_every_limit(a):
    limits = a.get("/info").json()["limits"]
    assert limits == {**dataclasses.asdict(Limits()), **LIMITS}


@pytest.mark.parametrize("route", ["/ops/copy", "/run", "/v2/models/copy/infer"])
def test_a_body_is_limited_however_it_comes(a, route):
    body = b" " * (8 * MIB + 1)
    for options in (
        {"content": body},
        {"content": iter([body[:MIB]] * 9)},
        {"content": gzip.compress(body), "headers": {"content-encoding": "gzip"}},
        {"content": zlib.compress(body), "headers": {"content-encoding": "deflate"}},
    ):
        assert_refused(a.post(route, **options), "max_body_bytes")


def test_compressed_bodies(a):
    body, headers = b'{"input": [1, 2, 3]}', {"content-encoding": "GZIP"}
    joined = gzip.compress(body[:5]) + gzip.compress(body[5:])
    reply = a.post("/ops/neg?format=list", content=joined, headers=headers)
    assert reply.json()["output"]["data"] == [-1, -2, -3]
    for broken in (joined[:-1], joined + b"x", gzip.compress(b"") * 2000 + joined, body, b""):
        reply = a.post("/ops/neg", content=broken, headers=headers)
        assert_error(reply, 400, "malformed_request", "gzip")


def test_lists_have_a_lower_limit_than_binary_data(a):
    for listed in ([0] * 50_001, [[]] * 50_001, "x" * 2 * MIB):
        assert_refused(a.post("/ops/copy", json={"input": listed}), "max_body_items")
        packed = msgpack.packb({"input": listed})
        assert_refused(a.post("/ops/copy", content=packed, headers=MSGPACK), "max_body_items")
    announced = b"\xdd\x00\x00\x7f\xff" * 500 + b"\xc1" * 40_000
    assert_refused(a.post("/ops/copy", content=announced, headers=MSGPACK), "max_body_items")
    assert a.post("/ops/copy", json={"input": [0.1] * 48_000}).status_code == 200
    binary = {"dtype": "int8", "shape": [3 * MIB], "data": "AAAA" * MIB}
    assert a.post("/ops/amax", json={"input": binary}).status_code == 200


def test_nesting_rank_work_and_steps(a):
    deep = {"dtype": "int8", "data": [[[[1]]]]}
    for tensor, limit in ((deep, "max_nesting"), (spread(1, 1, 1, 1, 1), "max_rank")):
        assert_refused(a.post("/ops/copy", json={"input": tensor}), limit)
        assert_refused(a.put("/tensors/x", json=tensor), limit)
    assert_refused(a.post("/ops/stack", json={"tensors": [spread(1, 1, 1, 1)]}), "max_rank")
    product = {"input": spread(500, 500), "other": spread(500, 500)}
    assert_refused(a.post("/ops/matmul", json=product), "max_work")
    step = {"op": "matmul", "args": {"input": spread(400, 400), "other": spread(400, 400)}}
    assert_refused(a.post("/run", json={"steps": [step] * 35}), "max_batch_work")
    assert_refused(a.post("/run", json={"steps": [fill("x", 4)] * 35}), "max_batch_work")
    assert_refused(a.post("/run", json={"steps": [fill("x", 0)] * 41}), "max_steps")
    assert_refused(a.post("/run", json={"fetch": [[1]] * 41}), "max_steps")
    assert a.get("/tensors").json() == {"tensors": {}}


def test_an_owner_at_its_limit_loses_nothing_and_leaves_room_for_others(owners):
    a, b = owners
    assert store(a, "x", 15).status_code == store(a, "y", 1).status_code == 200
    assert_refused(store(a, "y", 1), "max_owner_bytes")
    assert_refused(a.put("/tensors/z", json={"dtype": "int8", "data": [1]}), "max_owner_bytes")
    assert_refused(a.post("/ops/copy", json={"input": spread(MIB)}), "max_owner_bytes")
    assert a.post("/ops/amax", json={"input": {"id": "x"}}).status_code == 200
    assert a.post("/run", json={"free": [f"t{n}" for n in range(20_000)]}).status_code == 200
    assert a.get("/tensors/x").json()["shape"] == [15 * MIB // 4]
    eventually(lambda: store(b, "x", 8).status_code == 200)
    assert_error(store(b, "y", 1), 507, "out_of_memory", "--max-memory-bytes")
    assert a.post("/run", json={"steps": [fill("z", 14)], "free": ["x"]}).json()["errors"] == []
    assert store(b, "y", 1).status_code == 200
    assert a.get("/info").json()["devices"][0]["owner_bytes"] == 15 * MIB


def test_a_batch_counts_by_its_peak(a):
    def chain(length):
        follow = [
            {"op": "neg", "args": {"input": {"id": f"t{n}"}}, "store": f"t{n + 1}"}
            for n in range(length)
        ]
        return [fill("t0", 6), *follow]

    refused = a.post("/run", json={"steps": chain(9)})
    assert_refused(refused, "max_owner_bytes")
    assert (refused.json()["step"], a.get("/tensors").json()["tensors"]) == (2, {})
    freed = a.post("/run", json={"steps": chain(9), "free": [f"t{n}" for n in range(9)]})
    assert freed.json()["errors"] == []
    assert list(a.get("/tensors").json()["tensors"]) == ["t9"]
    assert_refused(a.post("/run", json={"fetch": [{"id": "t9"}] * 3}), "max_owner_bytes")


def test_an_upload_may_take_all_of_the_body_limit(a):
    tensor = {"dtype": "int8", "shape": [8 * MIB - 64], "data": bytes(8 * MIB - 64)}
    for id in "xy":
        reply = a.put(f"/tensors/{id}", content=msgpack.packb(tensor), headers=MSGPACK)
        assert reply.status_code == 200


def test_sessions_tensors_and_sets_are_counted_for_each_owner(owners):
    a, b = owners
    sessions = [{"x-session-id": f"s{n}"} for n in range(4)]
    for headers in sessions[:3] * 2:
        assert a.post("/session", headers=headers).status_code == 200
    assert_refused(a.post("/session", headers=sessions[3]), "max_sessions")
    assert b.post("/session", headers=sessions[3]).status_code == 200
    batch = {"steps": [fill(f"t{n}", 0) for n in range(25)]}
    for headers in sessions[:2]:
        assert a.post("/run", json=batch, headers=headers).status_code == 200
    assert_refused(a.post("/run", json=batch), "max_tensors")
    assert_refused(store(a, "x", 0), "max_tensors")
    for headers in sessions[:3]:
        a.delete("/session", headers=headers)
    assert a.get("/info").json()["use"] == {"owner": "a", "sessions": 0, "tensors": 0, "queued": 0}
    file = save({"w": np.ones(1)})
    assert [a.put(f"/weights/{name}", content=file).status_code for name in "pqp"] == [200] * 3
    assert_refused(a.put("/weights/r", content=file), "max_weight_sets")


def test_the_client_keeps_within_the_limits_that_it_learned(tight):
    with tt.connect(tight.url, api_key="a") as client:
        x = client.zeros(3)
        for _ in range(199):
            x = x + 1
        assert x.tolist() == [199] * 3
        assert 200 / LIMITS["max_steps"] <= client.stats.requests <= 8
        too_large = client.zeros(5 * MIB)
        assert (x * 2).tolist() == [398] * 3
        with pytest.raises(tt.TooLargeError, match="max_owner_bytes"):
            too_large.numpy()


def test_unread_replies_hold_up_only_their_own_owner(tight, owners):
    a, b = owners
    store(a, "x", 10)
    with contextlib.ExitStack() as stack:
        statuses = []
        for _ in range(3):
            reader = stack.enter_context(tight.connect())
            reader.sendall(b"GET /tensors/x HTTP/1.1\r\nauthorization: Bearer a\r\n\r\n")
            statuses.append(reader.recv(12)[-3:])
        assert statuses == [b"200", b"200", b"429"]
        assert store(b, "x", 8).status_code == 200
    eventually(lambda: a.get("/tensors/x").status_code == 200)


def test_the_errors_that_a_session_keeps_count_as_its_memory(a):
    full, other = {"x-session-id": "full"}, {"x-session-id": "other"}
    store(a, "x", 16)
    bad = {"seq": 1, "steps": [{"op": "embedding", "args": {"ids": [1], "table": [[0]]}}]}
    for headers in (full, other):
        a.post("/session", headers=headers)
    assert len(a.post("/run", json=bad, headers=full).json()["errors"]) == 1
    assert_refused(a.post("/run", json=bad, headers=other), "max_owner_bytes")
    assert a.post("/run", json={**bad, "seq": 2}, headers=full).status_code == 200
    a.delete("/session", headers=full)
    assert a.post("/run", json=bad, headers=other).status_code == 200
    a.delete("/session", headers=other)


def test_a_kernels_copies_count_against_the_owner(a):
    halves = spread(5 * MIB, dtype="float16")
    assert_refused(a.post("/ops/sum", json={"input": halves}), "max_owner_bytes")


def test_idle_connections_make_way_for_new_ones(tight, a):
    idle = [tight.connect() for _ in range(30)]
    with tight.http() as http:
        assert http.get("/health/live").status_code == 200
    eventually(lambda: len(select.select(idle, [], [], 0)[0]) >= 30 - LIMITS["max_connections"])
    for each in idle:
        each.close()


HUGE = {
    "zero strides": ("copy", {"input": spread(2**20, 2**20)}),
    "a broadcast": ("add", {"input": spread(2**20, 1), "other": spread(2**20)}),
    "vast padding": ("conv1d", {"input": [[1]], "kernel": [[[1]]], "padding": 2**40}),
    "a vast pad": ("pad", {"input": [1], "pad": [2**40, 0]}),
    "a long filter": ("conv1d", {"input": spread(1, 2**25), "kernel": spread(1, 1, 2**24)}),
    "a long product": ("matmul", {"input": spread(2**13, 2**15), "other": spread(2**15, 2**13)}),
    "an integer product": (
        "matmul",
        {"input": spread(2**13, 2**13, dtype="int8"), "other": spread(2**13, 2**13, dtype="int8")},
    ),
    "long attention": (
        "scaled_dot_product_attention",
        dict.fromkeys(("query", "key", "value"), spread(2**22, 1)),
    ),
    "a result that is cut": (
        "conv_transpose1d",
        {"input": [[1, 1]], "kernel": [[[1]]], "stride": 2**40, "padding": 2**39},
    ),
    "padding that is skipped": (
        "conv1d_weight",
        {"input": [[1]], "weight_size": [1, 1, 1], "grad_output": [[1, 1, 1]]}
        | {"padding": 2**40, "stride": 2**40},
    ),
    "a long filter on very short samples": (
        "conv1d",
        {"input": spread(2**19, 1, 1), "kernel": spread(1, 1, 2**20), "padding": "causal"},
    ),
    "more than the memory": ("copy", {"input": spread(2**28)}),
    "a kernel's copies": ("softmax", {"input": spread(2**26, dtype="float16"), "dim": 0}),
}


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
def test_tiny_requests_for_huge_results_or_hours_of_work_allocate_nothing():
    with Server("--max-memory-bytes=200MiB") as server, server.http() as http:
        room = server.memory("VmSize") + 300 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (room, room))
        server.reset_peak_memory()
        before = server.memory("VmRSS")
        for name, (op, arguments) in HUGE.items():
            batch = {"steps": [{"op": op, "args": arguments, "store": "x"}]}
            for route, body in ((f"/ops/{op}", arguments), ("/run", batch)):
                reply = http.post(route, content=json.dumps(body))
                assert (name, reply.status_code) == (name, 413), reply.text
        assert server.memory("VmHWM") - before < 16 * MIB


def test_the_memory_limit_is_the_tightest_cgroups_above_the_process(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/memory.max").write_text("1000\n")
    (tmp_path / "a/b/memory.max").write_text("max\n")
    (tmp_path / "memory.max").write_text("5000\n")
    for membership, limit in (("0::/a/b\n", 1000), ("0::/\n", 5000)):
        (tmp_path / "membership").write_text(membership)
        assert usable_memory_bytes(tmp_path, tmp_path / "membership") == limit
