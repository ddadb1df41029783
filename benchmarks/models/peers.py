"""ONNX Runtime and OpenVINO in process, each given the file as it is, with its free dimensions."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime

from teletensor.spec.dtypes import Array

from .cases import Inputs

# It gives the model's outputs, in their order.
Runner = Callable[[Inputs], list[Array]]


def onnx_runtime(file: Path, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def open_vino(file: Path, threads: int) -> Runner:
    import openvino

    settings = {
        # Left alone, it computes in bfloat16 where the processor can, with one thread to a core.
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = openvino.Core().compile_model(file, "CPU", settings)
    assert model.get_property("INFERENCE_NUM_THREADS") == threads
    request = model.create_infer_request()
    return lambda inputs: [*request.infer(inputs, share_inputs=True, share_outputs=True).values()]
