"""Python's operators, and ops whose arguments are more than single tensors."""

import operator

import numpy as np
import pytest

import teletensor as tt
from support import wire
from support.reference import assert_same

X, Y = np.float32([[1, -2], [3, 4]]), np.float32([2, -2])
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARISONS])
def test_an_operator_gives_a_tensor_whatever_is_on_its_other_side(client, name):
    apply, x = getattr(operator, name), client.tensor(X)
    for other, plain in [(client.tensor(Y), Y), (Y, Y), (Y.tolist(), Y), (2, 2), (Y[0], Y[0])]:
        for got, want in ((apply(x, other), apply(X, plain)), (apply(other, x), apply(plain, X))):
            assert type(got) is tt.Tensor
            assert_same(got.numpy(), want)


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
def test_the_bits_of_integers(client, name):
    apply, a, b = getattr(operator, name), np.int32([5, -6, 12]), np.int32([1, 2, 3])
    x, y = client.tensor(a), client.tensor(b)
    ours = apply(x, y), apply(x, 2), apply(77, y), apply(~x, x > 0)
    theirs = apply(a, b), apply(a, 2), apply(77, b), apply(~a, a > 0)
    for got, want in zip(client.fetch(*ours), theirs, strict=True):
        assert_same(got, want)


def test_the_other_operators(client):
    x, mask = client.tensor(X), X > 0
    ours = -x, +x, abs(x), x @ Y, Y @ x, ~(x > 0), (x > 0) & (x < 4), mask | (x < 0), (x > 1) ^ True
    theirs = -X, X, abs(X), X @ Y, Y @ X, ~mask, mask & (X < 4), mask | (X < 0), (X > 1) ^ True
    for got, want in zip(client.fetch(*ours), theirs, strict=True):
        assert_same(got, want)
    for bitwise in (lambda: ~x, lambda: x & x, lambda: x << 1):
        with pytest.raises(tt.DTypeError, match="float32"):
            bitwise()
    assert operator.eq(x, None) is False
    assert {x: 1}[x] == 1
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "1"


@pytest.mark.parametrize("name", ARITHMETIC)
def test_an_augmented_assignment_writes_through_the_view(client, name):
    apply, x, want = getattr(operator, f"i{name}"), client.tensor(X), X.copy()
    column = x[:, 1]
    assert apply(column, x[0]) is column
    apply(want[:, 1], X[0])
    assert_same(x.numpy(), want)


def test_in_place_arithmetic_keeps_the_shape_and_the_kind_of_dtype(client):
    x = client.arange(3)
    assert x.add_(x, alpha=2).mul_(2).sub_(1).div_(2, "floor").tolist() == [-1, 2, 5]
    with pytest.raises(tt.DTypeError, match="float32 result"):
        x /= 2
    with pytest.raises(tt.ShapeError):
        x += [[1], [2]]
    assert x.tolist() == [-1, 2, 5]


def test_where_in_its_three_spellings(client):
    x = client.tensor(X)
    for got in (tt.where(x > 0, x, 0), (x > 0).where_cond(x, 0), x.where(x > 0, 0)):
        assert got.tolist() == [[1, 0], [3, 4]]


def test_a_list_may_mix_tensors_arrays_and_lists(server, client):
    x, large = client.tensor(X), np.zeros((2**18, 2), np.float32)
    assert tt.cat((x.T, Y[None], [[7, 8]])).tolist() == [[1, 3], [-2, 4], [2, -2], [7, 8]]
    assert tt.cat([large, x])[-3:, 0].tolist() == [0, 1, 3]
    assert client.ops.stack([x[0], Y], dim=1).tolist() == [[1, 2], [-2, -2]]
    assert_same(client.ops.cat([large, X]), np.concatenate([large, X]))
    assert_same(client.ops.stack([[1], [2]]), np.array([[1], [2]]))
    with pytest.raises(tt.IndexOutOfRangeError):
        tt.cat([x, tt.embedding([9], x)]).numpy()
    with tt.connect(server.url) as other, pytest.raises(tt.DeviceError, match=r"tensors\[1\]"):
        tt.cat([x, other.tensor(X)])


