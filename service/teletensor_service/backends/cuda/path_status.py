"""Which of a GPU's fast paths are on, and what went wrong with the others."""

import logging
from collections import Counter
from typing import Any

_log = logging.getLogger("teletensor")


class PathStatus:
    """Any thread may use it. A path is on until it is disabled, and is known by its name."""

    def __init__(self, device: str) -> None:
        self._device = device
        self.disabled: set[str] = set()
        # The version of each library that has been loaded.
        self.versions: dict[str, int] = {}
        # The paths that have failed, unlike those that are only not installed or not wanted.
        self.failed: set[str] = set()
        self._problems: dict[str, str] = {}
        self._checks, self._choices = Counter[str](), Counter[str]()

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
