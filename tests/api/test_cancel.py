"""Stopping work that would take minutes: by a cancel, a lease's end, a lost client or a signal."""

import asyncio
import contextlib
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import teletensor as tt
from support.batches import step
from support.patience import stretched
from support.servers import Server
from support.sessions import eventually
from support.wire import assert_error, spread

# One op of 10¹³ products, which no test could wait for.
SIDE, TERMS = 2**11, 2**21
ENDLESS = {"input": spread(SIDE, TERMS), "other": spread(TERMS, SIDE)}
FLAGS = f"--max-work={10**14}", f"--max-batch-work={10**16}", "--max-tensor-bytes=100GB"


@pytest.fixture(scope="module")
def server(server_with):
    return server_with(*FLAGS)


@pytest.fixture(autouse=True)
def long_batches(monkeypatch):
    """Else the client would send each endless op at once, in a batch of its own."""
    monkeypatch.setattr("teletensor._lazy.server_info._MAX_BATCH_WORK", 1e16)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.fixture
def session(server, request):
    with server.http(headers={"x-session-id": request.node.originalname[:100]}) as http:
        http.post("/session").raise_for_status()
        yield http
        http.delete("/session")


def sessions(http):
    return [each for owner in http.get("/usage").json()["owners"] for each in owner["sessions"]]


def is_multiplying(http):
    return any(each["op"] == "matmul" for each in sessions(http))


def endless(client):
    one = client.ones(1, 1)
    return one.expand(SIDE, TERMS) @ one.expand(TERMS, SIDE)


def failed_steps(reply):
    return [(each["step"], each["code"]) for each in reply.json()["errors"]]


def raw_post(server, route, body, headers=b""):
    connection, content = server.connect(), json.dumps(body).encode()
    head = b"POST %s HTTP/1.1\r\n%scontent-length: %d\r\n\r\n"
    connection.sendall(head % (route.encode(), headers, len(content)) + content)
    return contextlib.closing(connection)


def test_a_cancelled_batch_spoils_what_is_left_and_uses_up_its_seq(session, http, pool):
    for id in ("kept", "written"):
        session.put(f"/tensors/{id}", json={"dtype": "float32", "data": [1]}).raise_for_status()
    steps = [
        step("neg", "before", input="kept"),
        step("matmul", "product", **ENDLESS),
        step("neg", "after", input="kept"),
        step("clamp_", input="written", min=2),
    ]
    batch = {"seq": 1, "steps": steps, "fetch": [{"id": "before"}, {"id": "after"}]}
    running = pool.submit(session.post, "/run?format=list", json=batch)
    eventually(lambda: is_multiplying(http) or running.done())
    assert not running.done(), running.result().text
    # The product, and four tensors of one element.
    assert http.get("/usage").json()["owners"][0]["bytes"] == 4 * (SIDE**2 + 4)
    waiting = pool.submit(session.post, "/run", json={"seq": 2, "steps": steps[:1]})
    eventually(lambda: any(each["queued"] == 2 for each in sessions(http)))
    assert session.post("/session/cancel").json() == {}
    assert failed_steps(running.result()) == [(n, "cancelled") for n in (1, 2, 3)]
    assert [each and each["data"] for each in running.result().json()["outputs"]] == [[-1], None]
    assert failed_steps(waiting.result()) == [(0, "cancelled")]
    again = session.post("/run", json={"seq": 2, "steps": steps[:1]})
    assert failed_steps(again) == [(0, "cancelled")]
    assert_error(session.get("/tensors/written"), 409, "cancelled")
    assert failed_steps(session.post("/run", json={"seq": 3, "steps": steps[:1]})) == []
    assert session.get("/tensors/before?format=list").json()["data"] == [-1]


def test_a_cancel_with_a_seq_stops_a_batch_that_arrives_after_it_and_no_later_one(session):
    session.post("/session/cancel", json={"seq": 1}).raise_for_status()
    late = session.post("/run", json={"seq": 1, "steps": [step("matmul", "y", **ENDLESS)]})
    assert failed_steps(late) == [(0, "cancelled")]
    later = session.post("/run", json={"seq": 2, "steps": [step("neg", "y", input=[1])]})
    assert failed_steps(later) == []


@pytest.mark.parametrize("body", [{"seq": -1}, {"seq": "one"}, {"seq": 1.5}, {"sq": 1}])
def test_a_bad_cancel_is_refused(session, body):
    assert_error(session.post("/session/cancel", json=body), 422, "invalid_argument", "seq")


