"""When a compiled function is traced, and what a call takes, returns and writes."""

import collections
import copy
import dataclasses
import gc
import inspect
import re
import warnings
import weakref

import numpy as np
import pytest

import teletensor as tt

ROWS = np.arange(24, dtype=np.float32).reshape(4, 6)
Pair = collections.namedtuple("Pair", "left right")


def here():
    frame = inspect.currentframe().f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def test_a_later_call_runs_no_python_and_queues_one_step(client, counted):
    f = counted(lambda x, y: (x * y + 1).relu().sum(1))
    x, y = client.tensor(ROWS), client.tensor(-ROWS[0])
    assert f(x, y).tolist() == np.maximum(ROWS * -ROWS[0] + 1, 0).sum(1).tolist()
    result = f(x, y.detach())
    assert (len(f.traces), len(client._state.session.queue.steps)) == (1, 1)
    assert result.tolist() == [1, 1, 1, 1]


def test_each_part_of_the_signature_makes_a_trace_and_an_offset_does_not(client, counted):
    f = counted(lambda x, y, factor=2: x * factor + y)
    x, y = client.tensor(ROWS), client.tensor(ROWS[0])
    marked = y.clone().requires_grad_()
    calls = [
        (x[0], y),
        (x[0].half(), y),
        (x[0, :1], y),
        (x[0, ::-1], y),
        (x[0], x[1]),
        (y, y),
        (x[0], marked),
        (x[0], y, 3),
        (x[0], y, 3.0),
        (x[0], y, 0.0),
        (x[0], y, -0.0),
        (x[0], y, True),
    ]
    for _ in range(2):
        for call in calls:
            a, b, factor = *client.fetch(*call[:2]), [*call, 2][2]
            assert f(*call).tolist() == (a * factor + b).tolist()
        assert len(f.traces) == len(calls)
    assert f(x[3], y=y, factor=2).tolist() == (ROWS[3] * 2 + ROWS[0]).tolist()
    assert f(x[2, ::-1], y).tolist() == (ROWS[2, ::-1] * 2 + ROWS[0]).tolist()
    assert len(f.traces) == len(calls)
    with tt.no_grad():
        assert not f(x[0], marked).requires_grad
    assert len(f.traces) == len(calls) + 1


def test_a_nan_argument_finds_its_trace(client, counted):
    f, x = counted(lambda x, fill: x + fill), client.ones(1)
    assert all(np.isnan(f(x, float("nan")).item()) for _ in range(3))
    assert len(f.traces) == 1


def test_tensors_come_and_go_in_tuples_lists_and_dicts(client):
    @tt.compile
    def f(pair, *more, named, **rest):
        total = pair.left + pair.right[0] + more[0] + named["a"][1] + rest["last"]
        return {"pair": Pair(total, [total, "text"]), "none": None, 3: (total[1:],)}

    for start in (0, 10):
        a, b, c, d, e = (client.full(2, start + n) for n in range(5))
        got = f(Pair(a, [b]), c, named={"a": (7, d)}, last=e)
        assert got["pair"].left.tolist() == [5 * start + 10] * 2
        assert got["pair"].right == [got["pair"].left, "text"]
        assert got["none"] is None
        got["pair"].left.zero_()
        assert got[3][0].tolist() == [0]


def test_dataclasses_and_kinds_of_dict_keep_their_types(client, counted):
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: tt.Tensor
        scale: float

    @counted
    def f(batch, counts):
        return collections.OrderedDict(out=Batch(batch.x * batch.scale, counts["none"])), [*counts]

    for x, scale, key in [(1, 2, 1), (3, 2, 1), (3, 2.0, 1), (3, 2.0, 1.0)]:
        got, keys = f(Batch(client.tensor(x), scale), collections.Counter([key]))
        assert (type(got), repr(keys)) == (collections.OrderedDict, repr([key]))
        assert (repr(got["out"].x.item()), got["out"].scale) == (repr(x * scale), 0)
    assert len(f.traces) == 3


def test_a_function_that_reads_an_offset_is_traced_for_each(client):
    f, x = tt.compile(lambda part: part + part.offset), client.arange(4)
    assert [f(part).tolist() for part in (x[:2], x[2:], x[:2])] == [[0, 1], [4, 5], [0, 1]]


