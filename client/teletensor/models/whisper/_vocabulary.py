"""A model's tokens: the prompt, the languages, the suppression rules, and the text."""

from collections.abc import Sequence

from tokenizers import Tokenizer

import teletensor as tt

from ._checkpoint import Checkpoint

# The vocabulary of the English-only models is one token shorter.
_SMALLEST_MULTILINGUAL = 51_865


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name, path = checkpoint.name, checkpoint.require("tokenizer.json")
        try:
            loaded = Tokenizer.from_file(str(path))
            # From tokenizers 1.0 on, only a compiled tokenizer looks tokens up and decodes.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # The library raises nothing narrower.
            raise tt.ArgumentError(f"{path} is not a tokenizer: {error}") from None
        rules = checkpoint.config | checkpoint.read_json("generation_config.json")
        self.suppressed: list[int] = rules.get("suppress_tokens") or []
        self.suppressed_first: list[int] = rules.get("begin_suppress_tokens") or []
        self.start, self.end = self._special("startoftranscript"), self._special("endoftext")
        # Their tokens follow the start token, in this order. An English-only model uses none.
        self.languages: list[str] = []
        if rules.get("is_multilingual", checkpoint.size("vocab_size") >= _SMALLEST_MULTILINGUAL):
            tokens = range(self.start + 1, self._special("translate"))
            self.languages = [
                str(self._tokenizer.id_to_token(token)).strip("<|>") for token in tokens
            ]

    def check_language(self, wanted: str | None) -> str | None:
        """The code as the model spells it. None, which leaves it to the model, passes."""
        if wanted is None:
            return None
        known = sorted(self.languages) or ["en"]
        if wanted.lower() not in known:
            raise tt.ArgumentError(
                f"unknown language {wanted!r}; {self._name} knows only {' '.join(known)}"
            )
        return wanted.lower()

    def prompt(self, language: str) -> list[int]:
        task = [language, "transcribe"] if self.languages else []
        return [self.start, *map(self._special, [*task, "notimestamps"])]

    def text(self, tokens: Sequence[int]) -> str:
        # Every token from the end token on is a marker, such as a timestamp.
        return str(self._tokenizer.decode([token for token in tokens if token < self.end]))

    def _special(self, name: str) -> int:
        token: int | None = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise tt.ArgumentError(f"the tokenizer of {self._name} lacks <|{name}|>")
        return token
