"""Lists, arrays, tensors and masks in `x[key]`."""

import re

import numpy as np
import pytest

import teletensor as tt

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ALL = slice(None)


def random_key(rng, shape):
    """A key that NumPy and PyTorch read alike, so one with no integer beside an array."""
    points, key, dim = rng.integers(1, 4), [], 0
    while dim < len(shape) and (not key or rng.random() < 0.85):
        kind, size = rng.choice(["slice", "new", "vector", "column", "mask", "bool"]), shape[dim]
        if kind == "slice":
            key.append(slice(rng.choice([None, 1]), None, rng.choice([1, 2, -1])))
        elif kind in ("new", "bool"):
            key.append(None if kind == "new" else True)
            continue
        elif kind == "mask":
            mask = np.zeros(shape[dim : dim + rng.integers(1, 3)], bool)
            mask.flat[rng.permutation(mask.size)[: points if points <= mask.size else 1]] = True
            key.append(mask)
            dim += mask.ndim - 1
        else:
            key.append(rng.integers(-size, size, (2, 1) if kind == "column" else points))
        dim += 1
    if dim == len(shape) and type(key[0]) is slice and rng.random() < 0.5:
        key[0] = ...
    return tuple(key)


def as_sent(rng, client, key):
    """Each array stays one, or becomes a list or a Tensor."""
    forms = [np.asarray, np.ndarray.tolist, client.tensor, client.tensor]
    return tuple(forms[rng.integers(4)](k) if isinstance(k, np.ndarray) else k for k in key)


@pytest.mark.parametrize("seed", range(4))
def test_random_keys_read_write_and_differentiate_as_numpy_does(client, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        stored = rng.standard_normal(rng.integers(1, 5, rng.integers(1, 5)))
        array, leaf = stored.T[::-1], client.tensor(stored).requires_grad_()
        key = random_key(rng, array.shape)
        sent, shape = as_sent(rng, client, key), array[key].shape
        read, weights = leaf.T[::-1][sent], rng.standard_normal(shape)
        np.testing.assert_array_equal(read.numpy(), array[key], str(key), strict=True)
        (read * weights).sum().backward()
        gradient = np.zeros(array.shape)
        np.add.at(gradient, key, weights)
        np.testing.assert_allclose(leaf.grad.numpy().T[::-1], gradient, 1e-12, err_msg=str(key))
        x = leaf.detach().clone().T[::-1]
        x[sent] += 2
        array[key] += 2
        np.testing.assert_array_equal(x.numpy(), array, str(key))
        x[sent] = array[key] = 7
        np.testing.assert_array_equal(x.numpy(), array, str(key))


def test_an_integer_is_applied_first_as_in_pytorch(client):
    x, one = client.tensor(GRID), client.tensor(-1)
    for integer in (-1, np.array(-1), one):
        np.testing.assert_array_equal(x[integer, :, [0, 3]].numpy(), GRID[-1][:, [0, 3]])
    assert x[one, one, one].shape == ()
    assert x[:, one].tolist() == GRID[:, -1].tolist()
    assert x[np.int64(1), np.array(2)].storage_offset() == 20


def test_bools_and_empty_lists(client):
    x = client.tensor(GRID)
    for key in (True, False, (ALL, False), (..., True), [], (ALL, [], []), client.tensor(False)):
        assert x[key].shape == GRID[False if isinstance(key, tt.Tensor) else key].shape
    x[False] = x[[]] = 5
    assert x.tolist() == GRID.tolist()


def test_only_a_tensor_mask_that_must_be_counted_costs_a_round_trip(client):
    x, rows = client.tensor(GRID), client.tensor([1, 0])
    mask = x[..., 0] > 10
    client.sync()
    before = client.stats.requests
    picked = x[rows, :, rows[0]], x[GRID > 20]
    x[x < 2] = -1
    x[mask] = [1, 2, 3, 4]
    x[:, mask[0]] = x[:, :1]
    assert client.stats.requests == before
    selected = x[mask]
    assert client.stats.requests == before + 1
    assert selected.tolist() == [[1, 2, 3, 4]] * 3
    assert [each.tolist() for each in picked] == [[[13, 17, 21], [1, 5, 9]], [21, 22, 23]]
    assert x[0, 0].tolist() == [-1, -1, 2, 3]


def test_assigned_values_are_cast_and_are_read_before_the_write(client):
    x = client.arange(5)
    x[[1, 2, 3]] = x[:3]
    x[x > 1] = client.tensor([[8.5, 9.5]])
    assert x.tolist() == [0, 0, 1, 8, 9]


@pytest.mark.parametrize("by_mask", [False, True])
def test_gradients_pass_through_an_assignment(client, by_mask):
    x, value = client.ones(4).requires_grad_(), client.tensor([5.0]).requires_grad_()
    y = x * 2
    y[client.tensor([False, True, False, True]) if by_mask else [1, -1]] = value
    y[[0]] *= value
    (y * [1, 2, 3, 4]).sum().backward()
    assert (x.grad.tolist(), value.grad.tolist()) == ([10, 0, 6, 0], [8])


def test_a_compiled_function_indexes_by_its_arguments(client):
    @tt.compile
    def step(x, rows, columns):
        y = x * 1
        y[y > 20] = 0
        y[rows, 0] += 1
        return y[rows, :, columns].sum()

    for rows, columns in ([0, 1], [3, 0]), ([-1, 0], [-1, 2]):
        x = client.tensor(GRID).requires_grad_()
        total = step(x, client.tensor(rows), client.tensor(columns))
        total.backward()
        expected, gradient = np.where(GRID > 20, 0, GRID), np.zeros(GRID.shape)
        gradient[rows, :, columns] = 1
        assert total.item() == expected[rows, :, columns].sum() + 2
        np.testing.assert_array_equal(x.grad.numpy(), gradient * (GRID <= 20))
    with pytest.raises(tt.ArgumentError, match="use where or masked_fill"):
        tt.compile(lambda x: x[x > 0])(x)


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        ((ALL, [0, -4]), tt.IndexOutOfRangeError, "-4 at position [1] is outside dimension 1"),
        (np.ones((2, 4), bool), tt.IndexOutOfRangeError, "[2, 4] does not match [2, 3, 4]"),
        (([0], [0], [0], [0]), tt.IndexOutOfRangeError, "too many indices"),
        (([0, 1], [0, 1, 2]), tt.ShapeError, "do not broadcast"),
        ([0.5], tt.DTypeError, "integers or bools"),
        (np.uint8([1, 0]), tt.DTypeError, "cast it"),
        ("rows", tt.ArgumentError, "an index is"),
    ],
)
def test_a_bad_key_is_refused_at_once(client, key, error, words):
    x = client.tensor(GRID)
    with pytest.raises(error, match=re.escape(words)):
        x[key]
    with pytest.raises(error, match=re.escape(words)):
        x[key] = 0
    assert x.tolist() == GRID.tolist()


