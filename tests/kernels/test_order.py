"""Sorting, selecting and searching in rows that are longer than the samples' own."""

import numpy as np
import pytest

from support.generate import row_major
from support.reference import assert_same


def rows_with_ties(dtype, shape):
    """Floats also have NaN, both zeros and both infinities; integers their least and greatest."""
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(shape) * 1000).astype(dtype)
    if np.issubdtype(dtype, np.floating):
        edges = np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1.5], dtype)
    else:
        edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
    chosen = rng.random(shape) < 0.02
    x[chosen] = rng.choice(edges, chosen.sum())
    return x


@pytest.fixture
def long_row(device):
    """Its last chunk is short, and has no partner to merge with."""
    return 1100 if device == "emulated" else 2**18 + 77


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_long_rows_are_sorted_stably(run, long_row, dtype):
    for length in (129, long_row):
        x = rows_with_ties(dtype, (length, 2))
        assert_same(run("argsort", input=row_major(x), dim=0), np.argsort(x, 0, stable=True))


def test_nan_comes_first_in_descending_order(run):
    x = row_major(np.array([1, np.nan, -0.0, np.inf, 0.0, -np.nan], np.float32))
    assert run("argsort", input=x, descending=True).tolist() == [1, 5, 3, 0, 2, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_selection_is_a_part_of_the_stable_order(run, long_row, dtype):
    for length in (1000, long_row):
        x = rows_with_ties(dtype, (2, length))
        order = np.argsort(x, 1, stable=True)
        for k in (1, 50, length // 3, length):
            values, indices = run("topk", input=row_major(x), k=k, largest=False)
            assert_same(indices, order[:, :k])
            assert_same(values, np.take_along_axis(x, indices, 1))
            assert_same(run("kthvalue", input=row_major(x), k=k)[1], order[:, k - 1])


@pytest.mark.parametrize("side", ["left", "right"])
def test_each_row_is_searched_for_its_own_values(run, side):
    rows, values = np.split(rows_with_ties(np.float32, (3, 500)).round(-2), [300], 1)
    sorter = rows.argsort(1)
    operands = {"sorted_sequence": rows.copy(), "input": values.copy(), "sorter": sorter}
    found = run("searchsorted", side=side, **{k: row_major(v) for k, v in operands.items()})
    expected = [*map(np.searchsorted, rows, values, [side] * 3, sorter)]
    assert_same(found, np.array(expected))


def test_a_number_is_searched_for_in_the_common_dtype(run):
    assert run("searchsorted", sorted_sequence=row_major(np.arange(5)), input=2.5) == 3
    assert run("bucketize", input=1, boundaries=row_major(np.zeros(0))) == 0
