"""A model's files, in a folder or on Hugging Face, and getting its weights onto the server."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors

import teletensor as tt

from ..._push.hub import download_failure

_WEIGHTS = "model.safetensors"


class Checkpoint:
    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.name = os.fspath(model)
        self._folder = Path(model).resolve() if os.path.isdir(model) else None
        self.config = self.read_json("config.json")
        if self.config.get("model_type") != "whisper":
            raise tt.ArgumentError(f"{self.name} has no config.json that describes a Whisper model")

    def size(self, key: str) -> int:
        value = self.config.get(key)
        if not isinstance(value, int) or value < 1:
            raise tt.ArgumentError(f"{self.name}: config.json gives {key} as {value!r}")
        return value

    def read_json(self, file: str) -> dict[str, Any]:
        """The file's fields, or none if the model has no such file."""
        path = self._find(file)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (TypeError, ValueError) as error:
            raise tt.ArgumentError(f"{path} is not a JSON object: {error}") from None

    def require(self, file: str) -> Path:
        path = self._find(file)
        if path is None:
            raise tt.NotFoundError(f"{self.name} has no {file}", "not_found")
        return path

    def push(
        self, client: tt.Client, progress: Callable[[int, int], None] | None
    ) -> dict[str, tt.Tensor]:
        """The weights, by name. A file that the server has already is not sent."""
        index = {} if self._find(_WEIGHTS) else self.read_json(f"{_WEIGHTS}.index.json")
        files = sorted(set(index.get("weight_map", {}).values())) or [_WEIGHTS]
        weights: dict[str, tt.Tensor] = {}
        for number, file in enumerate(files, 1):
            name = self._set_name() + (f".{number}" if len(files) > 1 else "")
            weights |= client.weights.push(name, self.require(file), progress=progress)
        return weights

    def _set_name(self) -> str:
        name = self.name.replace("/", "--")
        if self._folder:
            # Folders that share a last name must not replace each other's weights.
            name = f"{self._folder.name[:64]}-{hashlib.sha256(bytes(self._folder)).hexdigest()[:8]}"
        return re.sub(r"[^\w.-]|^[.-]", "_", name, flags=re.ASCII)[:120]

    def _find(self, file: str) -> Path | None:
        if self._folder:
            return self._folder / file if (self._folder / file).is_file() else None
        try:
            return _download(self.name, file)
        except errors.HFValidationError:
            cause = "it is not a name such as openai/whisper-tiny"
        except Exception as error:
            # The hub's client lets through the errors of its HTTP library, of ssl and of the disk.
            cause = download_failure(error)
        message = f"cannot find the model {self.name!r}: there is no such folder, and {cause}"
        raise tt.NotFoundError(message, "not_found")


def _download(repository: str, file: str) -> Path | None:
    # The cache comes first, so that a model that has run once needs no network.
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if cached is not None:
        # Anything but a path records that the repository lacks the file.
        return Path(cached) if isinstance(cached, str) else None
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except errors.RemoteEntryNotFoundError:
        return None