def test_it_binds_and_is_copied_as_the_function_would_be(client):
    class Doubler:
        def __call__(self, x):
            return x * 2

    class Holder:
        static = tt.compile(staticmethod(lambda x: x * 2))
        callable = tt.compile(Doubler())
        bound = tt.compile(Doubler().__call__)

    assert Holder().static(client.tensor(2)).item() == 4
    for f in (Holder().callable, Holder().bound):
        assert f(client.tensor(2)).item() == copy.deepcopy(f)(client.tensor(2)).item() == 4


def test_results_are_the_objects_and_views_that_eager_gives(client):
    kept = client.tensor(ROWS)
    f = tt.compile(lambda x: (x, x[1:], kept, kept.T, (x + 1).T))
    rows = client.tensor(ROWS)
    f(rows[:2])
    same, tail, captured, turned, new = f(given := rows[2:])
    assert same is given
    assert captured is kept
    assert (tail.offset, new.strides) == (18, (1, 6))
    tail.zero_()
    turned[0].zero_()
    assert (rows[3].tolist(), kept[:, 0].tolist()) == ([0] * 6, [0] * 4)


def test_a_function_of_views_alone_sends_nothing(client):
    f, x = tt.compile(lambda x: x.T[1]), client.tensor(ROWS)
    client.sync()
    assert f(x).shape == (4,)
    assert not client._state.session.queue.steps
    assert f(x + 1).tolist() == (ROWS[:, 1] + 1).tolist()


def test_captured_tensors_are_read_and_written_in_order_with_other_steps(client):
    total, factor = client.zeros(3), client.ones(3)

    @tt.compile
    def accumulate(x):
        total.add_(x * factor)

    x = client.tensor([1.0, 2.0, 3.0])
    assert accumulate(x) is None
    between = total.clone()
    factor *= 10
    accumulate(x)
    total[0] = 0
    accumulate(x)
    assert (between.tolist(), total.tolist()) == ([1, 2, 3], [10, 42, 63])


def test_arguments_may_overlap_each_other_and_captured_tensors(client):
    shared = client.arange(8.0)

    def shift(target, source):
        target.copy_(source * 2)
        return source + shared[:4]

    compiled = tt.compile(shift)
    for a, b in [(0, 4), (0, 2), (3, 1), (2, 2)]:
        outcomes = []
        for f in (shift, compiled):
            shared.copy_(np.arange(8))
            outcomes.append((f(shared[a : a + 4], shared[b : b + 4]).tolist(), shared.tolist()))
        assert outcomes[0] == outcomes[1]


def test_as_strided_may_reach_outside_an_argument(client):
    x = client.arange(10.0)
    beyond = tt.compile(lambda x: x.as_strided((4,), (1,)) + 0)
    absolute = tt.compile(lambda x: x.as_strided((2,), (1,), 1) + 0)
    for start in (2, 5, 2):
        assert beyond(x[start : start + 2]).tolist() == [*range(start, start + 4)]
        assert absolute(x[start : start + 2]).tolist() == [1, 2]


def test_tensors_made_inside_are_new_at_each_call(client):
    large = np.arange(2**19, dtype=np.float32)

    @tt.compile
    def f(x):
        counts = client.zeros(2)
        counts += x + client.tensor(large)[-2:]
        return counts, client.ones(2)

    x = client.ones(2)
    for each in f(x):
        each.zero_()
    assert [each.tolist() for each in f(x)] == [[2**19 - 1, 2**19], [1, 1]]


def test_a_compiled_function_may_call_another(client, counted):
    inner = counted(lambda x: x * 2)
    outer = tt.compile(lambda x: inner(inner(x) + 1))
    assert [outer(client.tensor(n)).item() for n in (1, 2)] == [6, 10]
    assert inner(client.tensor(4)).item() == 8


def test_each_instance_has_its_own_traces_and_takes_them_with_it(client):
    class Scale:
        def __init__(self, factor):
            self.factor = client.tensor(factor)

        @tt.compile
        def __call__(self, x):
            """Scale it."""
            return x * self.factor

    double, triple, x = Scale(2), Scale(3), client.tensor(5)
    assert [each(x).item() for each in (double, triple, double)] == [10, 15, 10]
    assert double.__call__.__doc__ == "Scale it."
    gc.disable()
    try:
        factor = weakref.ref(double.factor._view.storage)
        del double
        assert factor() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "read", [tt.Tensor.item, tt.Tensor.numpy, bool, str, np.asarray, lambda x: 1 in x]
)
def test_reading_a_value_is_refused_with_the_users_line(client, read):
    lines = []

    @tt.compile
    def f(x):
        return lines.append(here()), read(x.sum())

    with pytest.raises(tt.ArgumentError, match="cannot read") as raised:
        f(client.ones(2))
    assert __file__ in str(raised.value)
    assert read.__name__ == "<lambda>" or lines[0] in str(raised.value)


