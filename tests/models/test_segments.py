"""Branches, shapes that depend on data, repeated layers, and the plans that a model keeps."""

import numpy as np
import pytest

from support.engines import make_engine
from support.models import load_onnx, parse_model, planned_segments, run_loaded, run_onnx
from teletensor.spec.errors import Error
from teletensor_service.engine import Limits
from teletensor_service.engine.stores import loaded_model

F = np.float32


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, F)


def ints(*numbers):
    return np.array(numbers, np.int64)


def test_each_call_takes_its_own_branch_of_a_nested_if(check):
    text = """g (float[?] x, bool flag) => (float[?] y, float[?] z) {
        total = ReduceSum<keepdims = 0>(x)
        is_up = Greater(total, zero)
        doubled = Add(x, x)
        y = If(is_up) <
            then_branch = up () => (float[?] a) { a = Concat<axis = 0>(doubled, x) },
            else_branch = down () => (float[?] b) {
                b = If(flag) <
                    then_branch = same () => (float[?] c) { c = Neg(x) },
                    else_branch = fixed () => (float[?] d) { d = Neg(table) }
                >
            }
        >
        z = Neg(x)
    }"""
    x = abs(normal(40))
    calls = [{"x": each, "flag": np.array(flag)} for each in (x, -x, -x) for flag in (True, False)]
    check(parse_model(text, zero=F(0), table=normal(50)), *calls)


def test_shapes_follow_the_data_when_the_input_shape_stays(check):
    text = """g (float[?] x) => (float[?] kept, int64[?] steps, float[?] tail) {
        tail = Slice(x, one, far)
        mask = Greater(x, zero)
        places = NonZero(mask)
        flat = Reshape(places, any)
        kept = Gather(x, flat)
        most = ArgMax<keepdims = 0>(x)
        steps = Range(start, most, step)
    }"""
    numbers = {"one": ints(1), "far": ints(99), "any": ints(-1), "start": 0, "step": 1}
    calls = [normal(60, seed=seed) for seed in (0, 1, 2, 0)] + [-abs(normal(60))]
    check(parse_model(text, zero=F(0), **numbers), *({"x": each} for each in calls))


def test_an_output_may_be_an_input_a_constant_a_shape_or_another_output(check):
    text = """g (float[?, ?] x) => (float[?, ?] x, float[50] table, int64[2] size, float[?, ?] a,
                                    float[?, ?] b, float[?, ?] turned, float[50] folded) {
        size = Shape(x)
        a = Relu(x)
        b = Relu(x)
        turned = Transpose(a)
        folded = Exp(table)
    }"""
    check(parse_model(text, table=normal(50)), {"x": normal(7, 9)}, {"x": normal(0, 9)})


def layered(widths, scales, taps=()):
    """Each layer has shape arithmetic, a count that depends on data, and weights of its own."""
    lines, constants = [], {"zero": F(0), "any": ints(-1), "first": ints(0)}
    for n, (width, scale) in enumerate(zip(widths, scales, strict=True)):
        constants |= {f"w{n}": normal(16, width, seed=n) / 4, f"scale{n}": F(scale)}
        constants[f"v{n}"] = normal(width, 16, seed=n) / 4
        lines += [f"h{n} = MatMul(x{n}, w{n}) t{n}_0 = Mul(h{n}, scale{n})"]
        lines += [f"t{n}_{k + 1} = {('Sin', 'Neg')[k % 2]}(t{n}_{k})" for k in range(20)]
        lines += [
            f"o{n} = MatMul(t{n}_20, v{n}) s{n} = Shape(o{n}) f{n} = Reshape(o{n}, any)",
            f"m{n} = Greater(f{n}, zero) p{n} = NonZero(m{n}) q{n} = Reshape(p{n}, any)",
            f"k{n} = Gather(f{n}, q{n}) c{n} = ReduceMax(k{n}) r{n} = Reshape(f{n}, s{n})",
            f"a{n} = Sub(r{n}, c{n}) x{n + 1} = Add(a{n}, {'x0' if n == 4 else f'x{n}'})",
        ]
    outputs = ", ".join(f"float[?, ?] {name}" for name in (f"x{len(widths)}", *taps))
    text = f"g (float[?, 16] x0) => ({outputs}) {{ {' '.join(lines)} }}"
    return parse_model(text, **constants)


