"""Small safetensors files, and the requests that push and read them."""

import hashlib
import json

import numpy as np
from safetensors.numpy import save

from support import wire

MIB = 2**20
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
GOOD = save({"w": TABLE})
NEWER = save({"w": TABLE + 100})


def sha256(file):
    return hashlib.sha256(file).hexdigest()


def entry(start, end, dtype="F32", shape=None):
    return {"dtype": dtype, "shape": shape or [(end - start) // 4], "data_offsets": [start, end]}


def by_hand(header, data=b"", padding=0):
    text = (header if isinstance(header, bytes) else json.dumps(header).encode()) + b" " * padding
    return len(text).to_bytes(8, "little") + text + data


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def push(http, name, file, **options):
    return ok(http.put(f"/weights/{name}", content=file, **options))


def copy(http, weight, **fields):
    return wire.post(http, "copy", {"input": {"weight": weight, **fields}})


def read(http, weight, **fields):
    return wire.output(copy(http, weight, **fields))["data"]


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
