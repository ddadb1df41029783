"""Sizes that take several tiles, bands or slices; values that Winograd must not mix; messages."""

import math

import numpy as np
import pytest

import teletensor as tt
from support import reference
from support.generate import logical, row_major, view
from support.reference import assert_close

# The input, the weight and the stride, with a padding of half the weight.
LAYERS = {
    "strided": ((3, 35, 40, 37), (70, 35, 3, 3), 2),
    "sliced": ((1, 1000, 3, 4), (20, 1000, 3, 3), 1),
    "many positions": ((3, 2, 60, 70), (18, 2, 3, 5), 1),
    "pointwise": ((2, 20, 17, 19), (30, 20, 1, 1), 2),
    "depthwise": ((2, 35, 45, 150), (35, 1, 3, 3), 2),
    "narrow depthwise": ((90, 20, 7, 5), (20, 1, 5, 3), 1),
    "filter": ((1, 3, 150, 300), (7, 3, 3, 3), 1),
    "grouped filter": ((2, 4, 150, 300), (4, 2, 5, 3), 2),
    "winograd": ((5, 37, 22, 15), (50, 37, 3, 3), 1),
    "wide winograd": ((1, 64, 5, 250), (40, 64, 3, 3), 1),
    "small winograd": ((1, 150, 15, 14), (170, 150, 3, 3), 1),
}


def layer(name):
    input, weight, stride = LAYERS[name]
    rng = np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(each, np.float32) for each in (input, weight, weight[:1]))
    padding = [size // 2 for size in weight[2:] for _ in range(2)]
    return x, w, bias, {"stride": [stride] * 2, "padding": padding, "groups": input[1] // weight[1]}


def both(run, op, **arguments):
    """Our result, and the reference's in float64."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
    got = run(op, **arguments | {name: row_major(each) for name, each in arrays.items()})
    wide = {name: each.astype(float) for name, each in arrays.items()}
    return got, reference.call(op, **arguments | wide)


def check_layer(run, name):
    x, weight, bias, options = layer(name)
    y, exact = both(run, "conv2d", input=x, weight=weight, bias=bias, **options)
    assert_close(y, exact)
    assert_close(*both(run, "conv_transpose2d", input=y, weight=weight, **options))
    tensors = {"input": x, "grad_output": y}
    assert_close(*both(run, "conv2d_weight", weight_size=[*weight.shape], **tensors, **options))


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("name", LAYERS)
def test_a_large_layer_and_its_gradients(run, name):
    check_layer(run, name)


@pytest.mark.only_on("emulated")
def test_a_layer_whose_sums_are_sliced(run):
    check_layer(run, "sliced")


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("name", ["strided", "depthwise", "filter", "winograd", "wide winograd"])
def test_a_nan_or_an_infinity_reaches_only_the_outputs_that_read_it(run, name):
    x, weight, _, options = layer(name)
    x[0, 1, 2, 0], x[-1, -1, -1, -1] = np.nan, np.inf
    got, exact = both(run, "conv2d", input=x, weight=weight, **options)
    is_finite = np.isfinite(exact)
    np.testing.assert_array_equal(got[~is_finite], exact[~is_finite])
    assert_close(got[is_finite], exact[is_finite])


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("op", ["conv2d", "conv_transpose2d"])
def test_winograd_agrees_on_any_view_and_padding(run, monkeypatch, replan, op):
    replan()
    winograd = "teletensor_service.backends.cpu.ops.conv2d.winograd"
    monkeypatch.setattr(f"{winograd}._START_COST", -math.inf)
    rng = np.random.default_rng(0)
    for _ in range(30):
        batch, c_in, c_out, height, width = rng.integers([1, 1, 16, 5, 5], [4, 40, 80, 20, 50])
        sides = (c_out, c_in) if op == "conv2d" else (c_in, c_out)
        shapes = {"input": (batch, c_in, height, width), "weight": (*sides, 3, 3), "bias": (c_out,)}
        tensors = {name: view(rng, tt.float32, [*map(int, each)]) for name, each in shapes.items()}
        wide = {name: each.astype(float) for name, each in logical(tensors).items()}
        padding = rng.integers(4, size=4).tolist()
        exact = reference.call(op, padding=padding, **wide)
        assert_close(run(op, padding=padding, **tensors), exact)


@pytest.mark.only_on("cpu")
def test_winograd_keeps_zeros_exact_and_a_huge_value_to_itself(run):
    x, weight, _, options = layer("winograd")
    x[0, :, :6], x[-1, 3, 9, 9] = 0, 1e12
    got, exact = both(run, "conv2d", input=x, weight=weight, **options)
    assert not got[0, :, :5].any()
    assert_close(got[abs(exact) < 1e3], exact[abs(exact) < 1e3])


@pytest.mark.only_on("cpu")
def test_winograd_is_not_trusted_where_a_large_mean_cancels(run):
    x, weight, _, _ = layer("winograd")
    x, weight = np.round(x) + 1000, np.round(weight)
    weight[..., 2] = -weight[..., :2].sum(-1)
    # Plain sums of these whole numbers are exact.
    np.testing.assert_array_equal(*both(run, "conv2d", input=x, weight=weight))


def test_same_padding_puts_the_extra_at_the_end(run):
    image, ones = [[[1, 2], [3, 4]]], [[[[1, 1], [1, 1]]]]
    assert run("conv2d", input=image, weight=ones, padding="same").tolist() == [[[10, 6], [7, 4]]]
    assert run("conv2d", input=image, weight=ones, padding="valid").tolist() == [[[10]]]


def test_an_empty_batch_gives_no_images_and_a_weight_gradient_of_zeros(run):
    x, grad = (row_major(np.ones((0, 1, size, size), np.float32)) for size in (3, 2))
    assert run("conv2d", input=x, weight=[[[[1, 1], [1, 1]]]]).shape == (0, 1, 2, 2)
    got = run("conv2d_weight", input=x, weight_size=[1, 1, 2, 2], grad_output=grad)
    assert got.tolist() == [[[[0, 0], [0, 0]]]]


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("conv2d", {"stride": [1, 2, 3]}, r"stride must be one number or 2; got \[1, 2, 3\]"),
        ("conv2d", {"dilation": 0}, "dilation must be at least 1"),
        ("conv2d", {"dilation": 3}, "spans 4 elements but the padded input has only 3"),
        ("conv2d", {"padding": "same", "stride": 2}, "'same' needs stride 1"),
        ("conv2d", {"padding": [1, 2, 3]}, r"\[top, bottom, left, right\]"),
        ("conv2d", {"groups": 2}, "input has 2 channels but weight expects 4"),
        ("conv2d", {"bias": [1]}, r"bias must be \[2\]"),
        ("conv_transpose2d", {"output_padding": 1}, "must be below stride or dilation"),
        ("conv_transpose2d", {"padding": 3}, "the padding is longer than the result"),
    ],
)
def test_an_error_names_its_cause(run, op, options, message):
    x, weight = (row_major(np.ones(shape, np.float32)) for shape in ((2, 3, 3), (2, 2, 2, 2)))
    with pytest.raises(tt.Error, match=message):
        run(op, input=x, weight=weight, **options)
