"""A data folder that a release wrote opens whole. `samples.py` shows what was stored."""

import hashlib
import math

import pytest

import teletensor as tt
from release import FROZEN, RELEASES

WITH_MODELS = RELEASES[1:]


@pytest.fixture
def client(upgraded_from, release):
    with tt.connect(upgraded_from(release).url, api_key="secret-of-default") as client:
        yield client


@pytest.fixture
def alice(upgraded_from, release):
    with tt.connect(upgraded_from(release).url, api_key="secret-of-alice") as client:
        yield client


def listed(tensors):
    return {name: each.tolist() for name, each in tensors.items()}


@pytest.mark.parametrize("release", RELEASES)
def test_each_owner_has_its_weight_sets(release, client, alice):
    weights = client.weights.open("tiny")
    stored = FROZEN / release / "data/weights/default/tiny.safetensors"
    assert weights.version == hashlib.sha256(stored.read_bytes()).hexdigest()
    assert tt.embedding(weights["layer/ids"], weights["table"]).tolist() == [[3, 4], [1, 2]]
    assert listed(alice.weights.open("tiny")) == {"table": [[-1, -2], [-3, -4]]}


@pytest.mark.parametrize("release", WITH_MODELS)
def test_a_model_keeps_its_weights_its_signature_and_its_options(release, upgraded_from, client):
    model = client.models.open("affine")
    assert listed(model([[1, 1], [10, 0]])) == {"y": [[3, -1.5], [10, 20]]}
    assert (model.inputs[0].shape, model.outputs[0].shape) == (("rows", 2), (None, 2))
    with upgraded_from(release).http(headers={"Authorization": "Bearer secret-of-default"}) as http:
        described = http.get("/models/affine").json()
    assert (described["precision"], described["max_batch"]) == ("high", 4)


@pytest.mark.parametrize("release", WITH_MODELS)
def test_a_model_keeps_its_branches_and_attributes(client):
    model = client.models.open("branch")
    assert listed(model([2, 4, 6], True)) == {"y": [4, 2, 4, 6, 4], "sevens": [7, 7, 7]}
    assert listed(model([2, 4], False)) == {"y": [1, 2, 2.5, -math.inf], "sevens": [7, 7]}


@pytest.mark.parametrize("release", WITH_MODELS)
def test_only_what_was_shared_is_every_owners(client, alice):
    for each in (client, alice):
        assert listed(each.models.open("common")([[1, 1]])) == {"y": [[4, 8]]}
        table = each.weights.open("halves")["table"]
        assert (table.dtype, table.tolist()) == (tt.bfloat16, [[1, 2], [3, 4]])
    with pytest.raises(tt.NotFoundError):
        alice.models.open("affine")
