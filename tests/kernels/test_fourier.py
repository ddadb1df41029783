"""The FFT at lengths that reach each of its paths, and long filters by it."""

import numpy as np
import pytest

import teletensor as tt
from support.engines import as_views
from support.generate import row_major
from teletensor.spec.ops import OPS
from teletensor_service.planner.plan import plan_node

FLOAT32 = np.dtype("float32")


@pytest.mark.parametrize(
    ("rows", "length"),
    [
        (3, 1),
        (3, 2),
        (19, 400),
        (9, 1024),
        (2, 3**5),
        (2, 509),
        (2, 51_200),
        (1, 3**10),
        (1, 2 * 3001),
    ],
)
def test_each_kind_of_length(run, rows, length):
    x = np.random.default_rng(length).standard_normal((rows, length), FLOAT32)
    got, want = run("_real_fft", input=row_major(x)), np.fft.rfft(x.astype(float))
    assert np.linalg.norm(got.view(np.complex64)[..., 0] - want) < 1e-6 * np.linalg.norm(want)


def test_a_nan_stays_in_its_own_frames(run):
    x = np.ones(400, FLOAT32)
    x[100] = np.nan
    options = {"n_fft": 16, "hop_length": 8, "center": False, "return_complex": False}
    got = run("stft", input=row_major(x), **options)
    assert np.flatnonzero(np.isnan(got).any((0, 2))).tolist() == [11, 12]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"return_complex": True}, "no complex dtype"),
        ({"return_complex": None}, "pass return_complex=False"),
        ({"n_fft": 16, "center": False}, "only 8 samples"),
        ({"n_fft": 3}, "hop_length must be at least 1"),
        ({"window": [1.0, 1.0]}, r"window must be \[4\]"),
    ],
)
def test_stft_names_what_is_wrong(run, options, words):
    with pytest.raises(tt.Error, match=words):
        run("stft", **{"input": [0.0] * 8, "n_fft": 4, "return_complex": False, **options})


@pytest.fixture
def filtered(run, engine):
    """Our result, which must come from the FFT, and NumPy's by plain sums."""

    def both(x, w, bias=None, groups=1, padding=0):
        x, w = x.astype(FLOAT32), w.astype(FLOAT32)
        arguments = {"input": row_major(x), "kernel": row_major(w), "groups": groups}
        arguments |= {"padding": padding, "bias": bias and row_major(np.float32(bias))}
        plan = plan_node(
            engine.check(OPS["conv1d"], as_views(arguments)), engine.devices.cpu.target
        )
        assert "convolve_blocks_float64" in {str(each.function) for each in plan.launches}
        wide, width = np.pad(x.astype(float), [(0, 0), (0, 0), (padding, padding)]), w.shape[1]
        want = np.zeros((len(x), len(w), wide.shape[-1] - w.shape[-1] + 1))
        for n, c, i in np.ndindex(len(x), len(w), width):
            want[n, c] += np.correlate(wide[n, c // (len(w) // groups) * width + i], w[c, i])
        return run("conv1d", **arguments), want + np.reshape(bias or 0, (-1, 1))

    return both


@pytest.mark.only_on("cpu")
class TestLongFilters:
    @pytest.mark.parametrize(
        ("input", "kernel", "options"),
        [
            ((1, 1, 60_000), (1, 1, 4097), {}),
            ((3, 4, 9000), (2, 2, 1500), {"groups": 2, "padding": 700, "bias": [1, -2]}),
            ((1, 1, 50_000), (1, 1, 20_001), {}),
        ],
    )
    def test_each_output_is_rounded_as_the_exact_sum_is(self, filtered, input, kernel, options):
        rng = np.random.default_rng(0)
        got, want = filtered(rng.standard_normal(input), rng.standard_normal(kernel), **options)
        assert (got == want.astype(FLOAT32)).mean() > 0.9
        np.testing.assert_allclose(got, want, 0, 1e-5 * want.std())

    def test_integers_stay_exact(self, filtered):
        rng = np.random.default_rng(1)
        got, want = filtered(rng.integers(-4, 5, (2, 1, 20_000)), rng.integers(-3, 4, (1, 1, 2000)))
        assert (want == 0).any()
        np.testing.assert_array_equal(got, want)

    @pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e9, 1e30])
    def test_an_outlier_reaches_only_the_outputs_that_read_it(self, filtered, outlier):
        rng = np.random.default_rng(2)
        x = rng.random((2, 1, 20_000))
        x[1, 0, 7000] = outlier
        np.testing.assert_allclose(*filtered(x, rng.random((1, 1, 2000)) + 0.1), 1e-5)

    def test_silence_beside_sound_stays_silent(self, filtered):
        rng = np.random.default_rng(3)
        x = rng.random((2, 1, 20_000)) * (np.arange(20_000) % 7000 < 3000)
        np.testing.assert_allclose(*filtered(x, rng.random((1, 1, 2000))), 1e-5)
