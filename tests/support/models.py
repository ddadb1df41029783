"""Running an ONNX model in process, through the converter, the tracer and the planner."""

import functools
from types import SimpleNamespace

import numpy as np
from onnx import helper, numpy_helper, parser

from teletensor.spec.declare.op import from_wire
from teletensor.spec.layout import Layout, View, as_array
from teletensor_service.engine.execution import read_back
from teletensor_service.engine.memory.quotas import Quotas
from teletensor_service.engine.models.call import ModelCall
from teletensor_service.engine.scheduling.context import Peer, RequestContext
from teletensor_service.engine.scheduling.executor import Executor
from teletensor_service.engine.stores.loaded_model import LoadedModel
from teletensor_service.engine.stores.session_registry import Sessions
from teletensor_service.onnx.convert.graph import model_from_proto

# No job is given to it: all runs on the calling thread, and compiles when it is linked.
_EXECUTOR = Executor()


def make_model(nodes, inputs, outputs, constants=None, opset=18):
    """`inputs` and `outputs` have (dtype, shape) by name, and `constants` arrays."""

    def described(tensors):
        return [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(d)), shape)
            for n, (d, shape) in tensors.items()
        ]

    tensors = [numpy_helper.from_array(np.asarray(a), n) for n, a in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", described(inputs), described(outputs), tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def load_onnx(engine, proto):
    return LoadedModel(model_from_proto(proto), engine.limits)


def run_onnx(engine, proto, inputs, **fields):
    return run_loaded(engine, load_onnx(engine, proto), inputs, **fields)


def run_loaded(engine, loaded, inputs, **fields):
    """`fields` are those of the request, such as `seed`."""
    quotas = _quotas(engine)
    sessions, times = Sessions(quotas, 60), SimpleNamespace(queue_seconds=0, compute_seconds=0)
    context = RequestContext(_EXECUTOR, quotas, sessions, "default", None, times, Peer())
    arrays = {name: np.asarray(each) for name, each in inputs.items()}
    views = {n: View(a.dtype, Layout.row_major(a.shape), a.ravel()) for n, a in arrays.items()}
    flow = ModelCall(engine, from_wire, loaded, {"inputs": views, **fields}).run(context)
    try:
        while True:
            next(flow)
    except StopIteration as end:
        return {name: as_array(read_back(view)) for name, view in end.value.items()}
    finally:
        context.reservation.release()


@functools.cache
def _quotas(engine):
    return Quotas(engine.devices, engine.limits, ["default"])


def parse_model(text, opset=18, **constants):
    """A graph in ONNX's text form. `constants` are its further initializers."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()
    )
    return model


def planned_segments(loaded):
    return [entry.value for entry, _ in loaded.segments._entries.values()]


def whole_calls(loaded):
    return [entry.value for entry, _ in loaded.whole_calls._entries.values()]


def launched_ops(loaded):
    """The ops in all the plans that the model has."""
    launches = [each for segment in planned_segments(loaded) for each in segment.plan.plan.launches]
    return {op for each in launches for op in each.origin.ops}
