"""Ops that are made of others, that have several results, or that take no tensor."""

import asyncio

import numpy as np
import pytest

import teletensor as tt
from support.sessions import held
from teletensor._tensor.dispatch import function_for
from teletensor.spec.composite import composite
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value

ROWS = np.array([[1, 5, 3], [4, 2, 6]], np.float32)


@pytest.fixture
def declare():
    """Declares a composite for the length of one test. The server does not know it."""
    before = set(OPS)
    yield lambda function, **options: composite(example={}, **options)(function)
    for name in set(OPS) - before:
        del OPS[name]


def rms_norm(x, weight):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * weight


def test_a_composite_gives_the_same_with_and_without_a_gradient(client):
    weight = np.array([1, 2, 3], np.float32)
    x = client.tensor(ROWS.T.copy()).t()
    whole, by_parts = (each.rms_norm(3, weight, 0.5) for each in (x, x.detach().requires_grad_()))
    assert (whole.requires_grad, by_parts.requires_grad) == (False, True)
    np.testing.assert_allclose(whole.numpy(), rms_norm(ROWS, weight), rtol=1e-6)
    assert by_parts.tolist() == whole.tolist() == client.ops.rms_norm(ROWS, 3, weight, 0.5).tolist()


def test_only_the_weight_of_a_composite_may_need_a_gradient(client):
    weight = client.ones(3).requires_grad_()
    tt.rms_norm(ROWS, [3], weight, eps=0.5).sum().backward()
    np.testing.assert_allclose(weight.grad.numpy(), rms_norm(ROWS, 1).sum(0), rtol=1e-6)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_composites_errors_name_it(client, requires_grad):
    x = client.tensor(ROWS).requires_grad_(requires_grad)
    with pytest.raises(tt.ShapeError, match=r"^rms_norm: input \[2, 3\] must end in \[2\]"):
        x.rms_norm(2)
    with pytest.raises(tt.DeviceError, match="cuda:7"):
        x.rms_norm(3, device="cuda:7")


def test_a_composites_results_are_new_and_row_major_under_the_tape(client, declare):
    def views(input: Value):
        doubled = input * 2
        return input, input.t(), doubled, doubled

    op = declare(views, results=("same", "transposed", "first", "second"))
    x = client.tensor(ROWS).requires_grad_()
    results = function_for(op, tt.Tensor)(x)
    assert all(each.is_contiguous() for each in results)
    sum(each.sum() for each in results).backward()
    assert x.grad.tolist() == [[6] * 3] * 2
    with tt.no_grad():
        results.same.zero_()
        results.first.zero_()
    assert (x.tolist(), results.second.tolist()) == (ROWS.tolist(), (2 * ROWS).tolist())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot branch on a tensor's elements"),
        (lambda x: x[0].clamp_(0), "may not write to its operands"),
    ],
)
def test_what_a_composite_may_not_do(declare, body, message):
    def wrong(input: Value):
        return body(input)

    with pytest.raises(TypeError, match=message):
        declare(wrong).bind({"input": [[1.0]]})


def test_several_results_are_a_named_tuple_everywhere(client, server):
    async def awaited():
        async with tt.connect_async(server.url) as other:
            return await other.ops.aminmax(other.tensor(ROWS), 1)

    x = client.tensor(ROWS)
    on_arrays = client.ops.aminmax(ROWS, 1), client.ops.aminmax(x, 1), asyncio.run(awaited())
    for results in (x.aminmax(1), tt.aminmax(x, dim=-1), *on_arrays):
        assert [each.tolist() for each in results] == [[1, 2], [5, 6]]
        assert results.max.tolist() == [5, 6]


def test_each_result_is_freed_on_its_own(client, server):
    least, greatest = client.tensor(ROWS).aminmax(0)
    assert held(server, client) == 2
    del least
    assert greatest.tolist() == [4, 5, 6]
    assert held(server, client) == 1


def test_a_failure_reaches_every_result(client):
    least, greatest = client.tensor([9]).embedding(ROWS).aminmax()
    later = greatest + 1
    for each in (later, least, greatest):
        with pytest.raises(tt.IndexOutOfRangeError, match="id 9"):
            each.item()


def test_an_op_with_no_tensor_operand(client):
    for fill_value, dtype in ((True, tt.bool), (7, tt.int64), (1.5, tt.float32)):
        filled = client.ops.full((2, 1), fill_value)
        assert (filled.dtype, filled.tolist()) == (dtype, [[fill_value]] * 2)
    assert client.ops.full((), 2**64 - 1, tt.uint64).tolist() == 2**64 - 1
    with pytest.raises(tt.ArgumentError, match="300"):
        client.ops.full(2, 300, tt.uint8)
    with pytest.raises(tt.LayoutError, match="negative"):
        client.ops.full([2, -1], 0)
