"""Whisper over loopback: against its peers in process, and on ten times the audio."""

import contextlib
import importlib.metadata
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch

import teletensor as tt
from harness import process_mib, race, table_head, table_row, verdict
from server import served
from teletensor.models.whisper import Whisper
from teletensor.spec.dtypes import Array
from teletensor_service.engine import Engine

MODEL = "openai/whisper-tiny"
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
RATE = 16_000


def recordings() -> list[Array]:
    if not SPEECH.is_dir():
        sys.exit("the Whisper benchmarks need Debian's pocketsphinx-testdata")
    return [soundfile.read(path, dtype="float32")[0] for path in sorted(SPEECH.glob("*.wav"))]


@contextlib.contextmanager
def _served_model(name: str = MODEL) -> Iterator[tuple[Whisper, tt.Client, int]]:
    with (
        tempfile.TemporaryDirectory() as data,
        served("--device", "cpu", "--data-dir", data) as server,
        tt.connect(server.url) as client,
    ):
        yield Whisper(client, name), client, server.pid


def against_transformers(engine: Engine) -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    processor = transformers.WhisperProcessor.from_pretrained(MODEL)
    samples = recordings()[0]

    def features() -> torch.Tensor:
        return processor(samples, sampling_rate=RATE, return_tensors="pt").input_features

    # Told the language, transformers runs its encoder once; to detect it, twice.
    @torch.inference_mode()
    def their_text(language: str | None) -> str:
        tokens = model.generate(features(), language=language)[0]
        return processor.decode(tokens, skip_special_tokens=True).strip()

    with _served_model() as (whisper, client, _):
        spectrogram = features()
        resident = client.tensor(spectrogram[0])
        their_encoder = torch.inference_mode()(lambda: model.model.encoder(spectrogram)[0][0])

        def our_encoder() -> tt.Tensor:
            # `Whisper.encode` would add the front end, which theirs leaves out.
            encoded = whisper._encoder(resident)
            client.sync()
            return encoded

        expected = their_encoder().numpy()
        assert np.linalg.norm(our_encoder().numpy() - expected) < 1e-4 * np.linalg.norm(expected)
        before = client.stats.requests
        heard = whisper.transcribe(samples)
        trips = client.stats.requests - before
        assert heard.text == their_text(None) == their_text("en")
        races = {
            "Samples to text": (
                lambda: whisper.transcribe(samples, language="en"),
                lambda: their_text("en"),
            ),
            "The same, detecting the language": (
                lambda: whisper.transcribe(samples),
                lambda: their_text(None),
            ),
            "Encoder": (our_encoder, their_encoder),
        }
        title = f"{MODEL}, {len(samples) / RATE:.1f} s of speech, {len(heard.tokens)} tokens"
        table_head(title, "Work", "ms", f"transformers {transformers.__version__} ms", "Ratio")
        ratios = {}
        for name, (ours, theirs) in races.items():
            seconds = race({"ours": ours, "theirs": theirs}, rounds=5)
            ratios[name] = seconds["theirs"] / seconds["ours"]
            table_row(name, seconds["ours"] * 1e3, seconds["theirs"] * 1e3, ratios[name])
    print()
    verdict("whole transcription", ratios["Samples to text"], least=1.3)
    verdict("encoder", ratios["Encoder"], least=1.2)
    verdict("round trips a token", trips / len(heard.tokens), most=1)


def _against_ctranslate2(name: str) -> tuple[float, float]:
    """The ratio, and the encoder's arena over the most of its tensors that are alive at once."""
    import ctranslate2
    import transformers

    transformers.logging.set_verbosity_error()
    processor = transformers.WhisperProcessor.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name).convert(folder, force=True)
        threads = torch.get_num_threads()
        model = ctranslate2.models.Whisper(folder, compute_type="float32", intra_threads=threads)
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    samples = recordings()[0]

    def their_text() -> str:
        features = processor(samples, sampling_rate=RATE, return_tensors="np").input_features
        (result,) = model.generate(
            ctranslate2.StorageView.from_array(features), [prompt], beam_size=1
        )
        return processor.decode(result.sequences_ids[0], skip_special_tokens=True).strip()

    with _served_model(name) as (whisper, client, _):
        assert whisper.transcribe(samples, language="en").text == their_text()
        runners = {"ours": lambda: whisper.transcribe(samples, language="en"), "theirs": their_text}
        seconds = race(runners, rounds=5)
        arena = whisper._encoder.__call__.explain(client.zeros((80, 3000))).arena_bytes
    ratio = seconds["theirs"] / seconds["ours"]
    table_row(name, seconds["ours"] * 1e3, seconds["theirs"] * 1e3, ratio)
    # The most is alive in a feed-forward layer: the residual, its norm, and four times its width.
    width = transformers.WhisperConfig.from_pretrained(name).d_model
    return ratio, arena / (1500 * width * (1 + 1 + 4) * 4)


def against_ctranslate2(engine: Engine) -> None:
    peer = f"CTranslate2 {importlib.metadata.version('ctranslate2')} ms"
    table_head("Whisper, samples to text", "Model", "ms", peer, "Ratio")
    ratios, arenas = zip(*map(_against_ctranslate2, (MODEL, "openai/whisper-base")), strict=True)
    print()
    verdict("the worse against CTranslate2", min(ratios), least=1.5)
    verdict("an encoder's arena over its live tensors", max(arenas), most=1.2)


def ten_times_the_audio(engine: Engine) -> None:
    # With 3 s of silence, a reading fills one window, so every window is the same work.
    reading = np.pad(np.concatenate(recordings()), (0, 3 * RATE))
    table_head(f"{MODEL} on long files", "Audio s", "Tokens", "s", "Server's peak MiB")
    rows = []
    with _served_model() as (whisper, _, pid), tempfile.NamedTemporaryFile() as file:
        for readings in (2, 20):
            soundfile.write(file.name, np.tile(reading, readings), RATE, format="WAV")
            Path(f"/proc/{pid}/clear_refs").write_text("5")
            turns = []
            for _ in range(3):
                start = time.perf_counter()
                heard = whisper.transcribe(file.name, language="en")
                turns.append(time.perf_counter() - start)
            rows.append((statistics.median(turns), process_mib(pid, "VmHWM")))
            table_row(heard.end, len(heard.tokens), *rows[-1])
    print()
    seconds, mib = np.divide(rows[1], rows[0])
    verdict("times the time", seconds, most=11)
    verdict("times the server's memory", mib, most=1.05)
