"""Gradients of views, writes and unusual arguments, against finite differences and PyTorch.

test_gradient_samples.py checks each op's usual calls, which come from its entry in the samples.
"""

import types

import numpy as np
import pytest

import teletensor as tt

MASK = np.array([[True, False, True], [False, False, False], [True, True, False]])
ATTEND = "scaled_dot_product_attention"


def binary(op, **options):
    return lambda F, x, y: getattr(F, op)(x, y, **options)


def conv(op, **options):
    return lambda F, x, w, b: getattr(F, op)(x, w, b, **options)


def attention(**options):
    return lambda F, *operands: getattr(F, ATTEND)(*operands, **options)


def written(F, x, y):
    z = x * 2
    row = z[1]
    z[:, 1:] = y
    z[0] *= x[1]
    z += 1
    return z.sum(0) * row


def filled_in(F, x, y):
    z = (x * 0).detach()
    column = z[:, 0]
    z[0], z[1, :2] = x[1], y * y
    return z.clone().clamp_(-0.5, 0.5).sum(1) + column


# Each is a function of a library and some tensors, followed by the tensors' shapes.
CASES = {
    **{op: (binary(op), (2, 1, 3), (4, 1)) for op in ("add", "sub", "mul", "div", "remainder")},
    "hardtanh, defaults": (lambda F, x: F.hardtanh(x), (2, 3)),
    "mean, all": (lambda F, x: x.mean() * x[0, 0].sum() * x.sum(1, True), (2, 3)),
    "pow": (lambda F, x, y: (x * x + 0.5) ** y + 2**y + x**3 + x**0, (2, 3), (3,)),
    "mul, numbers": (lambda F, x: (2 - x) * 3 / 4 + 1 / x + x * x, (3,)),
    "where": (lambda F, x, y: F.where(x > y, x, y * 3) + F.where(x > 0, 1.0, y), (2, 3), (3,)),
    "clamp": (
        lambda F, x, a, b: x.clamp(a, b) + x.clamp(min=a) + x.clamp(max=b),
        (4, 3),
        (3,),
        (4, 1),
    ),
    "clamp, numbers": (lambda F, x: x.clamp(-0.5, 0.7) + x.clamp(min=0), (9,)),
    "matmul": (binary("matmul"), (2, 1, 2, 3), (2, 3, 2)),
    "matmul, shared": (binary("matmul"), (2, 2, 3), (3, 2)),
    "matmul, vectors": (lambda F, x, m: (x @ m) * (m @ x) + x @ x, (3,), (2, 3, 3)),
    "linear, vectors": (lambda F, x, w: F.linear(x, w) + F.linear(w, x), (2, 3), (3,)),
    ATTEND: (attention(is_causal=True), (2, 3, 2), (2, 4, 2), (2, 4, 3)),
    f"{ATTEND}, added": (attention(scale=0.3), (2, 3, 2), (2, 3, 2), (2, 3, 2), (3, 3)),
    f"{ATTEND}, shared": (attention(enable_gqa=True), (1, 4, 2, 2), (1, 2, 3, 2), (1, 2, 3, 2)),
    f"{ATTEND}, bool": (lambda F, x: getattr(F, ATTEND)(x, x, x, F.tensor(MASK)), (1, 3, 2)),
    "conv1d, same": (conv("conv1d", padding="same"), (2, 5), (3, 2, 3), (3,)),
    "conv1d, wide": (conv("conv1d", stride=4, padding=5), (1, 1, 4), (2, 1, 2), (2,)),
    "conv_transpose1d, long": (
        conv("conv_transpose1d", output_padding=2, dilation=3),
        *((1, 2, 4), (2, 1, 2), (1,)),
    ),
    "cat": (lambda F, x, y: F.cat([x, y, x * x], -1), (2, 3), (2, 1)),
    "pad, cropping": (lambda F, x: F.pad(x, [-1, 2], value=3), (2, 3)),
    "copy": (lambda F, x: x.mT.contiguous().clone(), (2, 3)),
    "views, permuted": (lambda F, x: x.permute(2, 0, 1).reshape(4, 6).t().flatten(), (2, 3, 4)),
    "views, sliced": (
        lambda F, x: x[1, ::2, None, 1:].squeeze() * x.narrow(1, 0, 2)[0, :, :3],
        (2, 3, 4),
    ),
    "views, expanded": (lambda F, x: x[:, :1].unsqueeze(0).expand(3, 2, 4), (2, 3)),
    "views, overlapping": (lambda F, x: x.as_strided((3, 3), (1, 2), 1), (9,)),
    "views, empty": (lambda F, x: x[2:].sum() + x.sum(), (2, 3)),
    "writes, over a result": (written, (2, 3), (2,)),
    "writes, into a constant": (filled_in, (2, 3), (2,)),
}
ONLY_OURS = {
    "aminmax": (lambda F, x: F.stack(x.aminmax(1)) * x.aminmax().max, (2, 3)),
    "views, reversed": (lambda F, x: x[::-1, ::-2].T * x[:, :2].T.broadcast_left(2), (2, 3)),
    "conv1d, causal": (conv("conv1d", padding="causal", dilation=2), (2, 5), (3, 2, 3), (3,)),
}


