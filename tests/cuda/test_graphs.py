"""A long plan replays as one CUDA graph, and gives what its plain launches would."""

import itertools
import os
import re

import cupy
import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support.batches import outcome, planned_batch, run_batch, step
from support.engines import make_engine
from teletensor.spec.composite import composite
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.builder import Builder, element
from teletensor_service.backends.cuda.graphs import parts, replay
from teletensor_service.backends.launches import Buffer, MovableSlot, Plan
from teletensor_service.backends.protocol import Deadline
from teletensor_service.engine.stores.sessions import Session

emulated = pytest.mark.only_on("emulated")
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def scanned_rows(table: Value, first: Value, second: Value):
    """It has temporaries, a constant, and two error slots, and makes 8 launches."""
    rows = table.index_select(0, first).cumsum(1).cumsum(1) * np.float32([1, 2, 3])
    return (rows.cumsum(1) + table.index_select(0, second)).cumsum(1)


def expected_rows(table, first, second):
    rows = table[[first]].cumsum(1).cumsum(1) * [1, 2, 3]
    return (rows.cumsum(1) + table[[second]]).cumsum(1).tolist()


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    # This makes the test's end remove the op again.
    monkeypatch.setitem(OPS, "scanned_rows", None)
    composite(example={})(scanned_rows)


def scanning(store, first, second, table=None):
    first, second = ({"dtype": "int64", "data": [each]} for each in (first, second))
    table = table or {"dtype": "float32", "data": TABLE.tolist()}
    return step("scanned_rows", store, table=table, first=first, second=second)


def scans_rightly(engine, times):
    for number in range(times):
        ids = number % 4, (number + 1) % 3
        request = {"steps": [scanning("y", *ids)], "fetch": [{"id": "y"}]}
        assert run_batch(engine, Session("s"), **request) == ([expected_rows(TABLE, *ids)], [])


def status(engine):
    return engine.devices.default.describe()["fast_paths"]["graphs"]


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


def refuse(status):
    def refusing(*arguments):
        raise cupy.cuda.runtime.CUDARuntimeError(status)

    return refusing


@emulated
def test_a_repeated_plan_is_one_graph_launch_and_nothing_uses_the_default_stream(monkeypatch):
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda), 2)
    kernels = count_calls(monkeypatch, cuda.runtime, "enqueue")
    before, (gpu,) = cuda.gpus[0].graph_launches, cuda.gpus
    scans_rightly(engine, 5)
    assert gpu.graph_launches - before == 5
    assert [work.name for _, work in kernels if work.name] == []
    assert gpu.streams[0].done == gpu.streams[0].pending == 0


def test_results_that_are_kept_do_not_cost_a_capture_each(cuda):
    engine, session, calls = make_engine("cuda", cuda), Session("s"), range(24)
    scans_rightly(engine, 1)
    before = status(engine)["chosen"]
    run_batch(engine, session, steps=[scanning(f"y{n}", n % 4, n % 3) for n in calls])
    outputs, _ = run_batch(engine, session, fetch=[{"id": f"y{n}"} for n in calls])
    assert outputs == [expected_rows(TABLE, n % 4, n % 3) for n in calls]
    # The first capture, and at most one more for each of the four slots.
    assert 1 <= status(engine)["chosen"] - before <= 5


