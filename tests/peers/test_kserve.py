"""The Open Inference Protocol, with KServe's own REST client.

The client runs in a process of its own, which is this file as a script, since it needs another
protobuf than the other peers do.
"""

import asyncio
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest

pytestmark = pytest.mark.peers

PACKAGES = Path(__file__).parents[2] / ".cache/kserve"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def test_kserves_rest_client(server):
    if not PACKAGES.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test-peers` installs KServe")
    command = [sys.executable, "-P", __file__, server.url]
    env = os.environ | {"no_proxy": "*"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr


async def talk(url):
    from kserve.inference_client import InferenceRESTClient, RESTConfig
    from kserve.protocol.infer_type import InferInput, InferRequest, RequestedOutput
    from kserve.utils.numpy_codec import from_np_dtype

    async def infer(model, inputs, binary, outputs=None, **parameters):
        given = []
        for name, array in inputs.items():
            given.append(InferInput(name, list(array.shape), from_np_dtype(array.dtype)))
            given[-1].set_data_from_numpy(array, binary)
        request = InferRequest(model, given, "mine", parameters=parameters, request_outputs=outputs)
        response = await client.infer(url, request, model_name=model)
        assert (response.id, response.model_name) == ("mine", model)
        return response.get_output_by_name("output").as_numpy()

    async with InferenceRESTClient(RESTConfig(protocol="v2", timeout=None)) as client:
        assert await client.is_server_live(url) is True
        assert await client.is_server_ready(url) is True
        assert [await client.is_model_ready(url, name) for name in ("neg", "nag")] == [True, False]

        arrays = [np.array([[np.iinfo(n).min], [np.iinfo(n).max]], n) for n in INTEGERS]
        arrays += [np.array([[0, -1.5]], name) for name in ("bool", "f2", "f4", "f8")]
        arrays += [np.array(7, np.float32), np.zeros((0, 3), np.float32)]
        for binary in (True, False):
            outputs = [RequestedOutput("output", {"binary_data": binary})]
            for array in arrays:
                # The client sends float16 only as binary.
                got = await infer("copy", {"input": array}, binary or array.dtype == "f2", outputs)
                np.testing.assert_array_equal(got, array, strict=True)

            signal = {"input": np.float32([[1, 2, 3, 4]]), "kernel": np.float32([[[1, 10]]])}
            got = await infer("conv1d", signal, binary, stride=2, padding="[2, 0]")
            assert got.tolist() == [[0, 21, 43]]
            got = await infer("log", {"input": np.float32([-1, 0, 1])}, binary)
            np.testing.assert_array_equal(got, [np.nan, -np.inf, 0])

        with pytest.raises(httpx.HTTPStatusError, match="did you mean 'clamp'"):
            await infer("clam", signal, False)
    print("done")


if __name__ == "__main__":
    sys.path.insert(0, str(PACKAGES))
    # The package's __init__ would import its model server and Kubernetes, so it is not run.
    sys.modules["kserve"] = importlib.util.module_from_spec(importlib.util.find_spec("kserve"))
    asyncio.run(talk(sys.argv[1]))
