"""Seeds, and the distributions of the random ops. Every seed is fixed, so no test is flaky."""

import itertools
import math
import os

import numpy as np
import pytest

import teletensor as tt
from teletensor.spec.ops import OPS
from teletensor_service.selftest.samples import philox
from teletensor_service.selftest.samples.attention import plain_attention

COUNT = 20_000


@pytest.fixture
def client(client):
    client.manual_seed(0)
    return client


def assert_follows(samples, cdf):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    levels = np.array([*map(cdf, np.sort(np.asarray(samples, float), None))])
    assert np.abs(levels - np.arange(len(levels)) / len(levels)).max() < 1.95 / len(levels) ** 0.5


def assert_in_proportion(counts, shares):
    """Pearson's test, at four standard deviations."""
    expected, freedom = np.sum(counts) * np.divide(shares, np.sum(shares)), len(counts) - 1
    assert ((counts - expected) ** 2 / expected).sum() < freedom + 4 * (2 * freedom) ** 0.5


def normal_cdf(mean, std):
    return lambda x: math.erfc((mean - x) / std / 2**0.5) / 2


def test_the_generator_gives_the_published_words_of_philox(client):
    published = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8], np.uint32)
    assert philox.words(0, 4).tolist() == published.tolist()
    drawn = client.ops.randint(-(2**63), 2**63, [2], seed=0)
    assert (drawn.view(np.uint64) ^ 2**63).view(np.uint32).tolist() == published.tolist()


def test_a_seed_repeats_the_calls_whatever_another_client_draws(client, server):
    def drawn(between):
        client.manual_seed(7)
        first = client.rand(4)
        between()
        return [first.tolist(), client.rand(4).tolist(), client.ops.rand([4]).tolist()]

    with tt.connect(server.url) as other:
        alone, beside = drawn(lambda: None), drawn(lambda: other.rand(4).tolist())
    assert alone == beside
    assert alone[0] != alone[1] != alone[2]


def test_unseeded_clients_and_requests_draw_differently(server, http):
    with tt.connect(server.url) as first, tt.connect(server.url) as second:
        assert first.rand(4).tolist() != second.rand(4).tolist()
    assert len({http.post("/ops/rand", json={"size": [4]}).text for _ in range(2)}) == 2
    assert len({http.post("/ops/rand", json={"size": [4], "seed": 3}).text for _ in range(2)}) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_draws_other_numbers_than_its_parent(client):
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writable, client.ops.rand([4]).tobytes())
        finally:
            os._exit(0)
    os.close(writable)
    os.waitpid(child, 0)
    with open(readable, "rb") as pipe:
        theirs = pipe.read()
    assert len(theirs) == 16
    assert theirs != client.ops.rand([4]).tobytes()


def test_all_seeds_share_one_rule_and_its_plans():
    first, *others = (OPS["randn"].bind({"size": [3], "seed": each}).meta for each in (1, 2, None))
    assert others == [first, first]


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda c: c.rand(COUNT), lambda x: x),
        (lambda c: c.rand(COUNT, dtype=tt.float64), lambda x: x),
        (lambda c: c.randn(COUNT + 1), normal_cdf(0, 1)),
        (lambda c: c.randn(2, COUNT).sum(0), normal_cdf(0, 2**0.5)),
        (lambda c: tt.normal(c.full([COUNT], 3.0), 2), normal_cdf(3, 2)),
        (lambda c: c.empty(2, COUNT).t().normal_(-1, 0.5), normal_cdf(-1, 0.5)),
        (lambda c: c.empty(COUNT).uniform_(-2, 6), lambda x: (x + 2) / 8),
        (lambda c: c.empty(COUNT).exponential_(3), lambda x: -math.expm1(-3 * x)),
        (lambda c: c.randint(-(2**62), 2**63, [COUNT]), lambda x: (x / 2**62 + 1) / 3),
    ],
)
def test_continuous_distributions(client, draw, cdf):
    assert_follows(draw(client).numpy(), cdf)


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda c: c.randint(7, (COUNT,)), [1] * 7),
        (lambda c: tt.randint_like(c.empty(COUNT), 3, 8) - 3, [1] * 5),
        (lambda c: c.full([COUNT], 0.2).bernoulli(), [8, 2]),
        (lambda c: c.empty(COUNT, dtype=tt.bool).bernoulli_(0.9), [1, 9]),
        (lambda c: c.empty(COUNT, 1).bernoulli_(c.tensor([0.3])), [7, 3]),
        (lambda c: c.ones(COUNT).dropout(0.25) * 0.75, [1, 3]),
        (lambda c: c.tensor([1.0, 5, 2]).multinomial(COUNT, True), [1, 5, 2]),
        (lambda c: c.tensor([1.0, 5, 2]).expand(COUNT, 3).multinomial(1), [1, 5, 2]),
    ],
)
def test_discrete_distributions(client, draw, shares):
    assert_in_proportion(np.bincount(draw(client).numpy().ravel().astype(int)), shares)


def test_16_bit_uniform_numbers_stay_below_their_end(client):
    assert client.rand(COUNT, dtype=tt.bfloat16).float().numpy().max() == 1 - 2**-8
    assert client.empty(COUNT, dtype=tt.float16).uniform_(1, 2).numpy().max() < 2


def test_every_permutation_is_as_likely(client):
    drawn = tt.stack([client.randperm(4) for _ in range(600)]).numpy()
    orders, counts = np.unique(drawn, axis=0, return_counts=True)
    assert [*map(tuple, orders)] == [*itertools.permutations(range(4))]
    assert_in_proportion(counts, [1] * 24)


