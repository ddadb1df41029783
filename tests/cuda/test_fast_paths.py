"""A fast path serves only once it has agreed with the plain kernel, and its choice is kept."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from emulator.gpu import DeviceFault
from support.engines import call, make_engine
from support.servers import Server
from support.sessions import eventually
from teletensor.spec.dtypes import float32
from teletensor.spec.ops import OPS
from teletensor_service.backends.cuda.compiler import Program
from teletensor_service.backends.cuda.fast_paths.trial import Trial
from teletensor_service.backends.cuda.functions import Function
from teletensor_service.backends.cuda.ops import matmul
from teletensor_service.planner.plan import plan_node

pytestmark = pytest.mark.only_on("emulated")

TESTS = str(Path(__file__).parents[1])
# Its library gives a wrong result, once the file that it makes has been deleted.
SPOILT_SERVER = f"""
import os, runpy, sys, time
sys.path.insert(0, {TESTS!r})
from emulator import cublaslt
cublaslt.library()
made = cublaslt.StandIn.__init__
def spoil(result):
    open(os.environ["GATE"], "w").close()
    while os.path.exists(os.environ["GATE"]):
        time.sleep(0.01)
    result.fill(7)
def spoilt(self, cuda):
    made(self, cuda)
    self.spoil = spoil
cublaslt.StandIn.__init__ = spoilt
runpy.run_module("emulator", run_name="__main__")
"""


def operands(m=128, n=128, k=64):
    """Just enough work for a fast path, in small integers, whose sums are exact."""
    rng = np.random.default_rng([m, n, k])
    return rng.integers(-4, 5, (m, k)).astype(float32), rng.integers(-4, 5, (k, n)).astype(float32)


class Card:
    """A new process's view of one emulated GPU. Cards of one test share their cache folder."""

    def __init__(self, cache, **options):
        self.cuda = EmulatedCuda(architecture=options.pop("architecture", 90))
        self.engine = make_engine("cuda", self.cuda, cache=cache, **options)
        self.backend, self.library = self.engine.devices.default, self.cuda.cublaslt

    def multiply(self, **sizes):
        """It checks the result, and returns whether the library gave it."""
        left, right = operands(**sizes)
        arguments = {"input": left.tolist(), "other": right.tolist()}
        for _ in range(2):
            self.library.products.clear()
            assert np.array_equal(call(self.engine, "matmul", **arguments), left @ right)
        return bool(self.library.products)

    def status(self, path="cublaslt"):
        return self.backend.describe()["fast_paths"][path]


@pytest.fixture
def cache(tmp_path_factory):
    """A folder that keeps its compiled kernels from test to test, but nothing else."""
    folder = tmp_path_factory.getbasetemp() / "fast-paths"
    for entry in (*folder.rglob("choice-*"), *folder.rglob("fault-*")):
        entry.unlink()
    return folder


@pytest.fixture
def timed():
    """The paths that have been timed, in order."""
    return []


@pytest.fixture
def seconds(monkeypatch, timed):
    """What each path's time is said to be."""
    times = {"plain": 2.0, "cublaslt": 1.0}
    monkeypatch.setattr(
        Trial, "seconds", lambda _, path: timed.append(path.name) or times[path.name]
    )
    return times


@pytest.fixture
def card(cache, seconds):
    return Card(cache)


def test_a_right_path_is_checked_once_for_a_class_of_calls_and_then_serves(card):
    assert card.multiply(m=130)
    assert card.multiply(m=134)
    assert card.status() == {"enabled": True, "checked": 1, "chosen": 1, "problem": None}


def test_a_size_that_ends_elsewhere_in_a_tile_is_checked_but_not_timed_again(card, timed):
    assert all(card.multiply(m=m) for m in (130, 131))
    assert (card.status()["checked"], timed) == (2, ["cublaslt", "plain"])


def test_a_small_call_costs_no_check(card):
    assert not card.multiply(m=127)
    assert card.backend.describe()["fast_paths"] == {}


