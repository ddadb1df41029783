"""Files that are joined, unfinished or damaged. All their audio is read, or an error says why."""

import os
import re
import threading
from itertools import chain, zip_longest

import numpy as np
import pytest

import teletensor as tt
from support.audio_files import encoded, piped_vbr_mp3, unfinished_wav, vorbis, wav
from support.speech import RATE, recordings
from teletensor.models.whisper import _file

ENCODERS = {
    "MP3": lambda samples, *form: encoded(samples, "mp3", "libmp3lame", *form),
    "Opus": lambda samples, *form: encoded(samples, "ogg", "libopus", *form),
    "Vorbis": vorbis,
}


@pytest.fixture
def read(tmp_path):
    def samples_of(data):
        (tmp_path / "talk").write_bytes(data)
        return np.concatenate(list(_file.read(tmp_path / "talk")))

    return samples_of


def assert_holds(got, *clips):
    """`got` is the clips in turn, but for a codec's loss and the padding that it adds."""
    padding, start = RATE // 8, 0
    for clip in clips:
        stretch = np.pad(got, (0, len(clip) + padding))[start : start + len(clip) + padding]
        size = 2 * len(stretch)
        matches = np.fft.irfft(np.fft.rfft(stretch, size) * np.fft.rfft(clip, size).conj())
        delay = matches[:padding].argmax()
        assert np.corrcoef(stretch[delay : delay + len(clip)], clip)[0, 1] > 0.95
        start += delay + len(clip)
    assert abs(len(got) - start) < padding


def test_a_vbr_mp3_that_does_not_state_its_length_is_read_whole(read):
    # Noise takes many bits, so a length that is estimated from the first frames is too short.
    noise = np.random.default_rng(0).uniform(-0.02, 0.02, RATE)
    samples = recordings()[0].samples + np.pad(noise, (0, len(recordings()[0].samples) - RATE))
    data = piped_vbr_mp3(samples)
    assert b"Xing" not in data
    assert_holds(read(data), samples)


def test_a_tag_that_is_not_utf8_is_no_obstacle(read):
    samples = recordings()[1].samples
    data, title = bytearray(wav(samples)), b"LIST\x12\0\0\0INFOINAM\6\0\0\0caf\xe9\0\0"
    data[12:12] = title
    data[4:8] = (len(data) - 8).to_bytes(4, "little")
    assert_holds(read(data), samples)


@pytest.mark.parametrize(
    "form", [(48000, 1), (16000, 1), (48000, 2)], ids=["alike", "another rate", "stereo"]
)
@pytest.mark.parametrize("codec", ENCODERS)
def test_two_joined_files_are_both_read(codec, form, read):
    first, second, encode = recordings()[1].samples, recordings()[4].samples, ENCODERS[codec]
    assert_holds(read(encode(first, 48000, 1) + encode(second, *form)), first, second)


def test_an_ogg_file_with_two_tracks_gives_the_first(read):
    first, second = (each.samples for each in recordings()[:2])
    pages = [re.split(b"(?=OggS)", ENCODERS["Opus"](each, 48000))[1:] for each in (first, second)]
    in_turn = chain.from_iterable(zip_longest(*pages, fillvalue=b""))
    assert_holds(read(b"".join(in_turn)), first)


def test_an_ogg_file_is_read_on_after_bytes_that_are_no_page(read):
    samples = recordings()[0].samples
    data = ENCODERS["Opus"](samples, 48000)
    page = data.index(b"OggS", len(data) // 2)
    assert_holds(read(data[:page] + bytes(100) + data[page:]), samples)


def test_a_wav_whose_header_says_length_0_gives_its_samples(read):
    samples = recordings()[1].samples
    assert np.array_equal(read(unfinished_wav(samples)), samples)


@pytest.mark.parametrize(
    ("container", "codec", "piped"), [("mp4", "aac", False), ("webm", "libopus", True)]
)
def test_what_phones_and_browsers_record_is_read(container, codec, piped, read):
    samples = recordings()[1].samples
    assert_holds(read(encoded(samples, container, codec, 48000, 2, piped=piped)), samples)


@pytest.mark.parametrize("signs", [[1, -1], [1, 1, -1, -1]])
def test_an_inverted_channel_does_not_cancel_the_others(signs, read):
    samples = recordings()[1].samples
    assert np.array_equal(read(wav(samples[:, None] * signs, "FLOAT")), samples)


def test_two_speakers_on_two_channels_are_averaged(read):
    both = np.stack([each.samples[: 2 * RATE] for each in recordings()[:2]], axis=1)
    np.testing.assert_allclose(read(wav(both, "FLOAT")), both.mean(axis=1), atol=1e-7)


def test_a_named_pipe_is_read_whole_after_the_check(tmp_path):
    samples, path = recordings()[1].samples, tmp_path / "pipe"
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[wav(samples)], daemon=True).start()
    _file.check_file(path)
    assert np.array_equal(np.concatenate(list(_file.read(path))), samples)


def test_an_undecodable_stretch_is_an_error_that_says_where(read):
    data = bytearray(encoded(recordings()[0].samples[: 6 * RATE], "mp4", "aac"))
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    with pytest.raises(tt.ArgumentError, match="talk past 3 s: it is damaged"):
        read(data)


def test_samples_that_are_not_finite_are_refused(read):
    with pytest.raises(tt.ArgumentError, match="talk has samples that are NaN"):
        read(wav([0.0, np.nan], "FLOAT"))


def test_a_playlist_opens_no_other_file(read, tmp_path, monkeypatch):
    (tmp_path / "other.wav").write_bytes(wav(recordings()[1].samples))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tt.ArgumentError, match="cannot read"):
        read(b"ffconcat version 1.0\nfile other.wav\n")