def test_each_replay_in_a_batch_reports_its_own_bad_index(cuda):
    scans_rightly(engine := make_engine("cuda", cuda), 2)
    ids = [(0, 1), (71, 72), (2, 3), (1, 73), (3, 0)]
    steps = [scanning(f"y{n}", *each) for n, each in enumerate(ids)]
    fetch = [{"id": f"y{n}"} for n in range(len(ids))]
    outputs, errors = run_batch(engine, Session("s"), steps=steps, fetch=fetch)
    assert outputs == [expected_rows(TABLE, *each) if max(each) < 4 else None for each in ids]
    assert [each["step"] for each in errors] == [1, 3]
    assert ("71" in errors[0]["error"], "73" in errors[1]["error"]) == (True, True)
    scans_rightly(engine, 1)


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_of_tensors_give_numpys_results(cuda, monkeypatch, seed):
    """Small limits make some operands too large to copy, cut the plan in two, and evict graphs."""
    engine = make_engine("cuda", cuda, max_device_bytes=2**25)
    session, rng = Session("s"), np.random.default_rng(seed)
    # Graphs are checked here, while the limits are still the usual ones.
    run_batch(engine, session, steps=[scanning("y", 0, 0, {"dtype": "float32", "data": [[0] * 3]})])
    monkeypatch.setattr(parts, "BUFFER_BYTES", [2**20, 1024][seed % 2])
    monkeypatch.setattr(parts, "MOST_LAUNCHES", [1024, 4][seed // 2])
    monkeypatch.setattr(replay, "MOST_KEPT_LAUNCHES", 40)
    held = {}
    for _ in range(80):
        name, action = f"t{rng.integers(4)}", rng.random()
        if name not in held or action < 0.1:
            held[name] = rng.integers(9, size=(rng.choice([4, 64]), 3)).astype(np.float32)
            table = {"dtype": "float32", "data": held[name].tolist()}
            run_batch(engine, session, steps=[step("copy", name, input=table)])
        elif action < 0.15:
            # After the larger block, there is enough free memory to give up the graphs for.
            engine.devices.default.allocate(tt.uint8, 2**21 if rng.random() < 0.5 else 1)
            engine.devices.give_memory_back()
        else:
            ids, result = rng.integers(4, size=2).tolist(), f"y{rng.integers(3)}"
            request = {"steps": [scanning(result, *ids, name)], "fetch": [{"id": result}]}
            assert run_batch(engine, session, **request) == ([expected_rows(held[name], *ids)], [])
    assert status(engine)["enabled"]
    assert status(engine)["chosen"] > 5


@emulated
def test_a_plan_of_several_graphs_pauses_and_stops_between_them(monkeypatch):
    monkeypatch.setattr(parts, "MOST_LAUNCHES", 4)
    cuda, deadline = EmulatedCuda(), Deadline()
    scans_rightly(engine := make_engine("cuda", cuda), 3)
    deadline.set(-1)
    stopped, finished = (
        planned_batch(engine, Session("s"), steps=[scanning("y", n, 1)], fetch=[{"id": "y"}])
        for n in (71, 2)
    )
    before = cuda.gpus[0].graph_launches
    next(running := stopped.compute(deadline))
    running.close()
    assert cuda.gpus[0].graph_launches - before == 1
    assert list(finished.compute(deadline))
    assert outcome(finished) == ([expected_rows(TABLE, 2, 1)], [])


def test_a_moving_result_keeps_what_each_of_several_graphs_wrote(cuda, monkeypatch):
    scans_rightly(engine := make_engine("cuda", cuda), 1)
    monkeypatch.setattr(parts, "MOST_LAUNCHES", 6)
    b, backend = Builder(engine.devices.default.target), engine.devices.default
    source, result = (View(tt.float32, Layout((12,), (1,)), Buffer(slot)) for slot in range(2))
    for at in range(12):
        b.copy(element(result, at), element(source, 11 - at))
    movable = [MovableSlot(slot, 48, is_result=slot == 1) for slot in range(2)]
    executable, held = backend.link(Plan(b.launches, 0, movable=movable)), []
    (deadline := Deadline()).set(-1)
    for _ in range(3):
        runs, inputs = [], (TABLE.ravel(), -TABLE.ravel())
        for numbers in inputs:
            held += backend.upload(numbers), backend.allocate(tt.float32, 12)
            runs.append(executable.run(held[-2:], deadline))
        # They take turns, and so does their use of the graphs' buffer.
        list(itertools.zip_longest(*runs))
        for numbers, got in zip(inputs, held[-3::2], strict=True):
            assert backend.download(got, 0, 12).tolist() == numbers[::-1].tolist()


@emulated
def test_graphs_are_bounded_and_go_when_much_idle_memory_does(monkeypatch):
    monkeypatch.setattr(replay, "MOST_KEPT_LAUNCHES", 24)
    cuda = EmulatedCuda()
    engine = make_engine("cuda", cuda, max_device_bytes=2**26)
    for rows in range(1, 9):
        table = {"dtype": "float32", "data": [[1, 2, 3]] * rows}
        for _ in range(2):
            run_batch(engine, Session("s"), steps=[scanning("y", 0, 0, table)])
        assert 1 <= cuda.runtime.live_graphs() <= 3
    engine.devices.default.allocate(tt.uint8, 3 * 2**20)
    engine.devices.give_memory_back()
    assert cuda.runtime.live_graphs() == 0
    assert engine.devices.default.describe()["pooled_bytes"] < parts.BUFFER_BYTES
    scans_rightly(engine, 3)


@emulated
def test_calls_that_each_find_the_server_idle_still_replay():
    cuda = EmulatedCuda()
    engine, launches = make_engine("cuda", cuda), []
    for _ in range(6):
        scans_rightly(engine, 1)
        launches.append((cuda.gpus[0].graph_launches, status(engine)["chosen"]))
        engine.devices.give_memory_back()
    assert np.diff(launches[-3:], axis=0).tolist() == [[1, 0], [1, 0]]


@emulated
def test_graphs_that_made_the_gpu_fail_in_their_check_are_off_after_the_restart(monkeypatch):
    cuda = EmulatedCuda()
    launch = cuda.runtime.graphLaunch

    def faulty_launch(graph, stream):
        cuda.planted_errors.append(700)
        launch(graph, stream)

    monkeypatch.setattr(cuda.runtime, "graphLaunch", faulty_launch)
    # No other test may find this card's fault in the cache.
    monkeypatch.setattr(type(cuda.runtime), "driverGetVersion", lambda _: os.getpid())
    with pytest.raises(tt.ServerError, match="must restart"):
        scans_rightly(make_engine("cuda", cuda), 1)
    engine = make_engine("cuda", restarted := EmulatedCuda())
    name = re.search(r"delete (\S+)", status(engine)["problem"])[1]
    (engine.devices.default._gpu.cache / name).unlink()
    scans_rightly(engine, 3)
    assert restarted.gpus[0].graph_launches == 0


@emulated
@pytest.mark.parametrize("has_been_checked", [False, True])
@pytest.mark.parametrize(
    "call", ["streamBeginCapture", "streamEndCapture", "graphInstantiate", "graphLaunch"]
)
def test_when_a_graph_fails_plain_launches_serve_and_it_is_reported(
    monkeypatch, caplog, call, has_been_checked
):
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda), int(has_been_checked))
    monkeypatch.setattr(cuda.runtime, call, refuse(801))
    scans_rightly(engine, 12)
    assert not status(engine)["enabled"]
    assert "a graph failed" in status(engine)["problem"]
    assert "cudaErrorNotSupported" in caplog.text
    assert caplog.text.count("graphs is off") == 1
    assert engine.devices.fault() is None


