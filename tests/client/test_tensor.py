"""Making, reading and moving tensors."""

import copy
import pickle

import numpy as np
import pytest

import teletensor as tt
from support.reference import DTYPES, assert_same_bits

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-2],
    "narrowed": lambda x: x[1, 1:, 2:],
    "one element": lambda x: x[1, 2, 1:2],
    "empty": lambda x: x[:, 3:],
    "broadcast": lambda x: (
        x[1, :, 3:].expand(2, 3, 5)
        if isinstance(x, tt.Tensor)
        else np.broadcast_to(x[1, :, 3:], (2, 3, 5))
    ),
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_array_keeps_its_dtype(client, dtype):
    tensor = client.tensor(GRID.astype(dtype))
    assert tensor.dtype == dtype == getattr(tt, dtype.name)
    assert_same_bits(tensor.numpy(), GRID.astype(dtype))


@pytest.mark.parametrize(
    ("make", "want"),
    [
        (lambda c: c.tensor([True, False]), np.array([True, False])),
        (lambda c: c.tensor([[1, 2**60 + 1]]), np.array([[1, 2**60 + 1]])),
        (lambda c: c.tensor([1, 2.5]), np.float32([1, 2.5])),
        (lambda c: c.tensor([]), np.float32([])),
        (lambda c: c.tensor(3), np.array(3)),
        (lambda c: c.tensor([0.1], dtype=tt.float64), np.array([0.1])),
        (lambda c: c.tensor([-1.9, 2.9], "int32"), np.int32([-1, 2])),
        (lambda c: c.tensor(np.array([1, 2], ">f4")), np.float32([1, 2])),
        (lambda c: c.tensor(c.tensor(GRID).T), GRID.T.copy()),
        (lambda c: c.zeros((2, 0)), np.zeros((2, 0), np.float32)),
        (lambda c: c.zeros(()), np.zeros((), np.float32)),
        (lambda c: c.ones(3, tt.int64), np.ones(3, np.int64)),
        (lambda c: c.full([2, 2], 7), np.full((2, 2), 7)),
        (lambda c: c.full(2, -np.inf), np.full(2, -np.inf, np.float32)),
        (lambda c: c.arange(4), np.arange(4)),
        (lambda c: c.arange(5, 0, -2), np.array([5, 3, 1])),
        (lambda c: c.arange(0, 1, 0.25), np.float32([0, 0.25, 0.5, 0.75])),
        (lambda c: c.arange(0.0, -8.000001, -4.0, tt.int64), np.int64([0, -4])),
        (lambda c: c.arange(0.0, -8.000001, -4.0, tt.int32), np.int32([0, -4, -8])),
        (lambda c: c.arange(-1.5, 3.5, 1.2, tt.int64), np.int64([-1, 0, 1, 2])),
        (lambda c: c.arange(0.5, 5, 1.5, tt.uint8), np.uint8([0, 1, 2])),
    ],
)
def test_ways_to_make_one(client, make, want):
    tensor = make(client)
    assert tensor.is_contiguous()
    assert_same_bits(tensor.numpy(), want)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda c: c.tensor([[1], [2, 3]]), tt.ArgumentError),
        (lambda c: c.tensor("text"), tt.ArgumentError),
        (lambda c: c.tensor([300], tt.uint8), tt.ArgumentError),
        (lambda c: c.tensor(np.zeros(2, complex)), tt.DTypeError),
        (lambda c: c.tensor([1], device="cuda:7"), tt.DeviceError),
        (lambda c: c.zeros((2, -1)), tt.LayoutError),
        (lambda c: c.full(2, 3, 4), tt.ArgumentError),
        (lambda c: c.zeros(2.5), tt.ArgumentError),
        (lambda c: c.full(2, [1, 2]), tt.ArgumentError),
        (lambda c: c.arange(0, 5, 0), tt.ArgumentError),
        (lambda c: c.arange(0, 5, 0.5, tt.int64), tt.ArgumentError),
        (lambda c: c.fetch([c.ones(1)]), tt.ArgumentError),
        (lambda c: tt.clamp(GRID, 0), tt.ArgumentError),
    ],
)
def test_bad_data_is_refused_at_once(client, make, kind):
    with pytest.raises(kind):
        make(client)


@pytest.mark.parametrize("count", [10, 2**20], ids=["queued", "uploaded"])
@pytest.mark.parametrize("step", [1, -1])
def test_an_array_is_taken_as_it_is_at_the_call(client, count, step):
    array = np.arange(count, dtype=np.float32)[::step]
    want = array.copy()
    made, bounded = client.tensor(array), client.zeros(1).clamp(min=array)
    array[:] = -1
    assert made.strides == (1,)
    assert_same_bits(made.numpy(), want)
    assert_same_bits(bounded.numpy(), want)


def test_metadata_and_views_cost_no_request(client):
    x = client.tensor(GRID)
    view = x.permute(2, 0, 1)[1:, :, ::-1].unsqueeze(0)
    assert (view.shape, view.strides[1:], view.offset) == ((1, 3, 2, 3), (1, 12, -4), 9)
    assert (view.ndim, view.numel(), view.size(), view.size(-2)) == (4, 18, view.shape, 2)
    assert (len(x), x.device, x.is_contiguous(), view.is_contiguous()) == (2, "cpu", True, False)
    assert repr(x) == "Tensor(shape=(2, 3, 4), dtype=float32, device='cpu')"
    assert "strides=(1, 4, 12), offset=0" in repr(x.T)
    assert client.stats.requests == 0


