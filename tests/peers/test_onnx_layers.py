"""ONNX's layers with random attributes, against ONNX Runtime, which is imported locally."""

import itertools
import random
from typing import Any, NamedTuple

import numpy as np
import pytest
from onnx import helper

from support.engines import make_engine
from support.models import load_onnx, make_model, parse_model, run_loaded, run_onnx
from teletensor.spec.errors import Error

pytestmark = pytest.mark.peers

CASES_OF_EACH = 12


class Case(NamedTuple):
    op: str
    # None leaves an input out, or an attribute.
    inputs: list[Any]
    attributes: dict[str, Any]
    opset: int = 22
    # The dtype of each output.
    outputs: tuple[str, ...] = ("float32",)

    def model(self):
        """The model and its inputs. A tuple among the case's inputs holds a constant."""
        names = ["" if each is None else f"in{n}" for n, each in enumerate(self.inputs)]
        given = {name: each for name, each in zip(names, self.inputs, strict=True) if name}
        constants = {name: each[0] for name, each in given.items() if type(each) is tuple}
        inputs = {name: each for name, each in given.items() if name not in constants}
        outputs = {f"out{n}": (dtype, None) for n, dtype in enumerate(self.outputs)}
        attributes = {name: each for name, each in self.attributes.items() if each is not None}
        while names and not names[-1]:
            names.pop()
        node = helper.make_node(self.op, names, list(outputs), **attributes)
        types = {name: (each.dtype, each.shape) for name, each in inputs.items()}
        return make_model([node], types, outputs, constants, self.opset), inputs

    def __str__(self):
        shapes = [getattr(each, "shape", each) for each in self.inputs]
        return f"{self.op}-{self.opset} of {shapes} with {self.attributes}"


