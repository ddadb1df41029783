"""What a push takes: folders, external data, shards, and the same on Hugging Face."""

import io
import json
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save

import teletensor as tt
from support.models import make_model
from teletensor._push.external_data import external_locations

TENSORS = {"a": np.int8([1, 2, 3]), "b": np.float32([[4, 5]]), "c": np.int64([6])}


def external(name, location):
    """A tensor of two float32 whose data is the whole file at `location`."""
    tensor = numpy_helper.from_array(np.zeros(2, np.float32), name)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def affine(scale_at="scale.bin", shift_at="./parts/shift.bin"):
    nodes = [
        helper.make_node("Constant", [], ["shift"], value=external("shift", shift_at)),
        helper.make_node("Mul", ["x", "scale"], ["scaled"]),
        helper.make_node("Add", ["scaled", "shift"], ["y"]),
    ]
    model = make_model(nodes, {"x": ("float32", [2])}, {"y": ("float32", [2])})
    model.graph.initializer.append(external("scale", scale_at))
    return model.SerializeToString()


AFFINE = {
    "affine.onnx": affine(),
    "scale.bin": np.float32([2, 3]).tobytes(),
    "parts/shift.bin": np.float32([10, 20]).tobytes(),
}


def sharded(*shards):
    files = {
        f"{n}.safetensors": save({k: TENSORS[k] for k in keys}) for n, keys in enumerate(shards)
    }
    weight_map = {key: f"{n}.safetensors" for n, keys in enumerate(shards) for key in keys}
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_external_data_goes_along_and_the_same_files_are_one_version(client, hub, tmp_path):
    folder = written(tmp_path / "first", AFFINE | {"notes.txt": b"Not a part of it."})
    model = client.models.push("affine", folder / "affine.onnx")
    assert model([1, 1])["y"].tolist() == [12, 23]
    copy = shutil.copytree(folder, tmp_path / "copy")
    os.utime(copy / "scale.bin", (10**9, 10**9))
    (copy / "notes.txt").unlink()
    hub["me/affine", "refs/pr/3"] = {f"onnx/{name}": content for name, content in AFFINE.items()}
    for source in (copy, "hf://me/affine@refs/pr/3/onnx/affine.onnx"):
        assert client.models.push("affine", source).version == model.version
    # In the hub's cache, each file is a link that leaves the folder.
    (cached,) = (tmp_path / "hub").rglob("affine.onnx")
    assert client.models.push("affine", cached).version == model.version


def test_a_folder_on_the_hub_is_found_also_when_the_cache_has_it(client, hub):
    files = AFFINE | {"model.onnx": AFFINE["affine.onnx"]}
    hub["mirrored/affine", "main"] = {f"onnx/{name}": content for name, content in files.items()}
    for _ in range(2):
        model = client.models.push("affine", "hf://mirrored/affine/onnx")
        assert model([1, 1])["y"].tolist() == [12, 23]


def test_external_data_is_found_wherever_a_tensor_can_be():
    def graph(*nodes, **tensors):
        return helper.make_graph(nodes, "graph", [], [], **tensors)

    def sparse(name):
        return helper.make_sparse_tensor(external("v", name), external("i", f"{name} at"), [2])

    def holding(**attributes):
        return helper.make_node("Op", [], [], alpha=0.5, **attributes)

    deep = graph(holding(body=graph(initializer=[external("t", "subgraph")])))
    node = holding(
        graphs=[deep], tensors=[external("t", "list")], one=sparse("one"), many=[sparse("many")]
    )
    inline = external("t", "left over")
    inline.data_location = onnx.TensorProto.DEFAULT
    default = helper.make_attribute("value", external("t", "default"))
    body = [holding(value=external("t", "function"))]
    function = helper.make_function("own", "F", [], [], body, [], attribute_protos=[default])
    main = graph(node, initializer=[inline], sparse_initializer=[sparse("initializer")])
    file = helper.make_model(main, functions=[function]).SerializeToString()
    sparse_ones = {name + end for name in ("one", "many", "initializer") for end in ("", " at")}
    others = {"subgraph", "list", "default", "function"}
    assert external_locations(io.BytesIO(file)) == sparse_ones | others
    for length in range(len(file)):
        assert (external_locations(io.BytesIO(file[:length])) or set()) <= sparse_ones | others


