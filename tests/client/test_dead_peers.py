"""Connections that die without a word. The relay really drops their packets."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import teletensor as tt
from support.patience import PATIENCE_SECONDS
from support.relay import skip_unless_packets_can_be_dropped
from teletensor._http import keepalive

# A call that waits this long has not noticed the dead peer, and fails as timed out.
TIMEOUT_SECONDS = 45


@pytest.fixture(autouse=True)
def _packets_can_be_dropped():
    skip_unless_packets_can_be_dropped()


@pytest.fixture
def quick_probes(monkeypatch):
    monkeypatch.setattr(keepalive, "PROBE_SECONDS", 1)
    monkeypatch.setattr(keepalive, "DEAD_AFTER_SECONDS", 2)


def test_a_connection_forgotten_while_idle_is_not_used(connect, relay, monkeypatch):
    with connect(relay.url, timeout=TIMEOUT_SECONDS) as client:
        assert client.ops.neg([1]) == -1
        relay.forget_connections()
        # As after a laptop's sleep, during which the monotonic clock stands still.
        wall_clock = time.time
        monkeypatch.setattr(time, "time", lambda: wall_clock() + 6)
        assert client.ops.neg([2]) == -2


def test_every_transport_gives_up_on_a_peer_that_acknowledges_nothing(
    connects, relay, quick_probes
):
    """The cases run side by side, since each has to wait."""
    # A URL with a password goes through httpx.
    urls = [relay.url, relay.url.replace("://", "://user:password@")]
    # The larger array stalls while it is being sent.
    arrays = [np.ones(size, np.uint8) for size in (1, 2**24)]
    cases = [
        (connect(url, timeout=TIMEOUT_SECONDS), array)
        for connect, url, array in itertools.product(connects, urls, arrays)
    ]
    for client, _ in cases:
        client.info()
    relay.forget_connections()
    with ThreadPoolExecutor(len(cases)) as pool:
        calls = [pool.submit(client.ops.copy, array) for client, array in cases]
    for call in calls:
        assert isinstance(call.exception(), tt.TransportError)
        assert "the connection is dead" in str(call.exception())
    assert all(client.ops.neg([1]) == -1 for client, _ in cases)


def test_a_batch_whose_peer_vanishes_is_finished_on_a_new_connection_once(relay, quick_probes):
    with tt.connect(relay.url, timeout=TIMEOUT_SECONDS) as client:
        count = client.zeros(1)
        client.sync()
        relay.faults.append("vanish")
        count += 1
        assert count.item() == 1
        assert not relay.faults


def test_a_slow_server_is_not_taken_for_dead(relay, quick_probes):
    relay.faults.append("hold reply")
    with tt.connect(relay.url) as client, ThreadPoolExecutor() as pool:
        read = pool.submit(client.ones(1).item)
        assert relay.holding.wait(PATIENCE_SECONDS)
        time.sleep(keepalive.DEAD_AFTER_SECONDS + 1.5)
        relay.release.set()
        assert (read.result(), client.stats.requests) == (1, 1)
