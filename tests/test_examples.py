import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import teletensor as tt
from support import speech
from support.downloads import MINILM, downloaded
from support.hub import serving_hub
from support.relay import Relay
from teletensor.models.whisper import Whisper

SCRIPT = Path(__file__).parents[1] / "examples" / "filter_wav.py"
GPT2 = "distilbert/distilgpt2"


def filter_wav(server, *arguments):
    command = [sys.executable, SCRIPT, *arguments, "--url", server.url]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("subtype", "rate", "channels", "tolerance"),
    [
        ("PCM_16", 16000, 1, 1e-3),
        ("PCM_24", 44100, 2, 1e-3),
        ("FLOAT", 48000, 6, 1e-3),
        ("PCM_U8", 8000, 1, 0.05),
    ],
)
def test_the_low_tone_stays_the_high_one_goes_and_peaks_are_limited(
    server, tmp_path, subtype, rate, channels, tolerance
):
    angle = 2 * np.pi * np.arange(rate)[:, None] / rate
    low = 0.4 * np.sin(angle * (200 + 50 * np.arange(channels)))
    source, target = tmp_path / "in.wav", tmp_path / "out.wav"
    soundfile.write(source, low + 0.4 * np.sin(angle * 3000), rate, subtype)
    assert filter_wav(server, source, target, "--gain", "3").returncode == 0
    got, got_rate = soundfile.read(target, always_2d=True)
    assert (got.shape, got_rate, soundfile.info(target).subtype) == (low.shape, rate, subtype)
    np.testing.assert_allclose(got[600:-600], np.clip(3 * low, -1, 1)[600:-600], atol=tolerance)


@pytest.mark.parametrize("content", [None, b"", b"not sound"])
def test_a_bad_file_gets_one_line(server, tmp_path, content):
    if content is not None:
        (tmp_path / "in.wav").write_bytes(content)
    result = filter_wav(server, tmp_path / "in.wav", tmp_path / "out.wav")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "in.wav" in result.stderr
    assert not (tmp_path / "out.wav").exists()


def example(name):
    return runpy.run_path(str(SCRIPT.with_name(name)))


def test_the_classifier_learns_its_shapes(server):
    command = [sys.executable, SCRIPT.with_name("train_classifier.py"), "--url", server.url]
    printed = subprocess.check_output(command, text=True)
    assert float(re.search(r"([\d.]+)% of new pictures", printed)[1]) > 90


@pytest.fixture
def gpt2():
    for file in ("config.json", "tokenizer.json", "model.safetensors"):
        downloaded(GPT2, file)
    return example("sample_gpt2.py")


def test_gpt2_samples_a_token_for_each_round_trip_and_repeats_with_a_seed(gpt2, server):
    with Relay(server.port) as relay, tt.connect(relay.url) as client:
        model, texts = gpt2["GPT2"](client, GPT2, 12), []
        for seed in (1, 2, 1):
            client.manual_seed(seed)
            requests, received = client.stats.requests, relay.received
            texts.append([*gpt2["generate"](client, model, [464, 3290], 50)])
        assert client.stats.requests - requests == len(texts[-1]) == 10
        assert relay.received - received < 10 * 1000
    assert texts[0] == texts[2] != texts[1]


@pytest.mark.peers
def test_gpt2_with_one_candidate_gives_the_text_that_transformers_does(gpt2, server):
    import transformers

    prompt = "The capital of France is"
    tokens = transformers.AutoTokenizer.from_pretrained(GPT2)
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    (expected,) = model.generate(**tokens(prompt, return_tensors="pt"), max_new_tokens=12)
    options = [prompt, "--tokens", "12", "--top-k", "1", "--url", server.url]
    assert CliRunner().invoke(gpt2["main"], options).stdout == tokens.decode(expected) + "\n"


def run_example(name, server, *arguments):
    result = CliRunner().invoke(example(name)["main"], [*map(str, arguments), "--url", server.url])
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


def test_the_search_finds_lines_by_meaning_and_in_any_batch(server, tmp_path):
    downloaded(MINILM, "onnx/model.onnx")
    query, near = "How do I get to the airport?", "Take bus 12 for your flight."
    others = [f"Bake the bread for {minutes} minutes, then let it cool." for minutes in range(40)]
    (notes := tmp_path / "notes.txt").write_text("\n".join([near, "", *others, query]), "utf-8-sig")
    printed = run_example("semantic_search.py", server, notes, query, "--top-k", 3).splitlines()
    # In the file the query is padded, so its score of 1 shows that padding is left out.
    assert (len(printed), printed[0], printed[1][7:]) == (3, f"1.000  {query}", near)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_search_refuses_a_file_that_it_would_misread(tmp_path, encoding):
    (notes := tmp_path / "notes.txt").write_text("Café au lait", encoding)
    result = CliRunner().invoke(example("semantic_search.py")["main"], [str(notes), "coffee"])
    assert (result.exit_code, "notes.txt is not UTF-8" in result.stderr) == (1, True)


def test_a_failed_download_is_an_error_without_a_traceback(monkeypatch, tmp_path):
    with serving_hub(monkeypatch, tmp_path):
        result = CliRunner().invoke(example("sample_gpt2.py")["main"], ["A", "--model", "me/no"])
    assert (result.exit_code, result.stderr[:10]) == (1, "Error: 404")


def test_whisper_hears_the_words_that_piper_was_given(server, client, tmp_path):
    script = example("speak.py")
    downloaded(script["VOICES"], script["VOICE"])
    speech.need_espeak()
    text = "We walked along the river, until it was dark. Where is the next train station?"
    run_example("speak.py", server, text, tmp_path / "spoken.wav")
    heard = Whisper(client, speech.tiny_folder()).transcribe(tmp_path / "spoken.wav", language="en")
    # The voice is a little different each time.
    assert speech.word_errors(heard.text, re.findall(r"\w+", text.lower())) <= 2
