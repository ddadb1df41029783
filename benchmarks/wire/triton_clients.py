"""Clients for Triton, all with binary tensors: its own, blocking and async, and a leaner one."""

import contextlib
import http.client
import json
from collections.abc import AsyncIterator, Iterator

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, aio
from tritonclient.utils import np_to_triton_dtype

from teletensor.spec.dtypes import Array

from .processes import CALL_SECONDS, LOOPBACK
from .workloads import AsyncCall, Call

_HEAD_LENGTH = "Inference-Header-Content-Length"


@contextlib.contextmanager
def official(port: int, model: str) -> Iterator[Call]:
    def call(x: Array) -> Array:
        input = InferInput("input", x.shape, np_to_triton_dtype(x.dtype))
        input.set_data_from_numpy(x)
        return client.infer(model, [input]).as_numpy("output")

    with InferenceServerClient(f"{LOOPBACK}:{port}", network_timeout=CALL_SECONDS) as client:
        yield call


@contextlib.asynccontextmanager
async def official_async(port: int, model: str) -> AsyncIterator[AsyncCall]:
    async def call(x: Array) -> Array:
        input = InferInput("input", x.shape, np_to_triton_dtype(x.dtype))
        input.set_data_from_numpy(x)
        return (await client.infer(model, [input])).as_numpy("output")

    async with aio.InferenceServerClient(f"{LOOPBACK}:{port}", conn_timeout=CALL_SECONDS) as client:
        yield call


@contextlib.contextmanager
def lean(port: int, model: str) -> Iterator[Call]:
    """tritonclient copies often and reads 4 KiB at a time. This shows the server without that."""

    def call(x: Array) -> Array:
        input = {
            "name": "input",
            "shape": x.shape,
            "datatype": np_to_triton_dtype(x.dtype),
            "parameters": {"binary_data_size": x.nbytes},
        }
        head = json.dumps({"inputs": [input], "parameters": {"binary_data_output": True}}).encode()
        headers = {_HEAD_LENGTH: len(head), "Content-Length": len(head) + x.nbytes}
        connection.request("POST", f"/v2/models/{model}/infer", [head, x.data], headers)
        reply = connection.getresponse()
        if reply.status != 200:
            raise RuntimeError(f"Triton answered {reply.status}: {reply.read(500)!r}")
        (output,) = json.loads(reply.read(int(reply.headers[_HEAD_LENGTH])))["outputs"]
        result = np.empty(output["shape"], np.float32)
        reply.readinto(result.data.cast("B"))
        return result

    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, CALL_SECONDS)) as connection:
        yield call
