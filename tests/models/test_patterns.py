"""A spelled-out layer becomes our kernel, and one that only looks like it keeps its meaning."""

import numpy as np
import pytest

from support.models import launched_ops, parse_model

F = np.float32
LEAST = np.finfo(F).min


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, F)


def layer_norm(axes="[-1]", square="Pow(d, two)", variance_axes=None, weight=(12,)):
    text = f"""g (float[2, ?, 12] x) => (float[2, ?, 12] y) {{
        mean = ReduceMean<axes = {axes}>(x)
        d = Sub(x, mean)
        square = {square}
        variance = ReduceMean<axes = {variance_axes or axes}>(square)
        shifted = Add(variance, eps)
        deviation = Sqrt(shifted)
        normed = Div(d, deviation)
        scaled = Mul(w, normed)
        y = Add(scaled, b)
    }}"""
    weights = {"w": normal(*weight), "b": normal(*weight, seed=1)}
    return parse_model(text, 13, two=F(2), three=F(3), eps=F(1e-2), **weights)


@pytest.mark.parametrize(
    ("options", "is_norm"),
    [
        ({}, True),
        ({"square": "Mul(d, d)"}, True),
        ({"axes": "[2, 1]"}, True),
        ({"axes": "[1]"}, True),
        ({"weight": (2, 1, 1)}, True),
        ({"square": "Mul(x, x)"}, False),
        ({"variance_axes": "[1]"}, False),
    ],
)
def test_layer_norm(check, options, is_norm):
    loaded = check(layer_norm(**options), {"x": normal(2, 5, 12)}, {"x": normal(2, 12, 12)})
    assert ("layer_norm" in launched_ops(loaded)) == is_norm


ERF_GATE = "s = Div(x, root) e = Erf(s) gate = Add(e, one)"
TANH_GATE = """cube = Pow(x, three) term = Mul(cube, cubic) sum = Add(x, term) s = Mul(sum, outer)
    e = Tanh(s) gate = Add(one, e)"""


@pytest.mark.parametrize("gate", [ERF_GATE, TANH_GATE])
@pytest.mark.parametrize(
    ("product", "is_gelu"),
    [
        ("p = Mul(x, gate) y = Mul(p, half)", True),
        ("p = Mul(x, half) y = Mul(p, gate)", True),
        ("p = Div(gate, two) y = Mul(p, x)", True),
        ("p = Mul(x, gate) y = Mul(p, two)", False),
        ("p = Mul(s, gate) y = Mul(p, half)", False),
    ],
)
def test_gelu(check, gate, product, is_gelu):
    numbers = {"root": 2**0.5, "one": 1, "two": 2, "three": 3, "half": 0.5, "cubic": 0.044715}
    numbers["outer"] = (2 / np.pi) ** 0.5
    text = f"g (float[?] x) => (float[?] y) {{ {gate} {product} }}"
    loaded = check(
        parse_model(text, **{n: F(v) for n, v in numbers.items()}), {"x": normal(99) * 3}
    )
    assert ("gelu" in launched_ops(loaded)) == is_gelu


def attention(steps, axis=-1, after="w = Identity(p)", product="s = MatMul(q, k)"):
    tensors = "float[2, 3, ?, 8] q, float[2, 3, 8, ?] k, float[2, 3, ?, 4] v"
    text = f"""g ({tensors}, float[?, ?, ?, ?] bias, bool[?, ?] keep) => (float[2, 3, ?, 4] y) {{
        {product} {steps} p = Softmax<axis = {axis}>(t) {after} y = MatMul(w, v)
    }}"""
    numbers = {"root": 8**0.5, "least": LEAST, "small": -3, "zero": 0, "never": -np.inf}
    return parse_model(text, **{name: F(each) for name, each in numbers.items()})


def attention_inputs(queries=5, keys=7):
    bias = normal(2, 1, queries, keys)
    # A query of a padded sample sees nothing, and gets the mean of the values.
    bias[0, 0, 0], bias[1, 0, :, -2:] = LEAST, LEAST
    keep = np.tri(queries, keys, dtype=bool)
    tensors = normal(2, 3, queries, 8), normal(2, 3, 8, keys), normal(2, 3, keys, 4), bias, keep
    return dict(zip(("q", "k", "v", "bias", "keep"), tensors, strict=True))


@pytest.mark.parametrize(
    ("arguments", "is_kernel"),
    [
        (["t = Identity(s)"], True),
        (["a = Div(s, root) t = Add(bias, a)"], True),
        (["a = Mul(root, s) b = Where(keep, a, least) t = Add(b, bias)"], True),
        (["hide = Not(keep) t = Where(hide, never, s)"], True),
        (["t = Cast<to = 1>(s)", 3, "w = Cast<to = 1>(p)"], True),
        (["t = Add(s, bias)", -1, "n = IsNaN(p) w = Where(n, zero, p)"], True),
        (["t = Identity(s)", -1, "w = Identity(p)", "a = Mul(q, root) s = MatMul(a, k)"], True),
        (["t = Where(keep, s, small)"], False),
        (["t = Identity(s)", 2], False),
        (["m = Cast<to = 1>(keep) t = Mul(s, m)"], False),
        (["t = Cast<to = 11>(s)", -1, "w = Cast<to = 1>(p)"], False),
    ],
)
def test_attention(check, arguments, is_kernel):
    loaded = check(attention(*arguments), attention_inputs(), attention_inputs(40, 70))
    assert ("scaled_dot_product_attention" in launched_ops(loaded)) == is_kernel


def test_a_product_that_is_also_an_output_keeps_its_value(check):
    text = "g (float[?, 9] x) => (float[?, 9] y, float[?, 9] p) { p = MatMul(x, w) y = Add(b, p) }"
    check(parse_model(text, w=normal(9, 9), b=normal(9)), {"x": normal(3, 9)})
