"""What the package exports, and what editors see of it."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import teletensor as tt
from support.reference import DTYPES
from teletensor.spec.function_forms import FUNCTION_FORMS
from teletensor.spec.ops import PUBLIC_OPS
from teletensor.spec.python_names import ALIASES, TAKES_INPLACE


def test_the_export_list():
    errors = {name for name in tt.__all__ if name.endswith("Error")}
    assert len(errors) == 17
    others = {"AsyncClient", "Client", "Tensor", "connect", "connect_async", "local", "__version__"}
    others |= {"compile", "nn", "optim", "finfo", "iinfo", "no_grad", "enable_grad"}
    others |= {"inference_mode", "is_grad_enabled", "set_grad_enabled"}
    others |= {"half", "float", "double", "short", "int", "long", "e", "pi", "inf", "nan"}
    # An op with no tensor operand would not know its client.
    functions = {name for name, op in PUBLIC_OPS.items() if not op.is_creation} | FUNCTION_FORMS
    functions |= ALIASES.keys()
    assert {*tt.__all__, *tt._LIKE_BUILTINS} == {
        *errors,
        *others,
        *functions,
        *(dtype.name for dtype in DTYPES),
    }


def test_a_part_of_composites_is_offered_nowhere(client, http):
    listed = [op["name"] for op in http.get("/ops").json()["ops"]]
    routes = http.get("/openapi.json").json()["paths"]
    for names in (listed, routes, dir(tt), dir(client.ops)):
        assert any(name.endswith("avg_pool2d") for name in names)
        assert not any(name.endswith(("pool_dim", "resize_dim", "real_fft")) for name in names)


@pytest.mark.parametrize("op", PUBLIC_OPS.values(), ids=PUBLIC_OPS)
def test_help_shows_each_ops_parameters_and_reference(op):
    functions = [getattr(tt.connect("http://127.0.0.1:1").ops, op.name)]
    functions += [getattr(tt, op.name)] if op.name in vars(tt).keys() - FUNCTION_FORMS else []
    for function, more in zip(
        functions, ([], ["inplace"] * (op.name in TAKES_INPLACE)), strict=False
    ):
        assert list(inspect.signature(function).parameters) == [*op.parameters, *more, "device"]
        assert function.__doc__ == op.doc != ""


PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import teletensor as tt

def blocking(client: tt.Client) -> None:
    x = client.tensor(np.zeros((1, 4)))
    assert_type(x.conv1d(client.weights.open("w")["k"], padding="same").t()[0], tt.Tensor)
    assert_type(tt.clamp(np.zeros(4), min=x), tt.Tensor)
    assert_type(client.ops.clamp(x, 0), NDArray[Any])
    assert_type(client.fetch(x), list[NDArray[Any]])
    assert_type((2 * x + 1).softplus(beta=2).aminmax(0).max, tt.Tensor)
    assert_type(x.max(0).indices + x.max() + tt.max(x, x), tt.Tensor)
    assert_type(tt.Tensor.cat([x, x]).add_(1).detach(), tt.Tensor)
    assert_type(client.ops.aminmax(x, device="cpu").min, NDArray[Any])
    assert_type(tt.compile(tt.relu)(x), tt.Tensor)
    assert_type(tt.relu(x.clip(0).exp_().addcmul_(x, x, value=2).negative_(), True), tt.Tensor)
    assert_type(client.models.open("m")(x, mask=[1]), dict[str, Any])
    assert_type(client.models.push("m", b"").inputs[0].name, str)
    assert_type(tt.round(x).to(tt.int).to(tt.float), tt.Tensor)
    tt.clmap(x)  # type: ignore[attr-defined]
    x.clamp(mni=0)  # type: ignore[call-arg]
    client.ops.clmap(x)  # type: ignore[attr-defined]

async def awaiting(client: tt.AsyncClient) -> None:
    assert_type(await client.ops.clamp([1], 0), NDArray[Any])
    assert_type(await client.fetch(client.ones(1)), list[NDArray[Any]])
    assert_type(await (await client.models.open("m"))([1]), dict[str, Any])
    client.sync()  # type: ignore[unused-coroutine]
"""


def test_a_users_program_is_type_checked(tmp_path):
    cache = Path(__file__).parents[2] / ".cache" / "mypy"
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "-c", PROGRAM]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
