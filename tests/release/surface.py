"""Describes the installed teletensor as plain data, through its public interfaces alone.

`freeze.py` calls these functions on the release, and the tests call them on today's code.
"""

import functools
import importlib
import inspect
import re
import subprocess
import sys

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import teletensor as tt
from teletensor_service.onnx.operators import OPERATORS, find_operator

MODULES = [
    "teletensor",
    "teletensor.models.whisper",
    "teletensor.nn",
    "teletensor.nn.functional",
    "teletensor.nn.utils",
    "teletensor.optim",
]
# They are public too, but stay out of `__all__`, so that `import *` leaves Python's own alone.
LIKE_BUILTINS = ["all", "any", "compile", "float", "int", "max", "min", "round"]
OPSETS = range(11, 26)
_ROWS = {"dtype": "float32", "shape": [1, 2], "data": [[1, 1]]}
_NEGATE = {"op": "neg", "args": {"input": {"id": "x"}}, "store": "y"}
_INFERENCE = {
    "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 1]}],
    "parameters": {"device": "cpu", "precision": "high", "seed": 1},
}
# They run in this order, in one session.
REQUESTS = [
    ("POST", "/session", None),
    ("PUT", "/tensors/x", _ROWS),
    ("GET", "/tensors/x", None),
    ("GET", "/tensors", None),
    ("POST", "/run", {"steps": [_NEGATE], "fetch": [{"id": "y"}]}),
    ("POST", "/models/affine", {"inputs": {"x": _ROWS}, "profile": True}),
    ("POST", "/v2/models/affine/infer", _INFERENCE),
    ("GET", "/weights", None),
    ("DELETE", "/session", None),
]


def exported(module):
    return [*module.__all__, *(LIKE_BUILTINS if module is tt else [])]


def python_objects(client, async_client):
    """The modules, and one of each object that they hand out. `client` needs the samples."""
    tensor, model, compiled = client.ones((2, 2)), client.models.open("affine"), tt.compile(tt.neg)
    whisper = importlib.import_module("teletensor.models.whisper")
    return {name: importlib.import_module(name) for name in MODULES} | {
        "Adam()": tt.optim.Adam([tensor]),
        "AdamW()": tt.optim.AdamW([tensor]),
        "async_client": async_client,
        "async_client.models": async_client.models,
        "async_client.ops": async_client.ops,
        "async_client.weights": async_client.weights,
        "client": client,
        "client.models": client.models,
        "client.ops": client.ops,
        "client.stats": client.stats,
        "client.weights": client.weights,
        "compiled": compiled,
        "enable_grad()": tt.enable_grad(),
        "Error()": tt.Error("message"),
        "explanation": compiled.explain(tensor),
        "finfo()": tt.finfo(),
        "iinfo()": tt.iinfo(tt.int8),
        "inference_mode()": tt.inference_mode(),
        "model": model,
        "model.inputs[0]": model.inputs[0],
        "no_grad()": tt.no_grad(),
        "param_group": tt.optim.SGD([tensor]).param_groups[0],
        "set_grad_enabled()": tt.set_grad_enabled(True),
        "SGD()": tt.optim.SGD([tensor]),
        "tensor": tensor,
        "Transcript()": whisper.Transcript(text="", tokens=(), language="en", start=0, end=0),
        "weight_set": client.weights.open("tiny"),
        "Whisper": whisper.Whisper,
    }


def describe_member(owner, name):
    """What a program can rely on. It is empty where only the name counts."""
    value = getattr(owner, name)
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    if name.startswith("__") and callable(value):
        # Every object has some of these, such as `__eq__` and `__lt__`.
        return {"is_own": getattr(type(owner), name) is not getattr(object, name, None)}
    # Programs get their clients and tensors from functions, and never construct them.
    if not callable(value) or name in ("AsyncClient", "Client", "Tensor"):
        return {}
    described = {"parameters": parameters(value)}
    if inspect.isclass(value) and issubclass(value, tt.Error):
        bases = [each.__name__ for each in value.__mro__[1:] if each not in Exception.__mro__]
        described |= {"bases": bases, "code": value.code}
    return described


def parameters(function):
    """As they are written in a `def`, such as `["input", "min=None", "*", "device=None"]`."""
    written = []
    for each in inspect.signature(function).parameters.values():
        text = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.kind == each.KEYWORD_ONLY and not any(p.startswith("*") for p in written):
            written.append("*")
        if each.default is not each.empty:
            is_plain = isinstance(each.default, int | float | str | tuple | list | None)
            text += f"={each.default!r}" if is_plain else "=..."
        written.append(text)
    return written


@functools.cache
def command_help(*command):
    arguments = [sys.executable, "-m", "teletensor", *command, "--help"]
    return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout


