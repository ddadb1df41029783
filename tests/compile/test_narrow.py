"""`narrow` with a tensor as its start."""

import numpy as np
import pytest

import teletensor as tt

ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)
each_way = pytest.mark.parametrize("wrap", [lambda f: f, tt.compile], ids=["eager", "compiled"])


@each_way
def test_it_reads_and_writes_as_with_a_number(client, wrap):
    x, expected = client.tensor(ROWS), ROWS.copy()

    @wrap
    def bump(start):
        part = x.narrow(-1, start, 2)
        before = part.clone()
        part[1:] += 100
        part.clamp_(min=2)
        return before

    for start, columns in [(0, slice(0, 2)), (2, slice(2, 4)), (-3, slice(1, 3))]:
        assert bump(client.tensor(start, tt.int8)).tolist() == expected[:, columns].tolist()
        expected[1:, columns] += 100
        expected[:, columns] = expected[:, columns].clip(2)
        assert x.tolist() == expected.tolist()


@each_way
@pytest.mark.parametrize("start", [3, -1, -5])
def test_a_start_that_does_not_fit_fails_on_the_server(client, wrap, start):
    x = client.tensor(ROWS)
    with pytest.raises(tt.IndexOutOfRangeError):
        wrap(lambda start: x.narrow(1, start, 2))(client.tensor(start)).numpy()


def test_a_compiled_function_writes_through_one_that_it_is_passed(client):
    x = client.tensor(ROWS)
    tt.compile(lambda part: part.zero_())(x.narrow(0, client.tensor(1), 1))
    assert x[:, 0].tolist() == [0, 0, 8]


def test_a_compiled_function_writes_through_one_that_it_closes_over(client):
    x = client.zeros(3)
    part = x.narrow(0, client.tensor(1), 1)
    bump = tt.compile(lambda: part.add_(1))
    bump(), bump(), part.add_(1)
    with pytest.raises(tt.ArgumentError, match="also use its source"):
        tt.compile(lambda: part.add_(1) + x)()
    assert x.tolist() == [0, 3, 0]


def test_a_gradient_passes_through_a_read(client):
    x = client.tensor(ROWS).requires_grad_()
    x.narrow(0, client.tensor(2), 1).sum().backward()
    assert x.grad[:, 0].tolist() == [0, 0, 1]


def test_a_write_that_could_be_wrong_is_refused(client):
    x, start = client.tensor(ROWS), client.tensor(1)
    stale = x.narrow(0, start, 1)
    x += 1
    returned = tt.compile(lambda: x.narrow(0, start, 1))()
    for part, src, cause in [
        (stale, 0, "written since"),
        (returned, 0, "returned it"),
        (x.detach().requires_grad_().narrow(0, start, 1), 0, "no_grad"),
    ]:
        with pytest.raises(tt.ArgumentError, match=cause):
            part.copy_(src)
    assert x.tolist() == (ROWS + 1).tolist()


def test_the_client_checks_what_it_can(client):
    x = client.tensor(ROWS)
    with pytest.raises(tt.DTypeError):
        x.narrow(0, client.tensor(1.0), 1)
    with pytest.raises(tt.ShapeError):
        x.narrow(0, client.tensor([0, 1]), 1)
    with pytest.raises(tt.IndexOutOfRangeError):
        x.narrow(0, client.tensor(0), 4)


@each_way
def test_a_tensor_of_rank_0_as_an_index_is_written_through_with_its_gradient(client, wrap):
    def fill(x, w, row):
        x[row][1] = 5
        x[row, 2:].mul_(w)
        x[0, row] += w * w

    for make_index in (int, client.tensor):
        x, w = client.tensor(ROWS), client.tensor(3.0).requires_grad_()
        wrap(fill)(x, w, make_index(-1))
        x.sum().backward()
        assert (x[0].tolist(), x[2].tolist()) == ([0, 1, 2, 12], [8, 5, 30, 33])
        assert w.grad.item() == 10 + 11 + 6
