"""Shared files: an admin stores them, and each owner sees those that it has no namesake of."""

import contextlib
import os
from collections.abc import Iterator

from teletensor.spec.errors import ArgumentError, NotFoundError, unknown

from .data_folder import MODELS, SHARED, WEIGHT_SETS
from .files import FileStore, Loaded


class SharingFileStore(FileStore[Loaded]):
    """`SHARED` may stand in for the owner in any method, to reach the shared files alone."""

    def has(self, owner: str, name: str) -> bool:
        """Whether the file is in the owner's own folder. It is quick, and takes any name."""
        try:
            os.stat(self._path(owner, name))
        except (ArgumentError, FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            # A shared file must not stand in for one that cannot be read.
            return os.path.exists(f"{self._root}/{owner}")
        return True

    def holder(self, owner: str, name: str) -> str:
        """Whose file the owner means by this name. It is quick."""
        return owner if self.has(owner, name) or not self.has(SHARED, name) else SHARED

    def usable_names(self, owner: str) -> list[str]:
        return list(self.sizes(owner) | self.sizes(SHARED))

    def _if_current_for(self, owner: str, name: str) -> Loaded | None:
        loaded = self._if_current(self._path(owner, name))
        if loaded is None and not self.has(owner, name):
            return self._if_current(self._path(SHARED, name))
        return loaded

    def _is_weight_set(self, owner: str, name: str) -> bool:
        return any(name in self._folder.sizes(WEIGHT_SETS, each) for each in (owner, SHARED))

    @contextlib.contextmanager
    def _existing(self, owner: str, name: str) -> Iterator[None]:
        noun = self._kind.noun
        try:
            with super()._existing(owner, name):
                yield
        except NotFoundError as error:
            if owner == SHARED:
                message = unknown(f"shared {noun}", name, self.sizes(SHARED))
            elif self.has(SHARED, name):
                message = (
                    f"you have no {noun} {name!r} of your own; "
                    "an admin removes the shared one with shared=true"
                )
            elif self._kind is MODELS and self._is_weight_set(owner, name):
                message = (
                    f"there is no model {name!r}, only a weight set, which has no graph to call; "
                    "push an ONNX file"
                )
            else:
                message = unknown(noun, name, self.usable_names(owner))
            raise NotFoundError(message, error.code) from None
