"""The ways to make a tensor, as PyTorch spells them."""

import numpy as np
import pytest

import teletensor as tt


@pytest.mark.parametrize("name", ["zeros", "ones", "empty", "rand", "randn"])
def test_sizes_come_one_by_one_together_or_by_name(client, name):
    make = getattr(client, name)
    for made in (make(2, 3), make((2, 3)), make([2, np.int64(3)]), make(size=(2, 3))):
        assert (made.shape, made.dtype, made.requires_grad) == ((2, 3), tt.float32, False)
    made = make(2, 3, dtype=tt.float64, requires_grad=True)
    assert (made.dtype, made.requires_grad, made.is_leaf) == (tt.float64, True, True)
    assert make(()).shape == ()
    with pytest.raises(tt.ArgumentError, match="give the shape once"):
        make(2, size=(2,))


def test_a_dtype_and_a_device_may_follow_the_shape(client):
    for made in (client.zeros(2, tt.int8, "cpu"), client.zeros(shape=[2], dtype="int8")):
        assert (made.tolist(), made.dtype) == ([0, 0], tt.int8)
    assert client.full(size=(2,), fill_value=7).tolist() == [7, 7]


def test_like_and_new_keep_the_dtype_unless_told_otherwise(client):
    x = client.tensor([[1, 2, 3]], tt.int16).t()
    for made, values in [
        (tt.zeros_like(x), [[0], [0], [0]]),
        (tt.empty_like(x), [[0], [0], [0]]),
        (tt.ones_like(x), [[1], [1], [1]]),
        (tt.full_like(x, 2.5), [[2], [2], [2]]),
        (tt.randint_like(x, 4, 5), [[4], [4], [4]]),
        (x.new_zeros(1, 2), [[0, 0]]),
        (x.new_empty((2,)), [0, 0]),
        (x.new_ones(size=[1]), [1]),
        (x.new_full([1], 9), [9]),
        (x.new_tensor([1.5]), [1]),
        (x.new_tensor(x.float()[0]), [1]),
    ]:
        assert (made.tolist(), made.dtype, made.device) == (values, tt.int16, x.device)
    made = tt.randn_like(x, dtype=tt.float16, requires_grad=True)
    assert (made.shape, made.dtype, made.requires_grad) == ((3, 1), tt.float16, True)
    assert not tt.zeros_like(made).requires_grad


def test_as_tensor_keeps_a_tensor_and_tensor_copies_it(client):
    x = client.tensor([1.0], requires_grad=True)
    assert client.as_tensor(x) is x
    assert client.as_tensor(x, tt.float64).requires_grad
    assert not client.tensor(x).requires_grad
    assert client.from_numpy(np.int8([3])).tolist() == client.as_tensor([3]).tolist() == [3]


@pytest.mark.parametrize(
    ("make", "last"),
    [
        (lambda c: c.arange(300_000), 299_999),
        (lambda c: c.arange(0, 1, 2**-18), 1 - 2**-18),
        (lambda c: c.linspace(-1, 0.5, 300_000), 0.5),
        (lambda c: c.logspace(0, 3, 300_000, base=2), 8),
        (lambda c: c.eye(600), 1),
        (lambda c: c.empty(600, 600), 0),
        (lambda c: tt.ones_like(c.rand(600, 600)), 1),
    ],
)
def test_large_ones_are_made_on_the_server(relay, relayed, make, last):
    assert make(relayed).flatten()[-1].item() == last
    assert relay.sent < 5000


def test_arange_truncates_its_numbers_for_int64(client):
    assert client.arange(0, 2.5, dtype=tt.int64).tolist() == [0, 1]
    assert client.ops.arange(0, 2.5, dtype=tt.int64).tolist() == [0, 1]


def test_the_ends_of_a_linspace_may_be_tensors(client):
    start = client.tensor(1.0)
    assert client.linspace(start, 3, 5).tolist() == [1, 1.5, 2, 2.5, 3]
    assert client.logspace(0, start, 2, dtype=tt.int32).tolist() == [1, 10]
    with pytest.raises(tt.ShapeError, match="rank 0"):
        client.linspace(start[None], 3, 5)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_windows(client, name):
    window = getattr(client, f"{name}_window")
    symmetric = (
        np.kaiser(9, 12) if name == "kaiser" else getattr(np, name.replace("hann", "hanning"))(9)
    )
    np.testing.assert_allclose(window(8).numpy(), symmetric[:8], atol=2e-7)
    np.testing.assert_allclose(window(9, False).numpy(), symmetric, atol=2e-7)
    assert (window(0).tolist(), window(1).tolist()) == ([], [1])


def test_arange_needs_an_end(client):
    assert client.arange(end=2).tolist() == client.ops.arange(end=2).tolist() == [0, 1]
    for arange in (client.arange, client.ops.arange):
        with pytest.raises(tt.ArgumentError, match="'end' is missing"):
            arange()
