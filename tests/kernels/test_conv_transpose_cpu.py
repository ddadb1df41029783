"""The CPU's conv_transpose1d, where the taps are a multiple of the stride."""

import numpy as np
import pytest

from support import generate
from support.models import load_onnx, parse_model, run_loaded
from support.reference import assert_close, assert_same_bits

pytestmark = pytest.mark.only_on("cpu")

FLOAT32 = np.dtype("float32")


def scattered(x, w, bias, stride, padding, output_padding=0, groups=1):
    """By the definition, in float64: each tap adds the input at its own offset."""
    (batch, _, length), (_, channels, taps) = x.shape, w.shape
    x = x.astype(np.float64).reshape(batch, groups, -1, length)
    w = w.astype(np.float64).reshape(groups, -1, channels, taps)
    span = (length - 1) * stride + 1
    y = np.zeros((batch, groups, channels, span + taps - 1 + output_padding))
    for tap in range(taps):
        y[..., tap : tap + span : stride] += w[..., tap].swapaxes(1, 2) @ x
    y = y.reshape(batch, groups * channels, -1)[..., padding[0] : y.shape[-1] - padding[1]]
    return y if bias is None else y + bias[:, None]


def test_any_layout_stride_and_padding(run):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        stride = int(rng.choice([2, 3, 4, 5, 6, 8, 10, 33, 160]))
        batch, groups, phase_taps = rng.choice([1, 1, 2, 3], 3).tolist()
        inputs, length = int(rng.choice([1, 7, 150])), int(rng.choice([1, 2, 13, 50, 400]))
        outputs, taps = -(-32 // stride) + int(rng.integers(99 // stride + 2)), stride * phase_taps
        whole = (length - 1) * stride + taps
        padding = rng.integers(min(2 * taps, whole // 2), size=2).tolist()
        options = {"stride": stride, "padding": padding, "groups": groups}
        options["output_padding"] = int(rng.integers(stride))
        x = generate.view(rng, FLOAT32, (batch, groups * inputs, length))
        w = generate.view(rng, FLOAT32, (groups * inputs, outputs, taps))
        bias = generate.view(rng, FLOAT32, (groups * outputs,)) if seed % 2 else None
        print(seed, x.shape, w.shape, options)
        got = run("conv_transpose1d", input=x, kernel=w, bias=bias, **options)
        assert_close(got, scattered(x.logical(), w.logical(), bias and bias.logical(), **options))


def test_a_nan_reaches_only_the_outputs_that_its_taps_land_on(run):
    x, w = np.ones((1, 3, 20), FLOAT32), np.ones((3, 9, 10), FLOAT32)
    x[0, 1, 7] = np.nan
    got = run("conv_transpose1d", input=x.tolist(), kernel=w.tolist(), stride=5, padding=2)
    np.testing.assert_array_equal(got, scattered(x, w, None, 5, [2, 2]))


@pytest.mark.parametrize("taps", [12, 11])
def test_a_packed_kernel_gives_the_same_bits_and_the_next_ops_follow(engine, taps):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 160, 70), FLOAT32)
    w, bias = rng.standard_normal((160, 21, taps), FLOAT32), rng.standard_normal(42, FLOAT32)
    text = """g (float[2, 160, 70] x) => (float[2, 42, n] y) {
        wide = ConvTranspose <strides = [6], pads = [3, 2], group = 2> (x, w, bias)
        y = Relu(wide)
    }"""
    model = load_onnx(engine, parse_model(text, w=w, bias=bias))
    first, _, packed = (run_loaded(engine, model, {"x": x})["y"].copy() for _ in range(3))
    assert_close(first, scattered(x, w, bias, 6, [3, 2], groups=2).clip(0))
    assert_same_bits(packed, first)
