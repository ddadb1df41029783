import itertools

import numpy as np
import pytest

import teletensor as tt
from support import generate, reference
from support.generate import row_major
from support.reference import BFLOAT16, FLOATS, INTEGERS, assert_same, assert_same_bits


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("row", [2**12, 2**12 + 3, 48])
def test_results_large_enough_to_stream(run, scaled, dtype, row):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    x = np.resize(
        generate.values(rng, dtype, 9973, True), (scaled(2**24) // dtype.itemsize // row + 1, row)
    )
    low = generate.values(rng, dtype, row)
    got = run("clamp", input=row_major(x), min=row_major(low), max=1)
    assert_same(got, reference.call("clamp", input=x, min=low, max=1))


def test_bounds_may_be_larger_than_the_input(run):
    got = run("clamp", input=[1, 5], min=[[0], [2], [9]])
    assert got.tolist() == [[1, 5], [2, 5], [9, 9]]


def test_values_inside_the_bounds_keep_their_bits(run):
    for dtype in FLOATS:
        x = np.tile(np.array([-0.0, 0.0, 2**-24, -(2**-20)], dtype), 10)
        assert_same_bits(run("clamp", input=row_major(x), min=-1, max=1), x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(
    ("op", "low", "high"), [("clamp", "min", "max"), ("hardtanh_", "min_val", "max_val")]
)
def test_integer_bounds_are_exact_and_never_wrap(run, dtype, op, low, high):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def limited(a, b):
        x = row_major(np.array([least, least + 2, most - 2, most], dtype))
        return run(op, input=x, **{low: a, high: b}).tolist()

    assert limited(least + 1, most - 1) == [least + 1, least + 2, most - 2, most - 1]
    assert (
        limited(least - 1, most + 1)
        == limited(-(10**400), 10**400)
        == [least, least + 2, most - 2, most]
    )
    for bounds in [(most + 1, most + 2), (least - 2, least - 1)]:
        with pytest.raises(tt.ArgumentError, match=f"does not fit {dtype}"):
            limited(*bounds)


def test_hardtanh_truncates_bounds_for_integers(run):
    x = row_major(np.array([-9, 0, 9], np.int16))
    assert_same(run("hardtanh", input=x, min_val=-2.9, max_val=2.9), np.array([-2, 0, 2], np.int16))
    assert run("hardtanh", input=x, min_val=-np.inf, max_val=1e30).tolist() == [-9, 0, 9]
    assert run("hardtanh", input=row_major(np.array([0, 7], np.uint8))).tolist() == [0, 1]
    with pytest.raises(tt.ArgumentError, match="min_val nan does not fit int16"):
        run("hardtanh", input=x, min_val=np.nan)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_numbers_beyond_a_float_dtype(run, dtype):
    x = row_major(np.array([1, np.inf], dtype))
    assert run("clamp", input=x, min=1e39).tolist() == [np.inf, np.inf]
    assert run("clamp", input=x, min=-1e39, max=10**39).tolist() == [1, np.inf]
    with pytest.raises(tt.ArgumentError, match="does not fit"):
        run("clamp", input=x, min=10**39)


@pytest.mark.parametrize(
    ("input", "bound", "bound_shape", "result"),
    [
        ("int8", "uint8", (1,), "int16"),
        ("int8", "int64", (), "int8"),
        ("int64", "float16", (1,), "float16"),
        ("int64", "float64", (), "float64"),
        ("float16", BFLOAT16, (1,), "float32"),
        ("float16", "float64", (), "float16"),
        ("float32", "bool", (1,), "float32"),
        ("uint32", "int8", (1,), "int64"),
    ],
)
def test_tensor_bounds_promote(run, input, bound, bound_shape, result):
    got = run(
        "clamp",
        input=row_major(np.array([0, 3], input)),
        min=row_major(np.ones(bound_shape, bound)),
    )
    assert_same(got, np.array([1, 3], result))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_float_number_makes_integers_float32(run, dtype):
    got = run("clamp", input=row_major(np.array([0, 2, 9], dtype)), min=0.5, max=3)
    assert_same(got, np.array([0.5, 2, 3], np.float32))


def test_in_place_with_a_wider_bound_keeps_the_dtype(run):
    x = np.array([100, -100], np.int8)
    got = run("clamp_", input=row_major(x), min=-5, max=row_major(np.array([300, 300])))
    assert_same(got, np.array([100, -5], np.int8))
    with pytest.raises(tt.ArgumentError, match="min 200 does not fit int8"):
        run("clamp_", input=row_major(x), min=200, max=row_major(np.array([300, 300])))


@pytest.mark.peers
@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("op", ["clamp", "clamp_"])
def test_every_mix_of_dtypes_and_ranks_promotes_as_in_pytorch(run, op):
    from support import pytorch

    rng, dtypes = np.random.default_rng(0), [*INTEGERS[:5], *FLOATS]
    for kinds in itertools.product(dtypes, [np.dtype(bool), *dtypes], dtypes):
        for shapes in [((9,), (9,), (9,)), ((9,), (), (9,)), ((9,), (), ()), ((), (), ())]:
            arrays = [
                np.asarray(rng.uniform(0, 100, s)).astype(d)
                for d, s in zip(kinds, shapes, strict=True)
            ]
            x, low, high = map(row_major, arrays)
            try:
                want = pytorch.array(
                    getattr(pytorch.torch.Tensor, op)(*map(pytorch.tensor, arrays))
                )
            except RuntimeError:
                with pytest.raises(tt.DTypeError):
                    run(op, input=x, min=low, max=high)
            else:
                assert_same(run(op, input=x, min=low, max=high), want)
