import tracemalloc

import numpy as np
import pytest

from support.generate import row_major
from support.reference import assert_close, widened
from teletensor.spec.buffers import POOL

ATTENTION = "scaled_dot_product_attention"


@pytest.mark.parametrize("queries", [2, 30])
def test_attention_with_nan_huge_scores_and_hidden_rows(run, queries):
    q, k = np.ones((queries, 1), np.float32), np.zeros((1000, 1), np.float32)
    v, k[900], q[0] = np.arange(1000, dtype=np.float32)[:, None], 1e30, np.nan
    operands = {"query": row_major(q), "key": row_major(k), "value": row_major(v)}
    got = run(ATTENTION, **operands)
    assert np.isnan(got[0, 0])
    assert (got[1:] == 900).all()
    only = row_major((np.arange(1000) == 999) & (np.arange(queries) > 1)[:, None])
    assert run(ATTENTION, **operands, attn_mask=only)[1:, 0].tolist() == [0] + [999] * (queries - 2)


def test_attention_broadcasts_and_takes_very_wide_heads(run):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal(s, np.float32) for s in [(2, 5, 6000), (7, 6000), (1, 7, 3)])
    weights = np.exp(widened(q) @ k.T / 6000**0.5)
    got = run(ATTENTION, query=row_major(q), key=row_major(k), value=row_major(v))
    assert_close(got, weights / weights.sum(-1, keepdims=True) @ v)


@pytest.mark.only_on("cpu")
def test_attention_does_not_hold_its_scores(run):
    x = row_major(np.ones((4, 4000, 8), np.float32))
    run(ATTENTION, query=[[1]], key=[[1]], value=[[1]])
    POOL.clear()
    tracemalloc.start()
    try:
        got = run(ATTENTION, query=x, key=x, value=x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_close(got, widened(x.logical()))
    assert peak < x.buffer.nbytes
