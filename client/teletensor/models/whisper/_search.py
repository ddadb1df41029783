"""From a window's audio to its tokens. The server picks each token, and only the picks come back.

Decoding is greedy. Greedy text has two known faults, which are looked for afterwards so that they
cost clean speech nothing: words for sound that holds none, and a phrase repeated without end.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._decoder import Cache, Decoder
from ._language import Detection
from ._pacing import Pacing
from ._vocabulary import Vocabulary

# A step attends to the caches up to a power of two, so that a few traces serve every position.
_SHORTEST_CACHE = 32
# Bounds the logits that the server holds while a text is scored.
_SCORED_AT_ONCE = 64

# These three are OpenAI's values.
_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4
# For noise the model makes up a word or a stock phrase. Speech that it finds hard gives more.
_MOST_MADE_UP_TOKENS = 12
# A word said many times scores lower than other speech, but has a clear language.
_LEAST_IN_A_CLEAR_LANGUAGE = -2.0
# Where the greedy text is itself unlikely, a retry's log-probability may be this much lower.
_RETRY_MARGIN = 0.1
# People repeat themselves too, but no faster than this.
_MOST_TOKENS_PER_SECOND = 8
_SHORTEST_LOOP = 32
# Only the latest tokens are compressed, so that good text before a loop does not hide it.
_LOOP_SPAN = 128


class Prefix(NamedTuple):
    """A prompt that the decoder has run over. Any number of texts can start from it."""

    prompt: list[int]
    # The decoder's output for the prompt's last token.
    state: tt.Tensor
    caches: list[Cache]


class _Scores(NamedTuple):
    # The mean over the text's distinct tokens, since the model is always sure of a repeat.
    log_probability: float
    # The end token's log-probability after 1, 2, ... tokens.
    endings: NDArray[np.float32]


class Search:
    def __init__(
        self, client: tt.Client, decoder: Decoder, head: tt.Tensor, vocabulary: Vocabulary
    ) -> None:
        self.client, self.decoder, self.head, self.vocabulary = client, decoder, head, vocabulary
        # As the output layer's bias, a suppression rule costs no op.
        bias = np.zeros(len(head), np.float32)
        bias[vocabulary.suppressed] = -np.inf
        self.later_bias = client.tensor(bias)
        bias[vocabulary.suppressed_first] = -np.inf
        self.first_bias = client.tensor(bias)
        self._pacing = Pacing(client)

    def tokens(self, prefix: Prefix, detected: Detection, seconds: float) -> tuple[int, ...]:
        """The text's tokens, or none if the sound turns out not to be speech."""
        speakable = 0 if detected.may_be_noise else int(seconds * _MOST_TOKENS_PER_SECOND)
        greedy, is_loop = self._decode(prefix, max(_SHORTEST_LOOP, speakable))
        may_be_made_up = detected.may_be_noise and len(set(greedy)) <= _MOST_MADE_UP_TOKENS
        if not greedy or not (is_loop or may_be_made_up):
            return greedy
        scores = self._score(prefix, greedy)
        least = _LEAST_IN_A_CLEAR_LANGUAGE if detected.is_clear else _LEAST_LOG_PROBABILITY
        if may_be_made_up and scores.log_probability < least:
            return ()
        if not is_loop:
            return greedy
        threshold = min(_LEAST_LOG_PROBABILITY, scores.log_probability - _RETRY_MARGIN)
        for temperature in _TEMPERATURES:
            sampled, is_loop = self._decode(prefix, _SHORTEST_LOOP, temperature)
            if not sampled or is_loop:
                continue
            if self._score(prefix, sampled).log_probability >= threshold:
                return sampled
        # No retry was good, so the greedy text stops where the model came closest to ending it.
        return greedy[: int(scores.endings.argmax()) + 1]

    def _decode(
        self, prefix: Prefix, check_from: int, temperature: float = 0.0
    ) -> tuple[tuple[int, ...], bool]:
        """The tokens, and whether they were cut off as a loop, which takes `check_from` of them."""
        tokens: list[int] = []
        for token in self._pacing.read(self._picks(prefix, temperature)):
            if token == self.vocabulary.end:
                break
            tokens.append(token)
            if len(tokens) > check_from and _repeats(tokens):
                return tuple(tokens), True
        return tuple(tokens), False

    def _picks(self, prefix: Prefix, temperature: float) -> Iterator[tt.Tensor]:
        """Queue one step at a time, and give its pick. Nothing is read."""
        positions, size, noise = len(self.decoder.positions), len(self.head), None
        if temperature:
            # The argmax of logits plus Gumbel noise is a sample. Each step takes the noise one
            # place further on. The seed is fixed, so that the same audio gives the same text.
            draws = np.random.default_rng(round(10 * temperature)).gumbel(size=positions + size)
            noise = self.client.tensor(temperature * draws, tt.float32)
        start = len(prefix.prompt)
        bias = self.first_bias if noise is None else self.first_bias + noise[start : start + size]
        yield (pick := self._pick(prefix.state, bias))
        for position in range(start, positions - 1):
            length = min(max(_SHORTEST_CACHE, 1 << position.bit_length()), positions)
            bias = self.later_bias
            if noise is not None:
                bias = bias + noise[position + 1 : position + 1 + size]
            yield (
                pick := self._step(pick, self.decoder.order[position], bias, prefix.caches, length)
            )

    @tt.compile
    def _step(
        self,
        token: tt.Tensor,
        position: tt.Tensor,
        bias: tt.Tensor,
        caches: list[Cache],
        length: int,
    ) -> tt.Tensor:
        """The token after this one. `position` is a tensor, so that one trace serves many."""
        return self._pick(self.decoder(token, position, caches, length)[0], bias)

    def _pick(self, state: tt.Tensor, bias: tt.Tensor) -> tt.Tensor:
        return state.linear(self.head, bias).argmax(0, keepdim=True)

    def _score(self, prefix: Prefix, tokens: Sequence[int]) -> _Scores:
        """What the model makes of a text, from one pass over all of it."""
        text = self.client.tensor([*prefix.prompt, *tokens])
        # Each state predicts the token after it, and the last one the end token.
        states = self.decoder(text, 0, prefix.caches, len(text))[len(prefix.prompt) - 1 :]
        end = self.vocabulary.end
        wanted = self.client.tensor([[token, end] for token in [*tokens, end]])
        parts = []
        for at in range(0, len(states), _SCORED_AT_ONCE):
            rows = slice(at, at + _SCORED_AT_ONCE)
            logits = states[rows].linear(self.head, self.later_bias)
            parts.append(logits.log_softmax(1).gather(1, wanted[rows]).numpy())
        picked, endings = np.concatenate(parts).T
        _, firsts = np.unique(tokens, return_index=True)
        return _Scores(float(picked[firsts].mean()), endings[1:])


def _repeats(tokens: list[int]) -> bool:
    latest = np.array(tokens[-_LOOP_SPAN:], np.uint16).tobytes()
    return len(latest) > _MOST_COMPRESSION * len(zlib.compress(latest))
