"""Parameter groups, and saving an optimizer's state."""

import copy

import numpy as np
import pytest

import teletensor as tt

START = np.random.default_rng(0).standard_normal((2, 5))
each_optimizer = pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.5, "maximize": True}),
        ("Adam", {"weight_decay": 0.1, "betas": (0.8, 0.9)}),
        ("AdamW", {"amsgrad": True, "betas": (0.5, 0.5)}),
    ],
)


def optimizer_for(library, name, options, params):
    groups = [{"params": params[:1]}, {"params": params[1], "lr": 0.3, "weight_decay": 0}]
    return getattr(library.optim, name)(groups, 0.1, **options)


def train(optimizer, params, steps, wrap=lambda f: f):
    @wrap
    def step():
        optimizer.zero_grad()
        (params[0] * params[1]).sin().sum().backward()
        optimizer.step()

    for _ in range(steps):
        step()
        for group in optimizer.param_groups:
            group["lr"] *= 0.9
    return [each.tolist() for each in params]


def fresh(make_tensor, values=START):
    return [make_tensor(np.array(each)).requires_grad_() for each in values]


@each_optimizer
@pytest.mark.parametrize("saved_as", ["dict", "weight set"])
def test_training_resumes_from_a_saved_state(client, name, options, saved_as):
    first = optimizer_for(tt, name, options, params := fresh(client.tensor))
    halfway, state = train(first, params, 3), first.state_dict()
    expected = train(first, params, 3)
    saved = {"model": {"w": params[0]}, "optimizer": state, "epoch": 3}
    state = copy.deepcopy(state) if saved_as == "dict" else client.weights.push("state", saved)
    second = optimizer_for(tt, name, {}, params := fresh(client.tensor, halfway))
    second.load_state_dict(state)
    np.testing.assert_allclose(train(second, params, 3, tt.compile), expected, 1e-12)


@pytest.mark.peers
@each_optimizer
def test_pytorch_agrees_and_its_state_loads(client, name, options):
    import torch

    theirs = optimizer_for(torch, name, options, their_params := fresh(torch.tensor))
    ours = optimizer_for(tt, name, options, params := fresh(client.tensor))
    np.testing.assert_allclose(halfway := train(theirs, their_params, 4), train(ours, params, 4))
    ours = optimizer_for(tt, name, {}, params := fresh(client.tensor, halfway))
    ours.load_state_dict(theirs.state_dict())
    np.testing.assert_allclose(train(ours, params, 4), train(theirs, their_params, 4))


def test_a_state_that_does_not_fit_changes_nothing(client):
    optimizer = tt.optim.Adam(params := fresh(client.tensor))
    train(optimizer, params, 1)
    other = tt.optim.Adam(fresh(client.tensor, START[:, :2]), 0.5)
    with pytest.raises(tt.ShapeError, match="exp_avg"):
        other.load_state_dict(optimizer.state_dict())
    with pytest.raises(tt.ArgumentError, match="parameters"):
        tt.optim.Adam(params[:1]).load_state_dict(optimizer.state_dict())
    with pytest.raises(tt.ArgumentError, match="exp_avg"):
        tt.optim.SGD(params).load_state_dict(optimizer.state_dict())
    assert (other.lr, other.state_dict()["state"]) == (0.5, {})


def test_a_read_only_weight_is_refused_at_once(client):
    weight = client.weights.push("frozen", {"w": START})["w"]
    tt.optim.SGD([weight, *fresh(client.tensor)])
    for params in ([weight], [weight.detach().requires_grad_(), *fresh(client.tensor)]):
        with pytest.raises(tt.ArgumentError, match="clone"):
            tt.optim.SGD(params)


def test_clipping(client):
    params = fresh(client.tensor, [[1.0], [1.0, 1.0]])
    (params[0] * 3 + params[1][1] * 4).backward()
    assert tt.nn.utils.clip_grad_norm_(params, 2.5).item() == 5
    tt.nn.utils.clip_grad_value_(params, 1.75)
    np.testing.assert_allclose(tt.cat([each.grad for each in params]), [1.5, 0, 1.75], 1e-6)