class Draw(random.Random):
    def floats(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape, np.float32)

    def integers(self, dtype, low, high, *shape):
        return np.random.default_rng(self.getrandbits(32)).integers(low, high + 1, shape, dtype)

    def numbers(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def one_of(self, *choices):
        return self.choice(choices)

    def maybe(self, value):
        return self.one_of(value, None)


def gemm(draw):
    rows, terms, columns = draw.numbers(3, 1, 9)
    flip_a, flip_b = draw.numbers(2, 0, 1)
    a, b = draw.floats(rows, terms), draw.floats(terms, columns)
    c = draw.floats(*draw.one_of((), (columns,), (1, columns), (rows, 1), (rows, columns)))
    inputs = [a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, draw.maybe(c)]
    factors = {"alpha": draw.one_of(1.0, 1.0, 0.5), "beta": draw.one_of(1.0, 1.0, 0.0, -2.0)}
    return Case("Gemm", inputs, {"transA": flip_a, "transB": flip_b, **factors}, 11)


def window(draw, rank, least_taps=1):
    """ONNX Runtime takes no dilation with SAME, and no pad that is as long as the kernel."""
    taps = draw.numbers(rank, least_taps, 4)
    attributes = {"kernel_shape": taps, "strides": draw.numbers(rank, 1, 3)}
    if auto_pad := draw.one_of(None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        strides = [min(pair) for pair in zip(taps, attributes["strides"], strict=True)]
        return attributes | {"auto_pad": auto_pad, "strides": strides}
    pads = [draw.randrange(each) for each in taps * 2]
    return attributes | {"pads": pads, "dilations": draw.maybe(draw.numbers(rank, 1, 2))}


def conv(draw):
    rank, groups, c_in, c_out = draw.numbers(4, 1, 3)
    attributes = window(draw, rank) | {"group": groups}
    x = draw.floats(draw.randint(1, 2), groups * c_in, *draw.numbers(rank, 7, 10))
    w = draw.floats(groups * c_out, c_in, *attributes["kernel_shape"])
    return Case("Conv", [x, (w,), draw.maybe(draw.floats(len(w)))], attributes, draw.one_of(11, 22))


def conv_transpose(draw):
    rank, groups, c_in, c_out = draw.numbers(4, 1, 3)
    attributes = window(draw, rank) | {"group": groups}
    taps, strides, lengths = *map(attributes.get, ("kernel_shape", "strides")), [4, 5, 6][:rank]
    if "pads" in attributes and draw.random() < 0.3:
        uncut = [(n - 1) * s + k for n, s, k in zip(lengths, strides, taps, strict=True)]
        attributes |= {"output_shape": [n - draw.randint(0, 3) for n in uncut], "pads": None}
    elif "pads" in attributes:
        attributes["output_padding"] = [draw.randrange(each) for each in strides]
    x, w = draw.floats(2, groups * c_in, *lengths), draw.floats(groups * c_in, c_out, *taps)
    return Case("ConvTranspose", [x, w, draw.maybe(draw.floats(groups * c_out))], attributes, 11)


def quantized_conv(draw):
    attributes = window(draw, 2)
    x = draw.integers("uint8", 0, 255, 1, 3, 8, 9)
    # Some of ONNX Runtime's kernels saturate with larger weights.
    w = draw.integers("uint8", 0, 63, 4, 3, *attributes["kernel_shape"])
    x_zero, w_zero, y_zero = (draw.integers("uint8", 20, 40) for _ in range(3))
    if draw.random() < 0.5:
        return Case("ConvInteger", [x, w, x_zero, draw.maybe(w_zero)], attributes, 11, ("int32",))
    # Powers of two scale exactly, so both sides round the same numbers.
    x_scale, y_scale = np.array(0.5, "float32"), np.array(16, "float32")
    w_scale = 2 ** draw.integers("int8", -4, -2, 4).astype("float32")
    bias = draw.maybe(draw.integers("int32", -999, 999, 4))
    inputs = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias]
    return Case("QLinearConv", inputs, attributes, 11, ("uint8",))


def pooling(draw):
    rank = draw.randint(1, 3)
    attributes = window(draw, rank)
    attributes["ceil_mode"] = draw.randint(0, 1) if "pads" in attributes else None
    return [draw.floats(2, 2, *draw.numbers(rank, 7, 10))], attributes


def max_pool(draw):
    inputs, attributes = pooling(draw)
    outputs = ("float32", "int64")[: draw.randint(1, 2)]
    return Case("MaxPool", inputs, attributes | {"storage_order": draw.randint(0, 1)}, 22, outputs)


def average_pool(draw):
    inputs, attributes = pooling(draw)
    if not (attributes["ceil_mode"] and attributes.get("dilations")):
        attributes["count_include_pad"] = draw.randint(0, 1)
    return Case("AveragePool", inputs, attributes)


def lp_pool(draw):
    inputs, attributes = pooling(draw)
    return Case("LpPool", inputs, attributes | {"p": draw.randint(1, 3)})


def norm(draw):
    x, vectors = draw.floats(2, 6, 3, 4), [draw.floats(6) for _ in range(3)]
    axis, eps = draw.randint(-3, 3), {"epsilon": draw.one_of(1e-5, 0.1)}
    scale, bias = draw.floats(*x.shape[axis:]), draw.maybe(draw.floats(*x.shape[axis:]))
    statistics = ("float32",) * draw.one_of(1, 3)
    return draw.one_of(
        Case("BatchNormalization", [x, *vectors, draw.floats(6) ** 2], eps, draw.one_of(11, 15)),
        Case("InstanceNormalization", [x, *vectors[:2]], eps, 11),
        Case("GroupNormalization", [x, *vectors[:2]], eps | {"num_groups": draw.randint(1, 3)}),
        Case("LayerNormalization", [x, scale, bias], eps | {"axis": axis}, 17, statistics),
        Case("RMSNormalization", [x, scale], eps | {"axis": axis}, 23),
        Case("LpNormalization", [x], {"axis": axis, "p": draw.randint(1, 2)}, 11),
        Case("LRN", [x], {"size": draw.one_of(1, 3, 5), "alpha": 0.3, "bias": 2.0}, 11),
        Case("GlobalLpPool", [x], {"p": draw.randint(1, 3)}, 11),
        Case(draw.one_of("GlobalMaxPool", "GlobalAveragePool"), [x], {}, 11),
    )


def resize(draw):
    mode, opset = draw.one_of("nearest", "linear", "cubic"), draw.one_of(11, 19)
    placings = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    placings += ["tf_crop_and_resize", "half_pixel_symmetric"][: 1 + (opset > 11)]
    placing = draw.choice(placings + ["tf_half_pixel_for_nn"] * (opset == 11 and mode == "nearest"))
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": placing,
        "nearest_mode": draw.one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": draw.maybe(-0.5),
        "exclude_outside": draw.maybe(1) if mode == "cubic" else None,
        "extrapolation_value": 7.0,
    }
    roi = np.array([0, 0, 0.13, -0.21, 1, 1, 1.17, 0.79], "float32")
    scales, sizes = (
        np.array([], "float32"),
        (np.array([1, 2, *draw.choices([1, 2, 3, 10, 12, 16, 19], k=2)]),),
    )
    # ONNX Runtime does not crop a dimension that keeps its length, so here none does.
    if placing != "tf_crop_and_resize" and draw.random() < 0.6:
        factors = [draw.one_of(0.3, 0.5, 0.8, 1, 1.7, 2, 3) for _ in range(2)]
        scales, sizes = np.array([1, 1, *factors], "float32"), None
    x = draw.floats(1, 2, *draw.numbers(2, 4, 9))
    return Case("Resize", [x, (roi,), (scales,), sizes], attributes, opset)


