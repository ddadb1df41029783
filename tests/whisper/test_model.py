"""whisper-tiny on a real server, against what the speaker said."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import teletensor as tt
from support.relay import Relay
from support.speech import RATE, recordings, tiny_folder, word_errors
from teletensor.models import whisper
from teletensor.models.whisper import Whisper


@pytest.fixture
def folder(tmp_path):
    """A copy of the model's settings, without its weights."""
    for name in ("config.json", "generation_config.json", "tokenizer.json"):
        shutil.copyfile(tiny_folder() / name, tmp_path / name)
    return tmp_path


def with_rules(client, folder, **rules):
    (folder / "model.safetensors").symlink_to(tiny_folder() / "model.safetensors")
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | rules))
    return Whisper(client, folder)


def test_the_export_list():
    assert whisper.__all__ == ["Transcript", "Whisper"]


def test_the_model_imports_only_the_public_interface():
    for path in Path(whisper.__file__).parent.glob("*.py"):
        # This one only words an error, and a user's own model would need nothing like it.
        source = path.read_text().replace("from ..._push.hub import download_failure\n", "")
        assert not re.search(r"from (\.\.|teletensor)|import teletensor\.", source)
        assert set(re.findall(r"\btt\.(\w+)", path.read_text())) <= {*tt.__all__, "compile"}


def test_a_sentence_and_its_language_are_recognised(tiny):
    said = recordings()[4]
    heard = tiny.transcribe(said.path)
    assert word_errors(heard.text, said.words) <= 2
    assert (heard.language, heard.start, heard.end) == ("en", 0, len(said.samples) / RATE)
    assert tiny.transcribe(said.samples, language="EN") == heard


def test_a_given_language_is_obeyed(tiny):
    said = recordings()[1]
    forced = tiny.transcribe(said.path, language="ru")
    assert forced.language == "ru"
    assert re.search("[а-я]", forced.text)  # noqa: RUF001


def test_a_token_costs_at_most_a_round_trip_and_no_logits(tiny, server):
    pushed = []
    with Relay(server.port) as relay, tt.connect(relay.url) as client:
        model = Whisper(client, progress=lambda *call: pushed.append(call))
        requests, received = client.stats.requests, relay.received
        tokens = model.transcribe(recordings()[0].path).tokens
        assert client.stats.requests - requests <= len(tokens)
        assert relay.received - received < 500 * len(tokens)
    assert pushed == []


def test_no_word_is_lost_where_a_window_ends(tiny):
    # The lead-in puts the 30 s mark in the middle of a sentence.
    said = recordings()
    samples = np.concatenate([np.zeros(10 * RATE, np.float32), *(each.samples for each in said)])
    parts = list(tiny.stream(samples))
    assert [part.start for part in parts] == [0, parts[0].end]
    assert parts[1].end == len(samples) / RATE
    words = [word for each in said for word in each.words]
    alone = " ".join(tiny.transcribe(each.samples, language="en").text for each in said)
    assert (
        word_errors(" ".join(part.text for part in parts), words) <= word_errors(alone, words) + 2
    )


def test_the_server_keeps_nothing_of_a_finished_window(server, http):
    tiny_folder()
    with tt.connect(server.url) as client:
        model, held = Whisper(client), []
        window = np.pad(recordings()[1].samples, (RATE, 26 * RATE))
        for _ in model.stream(np.tile(window, 2)):
            client.sync()
            headers = client._state.session.lease.headers
            held.append(http.get("/session", headers=headers).json()["bytes"])
    # One window's encoder output alone is 2.3 MB.
    assert len(held) >= 2
    assert max(held) == min(held) < 2e6


def test_silence_has_no_words_and_no_language(tiny):
    heard = tiny.transcribe(np.zeros(70 * RATE))
    assert (heard.text, heard.tokens, heard.language, heard.end) == ("", (), None, 70)


def test_hiss_before_the_speech_adds_no_words_and_sets_no_language(tiny):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 31 * RATE)
    said = recordings()[1]
    before, speech = tiny.stream(np.concatenate([hiss, said.samples]))
    assert (before.text, before.language, speech.language) == ("", None, "en")
    assert word_errors(speech.text, said.words) <= 2


@pytest.mark.parametrize("rule", ["suppress_tokens", "begin_suppress_tokens"])
def test_suppression_bars_a_token_everywhere_or_only_first(rule, tiny, client, folder):
    said = recordings()[4]
    usual = tiny.transcribe(said.path).tokens
    model = with_rules(client, folder, **{rule: [usual[0], usual[2]]})
    tokens = model.transcribe(said.path).tokens
    assert tokens[0] != usual[0]
    assert (usual[2] in tokens) == (rule == "begin_suppress_tokens")


def test_an_english_only_model_takes_no_other_language(client, folder):
    model = with_rules(client, folder, is_multilingual=False)
    # <|startoftranscript|> and <|notimestamps|>, by the model's config.json.
    assert model._vocabulary.prompt("en") == [50258, 50363]
    with pytest.raises(tt.ArgumentError, match=r"'de'.* only en$"):
        model.transcribe(recordings()[1].path, language="de")


@pytest.mark.parametrize("positions", [7, 8])
def test_a_sharded_float16_model_stops_at_its_last_position(positions, tiny, client, folder):
    weights = load_file(tiny_folder() / "model.safetensors")
    table = "model.decoder.embed_positions.weight"
    weights[table] = weights[table][:positions]
    files = {name: f"{name.split('.')[1]}.safetensors" for name in weights}
    for file in set(files.values()):
        part = {name: weights[name].astype(np.float16) for name in weights if files[name] == file}
        save_file(part, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    said, pushed = recordings()[4], []
    model = Whisper(client, folder, progress=lambda *call: pushed.append(call))
    sizes = sorted(path.stat().st_size for path in folder.glob("*.safetensors"))
    assert sorted(sent for sent, size in pushed if sent == size) == sizes
    # The prompt takes four positions.
    assert model.transcribe(said.path).tokens == tiny.transcribe(said.path).tokens[: positions - 4]


def test_a_folder_without_weights_names_the_missing_file(client, folder):
    with pytest.raises(tt.NotFoundError, match=r"has no model\.safetensors"):
        Whisper(client, folder)


def test_encode_refuses_more_than_a_window(tiny):
    with pytest.raises(tt.ShapeError, match="480000"):
        tiny.encode(np.zeros(30 * RATE + 1))


def test_the_example_in_the_docs_runs(tiny, server, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/use/whisper.md").read_text()
    (program,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    shutil.copyfile(recordings()[1].path, tmp_path / "talk.wav")
    monkeypatch.chdir(tmp_path)
    exec(program.replace("http://127.0.0.1:8000", server.url), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", program)
