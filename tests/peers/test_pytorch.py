"""Through the server, against PyTorch. Its imports are local, since `make test` lacks it."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import teletensor as tt
from support.reference import DTYPES, assert_close, assert_same_bits
from teletensor.spec.ops.conv import ConvGeometry

pytestmark = pytest.mark.peers

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
WHISPER = "openai/whisper-tiny"


@pytest.mark.skipif(
    not SPEECH.is_dir() and not os.environ.get("CI"),
    reason="needs recorded speech: apt-get install pocketsphinx-testdata",
)
def test_whispers_first_convolution_on_recorded_speech(client):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    from teletensor_service.backends.cpu.ops import conv

    audio = np.concatenate([soundfile.read(path)[0] for path in sorted(SPEECH.glob("*.wav"))])
    extract = WhisperFeatureExtractor.from_pretrained(WHISPER)
    features = extract(audio, sampling_rate=16000, return_tensors="pt").input_features
    layer = WhisperModel.from_pretrained(WHISPER).encoder.conv1

    got = client.ops.conv1d(features, layer.weight, layer.bias, layer.stride, layer.padding)

    with torch.no_grad():
        np.testing.assert_allclose(got, layer(features), atol=2e-5)
        assert_close(got, layer.double()(features.double()).numpy())
    geometry = ConvGeometry(1, 1, 80, 384, 3000, 3000, 3, 1, 1, 1)
    assert got.shape == (1, geometry.out_channels, geometry.out_length)
    _, winograd = conv.choose(geometry, got.dtype, client.info()["devices"][0]["threads"])
    assert winograd is not None


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pytorch_tensors_are_operands(client, dtype):
    from support import pytorch

    x = np.arange(12).reshape(3, 4).astype(dtype)
    assert_same_bits(client.ops.copy(pytorch.tensor(x).t()[1:]), x.T[1:])


def test_a_lazily_negated_tensor_keeps_its_sign(client):
    import torch

    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    assert client.ops.copy(negated).tolist() == [-2, -4]
    with pytest.raises(ValueError, match="read-only"):
        client.ops.clamp_(negated, 0)


def test_an_in_place_op_writes_to_a_pytorch_tensor(client):
    import torch

    x = torch.tensor([-1.0, 2.0, -3.0], dtype=torch.bfloat16)
    client.ops.clamp_(x[:2], min=torch.tensor(0.0))
    assert x.tolist() == [0, 2, -3]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dilation", [1, 2, 3])
@pytest.mark.parametrize("taps", [1, 2, 3, 4])
def test_same_padding(client, taps, dilation):
    import torch

    torch.manual_seed(0)
    x, w = torch.randn(2, 3, 9).double(), torch.randn(4, 3, taps).double()
    options = {"padding": "same", "dilation": dilation}
    assert_close(client.ops.conv1d(x, w, **options), torch.conv1d(x, w, **options).numpy())


def test_each_function_that_is_a_layer_in_pytorch_is_one_here():
    import torch

    layers = {name for name in tt.__all__ if callable(getattr(torch.nn.functional, name, None))}
    assert layers - {"Tensor"} | {"unfold"} == set(tt.nn.functional.__all__)
