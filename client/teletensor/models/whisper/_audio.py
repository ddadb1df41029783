"""From a file or an array to windows of mono samples that are cut at pauses."""

import os
from collections.abc import Iterator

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


def windows(audio: Audio) -> Iterator[Samples]:
    """Pieces of at most `WINDOW` samples that add up to the audio. A file is read as needed."""
    blocks = read(audio) if isinstance(audio, str | os.PathLike) else [checked(audio)]
    pending = np.empty(0, np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) >= WINDOW + _SHORTEST:
            window, pending = _cut(pending)
            yield window
    if len(pending) > WINDOW:
        window, pending = _cut(pending)
        yield window
    yield pending


def is_steady(window: Samples) -> bool:
    """Whether the loudness hardly varies, as in silence, hum or hiss, and never in speech."""
    if len(window) < RATE:
        return not window.any()
    power = _power(window, _SYLLABLE)
    return bool(power.max() <= _STEADY_POWER_RATIO * power.min())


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


def _cut(samples: Samples) -> tuple[Samples, Samples]:
    """Split in the middle of the quietest stretch near the end of the first window."""
    end = min(WINDOW, len(samples) - _SHORTEST)
    start = end - _SEARCHED
    power = _power(samples[start:end], _STEP)
    stretches = np.convolve(power, np.hanning(_PAUSE_STEPS), "valid")
    latest_quietest = len(stretches) - 1 - int(stretches[::-1].argmin())
    cut = start + (latest_quietest + _PAUSE_STEPS // 2) * _STEP
    return samples[:cut], samples[cut:]


def _power(samples: Samples, length: int) -> NDArray[np.float64]:
    """Of each whole stretch of that length. As a variance, it ignores a constant offset."""
    stretches = samples[: len(samples) // length * length].reshape(-1, length)
    return np.asarray(stretches.var(axis=1, dtype=np.float64))
