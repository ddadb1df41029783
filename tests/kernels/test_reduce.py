import numpy as np
import pytest

import teletensor as tt
from support.generate import Strided, row_major
from support.reference import assert_close, assert_same


@pytest.mark.parametrize("dim", [0, 1])
def test_millions_of_terms_keep_their_accuracy(run, scaled, dim):
    x = np.random.default_rng(0).random((scaled(8_000_000), 2), np.float32) + 1
    x = x.T.copy() if dim else x
    assert_close(run("sum", input=row_major(x), dim=dim), x.sum(dim, np.float64))


def test_the_input_is_cast_first(run):
    x = row_major(np.array([200, 100, 1.9], np.float32))
    assert_same(run("sum", input=x, dtype="uint8"), np.array(45, np.uint8))
    assert_same(run("mean", input=row_major(np.arange(4)), dtype="float32"), np.float32(1.5)[...])
    assert_same(run("sum", input=row_major(np.ones(5000, np.float16))), np.array(5000, np.float16))


def test_a_running_sum_in_bool_is_refused_as_in_pytorch(run):
    with pytest.raises(tt.DTypeError, match="dtype may not be bool"):
        run("cumsum", input=row_major(np.array([True, False])), dim=0, dtype="bool")


@pytest.mark.parametrize("shape", [(2**21 + 5,), (2**18 + 5, 8)])
def test_a_long_scan_goes_on_from_its_earlier_part(run, scaled, shape):
    shape = (scaled(scaled(shape[0])), *shape[1:])
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32).cumsum(0) % 7 - 3
    assert_same(run("cumsum", input=row_major(x), dim=0), x.cumsum(0))
    x[3] = 9
    values, indices = run("cummax", input=row_major(x), dim=0)
    assert (values[3:] == 9).all()
    assert (indices[3:] == 3).all()


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_a_prologue_may_be_transposed(run, dim):
    x = np.random.default_rng(0).standard_normal((40, 3, 70), np.float32)
    transposed = Strided(x.ravel(), (70, 40, 3), (1, 210, 70), 0)
    expected = np.linalg.norm(x.transpose(2, 0, 1).astype(np.float64), axis=dim)
    assert_close(run("norm", input=transposed, dim=dim), expected)
