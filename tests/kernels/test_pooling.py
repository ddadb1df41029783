"""Pooling and interpolation: edge values, sizes that take several tasks, and messages."""

import numpy as np
import pytest

import teletensor as tt
from support import reference
from support.generate import Strided, row_major
from support.reference import assert_close, assert_same

WINDOW = {"kernel_size": [3, 3], "stride": [2, 2], "padding": [1, 1], "dilation": [1, 1]}


@pytest.mark.parametrize("channels", [1, 16])
def test_the_first_maximum_or_the_last_nan_wins_and_padding_never_does(run, channels):
    line = np.float32([-np.inf, -np.inf, 5, 5, np.nan, 9, np.nan, 1])
    x = row_major(np.tile(line, (channels, 1)))
    options = {"kernel_size": 3, "stride": 1, "padding": 1, "return_indices": True}
    values, indices = run("max_pool1d", input=x, **options)
    assert_same(values[-1], np.float32([-np.inf, 5, 5, *[np.nan] * 5]))
    assert indices[-1].tolist() == [0, 2, 2, 4, 4, 6, 6, 6]


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("shape", [(3, 20, 61, 90), (1, 2, 150, 1300)], ids=str)
@pytest.mark.parametrize("is_channels_last", [False, True])
def test_max_pooling_of_large_images(run, shape, is_channels_last):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    view = row_major(x)
    if is_channels_last:
        buffer, _, (sample, row, column, channel), _ = row_major(x.transpose(0, 2, 3, 1))
        view = Strided(buffer, shape, (sample, channel, row, column), 0)
    fixed = WINDOW | {"ceil_mode": True}
    for op, options in ("max_pool2d", fixed), ("adaptive_max_pool2d", {"output_size": [25, 40]}):
        values, indices = reference.call(op, input=x, return_indices=True, **options)
        assert_same(run(op, input=view, **options), values)
        assert_same(run(op, input=view, return_indices=True, **options)[1], indices)


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("mode", ["nearest", "cubic", "area"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_pass_over_long_lines(run, mode, transposed):
    rng = np.random.default_rng(0)
    for shape, size in ((9, 2100), 1100), ((2, 3), 5000), ((1, 200_000), 3), ((1, 4, 5000), 9):
        x = rng.random(shape, np.float32)
        options = {"dim": 1, "size": size, "mode": mode, "transposed": transposed}
        exact = reference.call("_resize_dim", input=x.astype(float), **options)
        assert_close(run("_resize_dim", input=row_major(x), **options), exact)


def test_a_nan_stays_within_the_windows_that_read_it(run):
    x = row_major(np.float32([[[1, np.nan, 3, 5, 7, 9]]]))
    assert_same(run("avg_pool1d", input=x, kernel_size=2), np.float32([[[np.nan, 4, 8]]]))
    doubled = run("interpolate", input=x, scale_factor=2, mode="linear")[0, 0]
    assert_same(doubled, np.float32([1, *[np.nan] * 4, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9]))


def test_an_integer_mean_is_truncated_toward_zero(run):
    x = row_major(np.int64([[1, 1, 1, -3, -2, -2]]))
    assert run("avg_pool1d", input=x, kernel_size=3).tolist() == [[1, -2]]


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("max_pool2d", {"kernel_size": 2, "padding": 2}, "at most half of kernel_size"),
        ("max_pool2d", {"kernel_size": 5}, "spans 5 elements does not fit 4"),
        ("max_pool2d", {"kernel_size": 2, "padding": 1, "dilation": 5}, "does not fit 4"),
        ("max_pool1d", {"kernel_size": 2}, r"input must be \[batch, channels, width\]"),
        ("avg_pool2d", {"kernel_size": 2, "stride": 0}, "stride must be at least 1"),
        ("avg_pool2d", {"kernel_size": 2, "divisor_override": 0}, "may not be zero"),
        ("adaptive_avg_pool2d", {"output_size": [1, 2, 3]}, "must be one number or 2"),
        ("interpolate", {}, "either size or scale_factor"),
        ("interpolate", {"scale_factor": 0.1}, "sizes must be at least 1"),
        ("interpolate", {"scale_factor": -1}, "must be positive"),
        ("interpolate", {"size": 2, "mode": "linear"}, "'linear' needs 3 dimensions"),
        ("interpolate", {"size": 2, "align_corners": True}, "needs a linear or a cubic mode"),
        ("interpolate", {"size": 2, "antialias": True}, "antialias is not supported"),
        ("pixel_shuffle", {"upscale_factor": 2}, "must divide the 1 channels"),
        ("im2col", {"kernel_size": 5}, "spans 5 elements but the padded input has only 4"),
    ],
)
def test_an_error_names_its_cause(run, op, options, message):
    with pytest.raises(tt.Error, match=message):
        run(op, input=row_major(np.ones((1, 1, 4, 4), np.float32)), **options)
