"""Subnormal numbers are flushed only inside products, and only where that is allowed."""

import numpy as np
import pytest

import teletensor as tt

pytestmark = pytest.mark.only_on("cpu")

TINY = np.float32(2.0**-140)
# Each gives sums of 64 products of the values and ones.
PRODUCTS = {
    "matmul": lambda x, ones: x.view(64, 64) @ ones[:64].view(64, 1).expand(64, 64),
    "conv1d": lambda x, ones: tt.conv1d(x.view(1, 64, 64), ones[:64].view(1, 64, 1)),
}


@pytest.mark.parametrize("op", PRODUCTS)
@pytest.mark.parametrize(
    ("flags", "precision", "expected"),
    [
        ((), "highest", 64 * TINY),
        ((), "high", 0),
        ((), "medium", 0),
        (("--flush-subnormals",), "highest", 0),
    ],
)
def test_products_flush_only_where_that_is_allowed(
    server, server_with, op, flags, precision, expected
):
    url = (server_with(*flags) if flags else server).url
    with tt.connect(url, precision=precision) as client:
        x = client.tensor(np.full(4096, TINY))
        assert (PRODUCTS[op](x, client.ones(64)).numpy() == expected).all()
        # No thread is left flushing.
        assert ((x[:1].expand(2**20) * 2).numpy() == 2 * TINY).all()


def test_float64_and_ops_that_are_fused_with_a_product_keep_them(server):
    with tt.connect(server.url, precision="high") as client:
        ones, tiny = client.ones(8, 8), client.tensor(np.full((8, 8), TINY))
        fused = tt.compile(lambda a, b: a @ a + b.log())
        for _ in range(2):
            np.testing.assert_allclose(fused(ones, tiny).numpy(), 8 - 140 * np.log(2), rtol=1e-6)
        doubles = client.tensor(np.full((8, 8), 2.0**-1060))
        assert ((doubles @ ones.double()).numpy() == 2.0**-1057).all()