def test_a_bad_index_in_a_tensor_is_named_by_the_server(client):
    picked = client.tensor(GRID)[[0], :, client.tensor([[3, -5]])]
    words = "index -5 at position [0, 1] is outside dimension 2, [-4, 4)"
    with pytest.raises(tt.IndexOutOfRangeError, match=re.escape(words)):
        picked.numpy()


def test_the_in_place_methods(client):
    x, mask = client.zeros(2, 2), [[True, False], [False, True]]
    assert x.masked_fill_(mask, 1).index_fill_(1, [-1], 2).tolist() == [[1, 2], [0, 2]]
    assert x.masked_scatter_(mask, [3, 4, 5]).put_([2], [6]).tolist() == [[3, 2], [6, 4]]
    assert x.index_put_([np.array(mask)], [1, 2], accumulate=True).tolist() == [[4, 2], [6, 6]]
    assert x.scatter_reduce_(0, [[1, 1]], [[9, 1]], "amax").tolist() == [[4, 2], [9, 6]]
    assert x.index_reduce_(0, [0], [[2, 3]], "prod").tolist() == [[8, 6], [9, 6]]
    assert x.tril_().triu_().tolist() == [[8, 0], [0, 6]]


def test_an_embeddings_options_shape_its_gradient(client):
    table = client.ones(3, 1).requires_grad_()
    tt.embedding([0, 2, 2, 0], table, padding_idx=-1).sum().backward()
    assert table.grad.tolist() == [[2], [0], [0]]
    table.grad = None
    tt.embedding([0, 2, 2, 2], table, scale_grad_by_freq=True).sum().backward()
    assert table.grad.tolist() == [[1], [0], [1]]
    with pytest.raises(tt.ArgumentError, match="max_norm would write"):
        tt.embedding([0], table, None, 1.0)


def test_a_scattered_product_has_a_gradient_at_zero(client):
    src = client.tensor([0.0, 3.0, 0.0, 0.0, 5.0]).requires_grad_()
    client.full([2], 2.0).scatter_reduce(0, [0, 0, 1, 1, 1], src, "prod").sum().backward()
    assert src.grad.tolist() == [6, 0, 0, 0, 0]
