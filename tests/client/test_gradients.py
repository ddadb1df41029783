"""The tape: what it records, what it refuses, and what it holds on to."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save

import teletensor as tt
from support.reference import DTYPES, assert_same_bits
from support.sessions import held
from teletensor.spec.ops import OPS


@pytest.fixture
def x(client):
    return client.tensor([1.0, 2.0, 3.0]).requires_grad_()


def test_gradients_add_up_until_they_are_cleared(client, x):
    assert (x.grad, x.is_leaf, (x * 2).is_leaf, (x * 2).grad) == (None, True, False, None)
    for _ in range(2):
        (x * x).sum().backward()
    assert (x.grad.tolist(), x.grad.requires_grad) == ([4, 8, 12], False)
    x.grad = None
    (x * 2).backward([1, 0, 1])
    assert x.grad.tolist() == [2, 0, 2]
    assert client.stats.requests == 2


def test_no_two_gradients_share_memory_nor_the_seeds(client, x):
    y, seed = client.ones(3).requires_grad_(), client.ones(3)
    (x + y).backward(seed)
    ((x + y) * 1).backward(seed)
    x.grad *= 10
    assert [each.tolist() for each in (x.grad, y.grad, seed)] == [[20] * 3, [2] * 3, [1] * 3]


def test_what_records_nothing(server, client, x):
    with tt.connect(server.url) as other:
        cut = [x.detach() * 2, x > 1, x.argmax(), x.to(tt.int32), client.tensor(x), x.to(other)]
    with tt.no_grad():
        cut += [x * 2, x[1:]]
        with ThreadPoolExecutor() as pool:
            assert pool.submit(x.neg).result().requires_grad
    assert not any(each.requires_grad for each in cut)
    assert not tt.no_grad()(x.neg)().requires_grad
    assert (x.neg().requires_grad, x.requires_grad_(False).neg().requires_grad) == (True, False)


def test_a_gradient_has_its_tensors_dtype_and_comes_from_any_device(client):
    for each in client.info()["devices"]:
        half = client.ones(2, tt.float16, "cpu").requires_grad_()
        (half.to(each["device"]) * np.float64([2, 3])).float().sum().backward()
        assert (half.grad.dtype, half.grad.device, half.grad.tolist()) == (
            tt.float16,
            "cpu",
            [2, 3],
        )


def test_a_view_may_be_the_marked_tensor(client):
    column = client.arange(6.0).view(2, 3)[::-1, 1].requires_grad_()
    (column * column[0]).sum().backward()
    assert column.grad.tolist() == [9, 4]
    spread = client.ones(1).expand(3).requires_grad_()
    with pytest.raises(tt.LayoutError, match="overlap"):
        spread[0].backward()


def test_marking_and_unmarking_reach_earlier_views_and_graphs(client, x):
    y = client.ones(3)
    of_x, of_y, earlier = x[:2], y[:2], x * x
    x.requires_grad_(False), y.requires_grad_()
    ((of_x * of_y).sum() + (earlier * y).sum()).backward()
    assert (x.grad, y.grad.tolist()) == (None, [2, 6, 9])
    with pytest.raises(tt.ArgumentError, match="no_grad"):
        of_y.zero_()
    tt.optim.SGD([y]).zero_grad(set_to_none=False)
    assert y.grad.tolist() == [0, 0, 0]


def test_one_no_grad_may_be_entered_again(x):
    unrecorded = tt.no_grad()
    with unrecorded:
        with unrecorded:
            pass
        assert not x.neg().requires_grad
    assert x.neg().requires_grad


def test_a_failure_in_the_backward_pass_names_the_users_line(client, x):
    loss = tt.embedding([7], x[:, None]).sum()
    loss.backward()
    for spoiled in (loss, x.grad):
        with pytest.raises(tt.IndexOutOfRangeError, match=r"test_gradients\.py"):
            spoiled.numpy()


def test_an_array_operand_is_taken_as_it_was(x):
    factors = np.float32([4, 5, 6])
    y = x * factors
    factors[:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda x: (x * 2).backward(), tt.ShapeError, "no scalar"),
        (lambda x: (x * 2).backward([1, 2]), tt.ShapeError, r"must be \[3\]"),
        (lambda x: x.detach().sum().backward(), tt.ArgumentError, "requires_grad_"),
        (lambda x: x.argmax().backward(), tt.ArgumentError, "integer"),
        (lambda x: x.argmax().requires_grad_(), tt.DTypeError, "int64"),
        (lambda x: (x * 2).requires_grad_(False), tt.ArgumentError, "detach"),
        (lambda x: x.clamp_(0), tt.ArgumentError, "no_grad"),
        (lambda x: x[1:].add_(1), tt.ArgumentError, "no_grad"),
        (lambda x: x.copy_from([0, 0, 0]), tt.ArgumentError, "no_grad"),
        (lambda x: setattr(x, "grad", x[1:]), tt.ShapeError, "grad must be"),
        (lambda x: tt.optim.SGD([x * 2]), tt.ArgumentError, "params"),
        (lambda x: x[:2] * [x[0], x[1]], tt.ArgumentError, "tt.stack"),
        (
            lambda x: tt.no_grad()((x * 1).narrow)(0, 0, 2).mul_(9),
            tt.ArgumentError,
            "only under it",
        ),
        (lambda x: tt.no_grad()(lambda: (yield x)), tt.ArgumentError, "generator"),
        (lambda x: tt.optim.SGD([{"lr": 1}]), tt.ArgumentError, "params"),
        (lambda x: tt.optim.SGD([x], lr="1e-3"), tt.ArgumentError, "lr"),
        (lambda x: tt.optim.SGD(x), tt.ArgumentError, "params"),
        (lambda x: tt.optim.AdamW([x], betas=(1, 0.5)), tt.ArgumentError, "beta1"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(x, mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(x)
    assert (x.tolist(), x.grad) == ([1, 2, 3], None)


def test_a_freed_graph_is_refused(x):
    loss = (x * x).sum() + x.sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(tt.ArgumentError, match="retain_graph"):
        loss.backward()
    assert x.grad.tolist() == [6, 10, 14]


@pytest.mark.parametrize(
    "write",
    [
        lambda client, y: y[::-1][0].clamp_(0),
        lambda client, y: y.detach().view(3, 1).add_(1),
        lambda client, y: tt.no_grad()(y.copy_from)([0, 0, 0]),
        lambda client, y: client.ops.hardtanh_(y),
    ],
)
@pytest.mark.parametrize("use", [lambda y: y * y, lambda y: y], ids=["operand", "result"])
def test_a_saved_tensor_that_has_been_written_is_refused(client, x, write, use):
    y = x.exp()
    loss = use(y).sum() + x.sum()
    write(client, y)
    with pytest.raises(tt.ArgumentError, match="written in place"):
        loss.backward()
    assert x.grad is None


def test_an_op_with_no_rule_is_refused(monkeypatch, x):
    monkeypatch.setattr(OPS["softmax"], "gradients", {})
    with pytest.raises(tt.ArgumentError, match="softmax has no gradient"):
        (x.softmax(0) + x).sum().backward()
    assert x.grad is None


@pytest.mark.only_on("cpu")
def test_a_graph_ten_thousand_ops_deep(x):
    for runs_backward in (True, False):
        y = x
        for _ in range(5000):
            y = (y * 1.0)[::-1] + 1
        if runs_backward:
            y[0].backward()
    del y
    assert x.grad.tolist() == [1, 0, 0]


def test_the_tape_holds_only_what_it_needs_even_without_the_cycle_collector(server, client, x):
    gc.disable()
    try:
        loss = ((x + 1) * 2).exp().sum()
        assert held(server, client) == 3
        del loss
        assert held(server, client) == 1
        optimizer = tt.optim.AdamW([x], lr=0.1)
        for _ in range(200):
            loss = (x.tanh() * x).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        # The parameter, its gradient, two moments and the loss.
        assert held(server, client) == 5
    finally:
        gc.enable()


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
        ("AdamW", {}),
        ("AdamW", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
    ],
)
def test_optimizers_update_as_pytorchs_do(client, name, options):
    import torch

    results = []
    for library, make in ((tt, client.tensor), (torch, torch.tensor)):
        used, unused = (make(np.float64([1, -2, 3])).requires_grad_() for _ in range(2))
        optimizer = getattr(library.optim, name)([used, unused], **options)
        for _ in range(10):
            optimizer.zero_grad()
            (used.sin() * used).sum().backward()
            optimizer.step()
        results.append([used.tolist(), unused.tolist()])
    np.testing.assert_allclose(*results, 1e-12)


def test_tensors_and_arrays_are_pushed_as_a_weight_set(server, client, tmp_path):
    arrays = {dtype.name: np.arange(6).reshape(2, 3).astype(dtype).T for dtype in DTYPES}
    arrays |= {"scalar": np.float32(2)[...], "empty": np.zeros((0, 2))}
    mixed = {
        name: client.tensor(a.T).T if n % 2 else a for n, (name, a) in enumerate(arrays.items())
    }
    client.weights.push("from-tensors", mixed)
    with tt.connect(server.url) as other:
        weights = other.weights.open("from-tensors")
        for name, array in arrays.items():
            assert_same_bits(weights[name].numpy(), array)
    # The format's own library writes the very same file.
    (tmp_path / "theirs").write_bytes(save({"w": arrays["float32"].copy()}))
    ours = client.weights.push("from-tensors", {"w": arrays["float32"]})
    assert ours.version == client.weights.push("from-file", tmp_path / "theirs").version
