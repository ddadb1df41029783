"""The public face of the model, which joins its parts."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._audio import WINDOW, Audio, Windows, checked, is_steady, leveled
from ._checkpoint import Checkpoint
from ._decoder import Cache, Decoder
from ._encoder import Encoder
from ._features import LogMel
from ._file import RATE, Samples, check_file
from ._language import LanguageDetector
from ._layers import Scope
from ._search import Prefix, Search
from ._vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class Transcript:
    text: str
    # Without the prompt and the end token.
    tokens: tuple[int, ...]
    # A code such as "en". None if it was to be detected, and there has been no speech so far.
    language: str | None
    # The audio that it covers, in seconds.
    start: float
    end: float


class Whisper:
    """A Whisper model on a client's server. `model` is a Hugging Face name or a folder.

    If its weights have to be sent, `progress` is called with the bytes sent and a file's size.
    """

    def __init__(
        self,
        client: tt.Client,
        model: str | os.PathLike[str] = "openai/whisper-tiny",
        *,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        if not isinstance(client, tt.Client):
            raise tt.ArgumentError(f"Whisper needs a tt.Client; got {type(client).__name__}")
        checkpoint = Checkpoint(model)
        self._vocabulary = Vocabulary(checkpoint)
        root, size = Scope(checkpoint.push(client, progress)), checkpoint.size
        self._log_mel = LogMel(client, size("num_mel_bins"))
        self._encoder = Encoder(
            root / "model.encoder", size("encoder_layers"), size("encoder_attention_heads")
        )
        self._decoder = decoder = Decoder(
            client, root / "model.decoder", size("decoder_layers"), size("decoder_attention_heads")
        )
        is_tied = "proj_out.weight" not in root
        head = decoder.embeddings if is_tied else root["proj_out.weight"]
        self._search = Search(client, decoder, head, self._vocabulary)
        self._detector = LanguageDetector(decoder, head, self._vocabulary.languages)

    def transcribe(self, audio: Audio, *, language: str | None = None) -> Transcript:
        """The text of a file, or of mono float samples at 16 kHz. The language is detected."""
        parts = list(self.stream(audio, language=language))
        tokens = tuple(token for part in parts for token in part.tokens)
        return self._transcript(tokens, parts[-1].language, 0.0, parts[-1].end)

    def stream(self, audio: Audio, *, language: str | None = None) -> Iterator[Transcript]:
        """As `transcribe`, in parts of up to 30 s, each as soon as it is done."""
        given = language = previous = self._vocabulary.check_language(language)
        windows, done = Windows(audio), 0
        for window in windows:
            length, tokens, heard = self._decode(window, given, previous, may_cut=not given)
            # Sound without speech passes for some language too.
            if tokens:
                language = previous = heard
            if length < len(window):
                # The new language is heard together with what follows, since scraps are misread.
                windows.put_back(window[length:])
                previous = None
            start, done = done, done + length
            yield self._transcript(tokens, language, start / RATE, done / RATE)

    def encode(self, samples: NDArray[np.floating]) -> tt.Tensor:
        """The encoder's [1500, width] output for up to 30 s of mono float samples at 16 kHz."""
        window = checked(samples)
        if len(window) > WINDOW:
            raise tt.ShapeError(f"encode takes up to {WINDOW} samples; got {len(window)}")
        return self._encoder(self._log_mel(leveled(window)))

    def _decode(
        self, window: Samples, given: str | None, previous: str | None, *, may_cut: bool
    ) -> tuple[int, tuple[int, ...], str | None]:
        """The length, tokens and language of a window, up to its first change of language."""
        if is_steady(window):
            return len(window), (), None
        caches = self._listen(window)
        # The prompt guesses the language. It is run again only if the guess was wrong.
        guess = self._vocabulary.prompt(given or previous or "en")
        state, detected = self._detector.prefill(guess, caches, window if may_cut else None)
        if change := self._first_confirmed(window, detected.changes):
            # Or the server would hold the caches of two windows.
            del caches
            return self._decode(window[:change], None, None, may_cut=False)
        language = given or detected.choose(previous)
        if (prompt := self._vocabulary.prompt(language)) != guess:
            state = self._decoder.prefill(prompt, caches)[-1]
        tokens = self._search.tokens(Prefix(prompt, state, caches), detected, len(window) / RATE)
        return len(window), tokens, language

    def _first_confirmed(self, window: Samples, changes: list[int]) -> int | None:
        """The first change whose two sides also differ in language when heard on their own."""
        prompt, parts = self._vocabulary.prompt("en"), np.split(window, changes)
        alone = (self._detector.prefill(prompt, self._listen(part))[1] for part in parts)
        # With no changes, `zip` ends before any part is heard.
        for change, (before, after) in zip(changes, pairwise(alone), strict=False):
            if before.differs_from(after):
                return change
        return None

    def _listen(self, window: Samples) -> list[Cache]:
        return self._decoder.listen(self.encode(window))

    def _transcript(
        self, tokens: tuple[int, ...], language: str | None, start: float, end: float
    ) -> Transcript:
        text = self._vocabulary.text(tokens).strip()
        return Transcript(text=text, tokens=tokens, language=language, start=start, end=end)


def check_request(path: str, model: str, language: str | None) -> None:
    """Raise what can be known without a server, and before any weights are downloaded."""
    check_file(path)
    Vocabulary(Checkpoint(model)).check_language(language)
