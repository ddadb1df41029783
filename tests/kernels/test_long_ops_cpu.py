"""A huge op is cut into tasks that are short enough to pause between, and gives the same result."""

import numpy as np
import pytest

import teletensor as tt
from support.generate import row_major
from support.reference import assert_close
from support.wire import spread
from teletensor.spec.ops import OPS
from teletensor_service.backends.cpu.ops import attention, matmul, normalize
from teletensor_service.planner.plan import plan_node

pytestmark = pytest.mark.only_on("cpu")

ATTEND = "scaled_dot_product_attention"


def attending(queries, keys, width):
    return {"query": spread(queries, width)} | dict.fromkeys(("key", "value"), spread(keys, width))


@pytest.mark.parametrize(
    ("op", "arguments", "products"),
    [
        ("matmul", {"input": spread(2**13, 2**13), "other": spread(2**13, 2**13)}, 2**39),
        ("matmul", {"input": spread(2**19, 2**10), "other": spread(2**10, 2**6)}, 2**35),
        ("matmul", {"input": spread(2, 2**7, 2**20), "other": spread(2, 2**20, 2**7)}, 2**35),
        (ATTEND, attending(2**13, 2**19, 2**6), 2**39),
        (ATTEND, attending(2**14, 2**14, 2**10), 2**39),
        ("conv1d", {"input": spread(1, 2**12, 2**14), "weight": spread(2**12, 2**12, 1)}, 2**38),
        ("conv1d", {"input": spread(1, 2**15, 2**7), "weight": spread(2**14, 2**15, 1)}, 2**36),
    ],
)
def test_a_task_of_a_huge_product_does_some_milliseconds_work(engine, op, arguments, products):
    plan = plan_node(engine.check(OPS[op], arguments), engine.devices.cpu.target)
    tasks = sum(each.grid for each in plan.launches if "copy" not in repr(each.function))
    assert products / tasks <= 2**28


@pytest.mark.parametrize("seed", range(12))
def test_sums_in_several_launches(run, monkeypatch, replan, seed):
    monkeypatch.setattr(matmul, "_MOST_PRODUCTS", 2**14)
    replan()
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 3, 50, 130]), rng.choice([2, 70, 200])
    terms = rng.integers(8200, 17000) if rows < 4 else rng.integers(600, 2000)
    x, weight = (rng.integers(-3, 4, (n, terms)).astype(np.float32) for n in (rows, columns))
    bias = rng.integers(-3, 4, columns).astype(np.float32)
    got = run("linear", input=row_major(x), weight=row_major(weight), bias=row_major(bias))
    np.testing.assert_array_equal(got, x @ weight.T + bias)
    got = run("matmul", input=row_major(x[None]), other=row_major(weight.T.copy()[None]))
    np.testing.assert_array_equal(got[0], x @ weight.T)


def test_a_fused_op_and_packed_weights_follow_the_last_of_several_launches(client):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-2, 3, shape).astype(np.float32) for shape in ((800, 9000), (9000, 384)))
    fused, operands = tt.compile(lambda a, b: (a @ b + 1).relu()), [*map(client.tensor, (x, y))]
    for _ in range(3):
        np.testing.assert_array_equal(fused(*operands).numpy(), np.maximum(x @ y + 1, 0))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(2, 1000), (900, 1300), (1300, 900)])
def test_keys_in_several_launches(run, monkeypatch, replan, queries, keys, is_causal):
    monkeypatch.setattr(attention, "_MOST_PRODUCTS", 2**10)
    replan()
    rng = np.random.default_rng(queries)
    q, k, v = (rng.standard_normal((2, n, 8), np.float32) for n in (queries, keys, keys))
    operands = {"query": row_major(q), "key": row_major(k), "value": row_major(v)}
    weights = np.exp(q.astype(float) @ k.swapaxes(1, 2) / np.sqrt(8))
    weights = np.tril(weights) if is_causal else weights
    expected = weights / weights.sum(2, keepdims=True) @ v
    assert_close(run(ATTEND, **operands, is_causal=is_causal), expected)


def test_rows_that_are_too_long_for_one_task(run, monkeypatch, replan):
    monkeypatch.setattr(normalize, "LONGEST_ROW", 100)
    replan()
    x, weight, bias = np.random.default_rng(0).standard_normal((3, 2, 300), np.float32)
    x += 1e4
    powers = np.exp(x.astype(float) - 1e4)
    shares = powers / powers.sum(1, keepdims=True)
    assert_close(run("softmax", input=row_major(x.T.copy()), dim=0), shares.T)
    assert_close(run("log_softmax", input=row_major(x), dim=1), np.log(shares))
    centred = x - x.mean(1, np.float64, keepdims=True)
    normal = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
    affine = {"weight": row_major(weight[0]), "bias": row_major(bias[0])}
    got = run("layer_norm", input=row_major(x), normalized_shape=300, **affine)
    assert_close(got, normal * weight[0] + bias[0])