def test_planning_touches_no_device(card):
    left, right = operands()
    node = card.engine.check(OPS["matmul"], {"input": left.tolist(), "other": right.tolist()})
    card.cuda.runtime.setDevice = None
    plan = plan_node(node, card.backend.target)
    assert card.backend.uncompiled(plan)


def last_element_off(result):
    result[-1, -1, -1] += 0.01


def all_a_little_off(result):
    result *= 1.0001


def one_nan(result):
    result[0, 5, 5] = np.nan


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [(last_element_off, "in one element"), (all_a_little_off, "by norm"), (one_nan, "NaNs")],
)
def test_a_wrong_path_is_caught_replaced_and_reported(card, caplog, spoil, problem):
    card.library.spoil = spoil
    assert not card.multiply(m=256, n=512)
    assert not card.status()["enabled"]
    assert re.match(f"for matmul in float32 .*{problem}", card.status()["problem"])
    assert [each.levelname for each in caplog.records if "cublaslt is off" in each.message] == [
        "WARNING"
    ]


def test_a_path_that_was_wrong_once_serves_no_new_call(card):
    assert card.multiply(m=130)
    card.library.spoil = one_nan
    assert not card.multiply(m=131)
    card.library.spoil = lambda result: None
    assert not card.multiply(m=134)


def test_a_mismatch_in_a_call_that_amplifies_rounding_leaves_the_path_on(card, monkeypatch):
    choose, amplifying = matmul.choose, {"amplifies_rounding": True}
    monkeypatch.setattr(matmul, "choose", lambda *call, **how: choose(*call, **how | amplifying))
    card.library.spoil = all_a_little_off
    assert not card.multiply(m=131)
    card.library.spoil = lambda result: None
    assert card.multiply(m=130)
    assert "by norm" in card.status()["problem"]


def launching(function):
    return lambda out: lambda b: b.launch(function, (1,), (out,))


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        (launching(Function(Program("x", float32, "no C++"), "x", 32)), "it cannot be loaded"),
        (launching(Function(Program("matmul.cu", float32), "x", 32)), "it cannot be loaded"),
        (lambda out: lambda b: None, "leaves NaNs"),
    ],
    ids=["does not compile", "is not in its module", "writes nothing"],
)
def test_a_broken_path_leaves_the_others_to_serve(card, monkeypatch, path, problem):
    others = matmul.product_paths

    def offered(target, out, *more, **options):
        return {"broken": path(out)} | others(target, out, *more, **options)

    monkeypatch.setattr(matmul, "product_paths", offered)
    left, right = operands(m=200)
    node = card.engine.check(OPS["matmul"], {"input": left.tolist(), "other": right.tolist()})
    for compilation in card.backend.uncompiled(plan_node(node, card.backend.target)):
        compilation.run()
    assert card.multiply(m=200)
    assert not card.status("broken")["enabled"]
    assert problem in card.status("broken")["problem"]


def test_a_library_that_does_not_start_is_reported(card):
    card.library.can_start = False
    assert not card.multiply()
    assert "it cannot be loaded" in card.status()["problem"]
    assert card.backend.fast_paths.failed == {"cublaslt"}