def recurrent(draw):
    op, gates, functions = draw.one_of(("LSTM", 4, 3), ("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1))
    direction = draw.one_of("forward", "reverse", "bidirectional", "bidirectional")
    count, hidden = 1 + (direction == "bidirectional"), 5
    steps, batch, rows = draw.randint(1, 4), draw.one_of(1, 2, 5), gates * hidden
    weights = [(draw.floats(count, rows, width) / 2,) for width in (3, hidden)]
    inputs = [draw.floats(steps, batch, 3), *weights, draw.maybe(draw.floats(count, 2 * rows))]
    inputs.append(draw.maybe(draw.integers("int32", 1, steps, batch)))
    states = 1 + (op == "LSTM")
    inputs += [draw.maybe(draw.floats(count, batch, hidden)) for _ in range(states)]
    attributes = {"direction": direction, "hidden_size": hidden}
    if op == "LSTM":
        inputs.append(draw.maybe(draw.floats(count, 3 * hidden)))
        attributes["input_forget"] = draw.one_of(0, 0, 1)
    if op == "GRU":
        attributes["linear_before_reset"] = draw.randint(0, 1)
    if draw.random() < 0.3:
        attributes["clip"] = 0.8
    elif draw.random() < 0.3:
        names = ["Sigmoid", "Tanh", "Relu", "Softsign"]
        attributes["activations"] = draw.choices(names, k=count * functions)
    return Case(op, inputs, attributes, draw.one_of(11, 22), ("float32",) * (1 + states))


def attention(draw):
    batch, key_heads, group = draw.numbers(3, 1, 2)
    heads, length, past = key_heads * group, draw.randint(1, 4), draw.one_of(0, 3)
    sizes = (heads, 8), (key_heads, 8), (key_heads, 4)
    attributes = {"is_causal": draw.randint(0, 1), "scale": draw.maybe(0.3)}
    attributes["softcap"] = draw.one_of(None, None, 1.5)
    if draw.random() < 0.5:
        inputs = [draw.floats(batch, count, length, width) for count, width in sizes]
    else:
        inputs = [draw.floats(batch, length, count * width) for count, width in sizes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    mask = draw.floats(*draw.one_of((), (batch, 1), (batch, heads)), length, past + length)
    mask[..., 0] = 1
    inputs.append(draw.one_of(None, mask, mask > 0))
    if past:
        inputs += [draw.floats(batch, key_heads, past, width) for _, width in sizes[1:]]
    return Case("Attention", inputs, attributes, 23, ("float32",) * (3 if past else 1))


def fourier(draw):
    parts, length = draw.randint(1, 2), draw.randint(2, 12)
    x, size = draw.floats(2, 14, parts) / 8, (np.array(length),)
    if draw.random() < 0.4:
        inputs = [draw.floats(2, 30, 1), (np.array(3),), draw.maybe(draw.floats(length)), size]
        return Case("STFT", inputs, {"onesided": draw.randint(0, 1)}, 17)
    attributes = draw.one_of({}, {"inverse": 1}, {"onesided": 1} if parts == 1 else {})
    return Case("DFT", [x, draw.maybe(size)], attributes, draw.one_of(17, 20))


FAMILIES = [gemm, conv, conv_transpose, quantized_conv, max_pool, average_pool, lp_pool, norm]
FAMILIES += [resize, recurrent, attention, fourier]


@pytest.fixture(scope="module")
def engine(device, cuda):
    return make_engine(device, cuda)


def check_against_onnx_runtime(engine, case, tolerance=2e-5):
    import onnxruntime

    proto, inputs = case.model()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    expected = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)
    for ours, theirs in zip(run_onnx(engine, proto, inputs).values(), expected, strict=True):
        np.testing.assert_allclose(
            ours, theirs, tolerance, tolerance, err_msg=str(case), strict=True
        )


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_layer_agrees_with_onnx_runtime(engine, family):
    for seed in range(CASES_OF_EACH):
        check_against_onnx_runtime(engine, family(Draw(seed)))


@pytest.mark.parametrize(
    ("mode", "length", "scale"),
    [("nearest", 333, 300), ("linear", 333, 300), ("linear", 99_900, 1 / 300)],
)
def test_a_line_is_resized_by_a_vocoders_scale(engine, mode, length, scale):
    placing = "asymmetric" if mode == "nearest" else "half_pixel"
    attributes = {"mode": mode, "coordinate_transformation_mode": placing, "nearest_mode": "floor"}
    inputs = [Draw(0).floats(1, 2, length), None, (np.array([1, 1, scale], "float32"),)]
    # ONNX Runtime's coordinates are float32, so near 333 they are off by up to 3e-5.
    check_against_onnx_runtime(engine, Case("Resize", inputs, attributes, 20), 2e-4)


def test_each_frequency_of_a_steady_signal_has_a_phase(engine):
    inputs = [np.ones((1, 40, 1), "float32"), (np.array(5),), None, (np.array(20),)]
    spectra = run_onnx(engine, *Case("STFT", inputs, {}, 17).model())["out0"]
    assert (spectra[..., 0] != 0).all()
    np.testing.assert_allclose(spectra[..., 1:, :], 0, atol=1e-6)


def drawn(engine, case, seed):
    return run_onnx(engine, *case.model(), seed=seed)["out0"]


ZEROS = np.zeros((100, 200), "float32")
LOGITS = np.log([[0.25, 0.75]], dtype="float32")


@pytest.mark.parametrize(
    ("case", "mean", "variance"),
    [
        (Case("RandomNormal", [], {"shape": [100, 200], "mean": 3.0, "scale": 2.0}), 3, 4),
        (Case("RandomNormalLike", [ZEROS], {"dtype": 11}, 11, ("float64",)), 0, 1),
        (Case("RandomUniform", [], {"shape": [20_000], "low": -1.0, "high": 5.0}), 2, 3),
        (Case("RandomUniformLike", [ZEROS], {}), 1 / 2, 1 / 12),
        (Case("Bernoulli", [ZEROS + 0.25], {}), 1 / 4, 3 / 16),
        (Case("Multinomial", [LOGITS], {"sample_size": 20_000}, 11, ("int32",)), 3 / 4, 3 / 16),
    ],
    ids=lambda each: getattr(each, "op", ""),
)
def test_random_numbers_follow_the_calls_seed_unless_the_node_has_one(engine, case, mean, variance):
    first = drawn(engine, case, 1)
    assert first.dtype == case.outputs[0]
    assert first.mean() == pytest.approx(mean, abs=0.04 * variance**0.5)
    assert first.var() == pytest.approx(variance, rel=0.05)
    assert (drawn(engine, case, 1) == first).all()
    assert (drawn(engine, case, 2) != first).any()
    seeded = case._replace(attributes=case.attributes | {"seed": 0.5})
    assert (drawn(engine, seeded, 1) == drawn(engine, seeded, 2)).all()


IMAGE, VAST = np.ones((1, 1, 4, 4), "float32"), 2**40
GATES = np.ones((1, 4, 1), "float32")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("Conv", [IMAGE, IMAGE], {"strides": [0, 1]}), "strides"),
        (Case("Conv", [IMAGE, IMAGE], {"dilations": [VAST, 1]}), "a window spans"),
        (Case("ConvTranspose", [IMAGE, IMAGE], {"pads": [9, 9, 9, 9]}), "leave nothing"),
        (Case("MaxPool", [IMAGE], {"kernel_shape": [2]}), "kernel"),
        (Case("MaxPool", [IMAGE], {"kernel_shape": [1, 1], "pads": [VAST, 0, 0, 0]}), "limit"),
        (Case("Resize", [IMAGE, None, np.array([1, 1, 1, np.nan], "float32")], {}), "scales"),
        (Case("Resize", [IMAGE, None, None, np.array([1, 1, 3, VAST + 1])], {}), "limit"),
        (Case("LSTM", [IMAGE[0, :, :, :1], GATES, GATES], {"hidden_size": VAST}), "W must be"),
        (Case("STFT", [GATES, np.array(1), None, np.array(VAST)], {}), str(VAST)),
        (Case("Dropout", [IMAGE, None, np.array(True)], {}), "training mode"),
    ],
    ids=lambda each: getattr(each, "op", each),
)
def test_nonsense_is_an_error_that_names_its_cause(engine, case, cause):
    with pytest.raises(Error, match=cause):
        drawn(engine, case, 0)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_nearest_resizing_breaks_ties_as_onnx_runtime_does(rounding):
    import onnxruntime

    text = f"""g (float[?] x, int64[1] size) => (float[?] y) {{
        y = Resize<nearest_mode = "{rounding}">(x, "", "", size)
    }}"""
    engine, model = make_engine("cpu"), parse_model(text)
    loaded, peer = load_onnx(engine, model), onnxruntime.InferenceSession(model.SerializeToString())
    for length, size in itertools.product((6, 14, 20, 26), range(1, 100, 3)):
        inputs = {"x": np.arange(length, dtype=np.float32), "size": np.array([size])}
        assert (
            run_loaded(engine, loaded, inputs)["y"].tolist() == peer.run(None, inputs)[0].tolist()
        )