def test_a_long_permutation_parts_its_neighbours(client):
    order = client.randperm(COUNT).numpy()
    assert np.array_equal(np.sort(order), np.arange(COUNT))
    for gap in (1, math.isqrt(COUNT) + 1):
        assert_follows((order[gap:] - order[:-gap]) % COUNT, lambda x: x / COUNT)


def test_without_replacement_each_sample_is_drawn_from_what_is_left(client):
    weights = [1.0, 0.0, 2.0, 5.0]
    drawn = client.tensor(weights).expand(3000, 4).multinomial(2).numpy()
    pairs, counts = np.unique(drawn, axis=0, return_counts=True)
    assert [*map(tuple, pairs)] == [*itertools.permutations((0, 2, 3), 2)]
    assert_in_proportion(counts, [weights[a] * weights[b] / (8 - weights[a]) for a, b in pairs])


def test_a_weight_of_zero_is_never_drawn(client):
    weights = client.tensor([0, 0, 5e-324, 0, 0], tt.float64)
    assert set(weights.multinomial(500, replacement=True).tolist()) == {2}


@pytest.mark.parametrize(
    ("row", "samples", "words"),
    [
        ([1, -1, 3], 1, "a negative weight"),
        ([1, math.nan, 3], 1, "a NaN"),
        ([1, math.inf, 3], 2, "a NaN, an infinity"),
        ([0, 0, 0], 1, "only zeros"),
        ([0, 1, 0], 2, "fewer than 2 weights above zero"),
    ],
)
def test_bad_weights_are_an_error(client, row, samples, words):
    with pytest.raises(tt.ArgumentError, match=f"multinomial: row 1 of input has {words}"):
        client.tensor([[1.0, 1, 1], row]).multinomial(samples).tolist()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.manual_seed(2**64), "must fit 64 bits"),
        (lambda c: c.rand(2, dtype=tt.int32), "dtype must be a float"),
        (lambda c: c.randint(3, 3, [1]), "low must be below high"),
        (lambda c: c.randint(300, [1], dtype=tt.uint8), "only 0 to 255"),
        (lambda c: c.randperm(3000, dtype=tt.float16), "only -2048 to 2048"),
        (lambda c: c.normal(0, -1, [1]), "std must be at least 0"),
        (lambda c: c.ones(2).dropout(1.5, training=False), "p must be from 0 to 1"),
        (lambda c: c.ones(2).dropout(seed=c.ones(1)), "an int64 tensor; got float32"),
        (lambda c: c.ones(2).dropout(seed=[1, 2]), "one element"),
        (lambda c: c.ones(2).multinomial(3), "without replacement"),
        (lambda c: c.ones(2).uniform_(1, 0), "cannot draw from 1 to 0"),
        (lambda c: c.ones(2).exponential_(0), "lambd must be above 0"),
    ],
)
def test_bad_arguments_are_named(client, call, words):
    with pytest.raises(tt.Error, match=words):
        call(client)


@pytest.mark.parametrize("inplace", [False, True])
def test_dropouts_gradient_has_its_mask(client, inplace):
    x = client.ones(300, requires_grad=True)
    doubled = x * 2
    dropped = tt.dropout(doubled, 0.5, inplace=inplace)
    dropped.sum().backward()
    assert (dropped is doubled) == inplace
    assert x.grad.tolist() == dropped.tolist()
    assert set(dropped.tolist()) == {0, 4}
    assert tt.dropout(x, training=False) is x


def test_attentions_dropout_and_its_gradient(client):
    """With the identity as the values, the result is the weights themselves."""
    query, key = client.randn(2, 4, 30, 8), client.randn(2, 2, 20, 8)
    value, options = client.eye(20).expand(2, 2, 20, 20), {"is_causal": True, "enable_gqa": True}
    operands = [each.clone().requires_grad_() for each in (query, key, value)]
    dropped = tt.scaled_dot_product_attention(*operands, dropout_p=0.25, **options)
    arrays = client.fetch(query.double(), key.double(), value.double())
    weights, got = plain_attention(*arrays, **options), dropped.numpy()
    np.testing.assert_allclose(got, (got != 0) * weights / 0.75, 1e-4)
    assert_in_proportion(np.bincount(got[weights > 0] != 0), [1, 3])

    grad, mask = client.randn(got.shape), client.tensor((got != 0) / 0.75, tt.float32)
    plain = [each.clone().requires_grad_() for each in (query, key, value)]
    shared = plain[2].index_select(1, [0, 0, 1, 1])
    ((tt.scaled_dot_product_attention(*plain[:2], value, **options) * mask) @ shared).backward(grad)
    dropped.backward(grad)
    for ours, expected in zip(operands, plain, strict=True):
        np.testing.assert_allclose(ours.grad.numpy(), expected.grad.numpy(), 1e-4, 1e-5)


def test_a_graph_draws_afresh_unless_it_is_given_a_seed(http):
    steps = [
        {"op": "rand", "args": {"size": [4]}, "store": "a"},
        {"op": "rand", "args": {"size": [4]}, "store": "b"},
        {"op": "rand", "args": {"size": [4], "seed": {"id": "seed"}}, "store": "c"},
    ]
    inputs, ids = {"seed": {"dtype": "int64", "shape": []}}, [{"id": each} for each in "abc"]
    http.put("/graphs/noise", json={"inputs": inputs, "steps": steps, "outputs": ids})
    call = {"graph": "noise", "args": {"seed": 5}, "store": [*"abc"]}
    batch = {"steps": [call], "fetch": ids, "free": [*"abc"]}
    replies = [http.post("/run?format=list", json=batch).json()["outputs"] for _ in range(2)]
    http.delete("/graphs/noise")
    (a, b, c), (next_a, _, next_c) = ([each["data"] for each in reply] for reply in replies)
    assert b != a != next_a
    assert c == next_c == philox.uniform([4], 5).tolist()
