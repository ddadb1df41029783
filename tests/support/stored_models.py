"""Small ONNX files, and the requests that push and call them."""

import numpy as np
from onnx.helper import make_node

from .models import make_model
from .weight_sets import ok

ROWS = [[-2.5, 0.5, 7], [1, 2, 3]]


def scaling(factor):
    """Its outputs are `y = x * factor` and `minus = -y`."""
    nodes = [make_node("Mul", ["x", "factor"], ["y"]), make_node("Neg", ["y"], ["minus"])]
    outputs = {"y": ("float32", ["rows", 3]), "minus": ("float32", [None, 3])}
    constants = {"factor": np.full(3, factor, np.float32)}
    model = make_model(nodes, {"x": ("float32", ["rows", 3])}, outputs, constants)
    return model.SerializeToString()


DOUBLE, TRIPLE = scaling(2), scaling(3)


def scaled(factor):
    return (np.array(ROWS) * factor).tolist()


def push(http, name, file, **options):
    return ok(http.put(f"/models/{name}", content=file, **options))


def call(http, name, **fields):
    return http.post(f"/models/{name}?format=list", json={"inputs": {"x": ROWS}, **fields})


def result(http, name, **fields):
    return ok(call(http, name, **fields))["outputs"]["y"]["data"]


def place(data_dir, owner, name, stored):
    """Put a stored file in place, as another server's push does. It is quicker than a push."""
    (folder := data_dir / "models" / owner).mkdir(parents=True, exist_ok=True)
    (folder / ".copy").write_bytes(stored)
    (folder / ".copy").replace(folder / f"{name}.safetensors")
