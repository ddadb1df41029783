"""Gradients and optimizers: inside a compiled function, and through one. Eager is the reference."""

import numpy as np
import pytest

import teletensor as tt

RNG = np.random.default_rng(0)
W, B, X = RNG.standard_normal((3, 4)), RNG.standard_normal(3), RNG.standard_normal((6, 5, 4))


def eager(function):
    return function


def assert_alike(scenario):
    """`scenario(wrap)` returns tensors, and is run with and without `tt.compile` as `wrap`."""
    for got, expected in zip(scenario(tt.compile), scenario(eager), strict=True):
        assert (got is None) == (expected is None)
        if got is not None:
            assert got.requires_grad == expected.requires_grad
            np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-9, 1e-12, strict=True)


def marked(client, *arrays):
    return [client.tensor(each).requires_grad_() for each in arrays]


OPTIMIZERS = {
    "sgd": lambda params: tt.optim.SGD(params, 0.1),
    "damped": lambda params: tt.optim.SGD(params, 0.1, 0.9, dampening=0.3, weight_decay=0.1),
    "nesterov": lambda params: tt.optim.SGD(params, 0.1, 0.9, nesterov=True),
    "adamw": lambda params: tt.optim.AdamW(params, 0.1),
}


@pytest.mark.parametrize("zeroing", ["first", "last", "outside", "zeros", "never"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_training_step_is_traced_once_and_follows_the_learning_rate(client, name, zeroing):
    traces = []

    def scenario(wrap):
        w, b = marked(client, W, B)
        optimizer, losses = OPTIMIZERS[name]([w, b]), []

        def step(x):
            traces.append(wrap)
            if zeroing == "first":
                optimizer.zero_grad()
            loss = (x.linear(w, b).tanh() ** 2).mean()
            loss.backward()
            optimizer.step()
            if zeroing in ("last", "zeros"):
                optimizer.zero_grad(set_to_none=zeroing == "last")
            return loss

        wrapped = wrap(step)
        for number, x in enumerate(client.tensor(X)):
            optimizer.lr = 0.1 / (1 + number)
            if zeroing == "outside":
                optimizer.zero_grad()
            if number == 3:
                # Eager steps and compiled ones share the optimizer's state.
                losses.append(step(x))
                traces.pop()
            losses.append(wrapped(x))
        return *losses, w, b, w.grad, b.grad

    assert_alike(scenario)
    assert traces.count(tt.compile) == 1


def test_a_learning_rate_may_be_set_and_read_inside(client):
    def scenario(wrap):
        (w,) = marked(client, B)
        optimizer = tt.optim.SGD([w], 1.0)

        @wrap
        def step():
            (w * w).sum().backward()
            optimizer.lr *= 0.5
            optimizer.step()

        for _ in range(3):
            step()
        assert optimizer.lr == 0.125
        return (w,)

    assert_alike(scenario)


def test_half_precision_parameters_keep_their_dtype(client):
    for make in OPTIMIZERS.values():
        outcomes = []
        for wrap in (eager, tt.compile):
            w = client.tensor(B, tt.float16).requires_grad_()
            optimizer = make([w])
            step = wrap(
                lambda w=w, o=optimizer: (o.zero_grad(), (w * w).sum().backward(), o.step())
            )
            for _ in range(3):
                step()
            outcomes.append(w.numpy())
        np.testing.assert_allclose(*outcomes, atol=2e-3, strict=True)


def test_backward_inside_reaches_whichever_tensor_is_passed(client, counted):
    f = counted(lambda w, x: (w * x).sum().backward())
    (a, b), x = marked(client, B, B), client.tensor([1.0, 2.0, 3.0], tt.float64)
    for each in (a, b, a):
        f(each, x)
    assert (a.grad.tolist(), b.grad.tolist(), len(f.traces)) == ([2, 4, 6], [1, 2, 3], 1)


def test_a_parameter_may_be_both_passed_and_held_by_the_optimizer(client):
    def scenario(wrap):
        w, other = marked(client, B, B + 1)
        optimizer = tt.optim.SGD([w], 0.1)

        @wrap
        def step(given):
            (given * given).sum().backward()
            optimizer.step()

        for each in (w, other, w, other):
            step(each)
        return w, other, w.grad, other.grad

    assert_alike(scenario)


def test_a_function_may_mark_its_argument_or_a_copy(client):
    def scenario(wrap):
        @wrap
        def slopes(x):
            own = x.detach().requires_grad_()
            (x.requires_grad_().sin() * own).sum().backward()
            return own, own.grad

        xs = [client.tensor(each) for each in X[:2]]
        returned = [each for x in xs for each in slopes(x)]
        return *xs, *(x.grad for x in xs), *returned, returned[2].grad

    assert_alike(scenario)


def test_a_call_can_be_differentiated(client):
    def scenario(wrap):
        w, b, x = marked(client, W, B, X)

        @wrap
        def layer(x, scale):
            hidden = x[1:].linear(w, b).gelu()
            hidden[0] *= scale
            return hidden.softmax(-1), hidden.T, x[0], hidden.argmax()

        loss = 0
        for row in (x[0], x[2], x[1].sin(), x[3, :1].expand(5, 4)):
            soft, turned, first, _ = layer(row, b.sum())
            loss = loss + (soft * soft).sum() + turned[1].sum() + first.exp().sum()
        loss.backward()
        return loss, w.grad, b.grad, x.grad

    assert_alike(scenario)


def test_marking_a_captured_tensor_later_takes_effect(client):
    w = client.tensor([1.0, 2.0])
    f, x = tt.compile(lambda x: (x * w[:2]).sum()), client.tensor([3.0, 4.0])
    assert not f(x).requires_grad
    w.requires_grad_()
    f(x).backward()
    assert w.grad.tolist() == [3, 4]
    w.requires_grad_(False)
    assert not f(x).requires_grad


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_gradient_passes_through_writes_to_a_cache(client, is_passed):
    def scenario(wrap):
        (w,), cache = marked(client, B), client.zeros((4, 3), tt.float64)
        traces = []

        @wrap
        def append(position, given):
            traces.append(1)
            target = cache if given is None else given
            target.index_copy_(0, position, (w * target.sum() + w.sin())[None])

        for position in range(4):
            append(client.tensor([position]), cache if is_passed else None)
        assert wrap is eager or len(traces) == 2
        (cache * cache).sum().backward()
        return cache, w.grad

    assert_alike(scenario)


def test_a_write_spoils_what_backward_needs_as_it_does_eagerly(client):
    (w,), x = marked(client, B), client.tensor(B)
    product, clear = tt.compile(lambda x: (w * x).sum()), tt.compile(lambda x: x.zero_())
    loss = product(x)
    clear(x)
    both = tt.compile(lambda x, y: ((w * x).sum(), y.zero_())[0])
    for spoiled in (loss, both(x, x[:1])):
        with pytest.raises(tt.ArgumentError, match="written in place"):
            spoiled.backward()
    both(x, x.clone()[:1]).backward()
    with pytest.raises(tt.ArgumentError, match="no_grad"):
        clear(w)


def test_a_result_whose_backward_has_run_inside_cannot_be_run_again(client):
    (w,) = marked(client, B)

    @tt.compile
    def f(retain):
        (loss := (w * w).sum()).backward(retain_graph=retain)
        return loss

    with pytest.raises(tt.ArgumentError, match="retain_graph"):
        f(False).backward()
    f(True).backward()
    np.testing.assert_allclose(w.grad.numpy(), 6 * B)


def test_backward_inside_cannot_pass_through_an_op_from_outside(client):
    (w,) = marked(client, B)
    made = w * 2
    for f in (
        lambda: tt.compile(lambda x: x.sum().backward())(made),
        tt.compile(made.sum().backward),
    ):
        with pytest.raises(tt.ArgumentError, match="outside"):
            f()
    assert w.grad is None


def test_a_long_tape_is_replayed(client):
    def chain(x):
        for _ in range(1500):
            x = -x
        return x

    (x,) = marked(client, B)
    tt.compile(chain)(x).sum().backward()
    assert x.grad.tolist() == [1, 1, 1]


def test_explain_takes_no_optimizer_step(client):
    def scenario(wrap):
        (w,) = marked(client, B)
        optimizer = tt.optim.AdamW([w], 0.1)
        step = wrap(lambda: ((w * w).sum().backward(), optimizer.step()))
        for _ in range(2):
            if wrap is tt.compile:
                assert step.explain().launches
            step()
        return w, w.grad

    assert_alike(scenario)


def test_a_gradient_cannot_pass_through_a_write_to_an_alias(client):
    (w,), kept = marked(client, B), client.zeros(3, tt.float64)
    for f in (lambda x: x.copy_(w * 3) + kept, lambda x: kept.copy_(w * 3) + x):
        with pytest.raises(tt.ArgumentError, match="clone"):
            tt.compile(f)(kept)
    assert not kept.requires_grad


def test_backward_inside_notices_a_write_through_an_alias_at_a_later_call(client):
    (w,), kept = marked(client, B), client.tensor(B)

    @tt.compile
    def f(x):
        loss = (kept * w).sum()
        x.add_(5)
        loss.backward()

    f(kept.clone())
    with pytest.raises(tt.ArgumentError, match="written in place"):
        f(kept)


def test_an_optimizer_that_is_made_inside_and_kept_is_warned_of(client):
    (w,), kept = marked(client, B), []

    @tt.compile
    def step():
        kept.append(tt.optim.SGD([w]))
        w.sum().backward()
        kept[0].step()

    with pytest.warns(UserWarning, match="optimizer"):
        step()
    with pytest.raises(tt.ArgumentError, match="must be a number"):
        kept[0].lr = client.tensor(0.1)
