"""Shapes and views that reach the launches which the small samples do not."""

import dataclasses

import numpy as np
import pytest

import teletensor as tt
from support.engines import prefer
from support.generate import Strided
from teletensor.spec.layout import Layout
from teletensor_service.backends.webgpu.ops import attention, normalize
from teletensor_service.backends.webgpu.ops.products import ALGORITHMS
from teletensor_service.selftest.checks import too_far
from teletensor_service.selftest.samples import SAMPLES

pytestmark = pytest.mark.only_on("webgpu")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def whole(array):
    return Strided(array.flatten(), *Layout.row_major(array.shape))


@pytest.fixture
def check(run):
    """Compares a call on float32 arrays with the op's plain NumPy version."""

    def compare(op, **arguments):
        views = {n: whole(e) if isinstance(e, np.ndarray) else e for n, e in arguments.items()}
        (expected,) = SAMPLES[op].expected(arguments, tt.float32)
        assert too_far(run(op, **views), expected.values) is None

    return compare


@pytest.mark.parametrize("dtype", [tt.uint8, tt.float16, tt.float32], ids=str)
def test_a_write_at_any_offset_leaves_its_neighbours_alone(run, dtype):
    for offset, size in [(0, 4099), (1, 5), (3, 4096), (4, 4098), (260, 4097), (263, 1)]:
        buffer = (np.arange(4400) % 100).astype(dtype)
        expected = buffer.copy()
        expected[offset : offset + size] = expected[offset : offset + size].clip(70, 80)
        run("clamp_", input=Strided(buffer, (size,), (1,), offset), min=70, max=80)
        np.testing.assert_array_equal(buffer, expected)


def test_a_grid_may_have_more_than_65535_workgroups(run):
    rows, row = 65537, np.arange(257, dtype=np.int16)
    got = run("copy", input=Strided(row, (rows, len(row)), (0, 1), 0))
    assert (got == row).all()


def test_empty_tensors_give_empty_results_and_empty_sums(run):
    empty = whole(np.zeros((3, 0), np.float32))
    assert run("clamp", input=empty, min=0).shape == (3, 0)
    assert run("sum", input=empty, dim=1).tolist() == [0, 0, 0]
    assert (
        run("matmul", input=empty, other=whole(np.zeros((0, 2), np.float32))).tolist()
        == [[0, 0]] * 3
    )


@pytest.mark.parametrize(
    "bad",
    [*np.int64([-1, 5, 2**32 + 1, -(2**63)]), np.int32(-1), np.uint32(2**32 - 1), np.uint64(2**63)],
)
def test_the_first_bad_index_is_named_with_all_its_bits(run, bad):
    ids = np.zeros(700, bad.dtype)
    ids[[300, 301, 699]] = bad, 77, 78
    with pytest.raises(tt.IndexOutOfRangeError, match=rf"{bad}\b.*300|300.*{bad}\b"):
        run("embedding", ids=whole(ids), table=whole(normal(5, 3)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_multiplies_and_convolves(engine, check, algorithm):
    with prefer(engine, algorithm):
        check("linear", input=normal(70, 37), weight=normal(67, 37), bias=normal(67))
        check("linear", input=normal(2, 3, 36), weight=normal(9, 36), bias=normal(9))
        check("linear", input=normal(3, 140000), weight=normal(2, 140000), bias=normal(2))
        options = {"stride": 2, "padding": 3, "dilation": 2, "groups": 2}
        check(
            "conv1d", input=normal(2, 6, 150), kernel=normal(10, 3, 5), bias=normal(10), **options
        )


def test_long_rows_are_reduced_and_scanned_in_parts(run, check):
    x = abs(normal(2, 70001))
    check("sum", input=x, dim=1)
    check("mean", input=x.T.copy(), dim=0)
    check("cumsum", input=x, dim=1)
    x[0, [40000, 69000]], x[1, [50000, 50001]] = 9, np.nan
    assert run("argmax", input=whole(x), dim=1).tolist() == [40000, 50000]


def test_a_scatter_takes_more_indices_than_one_launch_does(run):
    index = np.random.default_rng(0).integers(7, size=70000)
    ones, zeros = np.ones(len(index), np.float32), np.zeros(7, np.float32)
    got = run("index_add", input=whole(zeros), dim=0, index=whole(index), source=whole(ones))
    np.testing.assert_array_equal(got, np.bincount(index))


@pytest.mark.parametrize("longest_row", [16, 1000])
def test_rows_of_any_length_are_normalized(engine, check, monkeypatch, longest_row):
    backend = engine.devices.default
    monkeypatch.setattr(backend, "target", dataclasses.replace(backend.target))
    monkeypatch.setattr(normalize, "LONGEST_ROW", longest_row)
    monkeypatch.setattr(attention, "LONGEST_ROW", longest_row)
    monkeypatch.setattr(attention, "_MOST_SCORES", 2 * 4 * 300)
    x, weight = normal(2, 9, 300), normal(300)
    check("log_softmax", input=x, dim=-1)
    check("layer_norm", input=x + 1000, normalized_shape=[300], weight=weight, bias=-weight)
    mask = normal(9, 300) > 0
    mask[4] = False
    operands = {"query": normal(2, 9, 8), "key": normal(2, 300, 8), "value": normal(2, 300, 5)}
    check("scaled_dot_product_attention", **operands, attn_mask=mask)
    check("scaled_dot_product_attention", **operands, is_causal=True)
