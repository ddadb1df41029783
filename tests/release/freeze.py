"""Writes `frozen/` from the release. Run it in a checkout of that commit, after `make test`:

PYTHONPATH=/path/to/todays/tests .venv/bin/python -m release.freeze
"""

import inspect
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

import teletensor as tt
from support.servers import Server

from . import COMMIT, FROZEN, surface

# The OpenAPI document leaves these out.
OTHER_ROUTES = ["GET /", "GET /docs", "GET /openapi.json"] + [
    f"HEAD {prefix}/health/{check}" for prefix in ("", "/v2") for check in ("live", "ready")
]
# Python's own bookkeeping, which no program calls.
IMPLEMENTATION_HOOKS = {
    "__class_getitem__",
    "__delattr__",
    "__getattr__",
    "__init__",
    "__init_subclass__",
    "__new__",
    "__setattr__",
    "__subclasshook__",
}


def public_names(owner):
    if inspect.ismodule(owner):
        return owner.__all__
    kind = owner if inspect.isclass(owner) else type(owner)
    builtin = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    names = [name for name in dir(owner) if not name.startswith("_") and name not in dir(builtin)]
    return names + sorted(
        {
            name
            for base in kind.__mro__
            if base.__module__.startswith("teletensor")
            for name, value in vars(base).items()
            if name.startswith("__") and callable(value) and name not in IMPLEMENTATION_HOOKS
        }
    )


def python_names(client, async_client):
    return {
        f"{label}.{name}": surface.describe_member(owner, name)
        for label, owner in surface.python_objects(client, async_client).items()
        for name in public_names(owner)
    }


def ops_with_examples(http, paths):
    frozen = {}
    for name, op in surface.ops(http).items():
        example = paths[f"/ops/{name}"]["post"]["requestBody"]["content"]["application/json"]
        frozen[name] = {field: op[field] for field in ("arguments", "in_place", "dtypes")}
        frozen[name]["example"] = example["example"]
        frozen[name]["output"] = surface.run_example(http, name, example["example"])
    return frozen


def routes(paths):
    return OTHER_ROUTES + [
        f"{method.upper()} {path}"
        for path, methods in paths.items()
        for method in methods
        if not path.startswith("/ops/")
    ]


def write(name, entries):
    """One entry on each line, so that a search shows the whole of it."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (FROZEN / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    head = ["git", "-C", Path(tt.__file__).parent, "rev-parse", "HEAD"]
    if not subprocess.check_output(head, text=True).startswith(COMMIT):
        raise SystemExit(f"{tt.__file__} is not from commit {COMMIT}")
    shutil.rmtree(FROZEN, ignore_errors=True)
    keys = "--api-key", "secret-of-default", "--api-key", "alice:secret-of-alice"
    with (
        Server("--device", "cpu", "--data-dir", FROZEN / "data", *keys) as server,
        server.http(headers={"Authorization": "Bearer secret-of-default"}) as http,
        tt.connect(server.url, api_key="secret-of-default") as client,
        tt.connect(server.url, api_key="secret-of-alice") as alice,
    ):
        table = np.float32([[1, 2], [3, 4]])
        client.weights.push("tiny", {"table": table, "layer/ids": np.int64([1, 0])})
        alice.weights.push("tiny", {"table": -table})
        paths = http.get("/openapi.json").json()["paths"]
        write("python", python_names(client, tt.connect_async(server.url)))
        write("ops", ops_with_examples(http, paths))
        write("metrics", surface.metrics(http))
        replies = {
            f"GET {path}": sorted(surface.field_names(http.get(path).json()))
            for path in ("/info", "/ops", "/session", "/v2", "/v2/models/clamp", "/weights/tiny")
        }
        write("routes", {route: replies.get(route, []) for route in [*routes(paths), *replies]})
        raised = {code: surface.raised_for(code) for code in surface.error_codes(http)}
        write("errors", {code: [each.status, type(each).__name__] for code, each in raised.items()})
    commands = [[], *([name] for name in surface.commands())]
    write("commands", {" ".join(each): surface.flags(*each) for each in commands})


if __name__ == "__main__":
    main()
