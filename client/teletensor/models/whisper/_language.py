"""Detecting whether a window holds speech, its language, and where in it the language changes.

After the start token the decoder predicts a language, or the no-speech token. With its attention
masked to one phrase of the audio it predicts that phrase's language. The pass over the prompt gives
all of these, so they cost no step of their own.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._audio import WINDOW, phrases
from ._decoder import Cache, Decoder
from ._file import Samples

# Noise and music seldom give a language this probability, and most speech does.
_CLEAR = 0.5
# OpenAI's 0.6 lets through most noise with whisper-tiny.
_NO_SPEECH_PROBABILITY = 0.2
# A lone word has a high no-speech probability too, but gives its language more than this.
_LONE_WORD = 0.65
# Whisper takes most noise for Nynorsk, even where its no-speech probability is low.
_NOISE = "nn"
# The previous window's language is kept until another is this many times as likely.
_ODDS_TO_SWITCH = 4
# The log-probability that the phrases must gain for each change of language.
_CHANGE_COST = 4.0


@dataclass(frozen=True)
class Detection:
    # By language code. An English-only model gives none.
    probabilities: dict[str, float]
    no_speech_probability: float
    # The indices of the samples at which the language may change.
    changes: list[int]

    @property
    def likeliest(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__, default="en")

    @property
    def is_clear(self) -> bool:
        return self.likeliest != _NOISE and self.probabilities.get(self.likeliest, 0.0) > _CLEAR

    @property
    def may_be_noise(self) -> bool:
        if self.likeliest == _NOISE:
            return True
        is_word = self.probabilities.get(self.likeliest, 0.0) > _LONE_WORD
        return self.no_speech_probability > _NO_SPEECH_PROBABILITY and not is_word

    def choose(self, previous: str | None) -> str:
        best = self.probabilities.get(self.likeliest, 1.0)
        if previous and self.probabilities.get(previous, 0.0) * _ODDS_TO_SWITCH > best:
            return previous
        return self.likeliest

    def differs_from(self, other: "Detection") -> bool:
        return self.is_clear and other.is_clear and self.likeliest != other.likeliest


class LanguageDetector:
    def __init__(self, decoder: Decoder, head: tt.Tensor, codes: list[str]) -> None:
        self._decoder, self._head, self._codes = decoder, head, codes

    def prefill(
        self, prompt: list[int], caches: list[Cache], window: Samples | None = None
    ) -> tuple[tt.Tensor, Detection]:
        """The prompt's last state, and the detection, which does not depend on its language.

        Given the window's samples, it also looks for changes of language.
        """
        spans = phrases(window) if window is not None and self._codes else []
        positions = caches[0].audio_keys.shape[1]
        starts = np.arange(positions) * (WINDOW // positions)
        masks = [(span.start <= starts) & (starts < span.stop) for span in spans]
        states = self._decoder.prefill(prompt, caches, masks)
        # The languages follow the start token, and the no-speech token, whose name varies, is the
        # one before <|notimestamps|>.
        markers = states.linear(self._head).log_softmax(1)[:, prompt[0] + 1 : prompt[-1]].numpy()
        scores = markers[:, : len(self._codes)].astype(np.float64)
        scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
        changes = []
        if window is not None and spans:
            changes = self._changes(window, spans, scores[len(prompt) :])
        probabilities = dict(zip(self._codes, np.exp(scores[0]).tolist(), strict=True))
        no_speech = float(np.exp(markers[0, -1]))
        return states[len(prompt) - 1], Detection(probabilities, no_speech, changes)

    def _changes(
        self, window: Samples, spans: list[slice], scores: NDArray[np.float64]
    ) -> list[int]:
        # A phrase counts by its loudness, since a pause has no language.
        loudness = np.array([window[span].std(dtype=np.float64) for span in spans])
        weights = np.minimum(1, 4 * loudness / loudness.max())
        weights *= [self._codes[best] != _NOISE for best in scores.argmax(axis=1)]
        return [spans[index].start for index in _viterbi(scores * weights[:, None])]


def _viterbi(scores: NDArray[np.float64]) -> list[int]:
    """The phrases that begin a language, on the best path through [phrases, languages] scores."""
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
