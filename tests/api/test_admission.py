"""Requests that do not fit beside each other get their memory in the order of their arrival."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import msgpack
import numpy as np
import pytest

from support import wire
from support.generate import row_major
from support.sessions import eventually

MIB = 2**20


@pytest.fixture(scope="module")
def tight(server_with):
    return server_with("--max-memory-bytes=30MiB")


@pytest.fixture
def http(tight):
    with tight.http() as http:
        yield http
        http.delete("/session")
        eventually(lambda: use(http) == (0, 0))
    assert "Traceback" not in tight.output()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def use(http):
    """The MiB that are held or stored, and the requests in the queue."""
    info = http.get("/info").json()
    return round(info["devices"][0]["used_bytes"] / MIB), info["use"]["queued"]


def clamp(mebibytes, encoding="msgpack", **more):
    ones = np.ones(int(mebibytes * MIB / 4), np.float32)
    return {"input": wire.tensor(row_major(ones), encoding), "max": 0.5, **more}


class SlowSender:
    """Its request holds the memory of its body until `finish`."""

    def __init__(self, server, message):
        self._body, self.socket = msgpack.packb(message), server.connect()
        head = "POST /ops/clamp HTTP/1.1\r\ncontent-type: application/msgpack\r\n"
        self.socket.sendall(f"{head}content-length: {len(self._body)}\r\n\r\n".encode())

    def finish(self):
        with self.socket, HTTPResponse(self.socket) as reply:
            self.socket.sendall(self._body)
            reply.begin()
            reply.read()
            return reply.status


def making(mebibytes):
    """A request with a tiny body, whose result has this size."""
    return {"input": wire.spread(mebibytes * MIB // 4)}


def test_a_later_request_starts_first_only_with_memory_that_no_earlier_one_needs(tight, http, pool):
    slow = SlowSender(tight, clamp(12))
    eventually(lambda: use(http) == (12, 1))
    large = pool.submit(wire.post, http, "copy", making(24), "msgpack")
    eventually(lambda: use(http) == (12, 2))
    medium = pool.submit(wire.post, http, "copy", making(10), "msgpack")
    eventually(lambda: use(http) == (12, 3))
    assert wire.post(http, "copy", making(5), "msgpack").status_code == 200
    assert http.put("/tensors/small", json={"dtype": "int8", "data": [1]}).status_code == 200
    assert [large.done(), medium.done()] == [False, False]
    assert (slow.finish(), large.result().status_code, medium.result().status_code) == (200,) * 3


def packed():
    return {"content": msgpack.packb(clamp(12)), "headers": wire.MSGPACK}


LARGE = {
    "msgpack": packed,
    "base64": lambda: {"content": json.dumps(clamp(8, "base64"))},
    "chunked": lambda: packed() | {"content": iter([packed()["content"]])},
    "gzip": lambda: {
        "content": gzip.compress(packed()["content"], 1),
        "headers": wire.MSGPACK | {"content-encoding": "gzip"},
    },
    "a listed reply": lambda: {"json": making(2) | {"max": 0.5}, "params": {"format": "list"}},
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_request_gets_through_a_stream_of_smaller_ones_at_its_first_try(http, pool, kind):
    is_over, statuses = threading.Event(), []
    small = {"content": msgpack.packb(clamp(2)), "headers": wire.MSGPACK}

    def keep_calling():
        while not is_over.is_set():
            statuses.append(http.post("/ops/clamp", **small).status_code)

    options, callers = LARGE[kind](), [pool.submit(keep_calling) for _ in range(5)]
    try:
        eventually(lambda: len(statuses) > 5)
        reply = http.post("/ops/clamp", **options)
    finally:
        is_over.set()
    assert (wire.physical(wire.output(reply)) == 0.5).all()
    assert not any(each.result() for each in callers)
    assert set(statuses) <= {200, 429}


@pytest.mark.parametrize("more", [{}, {"store": "x"}], ids=["memory", "the session's lock"])
def test_of_requests_that_wait_for_each_other_one_gives_up(tight, http, pool, more):
    senders = []
    for count in (1, 2):
        senders.append(SlowSender(tight, clamp(12, **more)))
        eventually(lambda: use(http) == (12 * count, count))  # noqa: B023
    statuses = list(pool.map(SlowSender.finish, senders))
    assert sorted(statuses) == [200, 429]
    assert more or statuses == [200, 429]


def test_an_upload_that_waits_for_memory_ends_with_its_session(tight, http):
    slow, session = SlowSender(tight, clamp(12)), {"x-session-id": "closed"}
    eventually(lambda: use(http) == (12, 1))
    http.post("/session", headers=session).raise_for_status()
    with tight.connect() as waiting:
        head = "PUT /tensors/x HTTP/1.1\r\nx-session-id: closed\r\n"
        waiting.sendall(f"{head}content-length: {20 * MIB}\r\n\r\n".encode())
        eventually(lambda: use(http) == (12, 2))
        http.delete("/session", headers=session).raise_for_status()
        assert waiting.recv(12).endswith(b"410")
    assert slow.finish() == 200


def test_a_batch_that_is_cancelled_while_it_waits_takes_no_memory(tight, http, pool):
    slow = SlowSender(tight, clamp(12))
    eventually(lambda: use(http) == (12, 1))
    batch = {"steps": [{"op": "copy", "args": making(24), "store": "x"}]}
    waiting = pool.submit(http.post, "/run", json=batch)
    eventually(lambda: use(http) == (12, 2))
    http.post("/session/cancel").raise_for_status()
    assert [each["code"] for each in waiting.result().json()["errors"]] == ["cancelled"]
    assert use(http) == (12, 1)
    wire.assert_error(http.get("/tensors/x"), 409, "cancelled")
    assert slow.finish() == 409
    # Freeing it must not make room that it never took.
    batch["steps"][0]["args"] = making(40)
    assert http.post("/run", json=batch).status_code == 413


def test_a_request_whose_client_leaves_gives_up_its_place(tight, http, pool):
    slow = SlowSender(tight, clamp(12))
    eventually(lambda: use(http) == (12, 1))
    with tight.connect() as leaving:
        body = json.dumps(making(24)).encode()
        leaving.sendall(b"POST /ops/copy HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % len(body) + body)
        eventually(lambda: use(http) == (12, 2))
        behind = pool.submit(wire.post, http, "copy", making(10), "msgpack")
        eventually(lambda: use(http) == (12, 3))
    assert behind.result().status_code == slow.finish() == 200
