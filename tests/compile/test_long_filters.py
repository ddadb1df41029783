"""A convolution that the CPU computes by the FFT, with ops fused onto it."""

import numpy as np

import teletensor as tt


def test_the_ops_after_a_long_filter_apply_once_to_every_output(client):
    """The silence is computed again by the direct algorithm, and the rest is not."""
    rng = np.random.default_rng(0)
    x, w = rng.random(40_000, np.float32), rng.random(600, np.float32)
    x[10_000:14_000] = 0
    kernel = client.tensor(w[None, None])
    filtered = tt.compile(lambda signal: signal[None, ::2].conv1d(kernel) * 2 + 1)
    expected = np.correlate(x[::2].astype(float), w) * 2 + 1
    np.testing.assert_allclose(filtered(client.tensor(x)).numpy()[0], expected, 1e-5)