@pytest.mark.parametrize("seed", range(4))
def test_layers_that_are_nearly_alike_each_keep_their_own_meaning(check, seed):
    rng = np.random.default_rng(seed)
    taps = [f"{kind}{rng.integers(9)}" for kind in ("h", "o")][: seed % 3]
    model = layered(rng.choice([8, 8, 8, 9], 9), rng.choice([1, 1, 1, 0.5], 9), taps)
    check(model, {"x0": normal(3, 16)}, {"x0": normal(4, 16)})


def test_a_repeated_layer_is_planned_once(engine):
    def planned_ops(depth):
        lines = [
            f"t{n}_0 = MatMul(t{n - 1}_30, w{n}) "
            + " ".join(f"t{n}_{k + 1} = Sin(t{n}_{k})" for k in range(30))
            for n in range(1, depth + 1)
        ]
        text = f"g (float[?, 8] t0_30) => (float[?, 8] t{depth}_30) {{ {' '.join(lines)} }}"
        weights = {f"w{n}": normal(8, 8, seed=n) for n in range(1, depth + 1)}
        loaded = load_onnx(engine, parse_model(text, **weights))
        run_loaded(engine, loaded, {"t0_30": normal(2, 8)})
        return sum(each.ops for each in planned_segments(loaded))

    assert planned_ops(40) == planned_ops(10) < 3 * 31


def test_plans_for_ever_new_lengths_take_bounded_memory(engine, monkeypatch):
    monkeypatch.setattr(loaded_model, "_MOST_SEGMENT_BYTES", 20_000)
    loaded = load_onnx(engine, parse_model("g (float[?] x) => (float[?] y) { y = Neg(x) }"))
    for length in [*range(1, 60), 1]:
        x = normal(length)
        np.testing.assert_array_equal(run_loaded(engine, loaded, {"x": x})["y"], -x)
    assert 1 < len(planned_segments(loaded)) < 10


def test_an_output_that_is_not_asked_for_is_not_computed(engine):
    text = """g (int64[?] ids) => (float[?] found, int64[?] minus) {
        found = Gather(table, ids) minus = Neg(ids)
    }"""
    loaded, inputs = load_onnx(engine, parse_model(text, table=normal(50))), {"ids": ints(1, 50)}
    assert run_loaded(engine, loaded, inputs, outputs=["minus"])["minus"].tolist() == [-1, -50]
    with pytest.raises(Error, match=r"index 50 at position \[1\].*Gather 'found'") as refusal:
        run_loaded(engine, loaded, inputs)
    assert refusal.value.code == "index_out_of_range"


def test_random_nodes_differ_from_each_other_and_between_calls_unless_seeded(engine):
    text = """g (float[40] x) => (float[40] a, float[40] b) {
        a = RandomNormalLike(x) b = RandomNormalLike(x)
    }"""
    loaded, inputs = load_onnx(engine, parse_model(text)), {"x": normal(40)}
    calls = [run_loaded(engine, loaded, inputs, seed=seed) for seed in (1, 1, 2, None, None)]
    assert len({each.tobytes() for call in calls for each in call.values()}) == 8
    np.testing.assert_array_equal(calls[0]["b"], calls[1]["b"])


FILLED = "c = ConstantOfShape<value = float[1] {1}>(shape)"


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("body", "limits", "named"),
    [
        (f"{FILLED} y = Add(x, c)", {"max_tensor_bytes": 10**5}, "max_tensor_bytes"),
        (f"{FILLED} d = Exp(c) y = Add(x, d)", {"max_weights_bytes": 10**5}, "max_weights_bytes"),
        ("y = MatMul(x, x)", {"max_work": 10**6}, "MatMul 'y'.*max_work"),
        ("s = MatMul(x, x) y = MatMul(s, x)", {"max_batch_work": 2 * 10**7}, "max_batch_work"),
        ("y = Sum(x, x, x, x, x, x, x)", {"max_model_nodes": 5}, "max_model_nodes"),
    ],
)
def test_a_limit_refuses_a_model_or_its_call_by_name(body, limits, named):
    model = parse_model(f"g (float[?, ?] x) => (float[?, ?] y) {{ {body} }}", shape=ints(200, 200))
    with pytest.raises(Error, match=named) as refusal:
        run_onnx(make_engine("cpu", limits=Limits(**limits)), model, {"x": normal(200, 200)})
    assert refusal.value.code == "too_large"