@pytest.mark.parametrize("encoding", ["list", "msgpack-list"])
def test_a_list_of_references_over_http(http, encoding):
    http.put("/tensors/joined", json={"dtype": "int32", "data": [1, 2]})
    reply = wire.post(http, "cat", {"tensors": [{"id": "joined"}, [3]]}, encoding)
    assert wire.output(reply) == {"dtype": "int32", "shape": [3], "data": [1, 2, 3]}


SQUARE = [[1.0, 2.0], [3.0, 4.0]]
QKV = dict.fromkeys(("query", "key", "value"), SQUARE)
FLAGS = {"dtype": "bool", "data": [True]}
INTS = {"dtype": "int32", "data": [[1, 2], [3, 4]]}
ATTENTION = "scaled_dot_product_attention"


@pytest.mark.parametrize(
    ("op", "body", "code", "cause"),
    [
        ("add", {"input": [1, 2], "other": [1, 2, 3]}, "shape_mismatch", "input [2], other [3]"),
        ("add", {"input": 1, "other": 2}, "invalid_argument", "must be a tensor"),
        ("add", {"input": INTS, "other": 1, "alpha": 0.5}, "invalid_argument", "alpha 0.5"),
        ("sub", {"input": FLAGS, "other": FLAGS}, "dtype_mismatch", "bool"),
        ("pow", {"input": INTS, "exponent": -1}, "invalid_argument", "negative power"),
        ("div", {"input": [1], "other": 1, "rounding_mode": "flor"}, "invalid_argument", "'floor'"),
        ("gelu", {"input": INTS}, "dtype_mismatch", "int32"),
        ("where", {"condition": [0.5], "input": 1, "other": 2}, "dtype_mismatch", "must be bool"),
        ("sum", {"input": SQUARE, "dim": 2}, "index_out_of_range", "dimension 2"),
        ("sum", {"input": SQUARE, "dim": [0, -2]}, "invalid_argument", "twice"),
        ("sum", {"input": SQUARE, "keepdim": "yes"}, "invalid_argument", "true or false"),
        ("mean", {"input": INTS}, "dtype_mismatch", "float dtype"),
        ("amax", {"input": []}, "shape_mismatch", "empty"),
        ("softmax", {"input": SQUARE}, "invalid_argument", "'dim' is missing"),
        ("layer_norm", {"input": SQUARE, "normalized_shape": 3}, "shape_mismatch", "end in [3]"),
        ("matmul", {"input": SQUARE, "other": [1, 2, 3]}, "shape_mismatch", "other [3]"),
        ("matmul", {"input": INTS, "other": SQUARE}, "dtype_mismatch", "cast input to float32"),
        ("linear", {"input": [1, 2], "weight": SQUARE, "bias": [1, 2, 3]}, "shape_mismatch", "[2]"),
        (ATTENTION, {**QKV, "dropout_p": 1.1}, "invalid_argument", "dropout_p"),
        (ATTENTION, {**QKV, "key": [[1.0]]}, "shape_mismatch", "key must be [..., 2, 2]"),
        (ATTENTION, {**QKV, "attn_mask": [True] * 3}, "shape_mismatch", "attn_mask [3]"),
        (ATTENTION, {**QKV, "attn_mask": [True], "is_causal": True}, "invalid_argument", "either"),
        ("cat", {"tensors": []}, "invalid_argument", "one tensor or more"),
        ("cat", {"tensors": [[1], None]}, "invalid_argument", "one tensor or more"),
        ("cat", {"tensors": [[1]], "tensors[1]": [2]}, "invalid_argument", "unknown argument"),
        ("cat", {"tensors": [[1], SQUARE]}, "shape_mismatch", "tensors[1] is [2, 2]"),
        ("stack", {"tensors": [[1], [1, 2]]}, "shape_mismatch", "tensors[1] is [2]"),
        ("pad", {"input": [1], "pad": [1]}, "shape_mismatch", "pairs"),
        ("pad", {"input": [1, 2], "pad": [2, 0], "mode": "reflect"}, "shape_mismatch", "too short"),
        ("pad", {"input": INTS, "pad": [1, 1], "value": 0.5}, "invalid_argument", "does not fit"),
        ("gather", {"input": SQUARE, "dim": 0, "index": [0]}, "shape_mismatch", "index [1]"),
        ("index_select", {"input": [1], "dim": 0, "index": [1]}, "index_out_of_range", "index 1"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(http, op, body, code, cause):
    wire.assert_error(wire.post(http, op, body), 422, code, f"{op}: ", cause)
