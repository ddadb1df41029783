"""Detecting a window's language, and the places in it where the language changes.

The decoder predicts the language after the start token. With its attention masked to one phrase of
the audio it predicts that phrase's, so one step with a row for each phrase surveys the window.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._audio import WINDOW, phrases
from ._decoder import Cache, Decoder
from ._file import Samples
from ._vocabulary import Vocabulary

# Probabilities of a language. Noise and music stay below the first, and so does some speech.
_SURE = 0.9
_LIKELY = 0.5
# Whisper takes most noise for Nynorsk, so that language is no evidence of anything.
_NOISE = "nn"
# The language of the window before holds until another is this many times as likely.
_ODDS_TO_SWITCH = 4
# The log-probability that the phrases must gain for each change of language.
_CHANGE_COST = 4.0


@dataclass(frozen=True)
class Detection:
    # By language code. An English-only model gives none.
    probabilities: dict[str, float]
    # The indices of the samples at which the language seems to change.
    changes: list[int]

    @property
    def likeliest(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__, default="en")

    @property
    def is_speech(self) -> bool:
        """True if the window surely holds speech. False leaves it open."""
        return self._exceeds(_SURE)

    def choose(self, previous: str | None) -> str:
        best = self.probabilities.get(self.likeliest, 1.0)
        if previous and self.probabilities.get(previous, 0.0) * _ODDS_TO_SWITCH > best:
            return previous
        return self.likeliest

    def differs_from(self, other: "Detection") -> bool:
        are_clear = self._exceeds(_LIKELY) and other._exceeds(_LIKELY)
        return are_clear and self.likeliest != other.likeliest

    def _exceeds(self, probability: float) -> bool:
        best = self.likeliest
        return best != _NOISE and self.probabilities.get(best, 0.0) > probability


class LanguageDetector:
    def __init__(self, decoder: Decoder, head: tt.Tensor, vocabulary: Vocabulary) -> None:
        self._decoder, self._start, self._codes = decoder, vocabulary.start, vocabulary.languages
        self._head = head.narrow(0, self._start + 1, len(self._codes))

    def detect(self, caches: list[Cache], window: Samples | None = None) -> Detection:
        """Given the window's samples, it also looks for changes of language."""
        if not self._codes:
            return Detection({}, [])
        spans = [] if window is None else phrases(window)
        positions = caches[0].audio_keys.shape[1]
        starts = np.arange(positions) * (WINDOW // positions)
        rows = [(span.start <= starts) & (starts < span.stop) for span in [slice(0, WINDOW), *spans]]
        states = self._decoder.first_states(self._start, np.stack(rows), caches)
        scores = states.linear(self._head).log_softmax(1).numpy().astype(np.float64)
        probabilities = dict(zip(self._codes, np.exp(scores[0]).tolist(), strict=True))
        if window is None:
            return Detection(probabilities, [])
        # A phrase counts by its loudness, since a pause has no language.
        loudness = np.array([window[span].std(dtype=np.float64) for span in spans])
        weights = np.minimum(1, 4 * loudness / loudness.max())
        weights *= [self._codes[best] != _NOISE for best in scores[1:].argmax(axis=1)]
        changes = _changes(scores[1:] * weights[:, None])
        return Detection(probabilities, [spans[index].start for index in changes])


def _changes(scores: NDArray[np.float64]) -> list[int]:
    """The phrases that begin a new language on the Viterbi path of [phrases, languages] scores."""
    totals = scores[0]
    paths: list[list[int]] = [[] for _ in totals]
    for index, row in enumerate(scores[1:], 1):
        changed_total, changed_path = totals.max() - _CHANGE_COST, [*paths[totals.argmax()], index]
        paths = [
            path if total >= changed_total else changed_path
            for path, total in zip(paths, totals, strict=True)
        ]
        totals = np.maximum(totals, changed_total) + row
    return paths[int(totals.argmax())]
