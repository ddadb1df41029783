"""A plan's launches are only queued: what holds while they wait, and while their job is paused."""

import gc

import cupy
import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support.batches import outcome, planned_batch, run_batch, step
from support.engines import make_engine
from teletensor.spec.composite import composite
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.cuda import error_slots
from teletensor_service.backends.protocol import NEVER, Deadline
from teletensor_service.engine.stores.sessions import Session

MIB = 2**20
TABLE = [[1.0, 2], [3, 4]]
emulated = pytest.mark.only_on("emulated")


def two_lookups(table: Value, first: Value, second: Value):
    """It has temporaries, a constant, and two error slots."""
    return table.index_select(0, first) * np.float32([10, 100]) + table.index_select(0, second)


def first_column(table: Value, index: Value):
    """Its first launch checks indices, and needs only a little of the arena."""
    return table[:, :1].index_select(0, index) + table


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    for function in (two_lookups, first_column):
        # This makes the test's end remove the op again.
        monkeypatch.setitem(OPS, function.__name__, None)
        composite(example={})(function)


def looking_up(engine, first, second, device=None):
    first, second = ({"dtype": "int64", "data": [each]} for each in (first, second))
    steps = [step("two_lookups", "y", table=TABLE, first=first, second=second) | {"device": device}]
    return planned_batch(engine, Session("s"), steps=steps, fetch=[{"id": "y"}])


def pausing(batch):
    """The batch's run, which pauses before each launch but the first."""
    deadline = Deadline()
    deadline.set(-1)
    return batch.compute(deadline)


def take_turns(*batches):
    """The number of pauses."""
    runs, pauses = [*map(pausing, batches)], 0
    while runs := [each for each in runs if next(each, None) is not None]:
        pauses += len(runs)
    return pauses


def bad_index(batch):
    (output,), (error,) = outcome(batch)
    assert (output, error["step"], error["code"]) == (None, 0, "index_out_of_range")
    return error["error"]


def used_bytes(engine):
    return engine.devices.default.describe()["used_bytes"]


def test_paused_runs_of_one_plan_do_not_share_an_arena(cuda):
    engine = make_engine("cuda", cuda)
    first, second = looking_up(engine, 0, 1), looking_up(engine, 1, 0)
    assert first.plans[0] is second.plans[0]
    assert take_turns(first, second) == 4
    assert (outcome(first), outcome(second)) == (([[[13, 204]]], []), ([[[31, 402]]], []))


def test_paused_runs_of_one_plan_keep_their_own_numbers(cuda):
    """The input is transposed first, so the launch that takes the number comes after a pause."""
    engine, x = make_engine("cuda", cuda), np.arange(256.0).reshape(16, 16)
    input = {"dtype": "float32", "shape": [16, 16], "strides": [1, 16], "data": x.ravel().tolist()}
    requests = ({"steps": [step("clamp", "y", input=input, min=low)]} for low in (100, 200))
    batches = [planned_batch(engine, Session("s"), fetch=[{"id": "y"}], **r) for r in requests]
    assert batches[0].plans[0] is batches[1].plans[0]
    assert take_turns(*batches) == 2
    assert [*map(outcome, batches)] == [([x.T.clip(low).tolist()], []) for low in (100, 200)]


@pytest.mark.parametrize("slots", [error_slots.SLOTS, 1, 3])
def test_jobs_that_take_turns_each_get_their_own_first_bad_index(cuda, monkeypatch, slots):
    monkeypatch.setattr(error_slots, "SLOTS", slots)
    engine = make_engine("cuda", cuda)
    batches = [looking_up(engine, *each) for each in [(71, 72), (0, 1), (1, 73)]]
    take_turns(*batches)
    assert ("71" in bad_index(batches[0]), "73" in bad_index(batches[2])) == (True, True)
    assert outcome(batches[1]) == ([[[13, 204]]], [])