@pytest.mark.only_on("cpu")
def test_packings_that_outgrow_their_weights_are_kept_only_within_an_allowance(engine):
    lines = [f"x{n + 1} = Conv<pads = [1, 1, 1, 1]>(x{n}, w{n})" for n in range(4)]
    text = f"g (float[1, 128, 32, 32] x0) => (float[1, 128, 32, 32] x4) {{ {' '.join(lines)} }}"
    weights = {f"w{n}": normal(128, 128, 3, 3, seed=n) / 34 for n in range(4)}
    loaded, inputs = load_onnx(engine, parse_model(text, **weights)), {"x0": normal(1, 128, 32, 32)}
    first, *later = (run_loaded(engine, loaded, inputs)["x4"] for _ in range(3))
    np.testing.assert_array_equal(later, [first, first])
    entries = [e for each in loaded.stored.values() for e in each.storage.packed.values() if e]
    packed = sum(4 * each.value.storage.size for each in entries)
    # Winograd's packings of all four would take 9 MiB.
    assert 0 < packed <= loaded.mapped_bytes + 4 * 2**20


def test_a_constant_that_fails_in_a_branch_fails_only_the_calls_that_take_it(engine):
    text = """g (bool flag) => (float[?] y) { y = If(flag) <
        then_branch = good () => (float[?] a) { a = Neg(table) },
        else_branch = bad () => (float[?] b) { b = Gather(table, far) }
    > }"""
    loaded = load_onnx(engine, parse_model(text, table=normal(50), far=ints(1, 50)))
    np.testing.assert_array_equal(run_loaded(engine, loaded, {"flag": True})["y"], -normal(50))
    with pytest.raises(Error, match="index 50"):
        run_loaded(engine, loaded, {"flag": False})


def reshaping_chain(steps):
    """Each step waits for a shape from the device."""
    lines = [
        f"s{n + 1} = Max(s0, k{n}) r{n} = Reshape(x{n}, s{n + 1}) x{n + 1} = Neg(r{n})"
        for n in range(steps)
    ]
    text = f"g (float[?] x0, int64[?] s0) => (float[?] x{steps}) {{ {' '.join(lines)} }}"
    return parse_model(text, **{f"k{n}": ints(-n) for n in range(steps)})


@pytest.mark.only_on("cpu")
def test_a_call_needs_only_the_memory_of_the_values_that_are_alive():
    engine, x = make_engine("cpu", limits=Limits(max_memory_bytes=2**25)), normal(2**20)
    result = run_onnx(engine, reshaping_chain(20), {"x0": x, "s0": ints(x.size)})
    np.testing.assert_array_equal(result["x20"], x)


def test_a_call_may_wait_for_only_so_many_shapes(engine):
    with pytest.raises(Error, match="more than 1024 times"):
        run_onnx(engine, reshaping_chain(1025), {"x0": normal(40), "s0": ints(40)})


def test_the_values_that_a_plan_depends_on_count_toward_the_cache(engine, monkeypatch):
    monkeypatch.setattr(loaded_model, "_MOST_SEGMENT_BYTES", 2**18)
    text = "g (float[?] x, float[?] ratio) => (float[?] y) { y = Dropout(x, ratio) }"
    loaded = load_onnx(engine, parse_model(text))
    for seed in range(20):
        run_loaded(engine, loaded, {"x": normal(40), "ratio": normal(2**14, seed=seed)})
    assert len(planned_segments(loaded)) < 6


def test_a_scalar_input_is_traced_by_value_only_if_no_kernel_reads_it(check):
    text = """g (int64[?] x, int64 rate, int64 shift) => (int64[?] y) {
        is_fast = Equal(rate, fast)
        is_up = Greater(shift, zero)
        both = And(is_fast, is_up)
        y = If(both) <
            then_branch = up () => (int64[?] a) { a = Add(x, shift) },
            else_branch = down () => (int64[?] b) { b = Sub(x, shift) }
        >
    }"""
    pairs = [(16000, 1), (16000, 2), (8000, 3), (16000, -4)]
    calls = [{"x": ints(*range(40)), "rate": np.array(a), "shift": np.array(b)} for a, b in pairs]
    assert check(parse_model(text, fast=16000, zero=0), *calls).program.shaping_inputs == {"rate"}


def test_a_scalar_that_keeps_changing_stops_costing_plans(check):
    text = """g (float[?] x, int64 step) => (float[?] y) {
        later = Greater(step, zero)
        y = If(later) <
            then_branch = next () => (float[?] a) { a = Neg(x) },
            else_branch = first () => (float[?] b) { b = Abs(x) }
        >
    }"""
    calls = [{"x": normal(40), "step": np.array(step)} for step in (*range(50), 0)]
    assert len(planned_segments(check(parse_model(text, zero=0), *calls))) < 10
