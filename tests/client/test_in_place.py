"""The in-place forms of the elementwise ops, `inplace=`, and PyTorch's other names for ops."""

import operator

import numpy as np
import pytest

import teletensor as tt
from support.reference import assert_same
from teletensor.spec.ops import ELEMENTWISE, OPS
from teletensor.spec.python_names import ALIASES, IN_PLACE_FORMS, TAKES_INPLACE
from teletensor_service.selftest.samples import SAMPLES

X = np.float64([[0.25, -0.5, 4.0], [0.75, 1.5, -2.0]])
REQUIRED = {"threshold": {"threshold": 1, "value": 9}, "hardtanh": {"min_val": 0, "max_val": 1}}


def test_a_chain_of_in_place_ops_writes_through_the_view(client):
    x, want = client.tensor(X), X.copy()
    column = x[:, 1]
    assert column.abs_().addcmul_(x[:, 0], x[:, 2], value=-1).exp_().lerp_(0, 0.5) is column
    want[:, 1] = np.exp(abs(X[:, 1]) - X[:, 0] * X[:, 2]) / 2
    np.testing.assert_allclose(x.numpy(), want, rtol=1e-14)
    assert x.gt_(0.5).tolist() == [[0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize("name", ["and", "or", "xor", "lshift", "rshift"])
def test_an_augmented_assignment_of_bits(client, name):
    apply, want = getattr(operator, f"i{name}"), np.int32([5, -6, 12])
    x = client.tensor(want)
    apply(x[1:], 3), apply(want[1:], 3)
    assert_same(x.numpy(), want)


def test_a_result_that_does_not_fit_is_refused(client):
    x = client.arange(3)
    with pytest.raises(tt.DTypeError, match="float32 result"):
        x.exp_()
    with pytest.raises(tt.ShapeError, match="rank 0"):
        x.fill_(x)
    with pytest.raises(tt.ArgumentError, match="must be a Tensor"):
        tt.relu([1.0], inplace=True)
    assert x[1:].fill_(x[0]).tolist() == [0, 0]
    assert x.fill_(2.5).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("update", "slope"),
    [
        (lambda y: y.exp_(), np.exp(X)),
        (lambda y: y.sin_(), np.cos(X)),
        (lambda y: y.pow_(3), 3 * X**2),
        (lambda y: y.mul_(y), 2 * X),
        (lambda y: y.addcmul_(y, 2), np.full_like(X, 3)),
        (lambda y: y.addcmul_(y, y, value=2), 1 + 4 * X),
        (lambda y: tt.relu(y, inplace=True), X > 0),
        (lambda y: tt.elu(y, 2, True), np.where(X > 0, 1, 2 * np.exp(X))),
        (lambda y: tt.hardtanh(y, inplace=True), abs(X) < 1),
        (lambda y: y[0].fill_(7), [[0, 0, 0], [1, 1, 1]]),
    ],
)
def test_a_gradient_sees_the_values_from_before_the_write(client, update, slope):
    x = client.tensor(X).requires_grad_()
    y = x.clone()
    update(y)
    y.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), slope, rtol=1e-14)


@pytest.mark.parametrize("name", sorted(TAKES_INPLACE))
def test_an_activation_writes_only_with_inplace(client, name):
    options = REQUIRED.get(name, {})
    x, want = client.tensor(X), SAMPLES[name].reference(X, **options)
    assert getattr(tt, name)(x, inplace=False, **options) is not x
    assert_same(x.numpy(), X)
    assert getattr(tt, name)(x, inplace=True, **options) is x
    np.testing.assert_allclose(x.numpy(), want, rtol=1e-14)


def test_a_compiled_function_writes_in_place(client):
    step = tt.compile(lambda x, y: x.mul_(2).addcdiv_(y, y + 4).relu_() + 1)
    x, y, want = client.tensor(X), client.tensor(X), X
    for _ in range(3):
        want = np.maximum(want * 2 + X / (X + 4), 0)
        np.testing.assert_allclose(client.fetch(step(x, y), x), [want + 1, want], rtol=1e-14)


def test_an_alias_is_a_function_and_a_method(client):
    x = client.tensor(X)
    assert_same(tt.multiply(2, x.clip(0, 1)).negative_().numpy(), -2 * X.clip(0, 1))


@pytest.mark.peers
def test_pytorch_has_the_same_forms(client):
    import torch

    spaces = torch.Tensor, torch, torch._C._nn
    names = [f"{op.name}_" for op in ELEMENTWISE]
    assert {name for name in names if any(hasattr(each, name) for each in spaces)} == {
        *IN_PLACE_FORMS
    }
    for alias, name in ALIASES.items():
        operands = [X, X[0]][: len(OPS[name].tensor_names)]
        ours = getattr(tt, alias)(*map(client.tensor, operands)).numpy()
        np.testing.assert_allclose(ours, getattr(torch, alias)(*map(torch.tensor, operands)))
