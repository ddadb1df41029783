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
