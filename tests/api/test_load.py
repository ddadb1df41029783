"""The queue, fairness, health, slow clients and stopping, on a server whose worker can be held."""

import asyncio
import contextlib
import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import uvicorn
from uvicorn.server import ServerState

import teletensor as tt
from support.gated import Gate
from support.servers import Server
from support.sessions import eventually
from support.wire import assert_error, spread
from teletensor_service.api.server.protocol import Protocol
from teletensor_service.engine import Limits

QUEUE = 4
LARGE = {"input": spread(2**20)}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def gated(gate):
    flags = f"--max-queue={QUEUE}", "--stuck-seconds=3", "--api-key=a:a", "--api-key=b:b"
    with Server(*flags, command=gate.command) as server:
        yield server


def caller(server, owner):
    return server.http(headers={"authorization": f"Bearer {owner}"})


@pytest.fixture
def http(gated):
    with caller(gated, "a") as client:
        yield client


@pytest.fixture
def pool(gate):
    with ThreadPoolExecutor(16) as threads:
        yield threads
        gate.open()


def queued(http):
    return http.get("/info").json()["use"]["queued"]


def submit(pool, http, route, body):
    """Returns once the request is in the queue."""
    before, future = queued(http), pool.submit(http.post, route, json=body)
    eventually(lambda: queued(http) > before or future.done())
    return future


def hold_worker(gate, pool, http):
    gate.shut()
    future = pool.submit(http.post, "/ops/sin", json=LARGE)
    eventually(gate.started)
    return future


def count(http, series):
    lines = [line for line in http.get("/metrics").text.splitlines() if series in line]
    return sum(float(line.split()[-1]) for line in lines)


def raw_post(server, route, body):
    connection, content = server.connect(), json.dumps(body).encode()
    head = b"POST %s HTTP/1.1\r\nauthorization: Bearer a\r\ncontent-length: %d\r\n\r\n"
    connection.sendall(head % (route.encode(), len(content)) + content)
    return connection


def test_past_the_queues_depth_clients_are_told_to_wait_and_do(gate, gated, pool, http):
    # A request whose kernel is not compiled yet needs a place in the queue, however small it is.
    http.post("/ops/neg", json={"input": [1]}).raise_for_status()
    accepted = [hold_worker(gate, pool, http)]
    accepted += [submit(pool, http, "/ops/neg", LARGE) for _ in range(QUEUE - 1)]
    refused = http.post("/ops/neg", json={**LARGE, "store": "never"})
    assert_error(refused, 429, "overloaded", "--max-queue")
    assert refused.headers["retry-after"] == "1"
    assert http.post("/ops/neg", json={"input": [1]}).status_code == 200
    impatient = mock.patch("teletensor._http.backoff._MAX_WAIT_SECONDS", 1)
    with impatient, pytest.raises(tt.OverloadedError):
        tt.connect(gated.url, api_key="a").ops.neg(np.broadcast_to(1.0, 2**20))

    ones, refusals = np.ones(2**20, np.float32), count(http, 'code="overloaded"')

    async def awaited():
        async with tt.connect_async(gated.url, api_key="a") as client:
            return await client.ops.abs(-ones)

    patient = [
        pool.submit(tt.connect(gated.url, api_key="a").ops.abs, -ones),
        pool.submit(asyncio.run, awaited()),
    ]
    eventually(lambda: count(http, 'op="abs",route="/ops/{op}",status="429"') >= 2)
    assert count(http, 'code="overloaded"') >= refusals + 2
    gate.open()
    assert [each.result().status_code for each in accepted] == [200] * QUEUE
    for each in patient:
        np.testing.assert_array_equal(each.result(), ones)
    assert_error(http.get("/tensors/never"), 404, "unknown_tensor")


