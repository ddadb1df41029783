"""The fair queue on a simulated device, whose jobs can pause only between their tasks."""

import collections
import random

import pytest

from teletensor_service.engine.scheduling.fair_queue import FairQueue
from teletensor_service.engine.stores.sessions import Share


def simulate(queue, shares, task_seconds, seconds):
    """The time that each (owner, session) gets, if it always has work in tasks of its length."""
    used, now = collections.Counter(), 0.0
    for key in task_seconds:
        queue.add(key, key[0], shares[key], 0, now)
    while now < seconds:
        key = queue.pop()
        turn = min(queue.seconds_left(key[0], shares[key]), 0.5)
        spent = (max(turn, 0) // task_seconds[key] + 1) * task_seconds[key]
        queue.charge(key[0], shares[key], spent)
        used[key], now = used[key] + spent, now + spent
        queue.add(key, key[0], shares[key], 0, now)
    while queue:
        queue.pop()
    return used


@pytest.mark.parametrize("seed", range(8))
def test_owners_get_equal_time_and_their_sessions_equal_parts_of_that(seed):
    rng = random.Random(seed)
    sessions = {owner: rng.randint(1, 6) for owner in "abcd"[: rng.randint(2, 4)]}
    tasks = {(o, n): 10 ** rng.uniform(-4, -1) for o in sessions for n in range(sessions[o])}
    used = simulate(FairQueue(), collections.defaultdict(Share), tasks, 60)
    for key in tasks:
        assert used[key] == pytest.approx(60 / len(sessions) / sessions[key[0]], abs=0.25)


@pytest.mark.parametrize("newcomer", [("b", 0), ("a", 1)])
def test_a_newcomer_goes_first_but_has_saved_up_no_time(newcomer):
    queue, shares, busy = FairQueue(), collections.defaultdict(Share), ("a", 0)
    simulate(queue, shares, {busy: 0.001}, 100)
    queue.add(newcomer, newcomer[0], shares[newcomer], 0, 0)
    assert queue.seconds_left("a", shares[busy]) < 0
    queue.pop()
    used = simulate(queue, shares, {busy: 0.001, newcomer: 0.001}, 10)
    assert used[newcomer] == pytest.approx(5, abs=0.1)


def test_a_long_job_lets_its_sessions_short_ones_pass_but_not_for_ever():
    queue, share = FairQueue(), Share()
    for job, work, now in (("long", 1e15, 0), ("short", 1e3, 1), ("gone", 0, 2), ("late", 1e3, 31)):
        queue.add(job, "a", share, work, now)
    assert [queue.remove("gone", "a", share) for _ in range(2)] == [True, False]
    assert queue.lengths() == {"a": 3}
    assert [queue.pop() for _ in range(3)] == ["short", "long", "late"]
    assert not queue