def commands():
    return re.findall(r"^  (\w+)", command_help().partition("\nCommands:")[2], re.MULTILINE)


def flags(*command):
    """By flag, what `--help` shows of its `variable`, its `default` and its `choices`."""
    options = command_help(*command).partition("\nOptions:")[2].partition("\nCommands:")[0]
    patterns = {
        "variable": r"env var: (\w+)",
        # One in parentheses is a description, whose wording may change.
        "default": r"default: ([^(;\]][^;\]]*)",
        "choices": r"^\S+ \[(\w+(?:\|\w+)+)\]",
    }
    found = {}
    for entry in re.split(r"\n  (?=-)", options)[1:]:
        # Click may break a line after a hyphen.
        text = " ".join(re.sub(r"-\n +", "-", entry).split())
        matches = {field: re.search(pattern, text) for field, pattern in patterns.items()}
        shown = {field: match[1] for field, match in matches.items() if match}
        if "choices" in shown:
            shown["choices"] = shown["choices"].split("|")
        spellings = re.match(r"(?:-[\w-]+(?:, | / )?)+", text)[0]
        found |= dict.fromkeys(re.findall(r"-[\w-]+", spellings), shown)
    return found


def ops(http):
    return {op.pop("name"): op for op in http.get("/ops").json()["ops"]}


def run_example(http, op, example):
    reply = http.post(f"/ops/{op}?format=list", json=example)
    assert reply.status_code == 200, reply.text
    return reply.json()


def use(client):
    """Some fields and series appear only once there is a session, and a model has been called."""
    return client.models.open("affine")(client.ones(1, 2).neg())["y"]


def request_fields(http):
    """By route, its query's parameters and its body's fields. An op's own are in `ops`."""
    document = http.get("/openapi.json").json()

    def resolved(part):
        if "$ref" not in part:
            return part
        return resolved(functools.reduce(dict.get, part["$ref"].split("/")[1:], document))

    def fields(operation):
        parameters = map(resolved, operation.get("parameters", []))
        body = resolved(operation.get("requestBody", {})).get("content", {})
        schema = resolved(body.get("application/json", {}).get("schema", {}))
        in_query = [f"?{each['name']}" for each in parameters if each["in"] == "query"]
        return sorted([*in_query, *schema.get("properties", [])])

    return {
        f"{method.upper()} {path}": fields(operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
        if not path.startswith("/ops/") or path == "/ops/clamp"
    }


def onnx_attributes(name, opset):
    """None if the operator is not supported."""
    if operator := find_operator(name, opset):
        parameters = inspect.signature(operator.function).parameters.values()
        keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        return [name for name in keywords if name not in ("output_count", "random_seed")]


def onnx_operators():
    """A stored model holds ONNX's nodes, so it needs each operator in the opsets that it had."""
    return {
        f"{name} {opset}": onnx_attributes(name, opset)
        for name in sorted(OPERATORS)
        for each in OPERATORS[name]
        if (opsets := [opset for opset in OPSETS if opset in each.opsets])
        for opset in (opsets[0], opsets[-1])
    }


def replies(http):
    """The fields of the replies to `REQUESTS`."""
    session = {"X-Session-Id": "replies"}
    return {
        f"{method} {path}": sorted(
            field_names(
                http.request(method, path, json=body, headers=session).raise_for_status().json()
            )
        )
        for method, path, body in REQUESTS
    }


def field_names(value, path=""):
    """The path of every field in a JSON reply, such as `.devices[].name`."""
    if isinstance(value, list):
        return {name for each in value for name in field_names(each, f"{path}[]")}
    if isinstance(value, dict):
        return {name for key, each in value.items() for name in field_names(each, f"{path}.{key}")}
    return {path}


def _metric_families(http):
    # A counter with labels has no sample until something is counted.
    http.get("/info")
    return list(text_string_to_metric_families(http.get("/metrics").text))


def metrics(http):
    """The type and the labels of each of our own series."""
    return {
        sample.name: {"type": family.type, "labels": sorted(sample.labels)}
        for family in _metric_families(http)
        for sample in family.samples
        if family.name.startswith("teletensor_")
    }


def error_codes(http):
    (errors,) = [each for each in _metric_families(http) if each.name == "teletensor_errors"]
    return [sample.labels["code"] for sample in errors.samples]


def raised_for(code):
    """What the client raises when a server replies with `code`."""
    status = tt.Error("", code).status
    body = {"error": "message", "code": code}
    transport = httpx.MockTransport(lambda request: httpx.Response(status, json=body))
    # The client waits for a busy server for as long as its timeout.
    with httpx.Client(transport=transport) as http, tt.connect(http=http, timeout=0.01) as client:
        try:
            client.info()
        except tt.Error as error:
            return error