def test_a_library_that_is_not_installed_is_reported_but_is_no_failure(card, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvmath", None)
    assert not card.multiply()
    assert card.status()["problem"] == "nvmath-python is not installed"
    assert not card.backend.fast_paths.failed


def test_without_the_library_tensor_cores_are_offered_where_precision_allows(card):
    left, right = operands()
    node = card.engine.check(OPS["matmul"], {"input": left.tolist(), "other": right.tolist()})

    def offered():
        (launch,) = plan_node(node, card.backend.target.at("high")).launches
        return {path.name.partition("_")[0] for path in launch.function.fast}

    assert offered() == {"cublaslt"}
    card.backend.fast_paths.disable("cublaslt", "it is not wanted")
    assert offered() == {"mma"}


def test_sizes_that_the_library_has_no_kernel_for_leave_it_on_for_others(card):
    card.library.has_algorithm = lambda product: product.d.columns != 134
    assert [card.multiply(m=m) for m in (130, 134, 138)] == [True, False, True]
    assert card.status()["problem"] is None


def refuse_columns(library, monkeypatch, columns):
    """The library finds an algorithm for so many columns, but then fails to run it."""
    queue, refused = library.queue, []

    def refusing(product):
        if product.d.columns == columns:
            refused.append(product)
            raise NotImplementedError
        queue(product)

    monkeypatch.setattr(library, "queue", refusing)
    return refused


def test_a_size_that_the_library_refuses_after_its_class_was_checked_is_served(card, monkeypatch):
    refused = refuse_columns(card.library, monkeypatch, 134)
    assert [card.multiply(m=m) for m in (130, 134, 138)] == [True, False, True]
    assert (len(refused), card.status()["checked"], card.status()["enabled"]) == (1, 1, True)
    assert "refused a product" in card.status()["problem"]


def test_with_no_memory_for_a_check_the_plain_kernel_serves(cache):
    card = Card(cache, max_device_bytes=2 * 2**20)
    assert not card.multiply()
    assert card.status()["enabled"]
    assert "no memory" in card.status()["problem"]


@pytest.mark.parametrize("winner", ["plain", "cublaslt"])
def test_the_choice_outlasts_the_process_but_the_check_is_made_again(cache, seconds, timed, winner):
    seconds[winner] = 0.5
    assert Card(cache).multiply(m=130) == (winner == "cublaslt")
    seconds[winner] = 9.0
    restarted = Card(cache)
    assert restarted.multiply(m=250) == (winner == "cublaslt")
    assert (restarted.status()["checked"], len(timed)) == (1, 2)


def test_another_card_or_a_damaged_entry_is_timed_anew(cache, seconds):
    assert Card(cache).multiply()
    seconds["plain"] = 0.5
    assert not Card(cache, architecture=80).multiply()
    for entry in cache.rglob("choice-*"):
        entry.write_bytes(b"damaged")
    assert not Card(cache).multiply()


def test_a_kept_choice_does_not_excuse_a_wrong_path(cache, seconds):
    assert Card(cache).multiply()
    restarted = Card(cache)
    restarted.library.spoil = one_nan
    assert not restarted.multiply()


def test_servers_that_share_a_folder_and_time_at_once_choose_alike(cache, monkeypatch):
    cards, served = [Card(cache), Card(cache)], []
    winners = {
        card.backend._gpu: name for card, name in zip(cards, ("plain", "cublaslt"), strict=True)
    }
    monkeypatch.setattr(Trial, "seconds", lambda trial, path: path.name != winners[trial._gpu])
    threads = [threading.Thread(target=lambda c=c: served.append(c.multiply())) for c in cards]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert served in ([True, True], [False, False])


def test_a_path_that_made_the_gpu_fail_is_off_after_the_restart(cache, seconds):
    def fault(result):
        raise DeviceFault(700, "an illegal access")

    card = Card(cache)
    card.library.spoil = fault
    with pytest.raises(tt.ServerError, match="must restart"):
        card.multiply()
    restarted = Card(cache)
    assert not restarted.multiply()
    next(cache.rglob(re.search(r"delete (\S+)", restarted.status()["problem"])[1])).unlink()
    assert Card(cache).multiply()


def test_a_server_answers_during_a_check_and_says_when_it_fails(tmp_path):
    (left, right), gate = operands(), tmp_path / "gate"
    command = ["env", f"GATE={gate}", sys.executable, "-c", SPOILT_SERVER]
    with (
        ThreadPoolExecutor() as threads,
        Server("--device=cuda", command=command) as server,
        tt.connect(server.url) as client,
        server.http() as http,
    ):
        product = threads.submit(client.ops.matmul, left, right)
        eventually(gate.exists)
        assert [http.get(path).status_code for path in ("/health/ready", "/info")] == [200, 200]
        gate.unlink()
        assert np.array_equal(product.result(), left @ right)
        status = http.get("/info").json()["devices"][0]["fast_paths"]["cublaslt"]
        assert not status["enabled"]
        assert f"cublaslt is off, and plain kernels serve: {status['problem']}" in server.output()
