"""Whisper: speech to text, with every tensor op on the server. Needs the extra `whisper`."""

from importlib.util import find_spec as _find_spec

for _library in ("av", "tokenizers"):
    if _find_spec(_library) is None:
        raise ModuleNotFoundError(
            f"Whisper needs {_library}. In a clone of teletensor, run `pip install '.[whisper]'`, "
            "or `pip install './client[whisper]'` for the client alone.",
            name=_library,
        )

from ._whisper import Transcript, Whisper  # noqa: E402

__all__ = ["Transcript", "Whisper"]