def test_the_owner_that_has_had_less_time_goes_first_and_so_do_short_jobs(gate, gated, pool, http):
    long = {
        "input": spread(2**12, 2**15, dtype="float64"),
        "other": spread(2**15, 2**12, dtype="float64"),
    }
    with caller(gated, "b") as other:
        other.post("/ops/abs", json=LARGE).raise_for_status()
        futures = [hold_worker(gate, pool, http)]
        futures += [submit(pool, http, "/ops/neg", LARGE) for _ in range(2)]
        futures += [submit(pool, other, "/ops/abs", LARGE) for _ in range(2)]
        time.sleep(0.5)
        gate.open()
        assert [each.result().status_code for each in futures] == [200] * 5
    assert gate.started() == ["sin", "abs", "abs", "neg", "neg"]
    hold_worker(gate, pool, http)
    with contextlib.closing(raw_post(gated, "/ops/matmul", long)):
        eventually(lambda: queued(http) == 2)
        short = submit(pool, http, "/ops/sin", LARGE)
        gate.open()
        assert short.result().status_code == 200
    assert gate.started()[:2] == ["sin", "sin"]
    eventually(lambda: queued(http) == 0)


def test_a_long_batch_makes_way_for_another_clients_call(gate, pool, http):
    steps = [{"op": op, "args": LARGE} for op in ("sin", "tanh", "tanh", "tanh")]
    gate.shut()
    batch = submit(pool, http, "/run", {"steps": steps})
    eventually(gate.started)
    call = submit(pool, http, "/ops/neg", LARGE)
    gate.open()
    assert (batch.result().json()["errors"], call.result().status_code) == ([], 200)
    assert gate.started().index("neg") <= 2
    assert gate.started().count("tanh") == 3


def test_work_of_a_client_that_left_is_dropped_unless_it_changes_a_session(gate, gated, pool, http):
    held = hold_worker(gate, pool, http)
    requests = [
        ("/ops/neg", {"input": {"dtype": "int8", "shape": [3 * 2**17], "data": "AAAA" * 2**17}}),
        ("/run", {"steps": [{"op": "exp", "args": LARGE}]}),
        ("/run", {"steps": [{"op": "abs", "args": LARGE, "store": "kept"}]}),
    ]
    for number, request in enumerate(requests, 2):
        with contextlib.closing(raw_post(gated, *request)):
            eventually(lambda number=number: queued(http) == number)
    queued(http)
    gate.open()
    held.result()
    eventually(lambda: queued(http) == 0)
    assert gate.started() == ["sin", "abs"]
    assert "kept" in http.get("/tensors").json()["tensors"]


def test_a_waiting_clients_renewals_take_no_place_in_the_queue(gate, gated, pool, http):
    gate.shut()
    with tt.connect(gated.url, api_key="a") as client:
        waiting = pool.submit(client.ones(2**20).sin().amax().item)
        eventually(lambda: "sin" in gate.started())
        for _ in range(2):
            client._state.block_on(client._state.session.renew())
        assert queued(http) == 1
        gate.open()
        assert waiting.result() == pytest.approx(np.sin(1))


def test_health_answers_during_an_op_and_fails_while_the_executor_is_stuck(gate, pool, http):
    held = hold_worker(gate, pool, http)
    eventually(lambda: http.get("/health/live").status_code == 503)
    for path in ("/health/live", "/health/ready", "/v2/health/live", "/v2/models/neg/ready"):
        assert_error(http.get(path), 503, "not_ready", "stuck")
    gate.open()
    held.result()
    assert http.get("/health/ready").status_code == 200


