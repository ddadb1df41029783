"""Random ops in compiled functions."""

import numpy as np
import pytest

import teletensor as tt


def test_calls_draw_what_eager_calls_would(client, counted):
    def noisy(x):
        return x.dropout(0.5), x.dropout(0.5), client.rand(3), (x + 1).multinomial(2)

    x, compiled, drawn = client.ones(64), counted(noisy), []
    for function in (noisy, compiled):
        client.manual_seed(1)
        drawn.append([[each.tolist() for each in function(x)] for _ in range(3)])
    assert drawn[0] == drawn[1]
    assert drawn[0][0][0] != drawn[0][0][1] != drawn[0][1][1]
    assert len(compiled.traces) == 1


def test_a_function_of_no_tensor_draws_anew_and_explaining_it_draws_nothing(client):
    noise = tt.compile(lambda: client.rand(4))
    client.manual_seed(2)
    expected = [client.rand(4).tolist() for _ in range(2)]
    client.manual_seed(2)
    assert noise.explain().launches
    assert [noise().tolist(), noise().tolist()] == expected


@pytest.mark.parametrize("is_backward_inside", [False, True])
def test_each_calls_gradient_has_that_calls_mask(client, is_backward_inside):
    weight = client.ones(100, requires_grad=True)

    @tt.compile
    def step():
        dropped = weight.dropout(0.5)
        if is_backward_inside:
            dropped.sum().backward()
        return dropped.detach() if is_backward_inside else dropped

    first, second = step(), step()
    if not is_backward_inside:
        (first + second).sum().backward()
    assert first.tolist() != second.tolist()
    np.testing.assert_array_equal(weight.grad.numpy(), (first + second).numpy())


def test_seeding_inside_is_refused(client):
    with pytest.raises(tt.ArgumentError, match="call it outside"):
        tt.compile(lambda: client.manual_seed(0))()
