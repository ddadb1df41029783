"""Everything in the frozen lists is still there. More may be added; nothing may go or change."""

import collections
import json

import numpy as np
import pytest

import teletensor as tt
from release import FROZEN, RELEASES, surface


@pytest.fixture(params=RELEASES)
def frozen(request):
    """Reads a release's list by its name."""
    return lambda name: json.loads((FROZEN / request.param / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def upgraded(upgraded_from):
    return upgraded_from(RELEASES[-1])


@pytest.fixture
def client(upgraded):
    with tt.connect(upgraded.url, api_key="secret-of-default") as client:
        surface.use(client)
        yield client


@pytest.fixture
def http(upgraded, client):
    with upgraded.http(headers={"Authorization": "Bearer secret-of-default"}) as http:
        yield http


def split_parameters(written):
    """Those that a call may give by position, and the rest."""
    end = next((at for at, each in enumerate(written) if each.startswith("*")), len(written))
    return written[:end], [each for each in written[end:] if each != "*"]


def accepts_the_same_calls(released, today):
    def is_kept(old, new):
        # A required parameter may gain a default.
        return old in (new, new.partition("=")[0])

    old_positional, old_rest = split_parameters(released)
    new_positional, new_rest = split_parameters(today)
    unmatched = [*new_positional[len(old_positional) :], *new_rest]
    takes_any_number = any(each.count("*") == 1 for each in old_rest)
    return (
        len(new_positional) >= len(old_positional)
        and all(map(is_kept, old_positional, new_positional))
        and not (takes_any_number and len(new_positional) > len(old_positional))
        and all(any(is_kept(old, new) for new in unmatched) for old in old_rest)
        and all("=" in new or new.startswith("*") or new in old_rest for new in unmatched)
    )


@pytest.mark.parametrize(
    ("released", "today", "is_compatible"),
    [
        ("a b=1 * c=2", "a=0 b=1 d=3 * e=4 c=2", True),
        ("a * c=2", "a c=2", True),
        ("*rest", "*rest out=None", True),
        ("a b=1", "a b=2", False),
        ("a b=1", "a b", False),
        ("a b=1", "a c=1", False),
        ("a b=1", "a * b=1", False),
        ("a b=1", "a c=0 b=1", False),
        ("a", "a b", False),
        ("a * c=2", "a", False),
        ("*rest", "first=None *rest", False),
    ],
)
def test_signatures_are_compared_by_the_calls_that_they_accept(released, today, is_compatible):
    assert accepts_the_same_calls(released.split(), today.split()) == is_compatible


def differences(released, today):
    """The released fields that today lacks or has changed. A list may have grown."""

    def is_kept(field, old):
        if field not in today:
            return False
        if field == "parameters":
            return accepts_the_same_calls(old, today[field])
        return set(old) <= set(today[field]) if isinstance(old, list) else old == today[field]

    return [
        f"{field} was {old}, and is {today.get(field)}"
        for field, old in released.items()
        if not is_kept(field, old)
    ]


def test_python_names_keep_their_parameters_and_defaults(frozen, upgraded, client):
    objects, faults = surface.python_objects(client, tt.connect_async(upgraded.url)), []
    for path, released in frozen("python").items():
        label, _, name = path.rpartition(".")
        owner = objects[label]
        is_exported = label not in surface.MODULES or name in surface.exported(owner)
        if not (is_exported and hasattr(owner, name)):
            faults.append(f"{path} is gone")
        else:
            today = surface.describe_member(owner, name)
            faults += [f"{path}: {each}" for each in differences(released, today)]
    assert not faults, "\n".join(faults)


def test_flags_keep_their_variables_and_defaults(frozen):
    for command, flags in frozen("commands").items():
        today = surface.flags(*command.split())
        for flag, released in flags.items():
            assert flag in today, command
            assert not differences(released, today[flag]), (command, flag)


def test_routes_answer_with_their_fields(frozen, http):
    owner = next(each for each in http.get("/usage").json()["owners"] if each["sessions"])
    known = {"model": "clamp", "version": 1, "owner": owner["name"]}
    known["id"] = owner["sessions"][0]["id"]
    names = collections.defaultdict(lambda: "absent", known)
    for route, fields in frozen("routes").items():
        method, path = route.format_map(names).split()
        reply = http.request(method, path)
        if reply.is_error:
            # Most of these requests lack a body or name something absent, but each has a handler.
            assert method != "HEAD", route
            assert reply.json()["code"] not in ("not_found", "method_not_allowed", "internal"), (
                route
            )
        if fields:
            assert set(fields) <= surface.field_names(reply.json()), route


@pytest.mark.parametrize("frozen", RELEASES[1:], indirect=True)
def test_requests_and_replies_keep_their_fields(frozen, http):
    assert not differences(frozen("requests"), surface.request_fields(http))
    assert not differences(frozen("replies"), surface.replies(http))


@pytest.mark.parametrize("frozen", RELEASES[1:], indirect=True)
def test_onnx_operators_keep_their_opsets_and_attributes(frozen):
    for key, attributes in frozen("onnx").items():
        name, opset = key.split()
        today = surface.onnx_attributes(name, int(opset))
        assert today is not None, key
        assert set(attributes) <= set(today), key


def test_ops_keep_their_arguments_and_dtypes(frozen, http):
    listed = surface.ops(http)
    for name, released in frozen("ops").items():
        today = listed[name]
        assert today["in_place"] == released["in_place"], name
        assert set(released["dtypes"]) <= set(today["dtypes"]), name
        unmatched = list(today["arguments"])
        for old in released["arguments"]:
            assert unmatched, (name, old)
            new = unmatched.pop(0)
            assert {old["name"], *old["aliases"]} <= {new["name"], *new["aliases"]}, name
            if not old["required"]:
                assert (new["required"], new.get("default")) == (False, old["default"]), name
        assert not any(each["required"] for each in unmatched), name


def test_ops_give_the_released_results_and_are_models_under_v2(frozen, http):
    for name, released in frozen("ops").items():
        reply = surface.run_example(http, name, released["example"])
        if "output" in released:
            reply, released = ({"outputs": [each["output"]]} for each in (reply, released))
        for got, expected in zip(reply["outputs"], released["outputs"], strict=True):
            assert (got["dtype"], got["shape"]) == (expected["dtype"], expected["shape"]), name
            values = np.float64(got["data"]), np.float64(expected["data"])
            np.testing.assert_allclose(*values, rtol=1e-5, atol=1e-6, err_msg=name)
        assert http.get(f"/v2/models/{name}/ready").status_code == 200, name


def test_error_codes_keep_their_statuses_and_classes(frozen, http):
    assert set(frozen("errors")) <= set(surface.error_codes(http))
    for code, (status, kind) in frozen("errors").items():
        error = surface.raised_for(code)
        assert isinstance(error, getattr(tt, kind)), code
        assert (error.code, error.status) == (code, status)


def test_metrics_keep_their_types_and_exactly_their_labels(frozen, http):
    released, today = frozen("metrics"), surface.metrics(http)
    assert {name: today.get(name) for name in released} == released
