import ast
import inspect
import itertools
import math

import numpy as np
import pytest

import teletensor as tt
from support.generate import Strided, row_major
from support.reference import FLOATS, INTEGERS, assert_same, assert_same_bits
from teletensor.spec.declare.formulas import FORMULAS, Formula
from teletensor.spec.ops.elementwise import mul
from teletensor_service.selftest.samples.compare import Expected, by_element
from teletensor_service.selftest.samples.entry import PYTORCH_DTYPES


def assert_agrees(got, want):
    if got.dtype not in FLOATS:
        return assert_same(got, want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert by_element(got, Expected(want.dtype, want)) is None


@pytest.mark.peers
@pytest.mark.parametrize("op", ["add", "div", "maximum", "lt", "logical_and", "where"])
def test_dtypes_promote_as_in_pytorch(run, pytorch, op):
    rng = np.random.default_rng(0)
    first = {"condition": row_major(np.array([True, False, True]))} if op == "where" else {}
    for a, b in itertools.product(PYTORCH_DTYPES, repeat=2):
        for shapes in [((3,), (3,)), ((3,), ()), ((), ())]:
            x, y = (
                row_major(rng.integers(1, 9, s).astype(d))
                for s, d in zip(shapes, (a, b), strict=True)
            )
            want = pytorch.call(op, **first, input=x, other=y)
            assert_agrees(run(op, **first, input=x, other=y), want)
    for dtype, number in itertools.product(
        PYTORCH_DTYPES, [True, 3, 2.5] * (op not in ("maximum", "logical_and"))
    ):
        x = row_major(np.array([0, 1, 5]).astype(dtype))
        want = pytorch.call(op, **first, input=x, other=number)
        assert_agrees(run(op, **first, input=x, other=number), want)


def sigmoid(x):
    return 1 / (1 + math.exp(-x)) if x > -700 else 0.0


EXACT = {
    "exp": lambda x: math.exp(min(x, 700)),
    "tanh": math.tanh,
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
}


@pytest.mark.parametrize(
    ("op", "ulps"), [("exp", 2), ("tanh", 3), ("sigmoid", 4), ("silu", 4), ("gelu", 8)]
)
def test_fast_functions_stay_right_from_the_least_float_to_the_greatest(run, op, ulps):
    rng = np.random.default_rng(0)
    every_size = rng.integers(0x7F800000, size=20_000, dtype=np.uint32).view(np.float32)
    sizes = np.concatenate([every_size, np.linspace(0, 110, 20_000, dtype=np.float32)])
    x = np.concatenate([sizes, -sizes])
    with np.errstate(over="ignore"):
        want = np.array([EXACT[op](each) for each in x.tolist()]).astype(np.float32)
    got = run(op, input=row_major(x))
    # Rounding x * x costs gelu's tail that much. The others lose only what is all but zero.
    allowed = ulps + np.where(x < 0, x.clip(-15, 0) ** 2, 0) * (op == "gelu")
    floor = 3e-45 if op in ("exp", "tanh") else 1e-36
    with np.errstate(invalid="ignore"):
        is_near = np.abs(got - want) <= allowed * 2.0**-23 * np.abs(want) + floor
    assert (is_near | (got == want)).all(), x[~(is_near | (got == want))]
    edges = run(op, input=row_major(np.float32([np.inf, np.nan, -0.0])))
    assert_same(
        edges, np.float32([EXACT[op](np.inf) if op != "exp" else np.inf, np.nan, EXACT[op](-0.0)])
    )
    assert np.signbit(edges[2]) == (op in ("tanh", "silu", "gelu"))


def as_view(array):
    """A NumPy view of a row-major array, with that array as its buffer."""
    strides = tuple(step // array.itemsize for step in array.strides)
    offset = (array.ctypes.data - array.base.ctypes.data) // array.itemsize
    return Strided(array.base.ravel(), array.shape, strides, offset)


@pytest.mark.parametrize("dtype", [tt.int8, tt.int16, tt.int32, tt.int64], ids=str)
@pytest.mark.parametrize("width", [2, 3, 9, 33, 130, 512, 513])
def test_rows_of_any_width_in_each_layout(run, scaled, dtype, width):
    rng, rows = np.random.default_rng(0), scaled(50_000) // width + 2

    def drawn(*shape):
        return rng.integers(-128, 128, shape, dtype)

    layouts = [
        drawn(3, rows, width + 3)[..., 1:-2],
        drawn(3, rows, 2 * width)[:, ::-1, ::-2],
        drawn(3, width, rows).mT,
        drawn(rows, 1)[:],
        drawn(3, 1, width)[:],
    ]
    for a, b in itertools.product(layouts[:3], layouts):
        assert_same(run("sub", input=as_view(a), other=as_view(b)), a - b)


def test_rounding_ties_and_the_sign_of_zero(run):
    x = np.float32([-2.5, -0.5, -0.0, 0.5, 1.5, 2**23 + 1])
    for op in ("round", "floor", "ceil", "trunc"):
        assert_same_bits(run(op, input=row_major(x)), getattr(np, op)(x))
    assert run("round", input=row_major(np.float32([25, 35])), decimals=-1).tolist() == [20, 40]


@pytest.mark.parametrize(
    ("op", "arguments", "cause"),
    [
        ("isclose", {"other": 1, "rtol": -1}, "at least 0"),
        ("softshrink", {"lambd": -1}, "at least 0"),
        ("celu", {"alpha": 0}, "may not be 0"),
        ("glu", {}, "even size"),
        ("prelu", {"weight": [0.5, 0.5]}, r"weight must be \[1\]"),
        ("bitwise_and", {"other": 1}, "not defined for float32"),
    ],
)
def test_a_bad_argument_is_named(run, op, arguments, cause):
    with pytest.raises(tt.Error, match=cause):
        run(op, input=row_major(np.float32([1, 2, 3])), **arguments)


def test_numbers_on_either_side(run):
    x = row_major(np.float32([1, 2, 4]))
    assert run("sub", input=10, other=x).tolist() == [9, 8, 6]
    assert run("div", input=1, other=x).tolist() == [1, 0.5, 0.25]
    assert run("pow", input=2, exponent=x).tolist() == [2, 4, 16]
    assert [run("pow", input=x, exponent=n)[2] for n in (2, 0.5, -0.5, 3, -1)] == [
        16,
        2,
        0.5,
        64,
        0.25,
    ]
    assert_same(run("where", condition=[True, False], input=1, other=2), np.array([1, 2]))
    assert np.isnan(run("add", input=x, other=math.nan)).all()


def test_a_float16_number_is_rounded_to_compare_but_not_to_multiply(run):
    x = row_major(np.array([0.1, 2**-10], np.float16))
    assert run("eq", input=x, other=0.1).tolist() == [True, False]
    assert run("mul", input=x, other=2.0**20)[1] == 1024
    assert_same(run("div", input=x, other=row_major(np.float32(2**-18))), np.float16([26208, 256]))
    assert run("mul", input=x, other=row_major(np.int64(2**18)))[1] == 256


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_at_their_ends(run, dtype):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    x = row_major(np.array([least, most], dtype))
    assert run("add", input=x, other=1).tolist() == [least + 1, least]
    assert run("gt", input=x, other=most - 1).tolist() == [False, True]
    assert run("gt", input=x, other=-(2**70)).all()
    assert run("div", input=x, other=7, rounding_mode="floor").tolist() == [least // 7, most // 7]
    assert run("remainder", input=x, other=7).tolist() == [least % 7, most % 7]
    assert not run("div", input=x, other=0, rounding_mode="floor").any()
    assert not run("remainder", input=x, other=0).any()
    if least:
        assert run("div", input=x, other=-1, rounding_mode="trunc").tolist() == [least, -most]
    with pytest.raises(tt.ArgumentError, match=f"other {most + 1} does not fit {dtype}"):
        run("add", input=x, other=most + 1)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_reads_only_its_operands(name):
    """Any other parameter would keep its default, whatever the call gives."""
    function, operands = FORMULAS[name].function, FORMULAS[name].operand_names
    (body,) = ast.parse(inspect.getsource(function)).body
    read = {each.id for each in ast.walk(body) if isinstance(each, ast.Name)}
    assert read & set(inspect.signature(function).parameters) <= set(operands), "use Coefficient"


def test_a_rule_for_one_operand_leaves_the_derived_gradients_of_the_others(monkeypatch):
    monkeypatch.setattr(mul, "gradients", {})
    rule = mul.gradient("input")(lambda grad: grad)
    rules = mul.gradients_for(Formula("mul", np.dtype("float32")))
    assert (rules.keys(), rules["input"].function) == ({"input", "other"}, rule)