@pytest.mark.parametrize(
    ("location", "fault"),
    [
        ("../private", "points outside"),
        ("parts/../../private", "points outside"),
        ("..\\private", "points outside"),
        ("{}/private", "points outside"),
        ("link", "points outside"),
        ("linked/private", "points outside"),
        ("absent.bin", "is missing"),
        ("parts", "is missing"),
        ("long" * 100, "is missing"),
    ],
    ids=lambda text: text[:20],
)
def test_a_model_cannot_have_another_file_sent(client, tmp_path, location, fault):
    (tmp_path / "private").write_bytes(bytes(8))
    files = AFFINE | {"affine.onnx": affine(location.format(tmp_path))}
    folder = written(tmp_path / "model", files)
    (folder / "link").symlink_to(tmp_path / "private")
    (folder / "linked").symlink_to(tmp_path)
    with pytest.raises(tt.ArgumentError, match=f"external data .* {fault}") as caught:
        client.models.push("stray", folder)
    assert (caught.value.code, client.stats.requests) == ("invalid_model", 0)


def test_a_folder_must_have_one_model(client, tmp_path):
    with pytest.raises(tt.ArgumentError, match=r"no \.onnx file"):
        client.models.push("unclear", tmp_path)
    with pytest.raises(tt.ArgumentError, match=r"several.*a\.onnx.*b\.onnx"):
        client.models.push("unclear", written(tmp_path, {"a.onnx": b"", "b.onnx": b""}))


def test_shards_become_one_set_however_they_are_split(client, hub, tmp_path):
    weights = client.weights.push("shards", written(tmp_path / "two", sharded("ac", "b")))
    for name, expected in TENSORS.items():
        np.testing.assert_array_equal(weights[name].numpy(), expected, strict=True)
    index = written(tmp_path / "three", sharded("c", "b", "a")) / "model.safetensors.index.json"
    hub["me/shards", "main"] = hub["mirrored/shards", "main"] = sharded("ab", "c")
    hub["me/shards", "a/branch"] = {f"sub/{n}": each for n, each in sharded("abc").items()}
    on_the_hub = "hf://me/shards", "hf://mirrored/shards", "hf://me/shards@a%2Fbranch/sub"
    for source in (index, TENSORS, *on_the_hub):
        assert client.weights.push("shards", source).version == weights.version
    assert list(client.weights.push("shards", "hf://me/shards/1.safetensors")) == ["c"]
    assert list(client.weights.push("shards", written(tmp_path, {"w.safetensors": save({})}))) == []


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"a": "../0.safetensors"}, "shard .* points outside"),
        ({"a": "9.safetensors"}, "shard '9.safetensors' is missing"),
        ({"a": "0.safetensors", "z": "0.safetensors"}, "has no tensor 'z'"),
        (["0.safetensors"], "not a valid index of shards: .*weight_map"),
        ({"a": "model.safetensors.index.json"}, "not a valid safetensors file"),
    ],
)
def test_a_wrong_index_names_its_fault(client, tmp_path, weight_map, words):
    index = {"model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode()}
    folder = written(written(tmp_path, sharded("a")) / "model", sharded("a") | index)
    with pytest.raises(tt.ArgumentError, match=words):
        client.weights.push("wrong-index", folder)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("hf://me/other/model.onnx", "404; check the name"),
        ("hf://me/known@v9/model.onnx", "no such revision"),
        ("hf://me/known/model.onnx", "has no file model.onnx"),
        ("hf://me/known", r"no \.onnx file .* hf://me/known/onnx/model\.onnx"),
        ("hf://me/not a name/model.onnx", "hf://OWNER/REPO"),
    ],
)
def test_a_failed_download_is_one_line(client, hub, address, words):
    hub["me/known", "main"] = {}
    with pytest.raises(tt.Error, match=words) as caught:
        client.models.push("absent", address)
    assert "\n" not in str(caught.value)


def test_weight_sets_are_listed_and_deleted_after_what_is_queued(client):
    weights = client.weights.push("short-lived", TENSORS)
    assert client.weights.list()["short-lived"]["bytes"] > 19
    queued = weights["c"] + 1
    client.weights.delete("short-lived")
    assert (queued.item(), "short-lived" in client.weights.list()) == (7, False)
    with pytest.raises(tt.NotFoundError):
        weights["c"].item()
