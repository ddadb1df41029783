"""The stored format of a model."""

import json
import math
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from teletensor.spec import dtypes
from teletensor.spec.errors import ServerError, TooLargeError
from teletensor_service.onnx.model import Branch, Model, ModelOptions, OnnxNode, TensorType
from teletensor_service.onnx.stored import read_model, write_model

X, Y = (TensorType(name, dtypes.float32, ("n", None, 3)) for name in "xy")
ADD = OnnxNode("Add", "", ("x", "w"), ("y",), {})
MODEL = Model("ab", 18, [X], [Y], [ADD], {"w": np.float32([1, 2, 3])})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.safetensors"


def write(model, path, **limits):
    with path.open("wb") as file:
        write_model(model, file, **limits)
    return path


def read(path):
    with path.open("rb") as file:
        return read_model(file)


def version_1_file(**changes):
    """Built from the format's description. It must stay as it is, and must always open."""
    graph = """{
        "opset": 13,
        "inputs": [{"name": "c", "dtype": "bool", "shape": []}],
        "outputs": [{"name": "y", "dtype": "float32", "shape": ["n", null, 2]}],
        "nodes": [{"op_type": "If", "name": "pick", "inputs": ["c"], "outputs": ["y"], "branches": [
            {"nodes": [], "outputs": ["w"]},
            {"nodes": [{"op_type": "Op", "inputs": ["w"], "outputs": ["e"], "attributes": {
                "i": 1, "f": 1.0, "s": "nan", "l": [0.5, {"float": "-inf"}], "t": {"tensor": "1"}
            }}], "outputs": ["e"]}
        ]}],
        "constants": {"w": "0"}
    }"""
    metadata = {
        "format": "teletensor-model",
        "format_version": "1",
        "version": "ab12",
        "options": '{"precision": "tf32", "max_batch": 8}',
        "graph": graph,
        "graph_crc32": f"{zlib.crc32(graph.encode()):08x}",
    }
    tensors = {"0": np.float32([1.5, 2]), "1": np.array([True])}
    return safetensors.numpy.save(tensors, metadata | changes)


def test_a_file_of_format_version_1_opens(path):
    path.write_bytes(version_1_file())
    model = read(path)
    assert (model.version, model.opset, model.options) == ("ab12", 13, ModelOptions("tf32", 8))
    assert model.inputs == [("c", dtypes.bool_, ())]
    assert model.outputs == [("y", dtypes.float32, ("n", None, 2))]
    assert model.constants["w"].tolist() == [1.5, 2]
    [(*fields, (then, otherwise))] = model.nodes
    assert fields == ["If", "pick", ("c",), ("y",), {}]
    assert then == ([], ("w",))
    attributes = dict(otherwise.nodes[0].attributes)
    assert attributes.pop("t").tolist() == [True]
    assert repr(attributes) == repr({"i": 1, "f": 1.0, "s": "nan", "l": (0.5, -math.inf)})


def test_the_safetensors_library_opens_a_stored_model(path):
    with safetensors.safe_open(write(MODEL, path), "np") as file:
        metadata = file.metadata()
        key = json.loads(metadata["graph"])["constants"]["w"]
        assert file.get_tensor(key).tolist() == [1, 2, 3]
    assert (metadata["format"], metadata["format_version"]) == ("teletensor-model", "1")


def test_every_kind_of_attribute_survives_with_its_type(path):
    attributes = {
        "ints": (-(2**63), 2**63 - 1),
        "floats": (math.nan, math.inf, -math.inf, -0.0, 1e30, 2.0),
        "float": math.nan,
        "strings": ("nan", "é\n"),
        "none": (),
        "tensor": np.array([np.nan], np.float16),
    }
    inner = OnnxNode("Op", "a name", ("x", "", "w"), ("", "z"), attributes)
    branches = Branch([inner], ("z",)), Branch([], ("x",))
    nodes = [OnnxNode("If", "", ("x",), ("y",), {}, branches)]
    model = MODEL._replace(nodes=nodes, outputs=[Y._replace(shape=None)])
    model = model._replace(options=ModelOptions("tf32", 4))
    assert repr(read(write(model, path))) == repr(model)


def test_constants_come_back_read_only_and_aligned(path):
    constants = {
        f"{dtype} {shape}": np.arange(math.prod(shape)).reshape(shape).astype(dtype)
        for dtype in dtypes.ALL
        for shape in [(), (3,), (0, 2), (4, 16)]
    }
    constants["__metadata__"] = np.arange(6).reshape(2, 3).T
    loaded = read(write(MODEL._replace(constants=constants), path)).constants
    path.unlink()
    assert loaded.keys() == constants.keys()
    for name, array in loaded.items():
        np.testing.assert_array_equal(array, constants[name], strict=True)
        assert not array.flags.writeable
        assert array.ctypes.data % (64 if array.size == 64 else array.itemsize) == 0


def test_a_model_past_the_quota_is_not_written(path):
    size = write(MODEL, path).stat().st_size
    write(MODEL, path, most_bytes=size)
    with pytest.raises(TooLargeError, match=f"would take {size} bytes"):
        write(MODEL, path, most_bytes=size - 1)
    assert path.read_bytes() == b""


def test_a_graph_that_could_not_be_read_back_is_not_written(path):
    with pytest.raises(TooLargeError, match="graph takes"):
        write(MODEL._replace(nodes=[ADD._replace(name="n" * 2**24)]), path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (version_1_file()[:-1], "damaged.*truncated"),
        (version_1_file()[:-1] + b"\2", "damaged.*bool"),
        (version_1_file().replace(b"pick", b"pock"), "damaged.*checksum"),
        (version_1_file().replace(b'"0":', b'"7":'), "damaged.*lacks the tensor '0'"),
        (version_1_file(options="{"), "damaged.*metadata"),
        (version_1_file(format_version="2", graph=""), "format version 2.*upgrade the server"),
        (safetensors.numpy.save({"a": np.ones(1)}), "holds no model"),
        (struct.pack("<Q", 18) + b'{"__metadata__":1}', "damaged.*metadata"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ServerError, match=cause):
        read(path)


def test_the_server_s_side_never_imports_onnx(path):
    program = (
        "import sys; from teletensor_service.onnx import conversion, stored;"
        "stored.read_model(open(sys.argv[1], 'rb')); assert 'onnx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, write(MODEL, path)], check=True)