def test_a_500_shows_nothing_but_its_request_id_finds_the_cause(gated, http):
    reply = http.post("/ops/cos", json={"input": [1]})
    assert_error(reply, 500, "internal")
    assert "planted" not in reply.text
    gated.wait_for("a planted fault")
    assert reply.headers["x-request-id"] in gated.output()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_turns_readiness_off_finishes_the_work_and_exits_0(gate, pool, ending):
    with Server(command=gate.command) as server, server.http() as http, server.connect():
        futures = hold_worker(gate, pool, http), submit(pool, http, "/ops/neg", LARGE)
        server.process.send_signal(ending)
        eventually(lambda: http.get("/health/ready").status_code == 503)
        assert http.get("/health/live").status_code == 200
        assert_error(http.post("/ops/neg", json=LARGE), 503, "not_ready", "stopping")
        gate.open()
        assert [each.result().json()["output"]["shape"] for each in futures] == [[2**20]] * 2
        assert server.process.wait() == 0


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def test_clients_that_stall_are_cut_off_and_their_memory_is_freed(server_with):
    server = server_with("--max-send-seconds=2")
    head, body, reader = server.connect(), server.connect(), server.connect()
    head.sendall(b"GET /info HTTP/1.1\r\nx-slow: ")
    body.sendall(b"POST /ops/neg HTTP/1.1\r\ncontent-length: 100000000\r\n\r\n{")
    request = json.dumps({"input": spread(2**24)}).encode()
    reader.sendall(
        b"POST /ops/neg HTTP/1.1\r\ncontent-length: %d\r\n\r\n%s" % (len(request), request)
    )
    for connection in (head, body):
        reply = read_to_end(connection)
        assert reply.startswith(b"HTTP/1.1 408")
        assert json.loads(reply.partition(b"\r\n\r\n")[2])["code"] == "request_timeout"
    assert reader.recv(12) == b"HTTP/1.1 200"
    with server.http() as http, reader:
        eventually(lambda: count(http, "teletensor_memory_used_bytes{") == 0)


def test_pipelined_replies_keep_their_order_and_their_heads(server):
    connection = server.connect()
    lines = b"HEAD /info", b"GET /nowhere", b"GET /openapi.json"
    requests = [b"%s HTTP/1.1\r\n\r\n" % line for line in lines]
    connection.sendall(b"".join(requests) + b"HEAD /health/live HTTP/1.0\r\n\r\n")
    replies = read_to_end(connection)
    assert re.findall(rb"HTTP/1.1 (\d+)", replies) == [b"200", b"404", b"200", b"200"]


def test_an_idle_connection_is_closed_after_90_seconds():
    transport = mock.Mock(get_write_buffer_size=lambda: 0, get_extra_info=lambda name: None)
    config = uvicorn.Config(mock.Mock(), log_config=None, ws="none")
    protocol = Protocol(config, ServerState(), {}, mock.Mock(), limits=Limits())
    protocol.connection_made(transport)
    for now, is_closed in ((1000, False), (1089, False), (1091, True)):
        protocol.end_if_stalled(now)
        assert transport.close.called == is_closed


def test_an_endless_head_is_refused(server):
    connection = server.connect()
    connection.sendall(b"GET /info HTTP/1.1\r\nx-long: " + b"a" * 2**16)
    assert read_to_end(connection).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("ending", ["its session closes", "its client leaves"])
def test_one_vast_op_makes_way_for_others_and_can_be_stopped(server_with, pool, ending):
    server = server_with(f"--max-work={2**47}", "--api-key=a:a", "--api-key=b:b")
    # This one launch would take far longer than the tests' patience.
    vast = {"input": spread(1, 2**25), "kernel": spread(1, 1, 2**18)}
    with caller(server, "a") as a, caller(server, "b") as b, contextlib.ExitStack() as stack:
        if ending == "its session closes":
            a.headers["x-session-id"] = "vast"
            a.post("/session")
            running = submit(pool, a, "/ops/conv1d", vast | {"store": "x"})
        else:
            stack.enter_context(raw_post(server, "/ops/conv1d", vast))
        eventually(lambda: a.get("/info").json()["devices"][0]["used_bytes"] >= 2**26)
        assert b.post("/ops/sum?format=list", json=LARGE).json()["output"]["data"] == [2**20]
        assert queued(a) == 1
        if ending == "its session closes":
            a.delete("/session")
            del a.headers["x-session-id"]
            assert running.result().json()["code"] == "session_gone"
        stack.close()
        eventually(lambda: queued(a) == 0)
