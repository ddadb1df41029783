"""Lowering a call to launches, and running them."""

import sys

import numpy as np
import pytest

from support.generate import row_major
from teletensor.spec.composite import composite
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.backends.protocol import NEVER, Deadline
from teletensor_service.planner import cache
from teletensor_service.planner.plan import plan_node


def views(input: Value):
    doubled = input * 2
    return input, input.t(), doubled, doubled, doubled[:1], doubled.t()


def nested(input: Value):
    least, greatest = input.rms_norm(3, eps=0).aminmax(1)
    return greatest / least, input[2, 2]


def in_place(input: Value):
    both = input + 1
    both[1:].copy_(both[:-1])
    return both, both.clamp(max=3)


def with_a_constant(input: Value):
    return input * np.float32([1, 10, 100]), input.index_select(1, np.array([2, 0]))


X = np.float32([[1, 2, 4], [3, 9, 6], [5, 5, 7]])
SHIFTED = np.float32([[2, 3, 5], [2, 3, 5], [4, 10, 7]])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (views, [X, X.T, 2 * X, 2 * X, 2 * X[:1], 2 * X.T]),
        (nested, [[4, 3, 1.4], 7]),
        (in_place, [SHIFTED, SHIFTED.clip(max=3)]),
        (with_a_constant, [X * [1, 10, 100], X[:, [2, 0]]]),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_composite_needs_no_kernel(run, monkeypatch, function, expected):
    # This makes the test's end remove the op again.
    monkeypatch.setitem(OPS, function.__name__, None)
    composite(example={}, results=tuple("abcdef"[: len(expected)]))(function)
    for got, due in zip(run(function.__name__, input=row_major(X)), expected, strict=True):
        np.testing.assert_allclose(got, due, rtol=1e-6)


def linked(engine, op, arrays, **scalars):
    """An op's plan, its executable, and its storages. The result's is last, and all NaN."""
    operands = {
        name: View(each.dtype, Layout.row_major(each.shape), each.ravel())
        for name, each in arrays.items()
    }
    node, cpu = engine.check(OPS[op], operands | scalars), engine.devices.cpu
    plan, result = plan_node(node, cpu.target), np.full(node.results[0].shape, np.nan, np.float32)
    return plan, cpu.link(plan), [*arrays.values(), result]


def overdue():
    deadline = Deadline()
    deadline.set(-1)
    return deadline


@pytest.mark.only_on("cpu")
def test_a_run_pauses_inside_a_launch_and_gives_the_same_bits(engine):
    x = np.random.default_rng(0).standard_normal((2048, 1024), np.float32)
    plan, executable, storages = linked(engine, "rms_norm", {"input": x}, normalized_shape=1024)
    assert list(executable.run(storages, NEVER)) == []
    at_once, storages[-1][:] = storages[-1].copy(), np.nan
    assert len(list(executable.run(storages, overdue()))) > 2 * len(plan.launches)
    assert storages[-1].tobytes() == at_once.tobytes()
    np.testing.assert_allclose(at_once, x / np.sqrt((x * x).mean(1, keepdims=True)), rtol=1e-5)


@pytest.mark.only_on("cpu")
def test_a_run_that_is_closed_at_a_pause_computes_no_more(engine):
    _, executable, storages = linked(engine, "neg", {"input": np.ones(2**22, np.float32)})
    running = executable.run(storages, overdue())
    next(running)
    running.close()
    assert storages[-1][0] == -1
    assert np.isnan(storages[-1][2**21 :]).all()


@pytest.mark.only_on("cpu")
def test_python_does_no_more_for_many_launches_than_for_one(engine):
    def python_calls(pieces):
        pad = [1, 1] * pieces
        x = np.ones((2,) * pieces, np.float32)
        plan, executable, storages = linked(engine, "pad", {"input": x}, pad=pad, mode="reflect")
        calls = []
        sys.setprofile(lambda *event: calls.append(event))
        try:
            list(executable.run(storages, NEVER))
        finally:
            sys.setprofile(None)
        assert (storages[-1] == 1).all()
        return len(plan.launches), len(calls)

    (few, calls_for_few), (many, calls_for_many) = python_calls(1), python_calls(3)
    assert many >= 5 * few
    assert calls_for_many <= calls_for_few


def test_calls_that_differ_only_in_their_numbers_share_a_plan(engine, run, monkeypatch):
    lowered = []
    monkeypatch.setattr(
        cache, "plan_node", lambda *given: lowered.append(given) or plan_node(*given)
    )
    x = np.arange(-15, 16, dtype=np.float32).reshape(1, 31, 1)
    for number in (0.25, -3.5, 7.0, -0.0):
        np.testing.assert_array_equal(run("clamp", input=row_major(x), min=number), x.clip(number))
        np.testing.assert_array_equal(run("mul", input=row_major(x), other=number), x * number)
        filled = run("full", size=[1, 31, 1], fill_value=number)
        assert filled.tobytes() == np.full_like(x, number).tobytes()
    assert len(lowered) == 3


def test_a_number_that_changes_the_formula_or_the_dtype_gets_its_own_plan(run):
    x = np.float32([1, 4, 9])
    for exponent in (3, 2, 0.5, 2, 3):
        np.testing.assert_allclose(run("pow", input=row_major(x), exponent=exponent), x**exponent)
    whole = np.int32([1, 4, 9])
    for number, dtype in ((2, np.int32), (2.5, np.float32), (3, np.int32)):
        got = run("clamp", input=row_major(whole), min=number)
        np.testing.assert_array_equal(got, whole.clip(number).astype(dtype), strict=True)
    for number in (5, 2**40, 2**63, -1):
        got = run("lt", input=row_major(whole), other=number)
        assert got.tolist() == [each < number for each in whole.tolist()]
