"""Which of a GPU's fast paths are on, and what went wrong with the others."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .context import Context
from .probe import one_line

_log = logging.getLogger("teletensor")


class PathStatus:
    """Any thread may use it. A path is on until it is disabled, and is known by its name."""

    def __init__(self, context: Context, cache: Path | None, card: str) -> None:
        """A file in `cache` stands for each path that has made this kind of card fail."""
        self._context, self._device, self._cache = context, context.device, cache
        self._fault_prefix = f"fault-{card}-"
        self.disabled: set[str] = set()
        # The version of each library that has been loaded.
        self.versions: dict[str, int] = {}
        # The paths that have failed, unlike those that are only not installed or not wanted.
        self.failed: set[str] = set()
        self._problems: dict[str, str] = {}
        self._checks, self._choices = Counter[str](), Counter[str]()
        for file in cache.glob(f"{self._fault_prefix}*") if cache else ():
            problem = f"it once made the GPU fail; to try again, delete {file.name} in the cache"
            self.disable(file.name.removeprefix(self._fault_prefix), problem)

    def is_enabled(self, path: str) -> bool:
        return path not in self.disabled

    def disable(self, path: str, problem: str, *, has_failed: bool = True) -> None:
        """Plans that are linked from now on do without the path."""
        if path in self.disabled:
            return
        self.disabled.add(path)
        self._problems[path] = problem
        if has_failed:
            self.failed.add(path)
        level = logging.WARNING if has_failed else logging.INFO
        _log.log(level, "%s: %s is off, and plain kernels serve: %s", self._device, path, problem)

    def report(self, path: str, problem: str) -> None:
        """Note that some calls do without a path, which stays on for others."""
        if path not in self._problems:
            self._problems[path] = problem
            _log.warning("%s: %s is left out of some calls: %s", self._device, path, problem)

    @contextlib.contextmanager
    def trying(self, path: str, what: str, *, remembers_faults: bool = False) -> Iterator[None]:
        """An error turns the path off. It is raised only if memory ran out or the GPU failed."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            if self._context.fault is None or remembers_faults:
                self.disable(path, f"{what}: {one_line(error)}")
            if self._context.fault is None:
                return
            if remembers_faults and self._cache:
                # The server must now restart, and must not run into the same fault again.
                with contextlib.suppress(OSError):
                    (self._cache / f"{self._fault_prefix}{path}").touch()
            raise

    def count_check(self, path: str) -> None:
        """The path has agreed with the plain kernel on one more class of calls."""
        self._checks[path] += 1

    def count_choice(self, path: str) -> None:
        """The path is the fastest on one more class of calls."""
        self._choices[path] += 1

    def describe(self) -> dict[str, dict[str, Any]]:
        """An entry of `/info` for each path that has been tried or turned off."""
        return {
            path: {
                "enabled": self.is_enabled(path),
                "checked": self._checks[path],
                "chosen": self._choices[path],
                "problem": self._problems.get(path),
            }
            for path in sorted({*self._checks, *self._problems})
        }