@emulated
def test_a_launch_that_a_capture_forbids_ends_the_capture(monkeypatch):
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda), 1)
    memset = cuda.runtime.memsetAsync

    def waiting_memset(pointer, value, size, stream):
        memset(pointer, value, size, stream)
        cuda.runtime.streamSynchronize(stream)

    monkeypatch.setattr(cuda.runtime, "memsetAsync", waiting_memset)
    scans_rightly(engine, 3)
    assert "cudaErrorStreamCaptureUnsupported" in status(engine)["problem"]
    assert not any(each.capture for each in cuda.gpus[0].streams)


@emulated
def test_a_replay_that_differs_from_plain_launches_never_serves(monkeypatch):
    cuda = EmulatedCuda()
    instantiate = cuda.runtime.graphInstantiate

    def losing_a_launch(graph):
        del cuda.runtime._objects[graph].works[2]
        return instantiate(graph)

    monkeypatch.setattr(cuda.runtime, "graphInstantiate", losing_a_launch)
    scans_rightly(engine := make_engine("cuda", cuda), 4)
    assert "differs" in status(engine)["problem"]


@emulated
@pytest.mark.parametrize(("error", "words"), [(2, "memory"), (901, "CaptureInvalidated")])
def test_graphs_come_back_after_a_passing_failure(monkeypatch, error, words):
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda), 1)
    with monkeypatch.context() as patch:
        patch.setattr(cuda.runtime, "graphInstantiate", refuse(error))
        scans_rightly(engine, 2)
    before = cuda.gpus[0].graph_launches
    scans_rightly(engine, 5)
    assert cuda.gpus[0].graph_launches > before
    assert (status(engine)["enabled"], words in status(engine)["problem"]) == (True, True)


