"""The file or folder that a push names, on disk or on Hugging Face, and the files beside it."""

import os
import posixpath
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ..spec.errors import ArgumentError, NotFoundError, shown
from . import hub


class LocalFolder(NamedTuple):
    path: Path

    def find(self, name: str) -> Path | None:
        return self.path / name if os.path.isfile(self.path / name) else None

    def names(self, ending: str) -> list[str]:
        """The files whose names have this ending, without the hidden ones."""
        found = (each for each in os.listdir(self.path) if each.endswith(ending))
        return sorted(each for each in found if each[0] != "." and self.find(each))

    def holds(self, file: Path) -> bool:
        """Whether the file is still inside once links are followed."""
        folder, target = Path(os.path.realpath(self.path)), Path(os.path.realpath(file))
        allowed = [folder]
        # In Hugging Face's cache, each file of CACHE/models--NAME/snapshots/COMMIT is a link into
        # the repository's blobs, or through those into the ones that all repositories share.
        for each in folder.parents:
            if each.name == "snapshots" and each.parent.name.startswith("models--"):
                allowed += [each.parent / "blobs", each.parent.parent / "blobs"]
        return any(map(target.is_relative_to, allowed))


class HubFolder(NamedTuple):
    repository: hub.Repository
    # Empty for the repository's root.
    path: str

    def find(self, name: str) -> Path | None:
        return self.repository.download(posixpath.join(self.path, name))

    def names(self, ending: str) -> list[str]:
        """Only the usual name is tried, which needs no listing, and so works offline too."""
        return [f"model{ending}"] if self.find(f"model{ending}") else []

    def holds(self, file: Path) -> bool:
        return True


class Source(NamedTuple):
    # As the user wrote it, for messages.
    label: str
    # None if the source is a folder.
    file: Path | None
    # The source itself, or the folder of its file.
    folder: LocalFolder | HubFolder

    def only_file(self, ending: str) -> Path | None:
        """The folder's one file with this ending, or None if it has none."""
        names = self.folder.names(ending)
        if len(names) > 1:
            raise ArgumentError(
                f"{self.label} has several {ending} files, {shown(names)}; name one"
            )
        return self.folder.find(names[0]) if names else None

    def named_by_file(self, name: str, what: str, code: str) -> Path:
        """A file that a model or an index names. Those are untrusted, so it must be beside them."""
        is_inside = is_plain_relative(name)
        path = self.folder.find(posixpath.normpath(name)) if is_inside else None
        if path is not None and self.folder.holds(path):
            return path
        fault = "is missing" if is_inside and path is None else "points outside the folder"
        raise ArgumentError(f"{self.label}: its {what} {name[:200]!r} {fault}", code)


def is_plain_relative(name: str) -> bool:
    """Whether the name stays inside a folder, by the rules of both POSIX and Windows."""
    path = PureWindowsPath(name)
    return not (path.anchor or ".." in path.parts or "\0" in name)


def locate(source: str | os.PathLike[str]) -> Source:
    """This downloads a file that is on the hub. A missing local one fails when it is opened."""
    label = os.fsdecode(source)
    if not label.startswith(hub.SCHEME):
        path = Path(label)
        if os.path.isdir(label):
            return Source(label, None, LocalFolder(path))
        return Source(label, path, LocalFolder(path.parent))
    repository, name = hub.parse_address(label)
    if name and (file := repository.download(name)):
        return Source(label, file, HubFolder(repository, posixpath.dirname(name)))
    if name.endswith(hub.FILE_ENDINGS):
        raise NotFoundError(f"{repository.name} on Hugging Face has no file {name}")
    return Source(label, None, HubFolder(repository, name))
