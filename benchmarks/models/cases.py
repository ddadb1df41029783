"""Each model that is measured: its file, its inputs at two sizes, and its tolerance."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from teletensor.spec.dtypes import Array

from . import files

Inputs = dict[str, Array]

SENTENCES = (
    "We walked along the river until it grew dark, and then home.",
    "Nobody on board knew how far it was to the other side, so they sat and watched the water.",
)
# What `espeak-ng -q --ipa -v en` makes of two sentences. The first one gives exactly 100 ids.
PHONEMES = (
    "wiː wˈɔːkt ɐlˈɒŋ ðə ɹˈɪvəɹ ʌntˈɪl ɪt ɡɹˈuː dˈɑːk. "  # noqa: RUF001
    "nˈəʊbɒdi ˌɒn bˈɔːd njˈuː hˌaʊ fˈɑːɹ ɪt wɒz tə ðɪ ˈʌðə sˈaɪd."  # noqa: RUF001
)


class Case(NamedTuple):
    title: str
    file: Callable[[], Path]
    timed: Callable[[], Inputs]
    # Results are checked at this size too.
    other: Callable[[], Inputs]
    # The norm of the difference from ONNX Runtime's result, over that result's norm.
    tolerance: float
    is_in_mean: bool = True


def _noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tokens(batch: int, length: int) -> Inputs:
    """Random ids, from a range in which MiniLM and GPT-2 both have only ordinary tokens."""
    ids = np.random.default_rng(0).integers(1000, 30_000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def minilm_tokens(batch: int, length: int) -> Inputs:
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def minilm_sentence(text: str) -> Inputs:
    tokenizer = Tokenizer.from_file(str(files.minilm("tokenizer.json")))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(text).ids])
    return minilm_tokens(*ids.shape) | {"input_ids": ids}


@functools.cache
def _phoneme_ids() -> dict[str, list[int]]:
    return json.loads(files.piper(".json").read_text("utf-8"))["phoneme_id_map"]


def phonemes(length: int) -> Inputs:
    """The first `length` ids of the sentences. With no noise in `scales`, Piper repeats itself."""
    symbols = "_".join("^" + PHONEMES)[: length - 1] + "$"
    ids = np.array([[_phoneme_ids()[each][0] for each in symbols]])
    assert ids.size == length
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.float32([0, 1, 0])}


def _sound(batch: int, samples: int) -> Inputs:
    return {"input_values": _noise(batch, samples)}


def _pictures(batch: int, height: int, width: int) -> Inputs:
    return {"pixel_values": _noise(batch, 3, height, width)}


def _chunk(batch: int, samples: int, rate: int) -> Inputs:
    state = 0.1 * _noise(2, batch, 128)
    return {"input": 0.1 * _noise(batch, samples), "state": state, "sr": np.array(rate)}


CASES = {
    "minilm": Case(
        "MiniLM, 1 x 16",
        files.minilm,
        lambda: minilm_tokens(1, 16),
        lambda: minilm_tokens(3, 37),
        1e-5,
    ),
    "minilm-batch": Case(
        "MiniLM, 8 x 128",
        files.minilm,
        lambda: minilm_tokens(8, 128),
        lambda: minilm_tokens(2, 201),
        1e-5,
    ),
    "piper": Case(
        "Piper, 100 phonemes", files.piper, lambda: phonemes(100), lambda: phonemes(57), 1e-3
    ),
    "wav2vec2": Case(
        "wav2vec2, 5 s", files.wav2vec2, lambda: _sound(1, 80_000), lambda: _sound(2, 12_345), 1e-4
    ),
    "resnet": Case(
        "ResNet-50, 224 x 224",
        files.resnet50,
        lambda: _pictures(1, 224, 224),
        lambda: _pictures(2, 97, 130),
        1e-5,
    ),
    "gpt2": Case(
        "DistilGPT-2, 1 x 64", files.distilgpt2, lambda: tokens(1, 64), lambda: tokens(2, 11), 1e-5
    ),
    # One value that rounds to another int8 changes later roundings, so two right answers can differ
    # by a tenth. That is usual on random ids, and happens on about one real sentence in five.
    "minilm-int8": Case(
        "int8 MiniLM, a sentence",
        files.minilm_int8,
        lambda: minilm_sentence(SENTENCES[0]),
        lambda: minilm_sentence(SENTENCES[1]),
        1e-2,
        is_in_mean=False,
    ),
    # It takes less time in process than any round trip does.
    "silero": Case(
        "silero-vad, 576 samples",
        files.silero_vad,
        lambda: _chunk(1, 576, 16_000),
        lambda: _chunk(3, 288, 8000),
        1e-5,
        is_in_mean=False,
    ),
}
