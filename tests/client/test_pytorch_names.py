"""PyTorch's small methods and names, which pasted code uses."""

import copy
import operator

import numpy as np
import pytest

import teletensor as tt

X = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x.chunk(2, 1), [X[:, :2], X[:, 2:]]),
        (lambda x: x.chunk(3, -1), [X[..., :2], X[..., 2:]]),
        (lambda x: tt.split(x, [1, 0, 3], 2), np.split(X, [1, 1], 2)),
        (lambda x: x.tensor_split(3, 2), np.array_split(X, 3, 2)),
        (lambda x: x.unbind(1), [*X.swapaxes(0, 1)]),
        (lambda x: [x.select(-1, -2)], [X[..., 2]]),
        (lambda x: [x.unfold(2, 2, 2)], [X.reshape(2, 3, 2, 2)]),
        (lambda x: [x.unflatten(2, (-1, 2))], [X.reshape(2, 3, 2, 2)]),
        (lambda x: [x.diagonal(-1, 2, 1)], [X.diagonal(-1, 2, 1)]),
        (lambda x: [tt.movedim(x, (0, 1), (2, 0))], [np.moveaxis(X, (0, 1), (2, 0))]),
        (lambda x: [x[0, 0].expand_as(x)], [np.broadcast_to(X[0, 0], X.shape)]),
        (
            lambda x: tt.meshgrid(x[0, 0], x[0, :, 0], indexing="xy"),
            np.meshgrid(X[0, 0], X[0, :, 0]),
        ),
    ],
)
def test_views_show_what_numpys_do_and_share_the_storage(client, call, expected):
    views = call(x := client.tensor(X - 1))
    x += 1
    assert [each.tolist() for each in views] == [each.tolist() for each in expected]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.split([1, 1], 1),
        lambda x: x.split(0),
        lambda x: x.chunk(0),
        lambda x: x.hsplit(2),
        lambda x: x.unfold(0, 3, 1),
        lambda x: x.diagonal(0, 1, -2),
        lambda x: x.movedim((0, 1), (1, 1)),
        lambda x: x.unflatten(2, (3, -1)),
        lambda x: x[0, 0, 0].unbind(),
        lambda x: x.repeat(2, 2),
        lambda x: tt.einsum("ij->i", x),
        lambda x: tt.einsum("ijk,jik", x, x),
        lambda x: tt.einsum("ijk->l", x),
    ],
)
def test_what_does_not_fit_is_refused(client, call):
    with pytest.raises((tt.ArgumentError, tt.ShapeError)):
        call(client.tensor(X))


def test_counts_may_be_given_one_by_one(client):
    x = client.tensor([[1, 2]])
    assert x.repeat(2, 1).tolist() == x.tile((2, 1)).tolist() == [[1, 2], [1, 2]]
    assert x.flip(0, 1).tolist() == x.flip(dims=[1]).tolist() == [[2, 1]]


def test_casts_and_sizes(client):
    x = client.tensor([[1.5, 0.0]])
    casts = x.long(), x.int(), x.bool(), x.double(), x.byte(), x.type_as(x.half()), x.type(tt.short)
    assert [each.dtype.name for each in casts] == [
        *("int64", "int32", "bool", "float64", "uint8", "float16", "int16")
    ]
    assert (x.dim(), x.stride(), x.T.stride(0), x.element_size()) == (2, (2, 1), 1, 4)
    assert x.cpu().to("cpu", non_blocking=True) is x is not x.to(tt.float, copy=True)
    assert x.copy_(x + 1, non_blocking=True).tolist() == [[2.5, 1]]
    assert (tt.finfo(tt.bfloat16).eps, tt.finfo(tt.half).max) == (2**-7, 65504)
    assert vars(tt.iinfo(tt.long)) == {"bits": 64, "min": -(2**63), "max": 2**63 - 1}


def test_a_tensor_of_one_integer_is_an_index(client):
    assert "abc"[client.tensor([2])] == "c"
    with pytest.raises(TypeError):
        operator.index(client.tensor(1.0))


