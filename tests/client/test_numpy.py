"""NumPy's functions and operators on Tensors. The same call on arrays is the reference."""

import copy
import operator

import numpy as np
import pytest

import teletensor as tt

X = np.float32([[3, 1, 2], [-1, 5, 0.5]])
SECOND_OPERANDS = {
    **dict.fromkeys(("reshape", "broadcast_to"), ((3, 2),)),
    **dict.fromkeys(("repeat", "tile", "roll", "take", "split", "hsplit", "vsplit"), (1,)),
    **dict.fromkeys(("swapaxes", "moveaxis", "clip"), (0, 1)),
    **dict.fromkeys(("dot", "matmul"), (X.T,)),
    "where": (1, 2),
    "quantile": (0.5,),
}
SHARED_NAMES = [
    name
    for name in sorted({*dir(tt.Tensor), *tt.__all__})
    if name[0] != "_" and name in np.__all__ and callable(vars(np).get(name))
    if not isinstance(vars(np)[name], type)
]


def outcome(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except (IndexError, TypeError, ValueError) as error:
        return type(error)


def test_every_function_whose_name_both_have_is_numpys(client):
    x, ran = client.tensor(X), 0
    for name in SHARED_NAMES:
        for others in ((), (X.copy(),), SECOND_OPERANDS.get(name, (0,))):
            expected = outcome(vars(np)[name], X, *copy.deepcopy(others))
            if not isinstance(expected, type) and name != "empty_like":
                got, ran = outcome(vars(np)[name], x, *others), ran + 1
                assert type(got) is type(expected), name
                np.testing.assert_equal(got, expected, name)
    assert ran > len(SHARED_NAMES) > 50


def test_keywords_lists_and_ufunc_methods(client):
    x = client.tensor(X)
    assert np.sum(x, axis=0, keepdims=True).tolist() == [[2, 6, 2.5]]
    assert np.var(x) == np.var(X)
    assert np.concatenate([x, X], axis=1).shape == (2, 6)
    assert np.maximum.reduce(x, axis=1, where=x < 4, initial=0).tolist() == [3, 0.5]


def test_sizes_cost_no_request(client):
    x = client.tensor(X)
    before = client.stats.requests
    assert (np.size(x), np.size(x, 1), np.shape(x), np.ndim(x)) == (6, 3, (2, 3), 2)
    assert client.stats.requests == before


@pytest.mark.parametrize("left", [X, np.float32(2)], ids=["array", "scalar"])
def test_an_operator_gives_a_tensor_and_its_ufunc_an_array(client, left):
    x, pairs = client.tensor(X), [(operator.add, np.add), (operator.lt, np.less)]
    for function, ufunc in [*pairs, (operator.mul, np.multiply), (operator.eq, np.equal)] * 2:
        by_operator, by_ufunc = (each(left, x) for each in (function, ufunc))
        assert (type(by_operator), type(by_ufunc)) == (tt.Tensor, np.ndarray)
        assert by_operator.tolist() == by_ufunc.tolist() == ufunc(left, X).tolist()


@pytest.mark.parametrize("update", [operator.iadd, operator.imul, operator.isub, operator.ipow])
def test_an_update_writes_to_the_array(client, update):
    array = np.full_like(X, 2)
    assert update(array, client.tensor(X)) is array
    assert array.tolist() == update(np.full_like(X, 2), X).tolist()


def test_writes_that_would_be_lost_are_refused(client):
    array, x = X.copy(), client.tensor(X)
    with pytest.raises(tt.ArgumentError, match="gradient"):
        array += x.clone().requires_grad_()
    assert np.array_equal(array, X)
    for write in (
        lambda: np.add(X, 1, out=x),
        lambda: np.add.at(x, 0, 1),
        lambda: np.copyto(x, 0),
        lambda: np.cumsum(X, 0, out=x),
    ):
        with pytest.raises(tt.ArgumentError, match="cannot write"):
            write()
