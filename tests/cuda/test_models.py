"""A model's call that keeps coming back replays as one graph, whatever its segments."""

import numpy as np
import pytest

import teletensor as tt
from emulator.cuda import EmulatedCuda
from support.engines import make_engine
from teletensor_service.onnx import program

# The offline GPU host need not have onnx.
ReferenceEvaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator
models = pytest.importorskip("support.models")

LAYERS, WIDTH, WORDS = 3, 8, 11
# The calls that it takes for a model's segments to be joined, and then captured.
WARM_UPS = 6
_LAYER = """
    q{n} = MatMul(h{m}, wq{n})
    k{n} = MatMul(h{m}, wk{n})
    a{n}_0 = Mul(q{n}, k{n})
    {chain}
    s{n} = Softmax(a{n}_24)
    h{n} = Add(s{n}, h{m})
"""


@pytest.fixture(autouse=True)
def outlining_small_models(monkeypatch):
    monkeypatch.setattr(program, "_OUTLINED_FROM", 0)


def layered_model():
    """Its layers repeat, and each has two products that are joined. One output is an input."""
    rng, layers = np.random.default_rng(0), ""
    weights = {"table": rng.standard_normal((WORDS, WIDTH), np.float32)}
    for n in range(1, LAYERS + 1):
        chain = " ".join(f"a{n}_{i + 1} = {('Abs', 'Neg')[i % 2]}(a{n}_{i})" for i in range(24))
        layers += _LAYER.format(n=n, m=n - 1, chain=chain)
        weights |= {f"w{x}{n}": rng.standard_normal((WIDTH, WIDTH), np.float32) for x in "qk"}
    return models.parse_model(
        f"""m (int64[N] ids, float[N, {WIDTH}] shift)
        => (float[N, {WIDTH}] h{LAYERS}, float[{WIDTH}, N] early, int64[N] same) {{
            rows = Gather(table, ids)
            h0 = Add(rows, shift)
            {layers}
            early = Transpose(h1)
            same = Identity(ids)
        }}""",
        **weights,
    )


def checker(engine, model):
    """`check(length)` compares a call on new inputs with ONNX's reference."""
    loaded, reference = models.load_onnx(engine, model), ReferenceEvaluator(model)
    rng = np.random.default_rng(1)

    def check(length, ids=None):
        ids = rng.integers(WORDS, size=length) if ids is None else np.array(ids)
        inputs = {"ids": ids, "shift": rng.standard_normal((length, WIDTH), np.float32)}
        got = models.run_loaded(engine, loaded, inputs)
        for each, due in zip(got.values(), reference.run(None, inputs), strict=True):
            np.testing.assert_allclose(each, due, rtol=1e-4, atol=1e-4, strict=True)

    check.loaded = loaded
    return check


@pytest.mark.only_on("emulated")
def test_a_model_of_repeated_layers_replays_as_one_graph():
    cuda = EmulatedCuda()
    check = checker(make_engine("cuda", cuda), layered_model())
    assert len(check.loaded.program.calls) >= LAYERS
    for _ in range(WARM_UPS):
        check(5)
    before = cuda.gpus[0].graph_launches
    for _ in range(4):
        check(5)
    assert cuda.gpus[0].graph_launches - before == 4


def test_a_replayed_model_follows_inputs_and_results_that_move(cuda):
    engine = make_engine("cuda", cuda)
    check, held = checker(engine, layered_model()), []
    for _ in range(WARM_UPS + 3):
        # These take the blocks that the last call's tensors had.
        held += [engine.devices.default.allocate(tt.uint8, 1) for _ in range(4)]
        check(2)


def test_a_bad_id_in_a_replayed_model_names_its_node(cuda):
    check = checker(make_engine("cuda", cuda), layered_model())
    for _ in range(WARM_UPS):
        check(2)
    with pytest.raises(tt.Error, match=r"71.*Gather") as caught:
        check(2, ids=[0, 71])
    assert caught.value.code == "index_out_of_range"
    check(2)


def test_a_replayed_model_gives_up_its_weights_and_loads_them_again(cuda):
    engine = make_engine("cuda", cuda, max_device_bytes=2**23)
    backend, check = engine.devices.default, checker(engine, layered_model())
    for _ in range(2):
        for _ in range(WARM_UPS):
            check(2)
        used = backend.describe()["used_bytes"]
        with pytest.raises(tt.OutOfMemoryError):
            backend.allocate(tt.uint8, 2**23)
        assert backend.describe()["used_bytes"] <= used - (1 + 2 * LAYERS) * 512
