"""Sound on which plain greedy decoding with whisper-tiny goes wrong."""

import re

import numpy as np
import pytest

from support.speech import RATE, recordings, spoken, word_errors

GERMAN = (
    "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen mit den Kindern in den Garten. "
    "Am Nachmittag fahren wir mit dem Zug nach Berlin. "
)


def noise(kind, seconds):
    white = np.random.default_rng(0).standard_normal(seconds * RATE)
    time = np.arange(len(white)) / RATE
    return {
        "waves": 0.05 * white * (1.1 + np.sin(2 * time)),
        "knocks": 0.5 * white * np.exp(-80 * (time % 0.7)),
        "beeps": 0.2 * np.sin(2 * np.pi * 440 * time) * (time % 2 < 1),
        "silence": np.zeros_like(white),
    }[kind]


@pytest.mark.parametrize("scale", [2**15, 2**-15])
def test_samples_far_from_full_scale_give_the_speech(scale, tiny):
    said = recordings()[4]
    assert word_errors(tiny.transcribe(said.samples * scale).text, said.words) <= 2


def test_no_said_eight_times_is_about_eight_words_and_the_same_each_time(tiny):
    samples = spoken("no " * 8, "en-us")
    heard = tiny.transcribe(samples)
    assert word_errors(heard.text, ["no"] * 8) <= 2
    assert tiny.transcribe(samples) == heard


def test_english_after_half_a_minute_of_german_is_english(tiny):
    german, said = spoken(GERMAN * 3, "de"), recordings()[4]
    # The pause ends the first window, so the second holds only English.
    samples = np.concatenate([german[: 28 * RATE], np.zeros(2 * RATE), said.samples])
    first, second = tiny.stream(samples)
    assert (first.language, second.language) == ("de", "en")
    assert re.search("Guten Morgen.*Kindern.*Nachmittag", first.text)
    assert word_errors(second.text, said.words) <= 2


def test_a_window_ends_where_the_language_changes(tiny):
    german, said = spoken(GERMAN, "de"), recordings()[0]
    first, second = tiny.stream(np.concatenate([german, said.samples]))
    assert (first.language, second.language) == ("de", "en")
    assert first.end == second.start == pytest.approx(len(german) / RATE, abs=0.5)
    assert second.end == (len(german) + len(said.samples)) / RATE
    assert re.search("Guten Morgen.*Kindern.*Nachmittag", first.text)
    assert word_errors(second.text, said.words) <= 2


@pytest.mark.parametrize("kind", ["waves", "knocks", "beeps", "silence"])
def test_noise_before_the_speech_adds_no_words_and_sets_no_language(kind, tiny):
    said = recordings()[4]
    before, speech = tiny.stream(np.concatenate([noise(kind, 31), said.samples]))
    assert (before.text, before.language, speech.language) == ("", None, "en")
    assert word_errors(speech.text, said.words) <= 2


@pytest.mark.parametrize("count", [1, 100])
def test_a_moment_of_constant_samples_has_no_words(count, tiny):
    assert tiny.transcribe(np.full(count, 0.25)).text == ""


def test_a_word_said_alone_is_not_taken_for_noise(tiny):
    assert word_errors(tiny.transcribe(spoken("no", "en-us")).text, ["no"]) == 0


def test_speech_that_the_model_finds_hard_is_not_taken_for_noise(tiny):
    danish = "God morgen. I dag skal vi tale om vejret i Danmark og hvordan det påvirker os."
    assert "I dag skal vi" in tiny.transcribe(spoken(danish, "da"), language="da").text


def test_a_few_knocks_that_pass_for_english_get_no_words(tiny):
    assert tiny.transcribe(noise("knocks", 5), language="en").text == ""


def test_speech_under_a_louder_hum_is_heard(tiny):
    said = recordings()[4]
    hum = 8 * said.samples.std() * np.sin(2 * np.pi * 50 * np.arange(len(said.samples)) / RATE)
    assert word_errors(tiny.transcribe(said.samples + hum).text, said.words) <= 3
