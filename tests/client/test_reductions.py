"""What the samples cannot say of reductions and sorting: calling forms, ties and zeros."""

import numpy as np
import pytest

import teletensor as tt

ROWS = [[1.0, 5.0, 5.0], [4.0, 2.0, 0.0]]


def gradient(client, function, values):
    x = client.tensor(values, dtype=tt.float64).requires_grad_()
    function(x).sum().backward()
    return x.grad.tolist()


def test_the_arguments_decide_what_max_gives(client):
    x = client.tensor(ROWS)
    assert x.max().item() == client.ops.max(ROWS) == 5
    for values, indices in (x.max(1), client.ops.max(ROWS, 1), tt.compile(lambda x: x.max(1))(x)):
        assert (values.tolist(), indices.tolist()) == ([5, 4], [1, 0])
    assert x.max(x[1]).tolist() == [[4, 5, 5], [4, 2, 0]]
    assert x.min(np.int64(0)).indices.tolist() == [0, 1, 1]
    with pytest.raises(tt.ArgumentError, match="either 'dim' or 'other'"):
        x.max(dim=0, other=x)


def test_numpys_names_stand_for_dim_and_keepdim(client):
    assert client.tensor(ROWS).sum(axis=1, keepdims=True).tolist() == [[11], [6]]
    with pytest.raises(tt.ArgumentError, match="'dim' and 'axis' name the same argument"):
        client.ops.sum(ROWS, dim=0, axis=0)


def test_ties_share_the_gradient_unless_an_index_names_one(client):
    assert gradient(client, lambda x: x.max(), ROWS) == [[0, 0.5, 0.5], [0, 0, 0]]
    assert gradient(client, lambda x: x.max(1).values, ROWS) == [[0, 1, 0], [1, 0, 0]]
