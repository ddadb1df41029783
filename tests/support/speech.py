"""Recorded speech from Debian's pocketsphinx-testdata, synthetic speech, and a model."""

import functools
import io
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

FOLDER = Path("/usr/share/pocketsphinx/test/data/librivox")
TINY = "openai/whisper-tiny"
RATE = 16_000


class Recording(NamedTuple):
    path: Path
    samples: np.ndarray
    words: list[str]


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def recordings():
    """Five sentences of a novel, 25 s in all."""
    if not FOLDER.is_dir():
        _missing("Debian's pocketsphinx-testdata")
    found = []
    for text, name in re.findall(r"<s>(.*)</s> \((.*)\)", (FOLDER / "transcription").read_text()):
        path = FOLDER / f"{name}.wav"
        found.append(Recording(path, soundfile.read(path, dtype="float32")[0], text.split()))
    return found


def need_espeak():
    if not shutil.which("espeak-ng"):
        _missing("espeak-ng")


def spoken(text, voice):
    """The text in a voice of eSpeak NG, such as "de"."""
    need_espeak()
    wav = subprocess.check_output(["espeak-ng", "-v", voice, "--stdout", text])
    return resampled(*soundfile.read(io.BytesIO(wav)), RATE)


def resampled(samples, rate, new_rate):
    count = len(samples) * new_rate // rate
    return np.float32(np.fft.irfft(np.fft.rfft(samples), count) * new_rate / rate)


@functools.cache
def tiny_folder():
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "generation_config.json", "tokenizer.json"):
            hf_hub_download(TINY, file)
        return Path(hf_hub_download(TINY, "model.safetensors")).parent
    except OSError:
        _missing(f"{TINY} from Hugging Face")


def word_errors(text, expected):
    """How many words must be added, dropped or replaced to turn `text` into the expected ones."""
    costs = list(range(len(expected) + 1))
    for word in re.findall(r"[a-z']+", text.lower().replace("mr.", "mister")):
        above, costs = costs, [costs[0] + 1]
        for at, other in enumerate(expected):
            costs.append(min(above[at] + (word != other), above[at + 1] + 1, costs[at] + 1))
    return costs[-1]
