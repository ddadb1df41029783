"""Real models, on a real server."""

import pytest

import teletensor as tt
from peers.test_onnx_models import SENTENCE, errors, minilm_calls
from support import speech
from support.downloads import MINILM, downloaded
from teletensor.models.whisper import Whisper

pytestmark = [pytest.mark.only_on("webgpu"), pytest.mark.peers]


def test_whisper_tiny_gives_the_cpus_tokens(client, server_with):
    speech.tiny_folder()
    clip = min((each.samples for each in speech.recordings()), key=len)
    with tt.connect(server_with().url) as on_cpu:
        expected = Whisper(on_cpu, speech.TINY).transcribe(clip, language="en")
    heard = Whisper(client, speech.TINY).transcribe(clip, language="en")
    assert len(expected.tokens) > 5
    assert heard.tokens == expected.tokens


def test_minilm_agrees_with_onnx_runtime(client):
    """The fifth call with one shape is the first that runs as one plan."""
    calls = minilm_calls([[SENTENCE, "It grew dark."]] * 5)
    assert errors(client, downloaded(MINILM, "onnx/model.onnx"), calls).max() < 1e-5