def test_a_gpu_too_full_to_check_graphs_serves_without_them(cuda):
    scans_rightly(engine := make_engine("cuda", cuda, max_device_bytes=2**20), 4)
    assert (status(engine)["checked"], status(engine)["enabled"]) == (0, True)


@emulated
def test_no_graph_outlives_a_block_that_went_back_to_the_driver():
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda, max_device_bytes=2**23), 3)
    for mebibytes in (3, 5):
        engine.devices.default.allocate(tt.uint8, mebibytes * 2**20)
    scans_rightly(engine, 1)
    assert cuda.runtime.live_graphs() == 0


@emulated
def test_a_kernels_fault_in_a_replay_fails_the_device():
    cuda = EmulatedCuda()
    scans_rightly(engine := make_engine("cuda", cuda), 3)
    cuda.planted_errors.append(700)
    with pytest.raises(tt.ServerError, match="must restart"):
        scans_rightly(engine, 1)


def captures(client):
    return client.info()["devices"][0]["fast_paths"].get("graphs", {"chosen": 0})["chosen"]


def test_a_compiled_decoding_loop_replays_with_its_writes_in_place(client):
    table, cache = client.tensor(TABLE), client.zeros(20, 3)

    @tt.compile
    def decode(token, position):
        cache.index_copy_(0, position, tt.embedding(token, table).cumsum(1))
        return (cache.cumsum(0).cumsum(1).sum().long() % 4 + position).remainder(4)

    before, tokens, positions = captures(client), [client.tensor([1])], client.arange(20)
    for n in range(20):
        tokens.append(decode(tokens[-1], positions[n : n + 1]))
    expected, rows = [1], np.zeros((20, 3))
    for n in range(20):
        rows[n] = TABLE[expected[-1]].cumsum()
        expected.append((int(rows.cumsum(0).cumsum(1).sum()) + n) % 4)
    assert [each.item() for each in tokens] == expected
    assert cache.tolist() == rows.tolist()
    # A view of int64 is aligned or not, and each way has a plan and a few captures.
    assert 2 <= captures(client) - before <= 8


def test_an_argument_that_overlaps_a_written_one_sees_the_write(client):
    @tt.compile
    def update(target, source):
        target += source.cumsum(0)
        return source.cumsum(0).cumsum(0).cumsum(0)

    before, whole, expected = captures(client), client.ones(16), np.ones(16, np.float32)
    for start in (0, 0, 0, 4, 4, 0, 4, 0):
        got = update(whole[:8], whole[start : start + 8])
        expected[:8] += expected[start : start + 8].cumsum()
        due = expected[start : start + 8].cumsum().cumsum().cumsum()
        np.testing.assert_allclose(got.numpy(), due, rtol=1e-6)
    assert captures(client) > before


def test_a_replay_draws_new_random_numbers(client):
    draw = tt.compile(lambda x: (x + client.rand(8)).cumsum(0).cumsum(0).cumsum(0))
    before, x = captures(client), client.zeros(8)
    assert len({tuple(draw(x).tolist()) for _ in range(6)}) == 6
    assert captures(client) > before
