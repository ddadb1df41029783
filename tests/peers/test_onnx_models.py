"""Whole models on a real server against ONNX Runtime, each at two input sizes."""

import numpy as np
import pytest

from support.downloads import MINILM, downloaded
from support.exports import ARCHITECTURES, exported

pytestmark = pytest.mark.peers

NOT_EMULATED = pytest.mark.only_on("cpu", "cuda")
EMULATED = ("DistilBERT", "ResNet")
SENTENCES = (
    ["We walked along the river until it grew dark."],
    ["Nobody on board knew how far it was to the other side.", "They sat and watched the water."],
)


def assert_agrees(client, file, calls, tolerance):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs, ours = onnxruntime.InferenceSession(file, options), client.models.push("compared", file)
    try:
        for inputs in calls:
            for got, expected in zip(
                ours(**inputs).values(), theirs.run(None, inputs), strict=True
            ):
                assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
                assert np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)
    finally:
        client.models.delete("compared")


def untraced_calls(name):
    architecture = ARCHITECTURES[name]
    return [architecture.inputs(*size) for size in architecture.sizes[1:]]


@NOT_EMULATED
@pytest.mark.parametrize(("file", "tolerance"), [("model", 1e-5), ("model_quantized", 1e-2)])
def test_minilm_agrees(client, file, tolerance):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(downloaded(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    calls = [
        {
            "input_ids": np.array([each.ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
            "token_type_ids": np.array([each.type_ids for each in encoded]),
        }
        for encoded in map(tokenizer.encode_batch, SENTENCES)
    ]
    assert_agrees(client, downloaded(MINILM, f"onnx/{file}.onnx"), calls, tolerance)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in EMULATED else NOT_EMULATED) for n in ARCHITECTURES]
)
def test_a_small_export_agrees(client, name):
    assert_agrees(client, exported(name), untraced_calls(name), 1e-5)


@NOT_EMULATED
@pytest.mark.parametrize("name", ["Llama", "ResNet"])
def test_a_small_export_by_the_default_exporter_agrees(client, name):
    assert_agrees(client, exported(name, dynamo=True), untraced_calls(name), 1e-5)
