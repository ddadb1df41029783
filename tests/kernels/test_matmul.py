import numpy as np
import pytest
from onnx import helper

import teletensor as tt
from support.generate import row_major
from support.models import load_onnx, make_model, run_loaded
from support.reference import assert_close, widened


@pytest.mark.peers
def test_shapes_are_pytorchs(run, pytorch):
    shapes = [(3,), (2, 3), (3, 3), (3, 2), (4, 1, 2, 3), (5, 3, 3), (0, 3, 3), ()]
    for op, name in (("matmul", "other"), ("linear", "weight")):
        for a in shapes:
            for b in shapes[: None if op == "matmul" else 4]:
                operands = {
                    key: row_major(np.ones(s, np.float32)) for key, s in (("input", a), (name, b))
                }
                try:
                    want = pytorch.call(op, **operands)
                except RuntimeError:
                    with pytest.raises(tt.ShapeError):
                        run(op, **operands)
                else:
                    assert_close(run(op, **operands), want)


def test_a_million_terms_keep_their_accuracy(run, scaled):
    rng, terms = np.random.default_rng(0), scaled(1_000_000)
    for rows in (1, 5):
        a, b = rng.random((rows, terms), np.float32), rng.random((terms, 2), np.float32)
        assert_close(run("matmul", input=row_major(a), other=row_major(b)), widened(a) @ b)


@pytest.mark.parametrize("terms", [2**13, 2**13 + 5])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_small_result_of_long_sums(run, terms, dtype):
    left, right = np.random.default_rng(0).integers(-3, 4, (2, terms, 5)).astype(dtype)
    got = run("matmul", input=row_major(left.T.copy()), other=row_major(right))
    assert np.array_equal(got, left.T @ right)


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.bfloat16])
@pytest.mark.parametrize(
    "shape", [(1, 70, 50), (4, 9, 16), (8, 600, 35), (16, 1100, 97), (230, 520, 17)]
)
def test_a_weight_gives_the_same_bits_once_it_is_packed(engine, shape, dtype):
    """Small integers make every sum exact in float32, so it is rounded only once."""
    (rows, terms, columns), rng = shape, np.random.default_rng(0)
    x, w = (rng.integers(-3, 4, each).astype(dtype) for each in ((rows, terms), (terms, columns)))
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([node], {"x": (dtype, x.shape)}, {"y": (dtype, None)}, {"w": w})
    loaded, expected = load_onnx(engine, model), (widened(x) @ widened(w)).astype(dtype)
    for _ in range(3):
        assert np.array_equal(run_loaded(engine, loaded, {"x": x})["y"], expected)
