"""conv2d in a compiled function, where its weight is packed and the ops after it are fused."""

import numpy as np
import pytest

import teletensor as tt
from support import reference


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize(
    ("input", "weight"),
    [
        pytest.param((3, 12, 9, 10), (40, 6, 3, 2), id="dense"),
        pytest.param((1, 1000, 3, 4), (20, 1000, 3, 3), id="sliced"),
        pytest.param((2, 9, 8, 8), (12, 9, 1, 1), id="pointwise"),
        pytest.param((2, 20, 40, 99), (20, 1, 3, 3), id="depthwise"),
        pytest.param((2, 3, 9, 10), (2, 3, 3, 3), id="filter"),
        pytest.param((5, 37, 24, 17), (50, 37, 3, 3), id="winograd"),
        pytest.param((1, 150, 18, 17), (170, 150, 3, 3), id="small winograd"),
    ],
)
def test_a_residual_block_follows_its_weight_and_keeps_a_nan_in_place(client, input, weight):
    rng, groups = np.random.default_rng(0), input[1] // weight[1]
    x, w = rng.standard_normal(input), rng.standard_normal(weight)
    x[0, 0, 0, 0] = np.nan
    plain = reference.call("conv2d", input=x, weight=w, groups=groups)
    skip, kept = rng.standard_normal(plain.shape), client.tensor(np.float32(w))
    block = tt.compile(lambda x, skip: (x.conv2d(kept, groups=groups) + skip).relu())
    for scale in (1, 1, 1, 2):
        if scale > 1:
            kept *= scale
        got = block(client.tensor(np.float32(x)), client.tensor(np.float32(skip))).numpy()
        np.testing.assert_allclose(got, np.maximum(scale * plain + skip, 0), 1e-4, 1e-3)
