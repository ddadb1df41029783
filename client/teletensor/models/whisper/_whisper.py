"""The public face of the model, which joins its parts."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import teletensor as tt

from ._audio import WINDOW, Audio, checked, is_steady, windows
from ._checkpoint import Checkpoint
from ._decoder import Decoder
from ._encoder import Encoder
from ._features import LogMel
from ._file import RATE, check_file
from ._layers import Scope
from ._search import Search
from ._vocabulary import Vocabulary

# A language that is detected with this probability holds for the rest of the audio. Noise or music
# at the start passes for some language too, with less.
_SURE = 0.9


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

    def transcribe(self, audio: Audio, *, language: str | None = None) -> Transcript:
        """The text of a file, or of mono float samples at 16 kHz. The language is detected."""
        parts = list(self.stream(audio, language=language))
        tokens = tuple(token for part in parts for token in part.tokens)
        return self._transcript(tokens, parts[-1].language, 0.0, parts[-1].end)

    def stream(self, audio: Audio, *, language: str | None = None) -> Iterator[Transcript]:
        """As `transcribe`, in parts of up to 30 s, each as soon as it is done."""
        language, done = self._vocabulary.check_language(language), 0
        is_sure = language is not None
        for window in windows(audio):
            tokens: tuple[int, ...] = ()
            # The model would make up words for a window without speech.
            if not is_steady(window):
                caches = self._decoder.listen(self.encode(window))
                if language is None or not is_sure:
                    language, chance = self._search.detect_language(caches)
                    is_sure = chance >= _SURE
                tokens = self._search.tokens(language, caches)
                # Or they would stay on the server while the next window is encoded.
                del caches
            start, done = done, done + len(window)
            yield self._transcript(tokens, language, start / RATE, done / RATE)

    def encode(self, samples: NDArray[np.floating]) -> tt.Tensor:
        """The encoder's [1500, width] output for up to 30 s of mono float samples at 16 kHz."""
        window = checked(samples)
        if len(window) > WINDOW:
            raise tt.ShapeError(f"encode takes up to {WINDOW} samples; got {len(window)}")
        return self._encoder(self._log_mel(window))

    def _transcript(
        self, tokens: tuple[int, ...], language: str | None, start: float, end: float
    ) -> Transcript:
        text = self._vocabulary.text(tokens).strip()
        return Transcript(text=text, tokens=tokens, language=language, start=start, end=end)


def check_request(path: str, model: str, language: str | None) -> None:
    """Raise what can be known without a server, and before any weights are downloaded."""
    check_file(path)
    Vocabulary(Checkpoint(model)).check_language(language)
