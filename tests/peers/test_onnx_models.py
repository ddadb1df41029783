"""Whole models on a real server against ONNX Runtime, each at two input sizes."""

import numpy as np
import pytest

from support.downloads import MINILM, downloaded
from support.exports import ARCHITECTURES, exported

pytestmark = pytest.mark.peers

NOT_EMULATED = pytest.mark.only_on("cpu", "cuda")
EMULATED = ("DistilBERT", "ResNet")
SENTENCE = "Nobody on board knew how far it was to the other side, so they watched the water."


def errors(client, file, calls):
    """For each output of each call, the norm of the difference over the norm of theirs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs, ours = onnxruntime.InferenceSession(file, options), client.models.push("compared", file)
    found = []
    for inputs in calls:
        for got, expected in zip(ours(**inputs).values(), theirs.run(None, inputs), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            found.append(np.linalg.norm(got - expected) / np.linalg.norm(expected))
    client.models.delete("compared")
    return np.array(found)


def untraced_calls(name):
    architecture = ARCHITECTURES[name]
    return [architecture.inputs(*size) for size in architecture.sizes[1:]]


def minilm_calls(batches):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(downloaded(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    for encoded in map(tokenizer.encode_batch, batches):
        yield {
            "input_ids": np.array([each.ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
            "token_type_ids": np.array([each.type_ids for each in encoded]),
        }


@NOT_EMULATED
def test_minilm_agrees(client):
    calls = minilm_calls([["We walked along the river."], [SENTENCE, "It grew dark."]])
    assert errors(client, downloaded(MINILM, "onnx/model.onnx"), calls).max() < 1e-5


@NOT_EMULATED
def test_int8_minilm_agrees_but_where_a_rounding_goes_the_other_way(client):
    calls = minilm_calls([" ".join(SENTENCE.split()[:words])] for words in range(6, 18))
    found = errors(client, downloaded(MINILM, "onnx/model_quantized.onnx"), calls)
    # One such rounding changes later ones too, which happens on about one sentence in five.
    assert np.quantile(found, 1 / 3) < 1e-2, found
    assert found.max() < 0.2


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in EMULATED else NOT_EMULATED) for n in ARCHITECTURES]
)
def test_a_small_export_agrees(client, name):
    assert errors(client, exported(name), untraced_calls(name)).max() < 1e-5


@NOT_EMULATED
@pytest.mark.parametrize("name", ["Llama", "ResNet"])
def test_a_small_export_by_the_default_exporter_agrees(client, name):
    assert errors(client, exported(name, dynamo=True), untraced_calls(name)).max() < 1e-5
