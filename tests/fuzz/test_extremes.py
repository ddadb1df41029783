"""Tiny calls of every op with extreme sizes, strides, padding and dims."""

import json
import random
import tracemalloc

import numpy as np
import pytest

from support.engines import make_engine
from support.extremes import Extremes
from support.fuzzing import SCALE, check_reply
from support.subsets import usually
from support.wire import spread
from teletensor.spec.buffers import POOL
from teletensor.spec.errors import Error
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import ELEMENTWISE, OPS
from teletensor_service.backends.protocol import NEVER
from teletensor_service.engine import Limits
from teletensor_service.engine.execution import run_node
from teletensor_service.engine.memory.storage import Storage, stored_bytes
from teletensor_service.engine.references import References
from teletensor_service.planner.cache import PlanCache
from teletensor_service.selftest.samples import SAMPLES

STORED = 2**18
# The elementwise ops share one kernel, and composites have none. The others' geometries differ.
CALLS = {
    name: (2 if op in ELEMENTWISE else 8 if op.is_composite else 30) * SCALE
    for name, op in OPS.items()
}
# The pool's size classes, and NumPy's and Python's own small buffers.
ROUNDING, SMALL_BYTES = 1.13, 400_000


def test_the_server_answers_or_refuses_each(http):
    for dtype in ("float32", "int64"):
        zeros = {"input": spread(STORED, dtype=dtype) | {"data": [0]}, "store": dtype}
        assert http.post("/ops/copy", json=zeros).status_code == 200
    statuses = {name: set() for name in OPS}
    for name, most in CALLS.items():
        count = usually(most // 3, otherwise=most)
        dtype = "float32" if np.float32 in SAMPLES[name].dtypes else "int64"
        extremes = Extremes(random.Random(name), [dtype], 16, STORED)
        while count > 0 or (200 not in statuses[name] and count > -100):
            arguments, count = extremes.arguments(name), count - 1
            reply = http.post(f"/ops/{name}", content=json.dumps(arguments))
            assert reply.status_code < 500, (name, arguments)
            check_reply(reply.status_code, reply.headers["content-type"], reply.content)
            statuses[name].add(reply.status_code)
    assert [name for name, seen in statuses.items() if 200 not in seen] == []
    assert 413 in set().union(*statuses.values())


@pytest.fixture(scope="module")
def engine(pytestconfig):
    limits = Limits(max_tensor_bytes=2**22, max_work=2**23)
    return make_engine("cpu", limits=limits, threads=pytestconfig.getoption("threads"))


def peak_bytes(node, plan):
    plan.link()
    tracemalloc.start()
    try:
        list(run_node(node, plan, NEVER))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_no_kernel_takes_more_memory_than_was_counted(engine, monkeypatch, dtype):
    monkeypatch.setattr(POOL, "max_idle_bytes", 0)
    POOL.clear()
    references, uncounted, most = References(None, "", engine.limits), {}, 0
    references.stored = {
        each.dtype.name: View(
            each.dtype, Layout.row_major(each.shape), Storage(engine.devices.cpu, STORED, each)
        )
        for each in (np.zeros(STORED, dtype), np.zeros(STORED, np.int64))
    }
    for name, count in CALLS.items():
        # With halves, these only cast each piece as they go, and would have much to compile.
        if dtype == "float16" and (OPS[name] in ELEMENTWISE or "clamp" in name or "tanh" in name):
            continue
        extremes = Extremes(random.Random(name), [dtype], 19, STORED)
        for arguments in (extremes.arguments(name) for _ in range(count)):
            try:
                node = engine.check(OPS[name], arguments, None, references.convert)
                peak = peak_bytes(node, plan := PlanCache().plan(node, engine.devices.cpu))
            except Error:
                continue
            counted = plan.working_bytes + sum(
                map(stored_bytes, () if node.op.in_place else node.results)
            )
            most, allowed = max(most, peak), counted * ROUNDING + SMALL_BYTES
            # One of the interpreter's own tables may have grown, which does not repeat.
            if peak > allowed and peak_bytes(node, plan) > allowed:
                uncounted[name] = peak, counted, arguments
    assert uncounted == {}
    assert most > 4 * SMALL_BYTES


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_product_of_countless_empty_matrices_is_empty(http, dtype):
    operands = {"input": spread(2**55, 0, 1, dtype=dtype), "other": spread(1, 3, dtype=dtype)}
    assert http.post("/ops/matmul", json=operands).json()["output"]["shape"] == [2**55, 0, 3]
