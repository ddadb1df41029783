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
    assert gradient(client, lambda x: x.median(), [3.0, 1.0, 3.0, 4.0]) == [0.5, 0, 0.5, 0]


def test_products_have_a_gradient_at_zeros(client):
    rows = [[2.0, 0.0, 3.0], [0.0, 0.0, 3.0]]
    assert gradient(client, lambda x: x.prod(1), rows) == [[0, 6, 0], [0, 0, 0]]
    assert gradient(client, lambda x: x.cumprod(1), rows) == [[1, 8, 0], [1, 0, 0]]


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf, "fro"])
def test_a_norm_of_zero_has_a_gradient_of_zero(client, p):
    assert gradient(client, lambda x: x.norm(p, 1), [[0.0, 0.0], [0.0, -1.0]]) == [[0, 0], [0, -1]]


def test_the_norm_of_order_zero_counts(client):
    assert client.ops.norm(ROWS, 0, 1).tolist() == [3, 2]
    with pytest.raises(tt.ArgumentError, match="no nuclear norm"):
        client.ops.norm(ROWS, "nuc")


def test_a_deviation_of_zero_has_a_gradient_of_zero(client):
    assert gradient(client, lambda x: x.std(), [2.0, 2.0]) == [0, 0]


def test_a_bool_in_the_place_of_dim_is_unbiased(client):
    x = client.tensor([[1.0, 3.0]])
    assert [x.var(True).item(), x.var(False).item(), x.var(1, False).item()] == [2, 1, 1]
    with pytest.raises(tt.ArgumentError, match="either 'unbiased' or 'correction'"):
        x.std(unbiased=True, correction=0)


def test_whole_tensors_compare_to_python_bools(client):
    x = client.tensor(ROWS)
    assert tt.allclose(x, x + 1e-9) is x.equal(x.clone()) is True
    assert x.allclose(x + 1e-3) is tt.equal(x, x[0]) is False


def test_quantiles_of_several_shares_come_first(client):
    x, q = client.tensor([[1.0, 2.0, 5.0], [0.0, np.nan, 4.0]]), client.tensor([0.25, 1.0])
    np.testing.assert_array_equal(x.quantile(q, 1), [[1.5, np.nan], [5, np.nan]])
    assert x.nanquantile(q, 1, keepdim=True).tolist() == [[[1.5], [1]], [[5], [4]]]


def test_nanmedian_tells_nan_from_minus_infinity(client):
    nan, low = np.nan, -np.inf
    rows = [[nan, 3, nan, 1, 2], [low, nan, nan, nan, nan], [nan] * 5, [4, nan, 1, nan, nan]]
    values, indices = client.ops.nanmedian(rows, 1)
    np.testing.assert_array_equal(values, [2, low, nan, 1])
    assert indices.tolist() == [4, 0, 0, 2]


def test_selections_are_differentiated_inside_a_compiled_function(client):
    @tt.compile
    def loss(x):
        return x.topk(2).values.sum() + x.cummax(1).values.sum() + x.median(0).values.sum()

    assert gradient(client, loss, ROWS) == [[2, 2, 2], [4, 2, 1]]
