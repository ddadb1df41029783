"""Writes today's version to `frozen/`, as the last step before a release. After `make test`:

PYTHONPATH=tests .venv/bin/python -m release.freeze
"""

import inspect
import json

import teletensor as tt
from support.servers import Server

from . import ADMINS, FROZEN, KEYS, samples, surface

FOLDER = FROZEN / tt.__version__
DESCRIBED_PATHS = [
    *("/info", "/ops", "/session", "/usage", "/weights/tiny"),
    *("/models", "/models/affine", "/models/common"),
    *("/v2", "/v2/models/clamp", "/v2/models/affine", "/v2/models/affine/config"),
    "/v2/models/affine/stats",
]
# The OpenAPI document leaves these out.
OTHER_ROUTES = ["GET /", "GET /docs", "GET /openapi.json", "GET /status"] + [
    f"HEAD {prefix}/health/{check}" for prefix in ("", "/v2") for check in ("live", "ready")
]
# Python's own bookkeeping, which no program calls.
IMPLEMENTATION_HOOKS = {
    "__class_getitem__",
    "__delattr__",
    "__getattr__",
    "__getnewargs__",
    "__init__",
    "__init_subclass__",
    "__new__",
    "__setattr__",
    "__subclasshook__",
}


def public_names(owner):
    if inspect.ismodule(owner):
        return surface.exported(owner)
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


def ops_with_examples(http):
    frozen, paths = {}, http.get("/openapi.json").json()["paths"]
    for name, op in surface.ops(http).items():
        example = paths[f"/ops/{name}"]["post"]["requestBody"]["content"]["application/json"]
        frozen[name] = {field: op[field] for field in ("arguments", "in_place", "dtypes")}
        frozen[name]["example"] = example["example"]
        frozen[name] |= surface.run_example(http, name, example["example"])
    return frozen


def routes(http):
    """Every route, and for some requests the fields of the reply."""
    found = {route: [] for route in [*OTHER_ROUTES, *surface.request_fields(http)]}
    for path in DESCRIBED_PATHS:
        found[f"GET {path}"] = sorted(surface.field_names(http.get(path).raise_for_status().json()))
    return found


def write(name, entries):
    """One entry on each line, so that a search shows the whole of it."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    if (FOLDER / "data").exists():
        raise SystemExit(f"{tt.__version__} is frozen already; raise the version first")
    with (
        Server("--device", "cpu", "--data-dir", FOLDER / "data", *KEYS, *ADMINS) as server,
        server.http(headers={"Authorization": "Bearer secret-of-default"}) as http,
        tt.connect(server.url, api_key="secret-of-default") as client,
        tt.connect(server.url, api_key="secret-of-alice") as alice,
    ):
        samples.store(client, alice)
        surface.use(client)
        write("python", python_names(client, tt.connect_async(server.url)))
        write("ops", ops_with_examples(http))
        write("metrics", surface.metrics(http))
        write("routes", routes(http))
        write("requests", surface.request_fields(http))
        write("replies", surface.replies(http))
        raised = {code: surface.raised_for(code) for code in surface.error_codes(http)}
        write("errors", {code: [each.status, type(each).__name__] for code, each in raised.items()})
    write("onnx", surface.onnx_operators())
    commands = [[], *([name] for name in surface.commands())]
    write("commands", {" ".join(each): surface.flags(*each) for each in commands})


if __name__ == "__main__":
    main()
