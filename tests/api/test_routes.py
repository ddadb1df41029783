import importlib.metadata
import re

import jsonschema
import msgpack
import pytest
from jsonschema import Draft202012Validator as Validator

from support import wire
from support.relay import Relay
from teletensor_service.selftest.samples import SAMPLES

LISTED = {name for name in SAMPLES if not name.startswith("_")}


def test_ops_are_listed_with_arguments_dtypes_and_devices(http):
    ops = {op["name"]: op for op in http.get("/ops").json()["ops"]}
    assert ops.keys() == LISTED
    arguments = {each["name"]: each for each in ops["conv1d"]["arguments"]}
    assert list(arguments) == ["input", "kernel", "bias", "stride", "padding", "dilation", "groups"]
    assert arguments["kernel"] == {
        "name": "kernel",
        "kind": "tensor",
        "required": True,
        "aliases": ["weight"],
    }
    assert arguments["stride"]["default"] == 1
    assert (len(ops["copy"]["dtypes"]), len(ops["conv1d"]["dtypes"])) == (13, 12)
    assert all(op["devices"] == ["cpu"] for op in ops.values())


def test_info(http):
    info = http.get("/info").json()
    assert (info["version"], info["protocol_version"]) == (
        importlib.metadata.version("teletensor"),
        1,
    )
    assert info["devices"][0]["device"] == info["default_device"] == "cpu"
    assert info["devices"][0]["memory_bytes"] > 2**28
    assert (
        msgpack.unpackb(http.get("/info", headers={"accept": "application/msgpack"}).content)
        == info
    )
    assert info["limits"]["max_body_bytes"] == 2**31


@pytest.mark.parametrize("path", ["/health/live", "/health/ready"])
def test_health(http, path):
    assert http.get(path).status_code == http.head(path).status_code == 200
    check = path.rpartition("/")[2]
    assert http.get(f"/v2{path}").json() == {"status": check, check: True}


def test_the_root_leads_to_the_docs(http):
    page = http.get("/", follow_redirects=True)
    assert page.url.path == "/docs"
    assert "openapi.json" in page.text


def test_behind_a_path_prefix_every_url_keeps_it(server):
    with Relay(server.port, "/team/gpu") as relay, server.http(follow_redirects=True) as http:
        page = http.get(f"{relay.url}/")
        assert page.url == f"{relay.url}/docs"
        links = re.findall(r"""(?:src=|href=|url: )["'](?!data:)(.*?)["']""", page.text)
        assert [http.get(page.url.join(link)).status_code for link in links] == [200] * 3
        document = http.get(page.url.join(links[-1]))
        # OpenAPI resolves a server's URL against the document's, and appends the path.
        (base,) = (document.url.join(each["url"]) for each in document.json()["servers"])
        assert str(base).rstrip("/") == relay.url


def test_every_openapi_example_runs_and_fits_its_schemas(http):
    document = http.get("/openapi.json").json()

    def validate(value, content):
        schema = content["application/json"]["schema"]
        Validator({**schema, "components": document["components"]}).validate(value)

    assert {"/ops", "/info", "/health/ready"} < document["paths"].keys()
    for name in sorted(LISTED):
        operation = document["paths"][f"/ops/{name}"]["post"]
        content = operation["requestBody"]["content"]
        example = content["application/json"]["example"]
        Validator.check_schema(content["application/json"]["schema"])
        Validator.check_schema(
            operation["responses"]["200"]["content"]["application/json"]["schema"]
        )
        validate(example, content)
        unknown = {**example, "nonsense": 1}
        with pytest.raises(jsonschema.ValidationError):
            validate(unknown, content)
        for encoding in ("list", "base64"):
            reply = wire.post(http, name, example, encoding)
            assert reply.status_code == 200
            validate(reply.json(), operation["responses"]["200"]["content"])
        refusal = wire.post(http, name, unknown)
        assert refusal.status_code == 422
        validate(refusal.json(), operation["responses"]["422"]["content"])
