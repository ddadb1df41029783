"""The names that OpInfo has no samples for. Each call is made on our Tensor and on PyTorch's."""

import numpy as np
import pytest

import teletensor as tt
from teletensor.spec.ops import OPS
from teletensor.spec.python_names import IN_PLACE_ALIASES

pytestmark = pytest.mark.peers

X = np.float32([[0.25, -0.5, 0.75], [1.5, 2.5, -3.5]])


@pytest.mark.parametrize(
    "call",
    [
        lambda torch, x: (x.ndimension(), x.nelement(), x.element_size(), x[1].storage_offset()),
        lambda torch, x: (x.is_cuda, x.is_floating_point(), x.char().is_floating_point()),
        lambda torch, x: ((x / 3).bfloat16().tolist(), x.bfloat16().dtype == torch.bfloat16),
        lambda torch, x: (torch.is_tensor(x), torch.is_tensor(X)),
        lambda torch, x: torch.finfo(torch.bfloat16).smallest_normal,
        lambda torch, x: set(torch.concat([x] * 200).random_(3, 6).flatten().tolist()),
        lambda torch, x: set(torch.concat([x] * 200).random_(2).flatten().tolist()),
    ],
)
def test_a_question_gets_pytorchs_answer(client, call):
    import torch

    assert call(tt, client.tensor(X)) == call(torch, torch.tensor(X))


@pytest.mark.parametrize(("alias", "name"), IN_PLACE_ALIASES.items())
def test_an_in_place_alias_writes_what_pytorchs_does(client, alias, name):
    import torch

    op = OPS.get(name) or OPS[name[:-1]]
    ours, theirs = client.tensor(X), torch.tensor(X)
    for x in (ours, theirs):
        others = [x[:1].abs()] * ("other" in op.parameters or name == "clamp_")
        assert getattr(x, alias)(*others) is x
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-6)


def test_a_parameter_group_that_is_added_later_trains_as_in_pytorch(client):
    import torch

    def train(optim, tensor):
        first, second = (tensor(X, requires_grad=True) for _ in range(2))
        optimizer = optim.Adam([first], lr=0.1)
        for step in range(3):
            if step == 1:
                optimizer.add_param_group({"params": [second], "lr": 0.01})
            optimizer.zero_grad()
            (first * second).sum().backward()
            optimizer.step()
        return first.tolist(), second.tolist()

    ours, theirs = train(tt.optim, client.tensor), train(torch.optim, torch.tensor)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
