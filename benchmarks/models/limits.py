"""How near a model comes to the machine's limits: its sgemm rate, and its memory bandwidth."""

import json
import math
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnxruntime
import torch

from harness import race

from .cases import Inputs

# Far larger than any cache.
_READ_BYTES = 2**29
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulInteger")


class Demand(NamedTuple):
    """What a call's matmuls and convolutions ask, as direct products."""

    flops: int
    weight_bytes: int


def read_bandwidth() -> float:
    """In bytes a second."""
    ones = torch.ones(_READ_BYTES // 4)
    rate = _READ_BYTES / race({"sum": ones.sum}, 3)["sum"]
    print(f"reading {_READ_BYTES >> 20} MiB, through PyTorch: {rate / 1e9:.1f} GB/s")
    return rate


def demand_of(file: Path, inputs: Inputs) -> Demand:
    """From the shapes in ONNX Runtime's profile of the graph as it is."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [each["args"] for each in events if each["args"].get("op_name") in _PRODUCTS]
    products = sum(_products(each) for each in nodes)
    return Demand(2 * products, sum(int(each["parameter_size"]) for each in nodes))


def _products(node: dict) -> int:
    sides = node["input_type_shape"][:2] + node["output_type_shape"]
    input, weight, result = (next(iter(each.values())) for each in sides)
    if node["op_name"] == "Conv":
        return math.prod(result) * math.prod(weight[1:])
    if node["op_name"] == "ConvTranspose":
        return math.prod(input) * math.prod(weight[1:])
    return math.prod(result) * input[-1]
