"""From a file or an array to windows of mono samples that are cut at pauses."""

import os
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._file import RATE, Samples, read

Audio = str | os.PathLike[str] | NDArray[np.floating]

WINDOW = 30 * RATE

# A cut leaves at least this much on either side, since the model misreads scraps.
_SHORTEST = 5 * RATE
# Ten seconds of speech nearly always hold a pause.
_SEARCHED = 10 * RATE
_STEP = RATE // 100
# Longer than the silence inside a word, such as that before a "t".
_PAUSE_STEPS = 30
_SYLLABLE = RATE // 10
# Between the loudest and the quietest syllable's length. White noise stays within about 1.3.
_STEADY_POWER_RATIO = 1.5
_SHORTEST_PHRASE = 3 * RATE // 2
_LONGEST_PHRASE = 4 * RATE
# The spectrogram is not normalised, so the model misreads speech far outside these levels.
# Lossy codecs and float recorders go a little past 1.
_LOUDEST_SAMPLE = 4.0
_FAINTEST_SWING = 0.01


class Windows(Iterator[Samples]):
    """Pieces of at most `WINDOW` samples that add up to the audio. A file is read as needed."""

    def __init__(self, audio: Audio) -> None:
        self._blocks = (
            read(audio) if isinstance(audio, str | os.PathLike) else iter([checked(audio)])
        )
        self._pending: Samples = np.empty(0, np.float32)

    def __next__(self) -> Samples:
        while len(self._pending) < WINDOW + _SHORTEST:
            if (block := next(self._blocks, None)) is None:
                break
            self._pending = np.concatenate([self._pending, block])
        if not len(self._pending):
            raise StopIteration
        window, self._pending = np.split(self._pending, [_window_end(self._pending)])
        return window

    def put_back(self, samples: Samples) -> None:
        """Begin the next window with the end of the last one."""
        self._pending = np.concatenate([samples, self._pending])


def phrases(window: Samples) -> list[slice]:
    """The window in stretches of a few seconds, from one pause to the next."""
    cuts = [0]
    while len(window) - cuts[-1] > _LONGEST_PHRASE:
        end = min(cuts[-1] + _LONGEST_PHRASE, len(window) - _SHORTEST_PHRASE)
        cuts.append(_pause(window, cuts[-1] + _SHORTEST_PHRASE, end))
    return [slice(start, end) for start, end in pairwise([*cuts, len(window)])]


def leveled(window: Samples) -> Samples:
    """The window at the scale that the model knows. One of an ordinary level is unchanged."""
    lowest, highest = float(window.min()), float(window.max())
    swing = highest - lowest
    if not swing or (swing >= _FAINTEST_SWING and max(highest, -lowest) <= _LOUDEST_SAMPLE):
        return window
    # Unsigned samples are not centred on zero.
    return np.asarray((window - window.mean(dtype=np.float64)) / swing, np.float32)


def is_steady(window: Samples) -> bool:
    """Whether the loudness hardly varies, as in silence, hum or hiss."""
    if len(window) < RATE:
        return not np.ptp(window)
    # The differences between samples hold little of a low hum, so speech under one shows in them.
    powers = (_power(each, _SYLLABLE) for each in (window, np.diff(window)))
    return all(each.max() <= _STEADY_POWER_RATIO * each.min() for each in powers)


def checked(audio: object) -> Samples:
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not samples.size:
        raise tt.ArgumentError(
            f"audio must be one channel of float samples at {RATE} Hz, and not empty; "
            f"got {samples.dtype} {list(samples.shape)}"
        )
    if not np.isfinite(samples).all():
        raise tt.ArgumentError("the audio has samples that are NaN or infinite")
    return samples.astype(np.float32, copy=False)


def _window_end(samples: Samples) -> int:
    """The length of the first window. It ends at a pause, unless it holds all the samples."""
    if len(samples) <= WINDOW:
        return len(samples)
    end = min(WINDOW, len(samples) - _SHORTEST)
    return _pause(samples, end - _SEARCHED, end)


def _pause(samples: Samples, start: int, end: int) -> int:
    """The middle of the quietest stretch between two indices."""
    power = _power(samples[start:end], _STEP)
    stretches = np.convolve(power, np.hanning(_PAUSE_STEPS), "valid")
    latest_quietest = len(stretches) - 1 - int(stretches[::-1].argmin())
    return start + (latest_quietest + _PAUSE_STEPS // 2) * _STEP


def _power(samples: Samples, length: int) -> NDArray[np.float64]:
    """The variance of each whole stretch of that length, which ignores a constant offset."""
    stretches = samples[: len(samples) // length * length].reshape(-1, length)
    return np.asarray(stretches.var(axis=1, dtype=np.float64))
