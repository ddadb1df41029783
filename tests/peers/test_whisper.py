"""Whisper against transformers, on recorded speech. TEST_WHISPER names another model to compare."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from support.speech import RATE, TINY, recordings
from teletensor.models.whisper import Whisper
from teletensor.models.whisper._features import LogMel

pytestmark = pytest.mark.peers

MODEL = os.environ.get("TEST_WHISPER", TINY)


def error_by_norm(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def spectrogram(samples, bands):
    from transformers import WhisperFeatureExtractor

    extract = WhisperFeatureExtractor(feature_size=bands)
    return extract(samples, sampling_rate=RATE, return_tensors="pt").input_features


def test_tokens_language_and_encoder_output_agree(client):
    import torch
    from transformers import AutoTokenizer, WhisperForConditionalGeneration

    theirs = WhisperForConditionalGeneration.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer, ours = AutoTokenizer.from_pretrained(MODEL), Whisper(client, MODEL)
    clips = [each.samples for each in recordings()]
    cases = [(clip, None) for clip in clips] + [(np.concatenate(clips), "en"), (clips[1], "de")]
    for samples, language in cases:
        with torch.no_grad():
            encoded = theirs.model.encoder(spectrogram(samples, theirs.config.num_mel_bins))
        assert error_by_norm(ours.encode(samples).numpy(), encoded[0][0].numpy()) < 1e-4
        (expected,) = theirs.generate(
            encoder_outputs=encoded, language=language, return_dict_in_generate=True
        ).sequences.tolist()
        heard = ours.transcribe(samples, language=language)
        # Theirs has the prompt, with the language second, and the end token.
        assert list(heard.tokens) == expected[4:-1]
        assert f"<|{heard.language}|>" == tokenizer.convert_ids_to_tokens(expected[1])
        assert heard.text == tokenizer.decode(expected, skip_special_tokens=True).strip()


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_of_a_full_window_agrees(bands, client):
    samples = np.resize(recordings()[0].samples, 30 * RATE)
    got = LogMel(client, bands)(samples).numpy()
    assert error_by_norm(got, spectrogram(samples, bands)[0].numpy()) < 1e-5


def test_the_port_in_the_tutorial_agrees_with_its_module(server):
    page = (Path(__file__).parents[2] / "docs/use/porting.md").read_text()
    blocks = re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    names = {}
    exec("\n".join(blocks).replace("http://127.0.0.1:8000", server.url), names)
    names["client"].close()
    assert error_by_norm(names["whole"], names["expected"]) < 1e-5