@each_view
def test_logical_reads_honour_the_layout(client, view):
    tensor, want = view(client.tensor(GRID)), view(GRID)
    for got in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor), *client.fetch(tensor)):
        assert_same_bits(got, want)
        assert got.flags.writeable
        assert got.flags.c_contiguous
    assert tensor.tolist() == want.tolist()
    assert tensor.as_vec() == want.ravel().tolist()
    assert str(tensor) == str(want)


@each_view
def test_moving_keeps_the_logical_contents(server, client, view):
    tensor, want = view(client.tensor(GRID)), view(GRID)
    with tt.connect(server.url) as other:
        for moved in (tensor.clone(), tensor.contiguous(), tensor.to_device(other)):
            assert moved.is_contiguous()
            assert_same_bits(moved.numpy(), want)
    assert_same_bits(tensor.half().numpy(), want.astype(np.float16))
    assert_same_bits(tensor.to("cpu", tt.int64).numpy(), want.astype(np.int64))


def test_moving_returns_the_same_tensor_if_nothing_changes(client):
    x = client.tensor(GRID)
    same = x.contiguous(), x.float(), x.to_dtype("f32"), x.to_device("cpu"), x.to(client), x.to(x)
    assert all(each is x for each in same)
    x.clone().clamp_(max=0)
    client.tensor(x).clamp_(max=0)
    assert_same_bits(x.numpy(), GRID)


def test_a_read_is_a_copy(client):
    x = client.tensor(GRID)
    first = x.numpy()
    first[...] = -1
    second = x.numpy()
    x.clamp_(max=0)
    client.sync()
    assert_same_bits(second, GRID)


def test_a_small_result_does_not_keep_a_large_reply_alive(client):
    small, large = client.fetch(client.ones(4, tt.uint8), client.zeros(2**20))
    assert (small.base, large.base is None) == (None, False)


def test_scalars(client):
    x = client.tensor(GRID)
    assert x[1, 2, 3].item() == x[1:, 2:, 3:].to_scalar() == float(x[1, 2, 3]) == 23
    assert (int(x[0, 0, 2]), bool(x[0, 0, 0]), f"{x[0, 1, 1]:.1f}") == (2, False, "5.0")
    assert [row.tolist() for row in x[0]] == GRID[0].tolist()
    with pytest.raises(tt.ShapeError, match=r"\[2, 3, 4\]"):
        x.item()


def test_a_small_view_of_a_large_storage_moves_only_its_own_bytes(relay, relayed):
    values = np.arange(2**22, dtype=np.float32).reshape(2048, 2048)
    x = relayed.tensor(values)
    before = relay.sent + relay.received
    assert_same_bits(x[::512, ::-512].numpy(), values[::512, ::-512])
    assert_same_bits(x[700, 5:9].numpy(), values[700, 5:9])
    assert str(x) == str(values)
    assert not relayed.zeros((2048, 2048))[5, 5].item()
    assert relay.sent + relay.received - before < 5000


def test_physical_copies_move_the_whole_storage(client):
    x = client.zeros((2, 3))
    x.t()[1:].copy_from(range(6))
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    into = np.empty((3, 2), np.float64)
    x[1, ::-1].copy_into(into)
    assert into.ravel().tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(tt.DTypeError):
        x.copy_into(np.empty(6, np.int32))
    with pytest.raises(tt.ArgumentError, match="writable"):
        x.copy_into([0] * 6)


@pytest.mark.parametrize("method", ["copy_from", "copy_into"])
def test_a_physical_copy_of_another_length_gives_both_counts(client, method):
    row = client.ones((2, 3))[0]
    with pytest.raises(tt.ShapeError, match=r"physical count is 6.*logical count is 3"):
        getattr(row, method)(np.zeros(3, np.float32))
    assert row.tolist() == [1, 1, 1]


def test_item_assignment_broadcasts_and_casts(client):
    x, want = client.tensor(GRID), GRID.copy()
    for target, ints in ((x, client.arange(4)), (want, np.arange(4))):
        target[0] = 7
        target[1, :, ::-1] = ints
        target[:, 0, 0] = np.array([[1, 2]])
        target[1, 1:] = target[1, :-1]
    assert_same_bits(x.numpy(), want)
    with pytest.raises(tt.LayoutError, match="overlap"):
        x[0, 0].expand(2, 4)[...] = 1


def test_ops_are_methods_functions_and_calls_that_return_arrays(client):
    kernel, signal = client.tensor([[[1.0, 10, 100]]]), np.float32([[1, 2, 3, 4, 5]])
    want = [[321, 432, 543]]
    assert client.tensor(signal).conv1d(kernel).tolist() == want
    assert tt.conv1d(signal, weight=kernel).tolist() == want
    kernel.clamp_(max=10)
    before = client.stats.requests
    assert_same_bits(client.ops.conv1d(signal, kernel), np.float32([[51, 72, 93]]))
    assert client.stats.requests == before + 1
    assert client.ops.clamp_(signal, max=kernel[0, 0, 0]) is signal
    assert signal.tolist() == [[1] * 5]


def test_two_clients_tensors_do_not_mix(server, client):
    with tt.connect(server.url) as other:
        mine, theirs = client.tensor([1.0]), other.tensor([2.0])
        for mix in (mine.clamp, mine.copy_, client.ops.copy, client.fetch):
            with pytest.raises(tt.DeviceError) as caught:
                mix(theirs)
            assert caught.value.code == "device_mismatch"
        # Both have the same id, each in its own session.
        assert (mine.item(), theirs.item()) == (1, 2)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy])
def test_tensors_do_not_pickle(client, duplicate):
    with pytest.raises(TypeError, match="clone"):
        duplicate(client.ones(1))
