"""Views, against NumPy and PyTorch."""

import numpy as np
import pytest

import teletensor as tt
from support import programs
from support.reference import assert_same_bits


def test_chains_of_views_show_what_numpys_show(client):
    want = np.arange(720, dtype=np.float32).reshape(4, 5, 6, 6)
    x = client.tensor(want)
    for seed in range(300):
        rng = np.random.default_rng(seed)
        pair = x, want
        for _ in range(rng.integers(1, 6)):
            pair = programs.random_view(rng, *pair)
        assert_same_bits(pair[0].numpy(), pair[1])


def test_reshape_copies_exactly_when_numpy_must(client):
    outcomes = set()
    for seed in range(300):
        rng = np.random.default_rng(seed)
        base = np.zeros((4, 6, 2), np.float32)
        x = client.tensor(base)
        tensor, array = programs.random_view(rng, *programs.random_view(rng, x, base))
        if not array.size:
            continue
        shape = programs.factors(rng, array.size)
        is_view = np.shares_memory(array.reshape(shape), base)
        outcomes.add(is_view)
        reshaped = tensor.reshape(shape)
        x.copy_(1)
        assert reshaped.as_vec() == [float(is_view)] * array.size
        if not is_view:
            with pytest.raises(tt.LayoutError, match="reshape copies"):
                tensor.view(shape)
    assert outcomes == {True, False}


def test_views_that_pytorch_lacks(client):
    x = client.arange(6).view(2, 3)
    assert x[0].broadcast_left(2, 1).tolist() == [[[0, 1, 2]], [[0, 1, 2]]]
    assert x.as_strided((2, 2), (-3, 1), 4).tolist() == [[4, 5], [1, 2]]
    assert x.view(1, 2, 3).t().tolist() == [[[0, 3], [1, 4], [2, 5]]]


@pytest.mark.parametrize(
    ("view", "kind"),
    [
        (lambda x: x[2], tt.IndexOutOfRangeError),
        (lambda x: x[0, -4], tt.IndexOutOfRangeError),
        (lambda x: x[0, 0, 0], tt.IndexOutOfRangeError),
        (lambda x: x[..., ...], tt.ArgumentError),
        (lambda x: x[::0], tt.ArgumentError),
        (lambda x: x[1.0], tt.ArgumentError),
        (lambda x: x.transpose(0, 2), tt.IndexOutOfRangeError),
        (lambda x: x.permute(0, 0), tt.ShapeError),
        (lambda x: x.narrow(1, 2, 2), tt.IndexOutOfRangeError),
        (lambda x: x.view(4, -1), tt.ShapeError),
        (lambda x: x.view(-1, -1), tt.ShapeError),
        (lambda x: x.reshape(-2, -3), tt.ShapeError),
        (lambda x: x.expand(4, 3), tt.ShapeError),
        (lambda x: x.expand(3), tt.ShapeError),
        (lambda x: x.expand(-1, 2, 3), tt.ShapeError),
        (lambda x: x.expand(2**40, 2**40, 2, 3), tt.LayoutError),
        (lambda x: x.flatten(1, 0), tt.ShapeError),
        (lambda x: x.as_strided((2, 3), (3, 1), 1), tt.LayoutError),
        (lambda x: x.as_strided((2,), (-1,)), tt.LayoutError),
        (lambda x: x[0].mT, tt.ShapeError),
    ],
)
def test_a_bad_view_is_refused_at_once(client, view, kind):
    with pytest.raises(kind):
        view(client.zeros((2, 3)))


@pytest.mark.peers
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.mT,
        lambda x: x[1, 0].t(),
        lambda x: x[1, 0, 2].t(),
        lambda x: x.transpose(-1, 0),
        lambda x: x.permute(3, 1, 0, 2),
        lambda x: x.narrow(2, -2, 2),
        lambda x: x.expand(5, -1, 7, -1, 4),
        lambda x: x.broadcast_to((2, 2, 3, 4)),
        lambda x: x.squeeze(),
        lambda x: x.squeeze(0),
        lambda x: x.squeeze((0, 1)),
        lambda x: x.unsqueeze(-1),
        lambda x: x.unsqueeze(1),
        lambda x: x.flatten(1, 2),
        lambda x: x.mT.flatten(),
        lambda x: x[0, 0, 0, 0].flatten(),
        lambda x: x[..., 1::2].view(-1, 2),
        lambda x: x[1].as_strided((3, 2), (2, 5)),
        lambda x: x[None, 1, ..., 1:, None, ::3],
    ],
)
def test_layouts_are_pytorchs(client, view):
    import torch

    source = torch.arange(24.0).view(2, 1, 3, 4)
    ours, theirs = view(client.tensor(source)), view(source)
    assert (ours.shape, ours.offset) == (theirs.shape, theirs.storage_offset())
    assert (ours.strides, ours.is_contiguous()) == (theirs.stride(), theirs.is_contiguous())
    assert torch.equal(torch.from_dlpack(ours), theirs)