def test_a_stopped_run_frees_its_memory_and_leaves_no_error_behind(cuda):
    engine = make_engine("cuda", cuda)
    list(looking_up(engine, 0, 0).compute(NEVER))
    before, running = used_bytes(engine), pausing(looking_up(engine, 71, 0))
    next(running)
    assert used_bytes(engine) > before
    gc.disable()
    try:
        running.close()
        assert used_bytes(engine) == before
    finally:
        gc.enable()
    for _ in range(2):
        take_turns(batch := looking_up(engine, 0, 1))
        assert outcome(batch) == ([[[13, 204]]], [])


@emulated
def test_closing_the_session_stops_a_run_at_its_pause():
    cuda = EmulatedCuda()
    batch = looking_up(make_engine("cuda", cuda), 0, 1)
    next(running := pausing(batch))
    batch.session.is_closed = True
    with pytest.raises(tt.Error, match="session"):
        next(running)
    assert cuda.gpus[0].launches.total() == 1


@emulated
def test_a_run_goes_on_after_a_job_on_another_gpu():
    engine = make_engine("cuda", EmulatedCuda(gpus=2))
    batches = looking_up(engine, 0, 1, "cuda:0"), looking_up(engine, 0, 1, "cuda:1")
    take_turns(*batches)
    assert [*map(outcome, batches)] == [([[[13, 204]]], [])] * 2


@emulated
def test_a_pause_within_an_op_does_not_wait_for_the_gpu():
    cuda = EmulatedCuda()
    engine = make_engine("cuda", cuda)
    assert take_turns(looking_up(engine, 0, 1)) == 2
    assert cuda.gpus[0].waits == 1


@emulated
def test_a_paused_job_learns_of_its_bad_index_though_another_failed_to_read_it(monkeypatch):
    def refuse(*arguments):
        raise cupy.cuda.runtime.CUDARuntimeError(1)

    cuda = EmulatedCuda()
    engine = make_engine("cuda", cuda)
    next(running := pausing(batch := looking_up(engine, 71, 0)))
    with monkeypatch.context() as patch:
        patch.setattr(cuda.runtime, "memcpyAsync", refuse)
        with pytest.raises(tt.ServerError):
            engine.devices.default.synchronize()
    list(running)
    assert "71" in bad_index(batch)


def test_a_bad_index_does_not_cost_later_lookups_their_error_slots(cuda):
    engine = make_engine("cuda", cuda, max_device_bytes=MIB)
    take_turns(looking_up(engine, 71, 0))
    filler = engine.devices.default.allocate(tt.uint8, MIB - used_bytes(engine) - 2**14)
    take_turns(bad := looking_up(engine, 72, 0), good := looking_up(engine, 0, 1))
    assert "72" in bad_index(bad)
    assert outcome(good) == ([[[13, 204]]], [])
    del filler


@emulated
def test_an_op_without_room_for_its_arena_launches_nothing():
    cuda = EmulatedCuda()
    engine, session = make_engine("cuda", cuda, max_device_bytes=3 * MIB), Session("s")
    run_batch(engine, session, steps=[step("full", "x", size=[MIB // 2], fill_value=1.0)])
    launched, view = cuda.gpus[0].launches.total(), {"id": "x", "shape": [MIB // 2 - 1]}
    shift = step("copy_", input=view, src=view | {"offset": 1})
    _, (error,) = run_batch(engine, session, steps=[shift])
    assert (error["code"], cuda.gpus[0].launches.total()) == ("out_of_memory", launched)


@emulated
def test_an_op_without_room_for_its_result_launches_nothing():
    cuda = EmulatedCuda()
    engine = make_engine("cuda", cuda, max_device_bytes=MIB)
    wide = {"dtype": "float32", "shape": [1, MIB], "strides": [0, 0], "data": [0]}
    index = {"dtype": "int64", "data": [0]}
    lookup = step("first_column", table=wide, index=index)
    _, (error,) = run_batch(engine, Session("s"), steps=[lookup])
    assert (error["code"], cuda.gpus[0].launches.total()) == ("out_of_memory", 0)
