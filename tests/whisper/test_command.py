"""`teletensor transcribe`, as a process."""

import http.server
import os
import ssl
import subprocess
import sys
import threading

import pytest
import soundfile
import trustme

from support.audio_files import encoded
from support.speech import RATE, recordings, tiny_folder, word_errors

LIBRARIES = ("av", "huggingface_hub", "tokenizers")


def transcribe(*arguments, **variables):
    command = [sys.executable, "-m", "teletensor", "transcribe", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def assert_one_line(result, *phrases):
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    assert all(phrase in line for phrase in phrases), line


@pytest.fixture
def empty_hub(tmp_path):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        yield {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "no_proxy": "*"}
        hub.shutdown()


def test_a_private_server_is_sent_the_weights_once(server, tmp_path):
    # `server` has compiled the kernels, and the model is in the cache.
    tiny_folder()
    said = recordings()[4]
    (tmp_path / "talk.m4a").write_bytes(encoded(said.samples, "mp4", "aac", 44100, channels=2))
    variables = {"XDG_DATA_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    first, second = (transcribe(tmp_path / "talk.m4a", **variables) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert word_errors(first.stdout, said.words) <= 2
    assert second.stdout == first.stdout
    assert "Sending" in first.stderr
    assert "Sending" not in second.stderr
    assert "Language: en" in second.stderr
    assert (tmp_path / "teletensor/weights/default/openai--whisper-tiny.safetensors").is_file()


def test_a_given_server_prints_the_text_and_nothing_else(tiny, server):
    said = recordings()[1]
    result = transcribe(said.path, "--language", "en", TELETENSOR_URL=server.url)
    assert (result.returncode, result.stderr) == (0, "")
    assert word_errors(result.stdout, said.words) <= 2


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.touch(), "it is empty"),
        (lambda path: path.write_text("Dear diary\n" * 500), "as audio: Invalid data"),
        (lambda path: soundfile.write(path, [], RATE, format="WAV"), "holds no samples"),
    ],
    ids=["missing", "folder", "empty", "text", "header"],
)
def test_a_bad_file_gets_one_line(make, phrase, tmp_path, empty_hub):
    make(tmp_path / "talk.mp3")
    assert_one_line(transcribe(tmp_path / "talk.mp3", **empty_hub), "talk.mp3", phrase)


@pytest.mark.parametrize("model", ["nobody/nothing", "./no/such/folder", "."])
def test_an_unknown_model_gets_one_line(model, empty_hub):
    assert_one_line(transcribe(recordings()[1].path, "--model", model, **empty_hub), model)


@pytest.fixture
def tls_hub(tmp_path):
    """A hub that no CA of ours vouches for, and the variables that lead to it."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as hub:
        hub.socket = context.wrap_socket(hub.socket, server_side=True)
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        endpoint = f"https://127.0.0.1:{hub.server_port}"
        yield {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "no_proxy": "*"}
        hub.shutdown()


@pytest.mark.parametrize(
    ("variables", "phrases"),
    [
        ({"SSL_CERT_FILE": "{}/ca.pem"}, ["CERTIFICATE_VERIFY_FAILED", "--ca-file"]),
        ({"SSL_CERT_FILE": "{}/missing.pem"}, ["No such file"]),
        ({"https_proxy": "unusable://me:hunter2@127.0.0.1", "no_proxy": ""}, ["proxy URL"]),
        ({"HF_HUB_OFFLINE": "1"}, []),
    ],
    ids=["another CA", "no CA file", "bad proxy", "offline"],
)
def test_a_failed_download_names_its_cause(variables, phrases, tls_hub, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    variables = {name: value.format(tmp_path) for name, value in variables.items()}
    # The hub's client would sleep for 23 s between its attempts.
    program = "import time; time.sleep = lambda seconds: None; import teletensor.__main__"
    command = [sys.executable, "-c", program, "transcribe", recordings()[1].path]
    env = os.environ | tls_hub | variables
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert_one_line(result, "Hugging Face", next(iter(variables)), *phrases)
    assert "hunter2" not in result.stderr


def test_an_unknown_language_gets_one_line_with_the_codes():
    result = transcribe(recordings()[1].path, "--model", tiny_folder(), "--language", "elvish")
    assert_one_line(result, "elvish", " de el en es ")


def test_a_missing_extra_gets_one_line_and_hinders_nothing_else():
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({LIBRARIES})); import teletensor.__main__"
    )
    command = [sys.executable, "-c", program]
    assert "transcribe" in subprocess.check_output([*command, "--help"], text=True)
    result = subprocess.run([*command, "transcribe", "talk.wav"], capture_output=True, text=True)
    assert_one_line(result, "pip install '.[whisper]'")
