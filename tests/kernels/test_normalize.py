import numpy as np

from support.generate import row_major
from support.reference import assert_close, assert_same


def test_softmax_at_the_extremes(run, scaled):
    x = row_major(np.float32([[3e38, -3e38, 3e38], [-1e4, -1e4 - 200, -np.inf]]))
    assert run("softmax", input=x, dim=1).tolist() == [[0.5, 0, 0.5], [1, 0, 0]]
    assert run("log_softmax", input=x, dim=1)[1].tolist() == [0, -200, -np.inf]
    long = np.random.default_rng(0).random(scaled(4_000_000), np.float32)
    powers = np.exp(long.astype(float))
    assert_close(run("softmax", input=row_major(long), dim=0), powers / powers.sum())
    got = run("softmax", input=row_major(np.array([7, 7])), dim=0, dtype="float16")
    assert_same(got, np.float16([0.5, 0.5]))


def test_layer_norm_far_from_zero(run):
    x = (np.random.default_rng(0).standard_normal((3, 5000)) + 1e4).astype(np.float32)
    centred = x - x.mean(1, np.float64, keepdims=True)
    want = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5)
    assert_close(run("layer_norm", input=row_major(x), normalized_shape=5000), want)
