"""An upload that the client has given up on can reach the server after later requests."""

import signal
import threading

import numpy as np
import pytest

from support.patience import PATIENCE_SECONDS
from support.sessions import held

# Above 1 MiB, so that it is uploaded at the call.
LARGE = np.ones(2**19, np.float32)


def let_the_upload_arrive(relay):
    relay.release.set()
    relay.late_replies.get(timeout=PATIENCE_SECONDS)


@pytest.mark.parametrize("free_comes_first", [True, False])
def test_ctrl_c_during_an_upload_leaks_nothing(server, relay, relayed, free_comes_first):
    def press_ctrl_c():
        assert relay.holding.wait(PATIENCE_SECONDS)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)

    relay.upload_faults.append("hold request")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        threading.Thread(target=press_ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            relayed.tensor(LARGE)
    finally:
        signal.signal(signal.SIGALRM, previous)
    if free_comes_first:
        relayed.sync()
    let_the_upload_arrive(relay)
    assert held(server, relayed) == 0


def test_the_first_attempt_of_a_resent_upload_undoes_no_write(relay, relayed):
    relay.upload_faults.append("hang up and hold request")
    x = relayed.tensor(LARGE)
    x += 1
    relayed.sync()
    let_the_upload_arrive(relay)
    assert x[:2].tolist() == [2, 2]


def test_the_first_attempt_of_a_resent_upload_undoes_no_free(server, relay, relayed):
    relay.upload_faults.append("hang up and hold request")
    relayed.tensor(LARGE)
    relayed.sync()
    let_the_upload_arrive(relay)
    assert held(server, relayed) == 0


def test_an_upload_follows_a_batch_whose_reply_was_lost(relay, relayed):
    small = relayed.ones(1)
    relay.faults += ["lose reply"] * 6
    with pytest.raises(ConnectionError):
        relayed.sync()
    relay.faults.clear()
    assert (relayed.tensor(LARGE)[:1] + small).item() == 2
