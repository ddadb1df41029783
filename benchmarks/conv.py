"""conv1d against the fastest of PyTorch, ONNX Runtime and OpenVINO."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from harness import race, runner, table_head, table_row, verdict
from models.peers import onnx_runtime, open_vino
from teletensor.spec.dtypes import Array
from teletensor_service.engine import Engine
from teletensor_service.selftest.workloads import CONVS, DENSE, Conv

# The same families at sizes that fit no tile.
ODD = {
    "dense, primes": Conv((1, 83, 2999), (379, 83, 3), 1, 1),
    "dense, stride 3": Conv((2, 191, 2003), (257, 191, 5), 3, 2),
    "dense, wide and short": Conv((1, 1021, 53), (1019, 1021, 3), 1, 1),
    "dense, many short samples": Conv((257, 61, 13), (67, 61, 3), 1, 1),
    "dense, dilation 512": Conv((1, 65, 9001), (127, 65, 2), 1, 0, 512),
    "dense, one output channel": Conv((1, 33, 100003), (1, 33, 7), 1, 3),
    "dense, narrow": Conv((3, 17, 20011), (13, 17, 9), 1, 4),
    "grouped": Conv((2, 259, 997), (273, 37, 41), 2, 20, 1, 7),
    "few inputs": Conv((3, 2, 48017), (251, 2, 11), 4, 5),
    "filter bank": Conv((1, 1, 160001), (201, 1, 400), 160, 200),
    "pointwise": Conv((7, 251, 509), (521, 251, 1)),
    "pointwise, small": Conv((1, 175, 113), (757, 175, 1)),
    "pointwise, one position": Conv((1, 2039, 1), (2053, 2039, 1)),
    "depthwise": Conv((5, 251, 1013), (251, 1, 17), 1, 8, 1, 251),
    "depthwise, stride 2": Conv((3, 509, 1999), (509, 1, 9), 2, 4, 1, 509),
    "depthwise, short": Conv((17, 1021, 29), (1021, 1, 4), 1, 3, 1, 1021),
    "long filter": Conv((3, 1, 100003), (1, 1, 777), 1, 388),
    "long filter, stride 3": Conv((2, 1, 200003), (1, 1, 301), 3, 150),
}
PEERS = {"torch": "PyTorch", "onnx": "ONNX Runtime", "openvino": "OpenVINO"}


def model_runners(operator: str, case: Conv, x: Array, w: Array) -> dict[str, Callable[[], Array]]:
    """The peers that run a model of one ONNX operator, with the kernel as an initializer."""
    node = helper.make_node(
        operator,
        ["x", "w"],
        ["y"],
        strides=[case.stride],
        pads=[case.padding] * 2,
        dilations=[case.dilation],
        group=case.groups,
    )
    graph = helper.make_graph(
        [node],
        "conv",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(w, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "conv.onnx")
        file.write_bytes(model.SerializeToString())
        onnx, vino = (load(file, torch.get_num_threads()) for load in (onnx_runtime, open_vino))
    return {"onnx": lambda: onnx({"x": x})[0], "openvino": lambda: vino({"x": x})[0]}


def our_runner(engine: Engine, case: Conv, x: Array, w: Array) -> Callable[[], Array]:
    return runner(engine, "conv1d", {"input": x, "kernel": w}, **case.scalars())


def operands(case: Conv) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return rng.standard_normal(case.input, np.float32), rng.standard_normal(case.kernel, np.float32)


def runners(engine: Engine, case: Conv, x: Array, w: Array) -> dict[str, Callable[[], Any]]:
    found = {"ours": our_runner(engine, case, x, w), **model_runners("Conv", case, x, w)}
    if not case.is_slow_in_pytorch():
        tensors = torch.from_numpy(x), torch.from_numpy(w)
        found["torch"] = lambda: torch.conv1d(*tensors, None, *case[2:])
    return found


def check(name: str, ours: Array, racing: dict[str, Callable[[], Any]]) -> None:
    for peer in racing.keys() & PEERS:
        theirs = np.asarray(racing[peer]())
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        assert error < 1e-5, f"{name} differs from {peer} by {error}"


def fastest_peer(seconds: dict[str, float]) -> float:
    return min(seconds[each] for each in seconds.keys() & PEERS)


def measure(engine: Engine, name: str, case: Conv, sgemm_gflops: float) -> float:
    x, w = operands(case)
    racing = runners(engine, case, x, w)
    ours = racing["ours"]()
    check(name, ours, racing)
    flops = 2 * ours.size * w[0].size
    del ours
    seconds = race(racing)
    ratio = fastest_peer(seconds) / seconds["ours"]
    gflops = flops / seconds["ours"] / 1e9
    times = [seconds[who] * 1e3 if who in seconds else "-" for who in ("ours", *PEERS)]
    table_row(name, *times, ratio, round(gflops), f"{gflops / sgemm_gflops:.0%}")
    return ratio


def compare(engine: Engine, title: str, cases: dict[str, Conv], sgemm: float) -> dict[str, float]:
    times = [f"{name} ms" for name in ("teletensor", *PEERS.values())]
    table_head(title, "Shape", *times, "Ratio", "GFLOP/s", "Of sgemm")
    ratios = {name: measure(engine, name, case, sgemm) for name, case in cases.items()}
    print()
    verdict("geometric mean", statistics.geometric_mean(ratios.values()), least=1.6)
    verdict("worst shape", min(ratios.values()), least=0.9)
    return ratios


def sgemm_gflops() -> float:
    side = 2048
    a = np.random.default_rng(0).standard_normal((side, side), np.float32)
    b, out = a.copy(), a.copy()
    rate = 2 * side**3 / race({"sgemm": lambda: np.matmul(a, b, out=out)}, 3)["sgemm"] / 1e9
    print(f"\nsgemm, {side} x {side}, through NumPy: {rate:.0f} GFLOP/s")
    return rate


def main_shapes(engine: Engine) -> None:
    ratios = compare(engine, "conv1d", CONVS, sgemm_gflops())
    verdict("dense geometric mean", statistics.geometric_mean(map(ratios.get, DENSE)), least=1.2)


def odd_shapes(engine: Engine) -> None:
    compare(engine, "conv1d at odd sizes", ODD, sgemm_gflops())


def scaling(engine: Engine) -> None:
    table_head("conv1d at ten times the length", "Shape", "ms", "ms at 10x", "Ratio")
    for name in ("whisper-1", "vocoder", "pointwise", "conformer", "fir"):
        short = CONVS[name]
        long = short._replace(input=(*short.input[:2], 10 * short.input[2]))
        racing = {str(c): our_runner(engine, c, *operands(c)) for c in (short, long)}
        once, tenfold = race(racing, 5).values()
        table_row(name, once * 1e3, tenfold * 1e3, tenfold / once)
