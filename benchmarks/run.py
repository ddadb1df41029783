"""Run the benchmarks, or those named: python benchmarks/run.py [NAME ...]

A model's name, such as `piper`, stands for its row of `models`.
"""

import sys

import numpy as np
import onnxruntime
import threadpoolctl
import torch

import compiled
import conv
import gradients
import halves
import load
import memory
import resident
import sharing
import small_ops
import start
import whisper
from models import batching, costs, speed
from models.cases import CASES
from teletensor_service.engine import Engine, Limits
from teletensor_service.engine.devices import Devices, default_cache_dir

BENCHMARKS = {
    "conv": conv.main_shapes,
    "odd": conv.odd_shapes,
    "scaling": conv.scaling,
    "memory": memory.memory_bound,
    "halves": lambda engine: halves.linear(),
    "server": lambda engine: start.start_times(),
    "health": lambda engine: load.health(),
    "sharing": lambda engine: sharing.beside_large_ops(),
    "growth": lambda engine: load.ten_times_the_size(),
    "chain": lambda engine: small_ops.cost_in_a_chain(),
    "resident": resident.conv1d,
    "loop": lambda engine: small_ops.level_memory(),
    "backward": gradients.conv1d,
    "training": gradients.level_memory,
    "step": compiled.decoder_step,
    "fused": compiled.against_uncompiled,
    "classifier": compiled.classifier,
    "planning": compiled.planning,
    "import": lambda engine: start.import_time(),
    "whisper": whisper.against_transformers,
    "ctranslate2": whisper.against_ctranslate2,
    "long": whisper.ten_times_the_audio,
    "models": lambda engine: speed.against_peers(),
    "lengths": lambda engine: costs.new_lengths(),
    "loading": lambda engine: costs.loading(),
    "batching": lambda engine: batching.joined_calls(),
}


def main(names: list[str]) -> None:
    if not set(names) <= BENCHMARKS.keys() | CASES.keys():
        sys.exit(f"choose from: {' '.join([*BENCHMARKS, *CASES])}")
    engine = Engine(Devices("cpu", default_cache_dir()), Limits())
    for compilation in engine.float32_compilations():
        compilation.run()
    cpu = engine.devices.default.describe()
    torch.set_num_threads(cpu["threads"])
    threadpoolctl.threadpool_limits(cpu["threads"], user_api="blas")
    print(f"{cpu['name']}, {cpu['vector_unit']}, {cpu['threads']} threads for each peer")
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    for library in threadpoolctl.threadpool_info():
        if library["user_api"] == "blas":
            blas = f"{library['internal_api']} {library['version']}"
            print(f"NumPy {np.__version__} with {blas}, kernel {library.get('architecture')}")
    for name in names or BENCHMARKS:
        if name in BENCHMARKS:
            BENCHMARKS[name](engine)
    if rows := [name for name in names if name in CASES]:
        speed.against_peers(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