def test_a_failed_trace_changes_nothing(client):
    x, w = client.zeros(2), client.ones(2).requires_grad_()
    loss = (w * x).sum()

    @tt.compile
    def f():
        x.add_(1)
        raise KeyError

    with pytest.raises(KeyError):
        f()
    loss.backward()
    assert (x.tolist(), w.grad.tolist()) == ([0, 0], [0, 0])


def test_a_bad_index_spoils_results_and_writes_and_names_its_line(client):
    table, cache, other, lines = client.tensor(ROWS), client.zeros(6), client.ones(1), []

    @tt.compile
    def f(index):
        row, _ = index.embedding(table), lines.append(here())
        cache.copy_(row)
        return row.sum(), other + 1

    assert f(client.tensor(1))[0].item() == ROWS[1].sum()
    for spoiled in (*f(client.tensor(4)), cache):
        with pytest.raises(tt.IndexOutOfRangeError, match=rf"embedding.*{re.escape(lines[0])}"):
            spoiled.numpy()
    assert other.item() == 1


def test_a_tensor_that_escapes_from_a_trace_says_so(client):
    kept = []
    with pytest.warns(UserWarning, match="keeps a tensor"):
        tt.compile(lambda x: kept.append(x + 1))(client.ones(1))
    with pytest.raises(tt.ArgumentError, match="no value outside"):
        (kept[0] * 2).item()


def test_what_a_replay_could_not_do_is_refused(client, server):
    x = client.ones(2)
    with pytest.raises(tt.ArgumentError, match=r"'bias'.*hashable.*client\.tensor"):
        tt.compile(lambda x, bias: x + bias)(x, np.ones(2))
    with pytest.raises(tt.ArgumentError, match="changes a list"):
        tt.compile(lambda xs: xs.append(xs[0] + 1))([x])
    with pytest.raises(tt.ArgumentError, match="changes a list"):
        tt.compile(lambda named: named.update(b=named.pop("a")))({"a": x})
    with tt.connect(server.url) as other, pytest.raises(tt.DeviceError, match="two clients"):
        tt.compile(lambda x, y: (x + 1, y + 1))(x, other.ones(2))

    async def coroutine(x):
        return x

    for wrong in (coroutine, 3):
        with pytest.raises(tt.ArgumentError, match="takes a function"):
            tt.compile(wrong)


def test_weights_may_be_passed_and_captured_but_not_written(client):
    weights = client.weights.push("compiled", {"a": ROWS, "b": ROWS + 1})
    f = tt.compile(lambda w: w[1] + weights["a"][0])
    assert f(weights["a"]).tolist() == (ROWS[1] + ROWS[0]).tolist()
    assert f(weights["b"]).tolist() == (ROWS[1] + 1 + ROWS[0]).tolist()
    clear = tt.compile(lambda x: x.zero_())
    clear(client.tensor(ROWS))
    with pytest.raises(tt.ArgumentError, match="read-only"):
        clear(weights["a"])


@pytest.mark.parametrize("changing", ["position", "x"])
def test_one_warning_names_the_argument_that_changes(client, changing):
    f, x = tt.compile(lambda x, position, mode: x.sum() + position), client.ones(50)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(40):
            assert len(caught) == (n > 32)
            f(*((x[:n], 0) if changing == "x" else (x, n)), n % 2)
    (warning,) = caught
    assert f"argument {changing!r}" in str(warning.message)
    assert warning.filename == __file__


def test_explain_shows_the_fused_launches_and_changes_nothing(client):
    weight, bias, total = client.ones((64, 32)), client.ones(64), client.zeros(8)

    @tt.compile
    def f(x):
        total.copy_(total + (x.linear(weight, bias).relu() * 2).sum(1))

    explained = f.explain(client.ones((8, 32)))
    assert total.tolist() == [0] * 8
    assert explained.steps == 6
    assert len(explained.launches) <= 4
    assert all(each["seconds"] > 0 and each["bytes"] > 0 for each in explained.launches)
    assert explained.arena_bytes >= 8 * 64 * 4
    assert "linear" in explained
    assert "test_calls.py" in explained
    assert tt.compile(lambda x: x).explain(total).launches == []
