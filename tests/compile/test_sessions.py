"""A compiled function's graphs on the server: sending, freeing, evicting, and sharing them."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import teletensor as tt
from support.relay import Relay
from support.servers import Server
from support.sessions import session_id

MIB = 2**20
RNG = np.random.default_rng(0)
X = RNG.integers(-3, 4, (8, 512)).astype(np.float32)
# Each is 1 MiB.
WEIGHTS = RNG.integers(-3, 4, (3, 512, 512)).astype(np.float32)


def cached(client):
    client.sync()
    return client.info()["devices"][0]["cached_bytes"]


@pytest.fixture
def alone():
    """A client of a server that holds nothing else, and has room for little."""
    with Server("--max-owner-bytes", "16MiB") as server, tt.connect(server.url) as client:
        yield client


def test_a_graph_is_sent_once_and_a_lost_reply_does_not_repeat_a_call(server):
    with Relay(server.port) as relay, tt.connect(relay.url) as client:
        total, constant = client.zeros(()), np.ones(50_000, np.float32)
        add = tt.compile(lambda x: total.add_((x * constant).sum()))
        one = client.ones(())
        assert add(one).item() == 50_000
        before, relay.faults = relay.sent, ["lose reply"]
        assert add(one).item() == 100_000
        assert relay.sent - before < 2000


def test_a_dropped_function_frees_its_graph_and_plan_after_its_last_call(alone):
    x, f = alone.ones(4), tt.compile(lambda x: x + 1)
    f(x)
    assert cached(alone) > 0
    assert alone.info()["devices"][0]["owner_bytes"] > 1000
    queued = f(x)
    del f
    assert queued.tolist() == [2] * 4
    del queued
    assert (cached(alone), alone.info()["devices"][0]["owner_bytes"]) == (0, 16)


def test_a_function_keeps_no_client_alive(server):
    client, f = tt.connect(server.url), tt.compile(lambda x: x + 1)
    assert f(client.tensor(1)).item() == 2
    state = weakref.ref(client._state)
    del client
    gc.collect()
    assert state() is None


def test_one_function_serves_several_clients(server):
    f = tt.compile(lambda x: x * 2)
    for number in range(3):
        with tt.connect(server.url) as client:
            assert f(client.tensor(number)).item() == 2 * number


def test_a_new_session_gets_the_graph_again(server, client, counted):
    state = {"offset": client.ones(())}
    double, shift = counted(lambda x: x * 2), tt.compile(lambda x: x + state["offset"])
    assert shift(double(client.tensor(1.0))).item() == 3
    with server.http(headers={"x-session-id": session_id(client)}) as http:
        http.delete("/session").raise_for_status()
    assert (double(client.tensor(2.0)).item(), len(double.traces)) == (4, 1)
    with pytest.raises(tt.SessionGoneError):
        shift(client.tensor(2.0)).item()
    state["offset"] = client.full((), 10.0)
    assert shift(client.tensor(2.0)).item() == 12


def test_a_graph_past_a_limit_raises_at_the_call_and_spoils_nothing(server_with):
    def long(x):
        for _ in range(51):
            x += 1

    with tt.connect(server_with("--max-steps", "100").url) as client:
        with pytest.raises(tt.TooLargeError, match=r"102 ops.*--max-steps"):
            tt.compile(long)(x := client.ones(1))
        assert x.item() == 1


def test_a_graph_that_the_server_refuses_fails_its_calls_alone(alone):
    x, constant = alone.ones(1), np.ones(5 * MIB, np.float32)
    before, refused, after = x + 1, tt.compile(lambda x: (x + constant).sum())(x), x + 2
    with pytest.raises(tt.TooLargeError, match=r"--max-owner-bytes.*test_sessions\.py"):
        refused.item()
    assert (before.item(), after.item()) == (2, 3)


@pytest.mark.filterwarnings("ignore:.*has been traced")
def test_old_traces_leave_the_server_and_come_back(alone, counted):
    constant, x = np.ones(MIB // 32, np.float32), alone.ones(1)
    f = counted(lambda x, step: (x * constant).sum() + step)
    for step in (*range(150), 0):
        assert f(x, step).item() == len(constant) + step
    assert len(f.traces) == 150


def test_weights_are_not_joined_where_that_would_not_fit(alone):
    weights, x = [alone.tensor(WEIGHTS[n % 3]) for n in range(9)], alone.tensor(X)
    f = tt.compile(lambda x: [x @ each for each in weights])
    for _ in range(2):
        assert np.array_equal(alone.fetch(*f(x))[6:], X @ WEIGHTS)
    assert len(f.explain(x).launches) == 9


def test_new_graphs_are_spread_over_batches_that_the_server_can_plan(server_with):
    def long(x, step):
        for _ in range(40):
            x = x + step
        return x

    with tt.connect(server_with("--max-steps", "100").url) as client:
        x, f = client.zeros(1), tt.compile(long)
        for step in range(6):
            x = f(x, step)
        assert x.item() == 40 * 15


def test_a_replaced_weight_set_is_noticed(client):
    weight = client.weights.push("replaced", {"w": np.ones(2, np.float32)})["w"]
    f, x = tt.compile(lambda x: x + weight * 2), client.ones(2)
    assert f(x).tolist() == [3, 3]
    client.weights.push("replaced", {"w": np.zeros(2, np.float32)})
    with pytest.raises(tt.ConflictError, match="replaced"):
        f(x).numpy()


def test_threads_share_one_trace(client, counted):
    f, barrier = counted(lambda x: x * 2 + 1), threading.Barrier(4)

    def work(number):
        x = client.tensor(number)
        barrier.wait()
        for _ in range(20):
            x = f(x) - x - 1
        return x.item()

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(work, range(4))] == [0, 1, 2, 3]
    assert len(f.traces) == 1


def test_other_threads_run_eagerly_during_a_trace(client):
    x = client.tensor(2)
    with ThreadPoolExecutor(1) as pool:
        f = tt.compile(lambda y: y * pool.submit(lambda: (x + 1).item()).result())
        assert f(x).item() == 6


def test_the_async_client_calls_alike_and_awaits_explain(server):
    f = tt.compile(lambda x: (x * x).sum())

    async def main():
        async with tt.connect_async(server.url) as client:
            results = await asyncio.gather(*(client.fetch(f(client.full(3, n))) for n in range(3)))
            assert (await tt.compile(lambda x: x[0]).explain(client.ones(1))).launches == []
            return [each.item() for (each,) in results], await f.explain(client.full(3, 1))

    values, explained = asyncio.run(main())
    assert values == [0, 3, 12]
    assert explained.launches[0]["ops"] == ["mul", "sum"]


def test_a_weight_is_packed_once_for_all_plans_and_a_write_drops_that(alone):
    weight, x = alone.tensor(WEIGHTS[0]), alone.tensor(X)
    for _ in range(2):
        assert np.array_equal(x.linear(weight).numpy(), X @ WEIGHTS[0].T)
    assert MIB <= cached(alone) < 1.1 * MIB
    f = tt.compile(lambda x: x.linear(weight).relu())
    for rows in (8, 8, 7, 7):
        assert np.array_equal(f(x[:rows]).numpy(), np.maximum(X[:rows] @ WEIGHTS[0].T, 0))
    assert MIB <= cached(alone) < 1.1 * MIB
    for number, write in enumerate((weight.copy_, tt.compile(weight.copy_)), 1):
        write(alone.tensor(WEIGHTS[number]))
        assert cached(alone) < 0.1 * MIB
        for _ in range(3):
            assert np.array_equal(f(x).numpy(), np.maximum(X @ WEIGHTS[number].T, 0))


def test_joined_weights_follow_a_write_to_any_of_them(client):
    weights, x = [*map(client.tensor, WEIGHTS)], client.tensor(X)
    f, expected = tt.compile(lambda x: [x.linear(each) for each in weights]), WEIGHTS.copy()
    for number in (2, 0, 1):
        assert np.array_equal(client.fetch(*f(x)), X @ expected.mT)
        weights[number][5] += 1
        expected[number][5] += 1
    assert np.array_equal(client.fetch(*f(x)), X @ expected.mT)


def test_plans_and_packed_weights_make_way_and_come_back(alone):
    weight, x = alone.tensor(WEIGHTS[0]), alone.tensor(X)
    f = tt.compile(lambda x: x.linear(weight))
    f(x), f(x)
    assert cached(alone) > MIB
    free = 16 * MIB - alone.info()["devices"][0]["owner_bytes"]
    filler = alone.zeros(free - 1000, tt.uint8)
    assert cached(alone) == 0
    del filler
    for _ in range(2):
        assert np.array_equal(f(x).numpy(), X @ WEIGHTS[0].T)
    assert cached(alone) > MIB


def test_an_arena_counts_against_the_owner(alone):
    f = tt.compile(lambda x: x.expand(3000, 3000).softmax(1).sum())
    with pytest.raises(tt.TooLargeError, match="working memory"):
        f(alone.ones(3000)).item()
