"""When tensors end, and that they end no sooner."""

import gc
import os
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save_file

import teletensor as tt
from support.patience import PATIENCE_SECONDS, stretched
from support.servers import Server
from support.sessions import eventually, held, report, session_id

LEASE_SECONDS = 1.5
MIB = 2**20


def is_gone(server, id):
    return report(server, id).get("code") == "session_gone"


def test_a_storage_lasts_as_long_as_any_view_of_it(server, client):
    row = client.arange(6).view(2, 3)[1]
    assert held(server, client) == 1
    assert row.tolist() == [3, 4, 5]
    del row
    assert held(server, client) == 0


def test_a_finalizer_neither_sends_nor_waits(server, relay, relayed):
    doomed, kept = [relayed.ones(1) for _ in range(10)], relayed.ones(1)
    doomed.append(doomed)
    relay.faults.append("hold reply")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(kept.item)
        assert relay.holding.wait(PATIENCE_SECONDS)
        # The other thread holds every lock that the client has.
        sent = relay.sent
        del doomed
        gc.collect()
        assert (relay.sent, read.done()) == (sent, False)
        relay.release.set()
        assert read.result() == 1
    assert held(server, relayed) == 1


def test_collections_in_the_middle_of_the_clients_own_code(server, client):
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1, 10**6)
    try:
        for number in range(200):
            cycle = [client.full(1, float(number))]
            cycle.append(cycle)
            assert cycle[0].clamp(0).item() == number
    finally:
        gc.set_threshold(*thresholds)
    del cycle
    gc.collect()
    assert held(server, client) == 0


@pytest.mark.parametrize(
    "fail",
    [
        lambda x: x.conv1d(x),
        lambda x: x.clamp(np.zeros(MIB, np.float32)),
        lambda x: tt.embedding([9], x).numpy(),
        lambda x: x.clone().expand(2**40, 2, 2).numpy(),
        lambda x: x.expand(2**40, 2, 2).clone().numpy(),
    ],
)
def test_an_exception_leaks_nothing_even_without_the_cycle_collector(server, client, fail):
    gc.disable()
    try:
        try:
            fail(client.ones((2, 2)))
        except tt.Error:
            pass
        else:
            pytest.fail("no error")
        assert held(server, client) == 0
    finally:
        gc.enable()


def test_close_ends_the_session_and_its_tensors(server):
    with tt.connect(server.url) as client:
        x = client.ones(2)
        client.sync()
        id = session_id(client)
    assert is_gone(server, id)
    for use in (x.numpy, x.clone, client.sync, lambda: client.ones(1)):
        with pytest.raises(tt.SessionGoneError, match="closed"):
            use()
    assert x[1:].shape == (1,)
    client.close()


def test_a_dropped_client_ends_with_its_last_tensor(server):
    client = tt.connect(server.url)
    x = client.ones(2)
    id = session_id(client)
    del client
    gc.collect()
    assert x.tolist() == [1, 1]
    del x
    eventually(lambda: is_gone(server, id))


HOLDER = """
import sys, teletensor as tt
from support.sessions import session_id
client = tt.connect(sys.argv[1])
x = client.ones(100 * 2**20)
client.sync()
print(session_id(client), flush=True)
sys.stdin.read()
"""


def holder(server):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", HOLDER, server.url]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)


def test_a_script_that_ends_frees_its_tensors_at_once(server):
    with holder(server) as process:
        id = process.stdout.readline().decode().strip()
        assert report(server, id)["bytes"] == 400 * MIB
    assert is_gone(server, id)


@stretched
def test_the_lease_ends_a_killed_clients_tensors(stretch, server_with):
    short_lease = server_with("--lease-seconds", str(LEASE_SECONDS * stretch))
    with holder(short_lease) as process:
        id = process.stdout.readline().decode().strip()
        with_tensor = short_lease.memory("VmRSS")
        process.kill()
    eventually(lambda: short_lease.memory("VmRSS") < with_tensor - 300 * MIB, 20 * stretch)
    assert is_gone(short_lease, id)


@stretched
def test_an_idle_client_keeps_its_tensors_and_frees_what_it_has_dropped(stretch, server_with):
    short_lease = server_with("--lease-seconds", str(LEASE_SECONDS * stretch))
    with tt.connect(short_lease.url) as client:
        kept, dropped = client.ones(2), client.ones(2)
        client.sync()
        queued, requests = kept.clamp(max=0), client.stats.requests
        del dropped
        time.sleep(2.5 * LEASE_SECONDS * stretch)
        assert report(short_lease, session_id(client))["tensors"] == 1
        assert client.stats.requests == requests
        assert (kept.tolist(), queued.tolist()) == ([1, 1], [0, 0])


@pytest.fixture
def weights_file(tmp_path):
    save_file({"w": np.float32([1, 2])}, tmp_path / "w.safetensors")
    return tmp_path / "w.safetensors"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_session_alone(server, client, weights_file):
    weight, x = client.weights.push("forked", weights_file)["w"], client.tensor([[0.0, 1]])
    client.sync()
    x[0, :1] = x.conv1d([[[1, 1]]])[0]
    child = os.fork()
    if child == 0:
        try:
            with pytest.raises(tt.SessionGoneError, match="fork"):
                x.clone().numpy()
            del x
            assert weight.clamp(client.tensor([2.0])).tolist() == [2, 2]
            client.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert x.tolist() == [[1, 1]]
    assert held(server, client) == 1


def test_after_a_restart_only_the_old_tensors_are_lost(tmp_path, weights_file):
    with Server("--data-dir", tmp_path) as first:
        client = tt.connect(first.url)
        weight, old = client.weights.push("model", weights_file)["w"], client.ones(2)
        client.sync()
    with pytest.raises(tt.TransportError):
        old.numpy()
    with Server("--data-dir", tmp_path, "--port", str(first.port)), client:
        derived, fresh = old.clamp(0), weight.clamp(client.tensor([1.5]))
        assert fresh.tolist() == [1.5, 2]
        for lost in (old, derived, old[1:].clone()):
            with pytest.raises(tt.SessionGoneError, match="restarted"):
                lost.numpy()
        assert weight.tolist() == [1, 2]
        client.sync()


def test_a_loop_leaves_memory_level(server, client):
    def loop(x, first):
        for step in range(first, first + 10_000):
            x = x.clamp(min=step)
        client.sync()
        return x, tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        x, before = loop(client.zeros(4), 0)
        x, after = loop(x, 10_000)
    finally:
        tracemalloc.stop()
    # The cache of checked calls holds up to 2 MiB. A step that was kept would take 1 KiB.
    assert after - before < 3 * MIB
    assert held(server, client) == 1
