"""The sessions of `multiprocessing` workers end with them, long before their lease."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.patience import PATIENCE_SECONDS
from support.sessions import report

PROGRAM = """
import ctypes, multiprocessing, os, signal, sys, threading, time
import teletensor as tt

client, kept = tt.connect(), []

def hold(_=None, client=client, kept=kept):
    kept.append(client.ones(2))
    client.sync()
    os.write(1, dict(client._state.session.lease.headers)[b"x-session-id"] + b"\\n")

def hold_and_drop(_=None):
    hold(client=tt.connect(), kept=[])

def hold_in_a_thread_that_outlives_the_target():
    hold()
    def use():
        threading.main_thread().join()
        os.write(2, b"%r" % kept[-1].tolist())
    threading.Thread(target=use).start()

def hold_and_block(ready, how):
    hold()
    if how == "own handler":
        signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.5), sys.exit(int(kept[-1].sum()))))
    if how == "in C":
        # Locking it twice blocks for good, and no signal interrupts that.
        mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
        lock(mutex)
        threading.Timer(0.2, ready.set).start()
        lock(mutex)
    ready.set()
    while True:
        time.sleep(0.05)

def pool(method, end):
    with multiprocessing.get_context(method).Pool(2) as workers:
        workers.map(hold, range(4), 1)
        workers.map(hold_and_drop, range(2), 1)
        if end == "close":
            workers.close()
            workers.join()

def process(target, *how):
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    worker = context.Process(target=globals()[target], args=(ready, *how) if how else ())
    worker.start()
    if how:
        ready.wait()
        worker.terminate()
    worker.join()
    os.write(2, b" exit %d" % worker.exitcode)

if "at import" in sys.argv:
    hold()
if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:4])
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert not kept or kept[0].tolist() == [1, 1]
"""


@pytest.fixture
def run(server, tmp_path):
    """Runs the program, checks that it leaves no session, and gives its standard error."""
    Path(tmp_path, "program.py").write_text(PROGRAM)

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", "program.py", *arguments],
            cwd=tmp_path,
            env=os.environ | {"TELETENSOR_URL": server.url},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert result.returncode == 0, result.stderr
        assert {report(server, id).get("code") for id in result.stdout.split()} == {"session_gone"}
        return result.stderr

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        ("fork", "close"),
        ("fork", "terminate"),
        ("fork", "terminate", "at import"),
        ("spawn", "terminate"),
        ("forkserver", "close", "at import"),
    ],
    ids=", ".join,
)
def test_a_pool_leaves_no_session(run, arguments):
    assert run("pool", *arguments) == ""


def test_a_client_that_is_dropped_just_before_the_end_leaves_no_session(run):
    assert run("hold_and_drop") == ""
    assert run("process", "hold_and_drop") == " exit 0"


def test_a_workers_last_thread_keeps_its_tensors(run):
    assert run("process", "hold_in_a_thread_that_outlives_the_target") == "[1.0, 1.0] exit 0"


@pytest.mark.parametrize(
    ("how", "code"),
    [("in Python", -signal.SIGTERM), ("in C", 128 + signal.SIGTERM), ("own handler", 2)],
)
def test_terminate_still_ends_a_busy_worker(run, how, code):
    assert run("process", "hold_and_block", how) == f" exit {code}"