def test_a_cancel_stops_a_single_op_and_leaves_other_sessions_alone(session, http, pool):
    calls = [pool.submit(each.post, "/ops/matmul", json=ENDLESS) for each in (session, http)]
    eventually(lambda: sum(each["op"] == "matmul" for each in sessions(http)) == 2)
    session.post("/session/cancel")
    assert_error(calls[0].result(), 409, "cancelled")
    assert is_multiplying(http)
    http.post("/session/cancel")
    assert_error(calls[1].result(), 409, "cancelled")


def test_a_thread_cancels_what_another_waits_for_and_the_client_goes_on(client, http, pool):
    kept = client.tensor([1, 2]) + 1
    client.cancel()

    def work():
        results = endless(client), endless(client)
        with pytest.raises(tt.ConflictError) as raised:
            client.sync()
        client.sync()
        return results, raised.value.code

    working = pool.submit(work)
    eventually(lambda: is_multiplying(http))
    client.cancel()
    results, code = working.result()
    assert code == "cancelled"
    with pytest.raises(tt.ConflictError, match="cancelled"):
        results[1][0, 0].item()
    assert (kept * 2).tolist() == [4, 6]


def test_ctrl_c_cancels_nothing_and_a_cancel_after_it_does(client, http, pool):
    def interrupt():
        eventually(lambda: is_multiplying(http))
        signal.pthread_kill(main_thread, signal.SIGINT)

    main_thread, kept = threading.get_ident(), client.ones(2) + 1
    pool.submit(interrupt)
    with pytest.raises(KeyboardInterrupt):
        endless(client).sum().item()
    time.sleep(0.2)
    assert is_multiplying(http)
    client.cancel()
    assert kept.tolist() == [2, 2]
    assert not is_multiplying(http)


def test_a_task_cancels_what_another_awaits(server, http):
    async def main():
        async with tt.connect_async(server.url) as client:
            fetching = asyncio.create_task(client.fetch(endless(client)))
            await asyncio.to_thread(eventually, lambda: is_multiplying(http))
            await client.cancel()
            with pytest.raises(tt.ConflictError, match="cancelled"):
                await fetching

    asyncio.run(main())


def test_another_sessions_op_ends_in_the_middle_of_an_endless_one(server, session, http):
    with raw_post(server, "/ops/matmul", ENDLESS):
        eventually(lambda: is_multiplying(http))
        reply = session.post("/ops/sum?format=list", json={"input": spread(2**22)})
        assert reply.json()["output"]["data"] == [2**22]
        assert is_multiplying(http)
    eventually(lambda: not is_multiplying(http))


def test_an_op_stops_when_its_caller_leaves(server, http):
    with raw_post(server, "/ops/matmul", ENDLESS):
        eventually(lambda: is_multiplying(http))
    eventually(lambda: not is_multiplying(http))


@stretched
def test_a_lease_outlasts_a_wait_for_a_reply_and_then_ends_a_lost_clients_batch(stretch):
    batch, named = {"seq": 1, "steps": [step("matmul", "y", **ENDLESS)]}, {"x-session-id": "lost"}
    with Server(*FLAGS, f"--lease-seconds={0.4 * stretch}") as server, server.http() as http:
        http.post("/session", headers=named).raise_for_status()
        with raw_post(server, "/run", batch, b"x-session-id: lost\r\n"):
            time.sleep(0.7 * stretch)
            assert is_multiplying(http)
        eventually(lambda: http.get("/usage").json()["owners"][0]["queued"] == 0, 10 * stretch)
        assert_error(http.get("/session", headers=named), 410, "session_gone")
        assert http.get("/usage").json()["owners"][0]["bytes"] == 0


@pytest.mark.parametrize("flags", [(), ("--shutdown-seconds=0.2",)])
def test_a_second_sigterm_or_the_limit_cancels_what_the_first_waits_for(pool, flags):
    with Server(*FLAGS, *flags) as server, server.http() as http:
        call = pool.submit(http.post, "/ops/matmul", json=ENDLESS)
        eventually(lambda: is_multiplying(http))
        server.process.terminate()
        if not flags:
            server.wait_for("waiting for 1 request (default/default: matmul)")
            assert not call.done()
            server.process.terminate()
        assert_error(call.result(), 409, "cancelled", "stopping")
        assert server.process.wait() == 0


def test_a_client_that_closes_its_session_no_longer_holds_up_a_shutdown(pool):
    with Server(*FLAGS) as server, server.http(headers={"x-session-id": "leaving"}) as http:
        http.post("/session").raise_for_status()
        call = pool.submit(http.post, "/ops/matmul", json=ENDLESS)
        eventually(lambda: is_multiplying(http))
        server.process.terminate()
        server.wait_for("waiting for 1 request")
        assert_error(http.post("/session"), 503, "not_ready")
        assert http.delete("/session").status_code == 200
        assert_error(call.result(), 410, "session_gone")
        assert server.process.wait() == 0
