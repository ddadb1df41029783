"""What the host spends on a GPU's work, with CUDA stubbed out. It needs no GPU and no CuPy.

    python benchmarks/cuda_host.py [--minilm model.onnx]

*Running* is what a GPU's worker does: it allocates, uploads inline operands, queues the launches,
and waits once. *In all* adds checking, finding the plans and reserving memory, and for the model
reading its result back. Neither has HTTP, or the time that the driver's own calls take.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import onnx

from cuda_stub import stub
from harness import table_head, table_row, verdict
from teletensor._arrays import to_view
from teletensor.spec.declare.op import from_wire
from teletensor.spec.graph import Graph
from teletensor.spec.layout import Layout, View
from teletensor.spec.ops import OPS
from teletensor_service.backends.cuda import probe
from teletensor_service.backends.cuda.cublaslt import CUBLASLT
from teletensor_service.engine import Engine, Limits
from teletensor_service.engine.devices import Devices
from teletensor_service.engine.execution import read_back
from teletensor_service.engine.job import Job
from teletensor_service.engine.memory.quotas import Quotas
from teletensor_service.engine.memory.storage import Storage
from teletensor_service.engine.models.call import ModelCall
from teletensor_service.engine.scheduling.context import Peer, RequestContext
from teletensor_service.engine.scheduling.executor import Executor
from teletensor_service.engine.scheduling.flow import Flow
from teletensor_service.engine.stores.loaded_model import LoadedModel
from teletensor_service.engine.stores.session_registry import Sessions
from teletensor_service.onnx.convert.graph import model_from_proto

OPS_IN_A_BATCH = 100
# Each round has a turn of each request. A model's graph is captured within the first warm-ups.
ROUNDS, WARM_UPS, TURN = 20, 6, 10

Request = Callable[[RequestContext], Flow[object]]


class TimedJob(Job):
    seconds = 0.0

    def compute(self, *arguments: Any) -> Iterator[Any]:
        began = time.perf_counter()
        yield from super().compute(*arguments)
        TimedJob.seconds += time.perf_counter() - began


def microseconds(engine: Engine, requests: dict[str, Request]) -> dict[str, tuple[float, float]]:
    """Each request's medians of running, and of all. They take turns, on this thread."""
    quotas, executor = Quotas(engine.devices, engine.limits, ["default"]), Executor()
    sessions = Sessions(quotas, 60)

    def seconds(request: Request) -> tuple[float, float]:
        spent = SimpleNamespace(queue_seconds=0, compute_seconds=0)
        context = RequestContext(executor, quotas, sessions, "default", None, spent, Peer())
        TimedJob.seconds, began = 0.0, time.perf_counter()
        for _ in request(context):
            pass
        in_all = time.perf_counter() - began
        context.reservation.release()
        return TimedJob.seconds, in_all

    times: dict[str, list[tuple[float, float]]] = {name: [] for name in requests}
    for _ in range(ROUNDS):
        for name, request in requests.items():
            times[name] += [seconds(request) for _ in range(WARM_UPS + TURN)][WARM_UPS:]
    return {name: tuple(np.median(each, 0) * 1e6) for name, each in times.items()}


def eager_calls(engine: Engine) -> dict[str, dict[str, Any]]:
    """Each op's arguments, which are resident."""
    backend = engine.devices.default

    def tensor(*shape: int, dtype: type = np.float32) -> View[Storage]:
        data = backend.upload(elements := np.zeros(np.prod(shape), dtype))
        return View(elements.dtype, Layout.row_major(shape), Storage(backend, elements.size, data))

    x, row = tensor(16, 384), tensor(384)
    return {
        "add": {"input": x, "other": row},
        "clamp": {"input": x, "min": 0},
        "copy": {"input": x},
        "softmax": {"input": x, "dim": -1},
        "layer_norm": {"input": x, "normalized_shape": [384], "weight": row, "bias": row},
        "linear": {"input": tensor(1500, 384), "weight": tensor(1536, 384), "bias": tensor(1536)},
        "conv1d": {"input": tensor(1, 80, 3000), "kernel": tensor(384, 80, 3), "bias": row},
        "embedding": {"ids": tensor(16, dtype=np.int64), "table": x},
    }


def batch_of(engine: Engine, op: str, arguments: dict[str, Any]) -> Request:
    def request(context: RequestContext) -> Flow[object]:
        nodes = [engine.check(OPS[op], arguments) for _ in range(OPS_IN_A_BATCH)]
        return engine.run(TimedJob(Graph((), nodes, ())), context)

    return request


def minilm_call(engine: Engine, path: Path) -> Request:
    loaded = LoadedModel(model_from_proto(onnx.load(path)), engine.limits)
    fields = {"inputs": {name: to_view(np.ones((1, 16), np.int64)) for name in loaded.inputs}}

    def request(context: RequestContext) -> Flow[object]:
        call = ModelCall(engine, from_wire, loaded, fields)
        results = yield from call.run(context, None, TimedJob)
        return [*map(read_back, results.values())]

    return request


def print_times(engine: Engine, minilm: Path) -> None:
    batches = {op: batch_of(engine, op, given) for op, given in eager_calls(engine).items()}
    times = microseconds(engine, batches | {"MiniLM": minilm_call(engine, minilm)})
    table_head("The host's time, in µs", "Work", "Running", "In all")
    for op in batches:
        table_row(f"{op}, among {OPS_IN_A_BATCH}", *(each / OPS_IN_A_BATCH for each in times[op]))
    table_row("MiniLM, 1 x 16", *times["MiniLM"])
    running = [times[op][0] / OPS_IN_A_BATCH for op in batches]
    print()
    verdict("running an eager op, the mean", statistics.mean(running), most=12)
    verdict("running an eager op, the slowest", max(running), most=12)
    verdict("replaying MiniLM", times["MiniLM"][0], most=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minilm", type=Path, help="its ONNX file; by default it is downloaded")
    path = parser.parse_args().minilm
    if path is None:
        from models.files import minilm

        path = minilm()
    with tempfile.TemporaryDirectory() as cache, mock.patch.object(probe, "_import_cuda", stub):
        engine = Engine(Devices("cuda", Path(cache)), Limits())
        engine.devices.default.fast_paths.disable(CUBLASLT, "it has no stub", has_failed=False)
        print_times(engine, path)


if __name__ == "__main__":
    main()