def test_the_gradient_modes_nest(client):
    x, seen = client.ones(1).requires_grad_(), []
    with tt.inference_mode():
        seen.append((x * 2).requires_grad)
        with tt.enable_grad():
            seen.append((x * 2).requires_grad)
            with tt.set_grad_enabled(False):
                seen.append(tt.is_grad_enabled())
            seen.append(tt.is_grad_enabled())
    assert seen == [False, True, False, True]


def test_deepcopy_keeps_gradients_and_shared_storages(client):
    whole, weight = client.arange(4.0), client.ones(2).requires_grad_()
    (weight * 3).sum().backward()
    copied, part, trained = copy.deepcopy([whole, whole[2:], weight])
    part.zero_()
    trained.data -= trained.grad
    assert (whole.tolist(), copied.tolist()) == ([0, 1, 2, 3], [0, 1, 0, 0])
    assert (weight.tolist(), trained.tolist(), trained.requires_grad) == ([1, 1], [-2, -2], True)
    with pytest.raises(tt.ArgumentError, match="detach"):
        copy.deepcopy(weight * 2)


@pytest.mark.parametrize("wrap", [lambda f: f, tt.compile], ids=["eager", "compiled"])
def test_batch_norm_moves_its_running_statistics_in_training(client, wrap):
    mean, variance, x = client.zeros(3, tt.double), client.ones(3, tt.double), client.tensor(X)
    norm = wrap(lambda x, training: tt.batch_norm(x, mean, variance, None, None, training, 0.5))
    norm(x.requires_grad_(), True).sum().backward()
    norm(x, False)
    np.testing.assert_allclose(mean, X.mean((0, 2)) / 2)
    np.testing.assert_allclose(variance, (1 + X.var((0, 2), ddof=1)) / 2)


def test_a_mistyped_weight_is_named_in_full(client):
    weights = client.weights.push("names", {"model.layers.0.self_attn.q_proj.weight": X})
    with pytest.raises(tt.NotFoundError, match=r"'model\.layers\.0\.slef_attn\.q_proj\.weight'"):
        weights["model.layers.0.slef_attn.q_proj.weight"]


@pytest.mark.peers
def test_einops_takes_tensors(client):
    import einops

    for call in (
        lambda x: einops.rearrange(x, "a b (c d) -> (d a) b c", d=2),
        lambda x: einops.rearrange([x, x], "n a b c -> a (n b) c"),
        lambda x: einops.repeat(x, "a b c -> a (r b) s c", r=2, s=3),
        lambda x: einops.reduce(x, "a b c -> b", "max"),
        lambda x: einops.reduce(x, "a b c -> c a", "mean"),
        lambda x: einops.einsum(x, x, "a b c, a d c -> b d"),
        lambda x: einops.unpack(einops.pack([x, x[:, 0]], "a * c")[0], [[3], []], "a * c")[1],
    ):
        got = call(client.tensor(X))
        assert (type(got), got.tolist()) == (tt.Tensor, call(X).tolist())


def test_views_take_pytorchs_keywords(client):
    x = client.tensor(X)
    assert tt.permute(input=x, dims=(2, 0, 1)).reshape(shape=(4, -1)).shape == (4, 6)
    assert x.view(size=[24]).shape == (24,)
    assert x.unsqueeze(axis=0).squeeze(axis=0).chunk(2, axis=2)[1].shape == (2, 3, 2)
    with pytest.raises(tt.ArgumentError, match="one argument"):
        x.squeeze(dim=0, axis=1)


def test_a_list_of_bools_is_a_mask_or_an_error_and_never_indices(client):
    x = client.tensor([1, 2])
    assert x.index_put_(([False, True],), client.tensor(0)).tolist() == [1, 0]
    with pytest.raises(tt.DTypeError, match="mask"):
        client.ops.index_select([1, 2], 0, [False, True])


def test_other_everyday_spellings(client):
    assert client.arange(client.tensor([1, 3]).max()).tolist() == [0, 1, 2]
    assert tt.no_grad(tt.is_grad_enabled)() is tt.inference_mode(tt.is_grad_enabled)() is False
    with pytest.raises(AttributeError, match=r"client\.randn"):
        tt.randn(2)
