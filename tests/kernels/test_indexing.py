import re

import numpy as np
import pytest

import teletensor as tt
from support import generate
from support.generate import row_major
from support.reference import INTEGERS, assert_same_bits


@pytest.mark.parametrize("hidden", [384, 301, 7])
def test_results_large_enough_to_stream(run, scaled, hidden):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((70_000, hidden), np.float32)
    ids = rng.integers(len(table), size=scaled(2**22) // hidden + 1)
    assert_same_bits(run("embedding", ids=row_major(ids), table=row_major(table)), table[ids])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_bad_id_is_named_with_its_position(run, dtype):
    table, info = row_major(np.zeros((4, 2), np.float32)), np.iinfo(dtype)
    for bad in {4, info.max, *((-1, info.min) if info.min else ())}:
        ids = np.zeros((3, 70_000), dtype)
        ids[1, 7] = ids[2, 9] = bad
        with pytest.raises(
            tt.IndexOutOfRangeError, match=re.escape(f"id {bad} at position [1, 7]")
        ):
            run("embedding", ids=row_major(ids), table=table)


def test_only_the_ids_in_view_are_checked(run):
    ids = generate.Strided(np.array([1, 99, 0]), (2,), (2,), 0)
    assert run("embedding", ids=ids, table=[[5], [6]]).tolist() == [[6], [5]]


def test_empty_tables(run):
    no_rows, no_columns = row_major(np.zeros((0, 3))), row_major(np.zeros((2, 0)))
    assert run("embedding", ids=[], table=no_rows).shape == (0, 3)
    assert run("embedding", ids=[1], table=no_columns).shape == (1, 0)
    for table in (no_rows, no_columns):
        with pytest.raises(tt.IndexOutOfRangeError):
            run("embedding", ids=[2], table=table)


@pytest.mark.parametrize("bad", [-1, 3, 2**40])
def test_the_first_bad_index_is_named(run, bad):
    input = row_major(np.zeros((2, 3), np.float32))
    words = f"index {bad} at position [1, 0] is outside dimension 1, [0, 3)"
    with pytest.raises(tt.IndexOutOfRangeError, match=re.escape(words)):
        run("gather", input=input, dim=-1, index=[[0, 2], [bad, 9]])
    for rows in (input, row_major(np.zeros((0, 3), np.float32))):
        with pytest.raises(
            tt.IndexOutOfRangeError, match=re.escape(f"index {bad} at position [1]")
        ):
            run("index_select", input=rows, dim=1, index=[0, bad, 9])


def test_index_add_names_a_bad_index_even_with_nothing_to_add(run):
    for rows in ([[1.0], [2.0]], [[], []]):
        with pytest.raises(tt.IndexOutOfRangeError, match=re.escape("index -1 at position [1]")):
            run("index_add", input=rows, dim=0, index=[0, -1], source=rows)


@pytest.mark.parametrize(
    ("shape", "dim"), [((2**19 + 9,), 0), ((2**18 + 9, 3), 0), ((600, 1030), 0), ((3, 2, 2**16), 1)]
)
def test_scatters_and_gathers_of_many_tasks_and_launches(run, scaled, shape, dim):
    rng, shape = np.random.default_rng(0), [scaled(n) if n > 100 else n for n in shape]
    source, index = rng.integers(99, size=shape), rng.integers(shape[dim], size=shape)
    places, sums = list(np.indices(shape, sparse=True)), source.copy()
    places[dim] = index
    np.add.at(sums, tuple(places), source)
    arguments = {"input": row_major(source), "dim": dim, "index": row_major(index)}
    assert_same_bits(run("scatter_add", **arguments, src=row_major(source)), sums)
    assert_same_bits(run("gather", **arguments), source[tuple(places)])


@pytest.mark.parametrize("width", range(1, 10))
def test_short_rows(run, width):
    table, index = np.arange(40 * width, dtype=np.float32).reshape(40, -1), np.arange(39, 0, -2)
    got = run("index_select", input=row_major(table), dim=0, index=row_major(index))
    assert_same_bits(got, table[index])


def test_masks_of_many_tasks(run, scaled):
    rng = np.random.default_rng(0)
    mask = rng.random((3, scaled(2**14) + 5, 3)) < np.array([0.5, 0.001, 0])[:, None, None]
    places, source = np.argwhere(mask), np.arange(1, mask.sum() + 1)
    assert_same_bits(run("nonzero", input=row_major(mask), size=len(places)), places)
    filled, arguments = np.zeros(mask.shape, np.int64), {"input": [0], "mask": row_major(mask)}
    filled[mask] = source
    assert_same_bits(run("masked_scatter", **arguments, source=row_major(source)), filled)
    with pytest.raises(tt.IndexOutOfRangeError, match=f"index {len(source)} at"):
        run("masked_scatter", **arguments, source=row_major(source[1:]))


def test_a_huge_unsigned_index_does_not_count_from_the_end(run):
    with pytest.raises(tt.IndexOutOfRangeError, match=f"index {2**64 - 1} at"):
        run("index", input=[1, 2], indices=[row_major(np.uint64([2**64 - 1]))])


def test_a_scattered_nan_is_the_greatest_and_the_least(run):
    arguments = {"input": [np.nan, 1, 1], "dim": 0, "index": [0, 1, 1], "src": [2, np.nan, 2]}
    for reduce in ("amax", "amin"):
        got = run("scatter_reduce", **arguments, reduce=reduce)
        np.testing.assert_array_equal(got, [np.nan, np.nan, 1])