class Library:
    def __init__(self, *modules, **more):
        self._modules = types.SimpleNamespace(**more), *modules

    def __getattr__(self, name):
        return next(getattr(each, name) for each in self._modules if hasattr(each, name))


def operands_and_gradients(client, function, *shapes, values=None):
    """Also the weights of the result's elements in the loss."""
    rng, ours = np.random.default_rng(0), Library(tt, tensor=client.tensor)
    values = values or [rng.standard_normal(shape) for shape in shapes]
    leaves = [client.tensor(each).requires_grad_() for each in values]
    result = function(ours, *leaves)
    weights = rng.standard_normal(result.shape)
    result.backward(weights)
    return values, weights, client.fetch(*(each.grad for each in leaves))


def pytorchs(function, values, weights):
    import torch

    leaves = [torch.tensor(each, requires_grad=True) for each in values]
    theirs = Library(torch.nn.functional, torch, torch.nn.grad)
    function(theirs, *leaves).backward(torch.tensor(weights))
    return [each.grad.numpy() for each in leaves]


@pytest.mark.parametrize("name", [*CASES, *ONLY_OURS])
def test_finite_differences(client, name):
    function, *shapes = (CASES | ONLY_OURS)[name]
    values, weights, grads = operands_and_gradients(client, function, *shapes)
    ours, step = Library(tt, tensor=client.tensor), 1e-6
    for number, (value, grad) in enumerate(zip(values, grads, strict=True)):
        results = []
        for nudge in np.eye(value.size).reshape(value.size, *value.shape):
            for moved in (value + step * nudge, value - step * nudge):
                operands = [*values[:number], moved, *values[number + 1 :]]
                results.append(function(ours, *map(client.tensor, operands)))
        losses = np.array([(each * weights).sum() for each in client.fetch(*results)])
        assert grad.shape == value.shape
        np.testing.assert_allclose(
            grad.ravel(), (losses[::2] - losses[1::2]) / (2 * step), 1e-6, 1e-7
        )


@pytest.mark.peers
@pytest.mark.parametrize("name", CASES)
def test_pytorch_agrees(client, name):
    function, *shapes = CASES[name]
    values, weights, grads = operands_and_gradients(client, function, *shapes)
    for ours, theirs in zip(grads, pytorchs(function, values, weights), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-10, 1e-12)


@pytest.mark.peers
@pytest.mark.parametrize(
    "function",
    [
        lambda F, x, a, b: x.clamp(0, 1) * (a + b),
        lambda F, x, a, b: x.clamp(1, 1) + x.clamp(1, 0) * (a + b),
        lambda F, x, a, b: x.clamp(min=0) * a + x.clamp(max=0) * b,
        lambda F, x, a, b: x.clamp(a, b),
        lambda F, x, a, b: x.clamp(min=a) * 3 + x.clamp(max=b),
        lambda F, x, a, b: F.hardtanh(x, 0, 1) * a + F.hardtanh(x) * b,
        lambda F, x, a, b: F.maximum(x, a) * 3 + F.minimum(x, b),
        lambda F, x, a, b: (x * a * b).amax(1) + (x + a + b).amin(),
        lambda F, x, a, b: F.relu(x) + a.abs() + F.gelu(b),
        lambda F, x, a, b: x.abs() ** (a + 1) + b**0,
    ],
)
def test_bounds_and_ties_follow_pytorch(client, function):
    values = [np.array([-1.0, 0, 1, 2]).reshape(shape) for shape in ((4, 1, 1), (4, 1), (4,))]
    values = [each + np.zeros((4, 4, 4)) for each in values]
    _, weights, grads = operands_and_gradients(client, function, values=values)
    for ours, theirs in zip(grads, pytorchs(function, values, weights), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-10, 1e-12)
