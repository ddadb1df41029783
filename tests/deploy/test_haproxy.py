"""Debian's HAProxy, with the shipped config, in front of three servers."""

import contextlib
import json
import secrets
import signal
import socket

import numpy as np
import pytest

import teletensor as tt
from support import stored_models as models
from support.deployment import AUTHORIZED, SECRET, Proxy, Replica, request
from support.patience import PATIENCE_SECONDS
from support.sessions import eventually
from support.wire import spread

pytestmark = pytest.mark.deploy

CLAMP = {"input": [1, 9], "max": 5}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Makes three replicas, in place of any that an earlier test has ended."""
    data, running = tmp_path_factory.mktemp("data"), []
    with contextlib.ExitStack() as stack:

        def three():
            running[:] = [each for each in running if each.process.poll() is None]
            while len(running) < 3:
                running.append(stack.enter_context(Replica(data)))
            return list(running)

        yield three


@pytest.fixture
def replicas(pool):
    return pool()


@pytest.fixture
def proxy(replicas):
    with Proxy() as running:
        running.use(replicas)
        yield running


def open_sessions(proxy, count):
    # As long as an id may be, and alike but for the end, which a short table key would cut off.
    ids = [secrets.token_hex(4).rjust(128, "s") for _ in range(count)]
    for each in ids:
        assert proxy.request("POST", "/session", each).status_code == 200
    return ids


def statuses(url, ids):
    return [request(url, "GET", "/session", each).status_code for each in ids]


def held_by(replica, ids):
    return {each for each in ids if statuses(replica.url, [each]) == [200]}


def connect(url):
    return tt.connect(url, api_key=SECRET, timeout=PATIENCE_SECONDS)


def requests_by_replica(proxy, count):
    before = proxy.slots()
    for _ in range(count):
        assert proxy.request("POST", "/ops/clamp", json=CLAMP).status_code == 200
    return {
        name: int(row["stot"]) - int(before[name]["stot"]) for name, row in proxy.slots().items()
    }


def begin_post(proxy, route, start, length):
    """The connection of a request, of whose body only `start` has been sent."""
    connection = socket.create_connection((proxy.address, 8000))
    connection.sendall(
        f"POST {route} HTTP/1.1\r\nhost: {proxy.address}\r\n"
        f"authorization: Bearer {SECRET}\r\ncontent-length: {length}\r\n\r\n{start}".encode()
    )
    return connection


def listed_sessions(url):
    (owner,) = request(url, "GET", "/usage").json()["owners"]
    return {each["id"]: each for each in owner["sessions"]}


def handles(url):
    return frozenset(listed_sessions(url)) - {"default"}


def test_sessions_stay_put_when_a_replica_is_added(proxy, replicas):
    *old, new = replicas
    proxy.use(old)
    ids = open_sessions(proxy, 12)
    assert all(held_by(each, ids) for each in old)
    proxy.use(replicas)
    assert set(statuses(proxy.url, ids * 2)) == {200}
    for each in ids:
        proxy.request("POST", "/session", each)
    assert not held_by(new, ids)
    assert held_by(new, open_sessions(proxy, 12))


def test_sessions_stay_put_through_a_reload_that_moves_replicas_to_other_slots(replicas):
    with Proxy(settle_seconds=3600) as proxy:
        proxy.use(replicas)
        # The new process leaves no slot empty.
        slots = proxy.slots()
        proxy.use([each for each in replicas if slots[each.address]["svname"] != "replica1"])
        ids, worker = open_sessions(proxy, 12), proxy.worker()
        eventually(proxy.can_hand_over)
        proxy.process.send_signal(signal.SIGUSR2)

        def has_taken_over():
            is_new = proxy.worker() not in ([], worker)
            seen = set(statuses(proxy.url, ids))
            assert seen <= {200, 503}
            return is_new and seen == {200}

        eventually(has_taken_over)
        assert any(row["svname"] != slots[name]["svname"] for name, row in proxy.slots().items())


def test_sessions_stay_put_on_an_address_that_has_come_back_in_another_slot(proxy, replicas):
    _, staying, returning = sorted(replicas, key=lambda each: proxy.slots()[each.address]["svname"])
    proxy.use([staying])
    proxy.use([staying, returning])
    assert proxy.slots()[returning.address]["svname"] == "replica1"
    ids = open_sessions(proxy, 12)
    assert held_by(returning, ids)
    assert set(statuses(proxy.url, sorted(ids * 2))) == {200}


def test_a_new_haproxy_does_not_guess_where_a_session_is(replicas):
    with Proxy(settle_seconds=3600) as proxy:
        proxy.use(replicas)
        reply = proxy.request("GET", "/session", "unheard-of")
        assert (reply.status_code, reply.json()["code"]) == (503, "not_ready")
        assert reply.headers["retry-after"] == "1"


def test_only_an_opened_session_gets_an_entry(proxy):
    (opened,) = open_sessions(proxy, 1)
    assert proxy.request("POST", "/session", "keyless", headers={}).status_code == 401
    assert proxy.request("GET", "/health/live", "keyless", headers={}).status_code == 200
    assert proxy.request("GET", "/session", "unheard-of").json()["code"] == "session_gone"
    assert opened in proxy.table()
    assert proxy.table().count(" key=") == 1


def test_stateless_calls_spread_and_avoid_a_busy_replica(proxy):
    assert min(requests_by_replica(proxy, 30).values()) >= 5
    eventually(lambda: all(row["scur"] == "0" for row in proxy.slots().values()))
    with begin_post(proxy, "/ops/clamp", "{", 9999):
        eventually(lambda: any(row["scur"] == "1" for row in proxy.slots().values()))
        (busy,) = [name for name, row in proxy.slots().items() if row["scur"] == "1"]
        assert requests_by_replica(proxy, 6)[busy] == 0


def test_a_tensor_of_256_mib_passes(proxy):
    sent = np.arange(2**26, dtype=np.uint32).view(np.float32)
    with connect(proxy.url) as client:
        assert np.array_equal(client.tensor(sent).numpy().view(np.uint32), sent.view(np.uint32))


def test_weights_pushed_through_one_replica_are_usable_on_all(proxy, replicas):
    for value in (1, 2):
        with connect(proxy.url) as client:
            client.weights.push("shared", {"table": np.float32([[0], [value]])})
        for replica in replicas:
            with connect(replica.url) as client:
                table = client.weights.open("shared")["table"]
                assert client.ops.embedding([1], table).tolist() == [[value]]


def test_a_model_pushed_through_one_replica_is_usable_on_all(proxy, replicas):
    for factor in (2, 3):
        proxy.request("PUT", "/models/net", content=models.scaling(factor)).raise_for_status()
        for replica in replicas:
            with replica.http(headers=AUTHORIZED) as http:
                assert models.result(http, "net") == models.scaled(factor)


def test_usage_and_kill_keep_to_one_replica(proxy, replicas):
    open_sessions(proxy, 12)
    (seen,) = {handles(proxy.url) for _ in range(6)}
    assert seen in {handles(each.url) for each in replicas}
    for handle in seen:
        assert proxy.request("DELETE", f"/sessions/team/{handle}").status_code == 200
    assert not handles(proxy.url)


def test_each_replica_is_reached_by_its_number_and_no_other_number_reaches_one(proxy, replicas):
    open_sessions(proxy, 12)
    urls = [f"{proxy.url}/replicas/{number}" for number in (1, 2, 3)]
    eventually(lambda: all(request(url, "GET", "/status").status_code == 200 for url in urls))
    assert {handles(url) for url in urls} == {handles(each.url) for each in replicas}
    with connect(urls[0]) as client:
        assert client.tensor([1, 2]).neg().tolist() == [-1, -2]
    for number in (0, 4, 65):
        assert proxy.request("GET", f"/replicas/{number}/usage").status_code == 503


def test_an_op_stops_when_its_caller_leaves(proxy, replicas):
    url = replicas[0].url
    proxy.use(replicas[:1])
    body = json.dumps({"input": spread(2**12, 2**15), "other": spread(2**15, 2**12)})
    with begin_post(proxy, "/ops/matmul", body, len(body)):
        eventually(lambda: any(each["op"] for each in listed_sessions(url).values()))
    eventually(lambda: 'op="matmul",route' in request(url, "GET", "/metrics").text)
    assert 'op="matmul",route="/ops/{op}",status="499"' in request(url, "GET", "/metrics").text


def test_with_no_replica_the_error_is_the_apis_own():
    with Proxy() as proxy:
        reply = proxy.request("POST", "/ops/clamp", json=CLAMP)
    assert (reply.status_code, reply.json()["code"]) == (503, "not_ready")


def test_a_stopping_replica_keeps_its_sessions_and_gets_nothing_new(proxy, pool):
    leaving, *staying = pool()
    ids, slot = open_sessions(proxy, 12), proxy.slots()[leaving.address]["svname"]
    assert held_by(leaving, ids)
    leaving.process.terminate()
    eventually(lambda: proxy.replicas_that_are("DRAIN") == {leaving.address})
    assert set(statuses(proxy.url, ids)) == {200}
    assert not held_by(leaving, open_sessions(proxy, 6))
    assert requests_by_replica(proxy, 6)[leaving.address] == 0
    leaving.process.terminate()
    assert leaving.process.wait(PATIENCE_SECONDS) == 0

    # Its successor gets the drained slot, and must bring it back.
    proxy.dns.addresses = [each.address for each in staying]
    eventually(lambda: leaving.address not in proxy.slots())
    successor = pool()[-1]
    proxy.use([*staying, successor])
    assert proxy.slots()[successor.address]["svname"] == slot
    assert held_by(successor, open_sessions(proxy, 12))


def test_a_killed_replicas_clients_start_afresh_and_the_others_lose_nothing(proxy, replicas):
    victim, *others = replicas
    with connect(proxy.url) as unlucky, connect(proxy.url) as lucky:
        proxy.use([victim])
        lost = unlucky.tensor([1.0, 2.0])
        unlucky.sync()
        proxy.use(others)
        kept = lucky.tensor([3.0, 4.0])
        lucky.sync()
        proxy.use(replicas)
        assert lost.tolist() == [1, 2]

        victim.stop()
        with pytest.raises(tt.SessionGoneError):
            lost.tolist()
        assert unlucky.tensor([5.0, 9.0]).clamp(max=6).tolist() == [5, 6]
        assert kept.tolist() == [3, 4]
        requests_by_replica(proxy, 6)
