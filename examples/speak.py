"""Read a text aloud into a WAV file, with a Piper voice. It needs espeak-ng and soundfile.

python examples/speak.py "We walked along the river until it grew dark." river.wav
"""

import json
import re
import shutil
import subprocess
import unicodedata
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
from huggingface_hub import hf_hub_download

import teletensor as tt

VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def phonemes(sentence: str, language: str) -> str:
    command = ["espeak-ng", "-q", "--ipa", "-v", language]
    printed = subprocess.check_output(command, input=sentence, encoding="utf-8")
    # eSpeak prints a line for each clause and drops the punctuation, where the voice pauses.
    clauses = ", ".join(printed.strip().splitlines())
    return unicodedata.normalize("NFD", clauses + (sentence[-1] if sentence[-1] in "?!" else "."))


def model_inputs(sentence: str, config: dict[str, Any]) -> dict[str, np.ndarray]:
    id_of, usual = config["phoneme_id_map"], config["inference"]
    known = [each for each in phonemes(sentence, config["espeak"]["voice"]) if each in id_of]
    # Piper was trained with ^ at the start, $ at the end, and _ between any two symbols.
    ids = [id_of[symbol][0] for symbol in "_".join(["^", *known, "$"])]
    scales = np.float32([usual["noise_scale"], usual["length_scale"], usual["noise_w"]])
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


@click.command(help=__doc__)
@click.argument("text")
@click.argument("target", type=click.Path(dir_okay=False))
@click.option("--url", envvar="TELETENSOR_URL", show_default="http://127.0.0.1:8000")
def main(text: str, target: str, url: str | None) -> None:
    if not shutil.which("espeak-ng"):
        raise click.ClickException("install espeak-ng, which turns text into phonemes")
    if not text.strip():
        raise click.ClickException("the text is empty")
    sentences = re.split(r"(?<=[.?!])\s+", text.strip())
    try:
        config = json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_bytes())
        with tt.connect(url) as client:
            model = client.models.push("piper", f"hf://{VOICES}/{VOICE}")
            spoken = [model(**model_inputs(each, config))["output"].ravel() for each in sentences]
        samples, rate = np.concatenate(spoken), config["audio"]["sample_rate"]
        with open(target, "wb") as file:
            soundfile.write(file, samples, rate, format="WAV")
    except (tt.Error, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {target}: {len(samples) / rate:.1f} s")


if __name__ == "__main__":
    main()
