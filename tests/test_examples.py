import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

SCRIPT = Path(__file__).parents[1] / "examples" / "filter_wav.py"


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
