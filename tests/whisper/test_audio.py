"""Decoding, resampling and cutting, which need no server."""

import numpy as np
import pytest
import soundfile

import teletensor as tt
from support.speech import RATE, recordings
from teletensor.models.whisper._audio import Windows, is_steady


def chord(seconds, rate):
    time = np.arange(int(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * 310 * time) + 0.2 * np.sin(2 * np.pi * 1130.5 * time)


def read(path):
    return np.concatenate(list(Windows(path)))


@pytest.mark.parametrize(
    ("format", "subtype", "rate", "channels", "tolerance"),
    [
        ("WAV", "PCM_U8", 8000, 1, 0.02),
        ("WAV", "PCM_16", 16000, 1, 1e-4),
        ("WAV", "PCM_24", 44100, 2, 1e-4),
        ("WAV", "PCM_32", 96000, 2, 1e-4),
        ("WAV", "FLOAT", 22050, 1, 1e-4),
        ("WAV", "DOUBLE", 12345, 6, 1e-4),
        ("FLAC", "PCM_24", 48000, 2, 1e-4),
        ("MP3", "MPEG_LAYER_III", 44100, 2, 0.03),
        ("MP3", "MPEG_LAYER_III", 16000, 1, 0.03),
        ("OGG", "VORBIS", 32000, 2, 0.03),
        ("OGG", "OPUS", 48000, 1, 0.03),
    ],
)
def test_every_format_gives_the_same_mono_samples(
    format, subtype, rate, channels, tolerance, tmp_path, capfd
):
    # The channels differ, and their mean is the chord.
    gains = 1 + 0.5 * (np.linspace(-1, 1, channels) if channels > 1 else np.zeros(1))
    path = tmp_path / "a name that misleads.raw"
    soundfile.write(path, chord(3, rate)[:, None] * gains, rate, subtype, format=format)
    got = read(path)
    assert got.dtype == np.float32
    assert len(got) == 3 * RATE
    assert np.abs(got - chord(3, RATE))[1600:-1600].max() < tolerance
    assert capfd.readouterr().err == ""


def test_a_tone_above_8_khz_does_not_fold_back(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(48000) * np.pi / 2), 48000, "FLOAT")
    assert np.abs(read(tmp_path / "a.wav")[1600:-1600]).max() < 1e-3


@pytest.mark.parametrize("count", [1, 30 * RATE, 30 * RATE + 1, 35 * RATE, 123 * RATE + 7])
def test_windows_fit_the_model_and_add_up_to_the_audio(count, tmp_path):
    samples = np.random.default_rng(0).uniform(-1, 1, count).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    for source in (samples, tmp_path / "a.wav"):
        pieces = list(Windows(source))
        assert np.array_equal(np.concatenate(pieces), samples)
        assert (len(pieces) == 1) == (count <= 30 * RATE)
        assert all(min(count, 5 * RATE) <= len(piece) <= 30 * RATE for piece in pieces)


def test_the_cut_falls_in_a_pause_and_not_in_a_gap_within_a_word():
    samples = np.random.default_rng(0).uniform(-1, 1, 50 * RATE)
    samples[24 * RATE : int(24.4 * RATE)] *= 0.05
    samples[29 * RATE : int(29.06 * RATE)] = 0
    assert 24.1 < len(next(Windows(samples))) / RATE < 24.3


def test_silence_hum_and_hiss_are_steady_and_faint_or_noisy_speech_is_not():
    hiss = np.random.default_rng(0).standard_normal(30 * RATE)
    assert all(map(is_steady, [hiss, chord(30, RATE), np.zeros(9), np.full(RATE, 0.25)]))
    word = recordings()[1].samples[: RATE * 3 // 4]
    # One word in 30 s of noise that is as loud as the word.
    buried = np.pad(word, (0, len(hiss) - len(word))) + hiss * word.std()
    assert not any(map(is_steady, [word, buried, buried * 1e-4]))


@pytest.mark.parametrize(
    "samples", [np.zeros(0), np.zeros((9, 2)), np.zeros(9, np.int16), np.array([0, np.nan])]
)
def test_an_array_must_be_finite_mono_floats(samples):
    with pytest.raises(tt.ArgumentError, match="audio"):
        read(samples)
