"""Giving each choice in a plan its path: the fastest of those that agree with the plain kernel.

Every process checks for itself, but a class of calls is timed only once. The winner is kept in the
cache folder, since paths differ in their last bits, and results must not change with a restart.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from ...cache import load_or_compile
from ...launches import Launch, Plan
from ...protocol import Compilation
from ..functions import MEMCPY, Function
from ..gpu import Gpu, short_digest
from ..library import Fallback, LibraryCall
from .choice import PLAIN, Choice, Path, UnsupportedCall
from .trial import Link, Trial

# The most classes of calls whose paths are remembered. Others are checked again.
_MOST_REMEMBERED = 2**14


@dataclass(frozen=True)
class _Load:
    """A call that loads a path's function. Equal calls are merged, so a job asks once for each."""

    chooser: "Chooser"
    path: str
    function: Any

    def __call__(self) -> None:
        with contextlib.suppress(MemoryError):
            self.chooser.load(self.path, self.function)


class Chooser:
    """The paths of one GPU. Any thread may use it, but `resolved` and `load` may take long."""

    def __init__(self, gpu: Gpu, link: Link) -> None:
        """`link` makes an executable of a plan that has no choices."""
        self._gpu, self._link, self._status = gpu, link, gpu.fast_paths
        # One trial at a time, so that two threads do not time the same class and disagree.
        self._trying = threading.Lock()
        self._loaded_libraries: set[type] = set()
        # The name of the path that serves, by checking class and by timing class.
        self._serving: dict[Hashable, str] = {}
        self._fastest: dict[str, str] = {}

    def plain_launches(self, plan: Plan) -> Iterator[Launch]:
        """The plan's launches, with those of the plain path for each choice."""
        for launch in plan.launches:
            is_choice = type(launch.function) is Choice
            yield from launch.function.plain.launches if is_choice else (launch,)

    def uncompiled(self, plan: Plan) -> list[Compilation]:
        """What the fast paths need. One that fails turns its path off, and raises nothing."""
        choices = {each.function: None for each in plan.launches if type(each.function) is Choice}
        missing = (
            _Load(self, path.name, launch.function)
            for choice in choices
            for path in choice.fast
            for launch in path.launches
            if self._status.is_enabled(path.name) and not self._has_loaded(launch.function)
        )
        return [*map(Compilation, dict.fromkeys(missing))]

    def load(self, path: str, function: Any) -> bool:
        """Compile a kernel or prepare a library's call. It returns whether the function can run."""
        if not self._status.is_enabled(path):
            return False
        with self._status.trying(path, "it cannot be loaded"), contextlib.suppress(UnsupportedCall):
            if type(function) is Function:
                self._gpu.function(function.program, function.name)
            elif function is not MEMCPY:
                with self._gpu:
                    function.link(self._gpu)
                self._loaded_libraries.add(type(function))
            return True
        return False

    def resolved(self, plan: Plan) -> Plan:
        """The plan with the launches of one path in place of each choice."""
        if not any(type(each.function) is Choice for each in plan.launches):
            return plan
        launches = []
        for launch in plan.launches:
            if type(choice := launch.function) is not Choice:
                launches.append(launch)
                continue
            if choice.chosen is None or not self._status.is_enabled(choice.chosen.name):
                choice.chosen = self._path_for(choice)
            launches += _launches_for(launch, choice.chosen, choice.plain)
        return plan._replace(launches=launches)

    def _has_loaded(self, function: Any) -> bool:
        if type(function) is Function:
            return self._gpu.has_loaded(function.program)
        return function is MEMCPY or type(function) in self._loaded_libraries

    def _path_for(self, choice: Choice) -> Path:
        try:
            paths = {
                path.name: path
                for path in choice.fast
                if all(self.load(path.name, each.function) for each in path.launches)
            }
            if not paths:
                return choice.plain
            key = choice.checking_class(), choice.is_forced, *paths
            if (name := self._serving.get(key)) is None:
                with self._trying:
                    name = self._serving.get(key) or self._try_out(choice, [*paths.values()])
                    _remember(self._serving, key, name)
            return paths.get(name, choice.plain)
        except MemoryError:
            for path in choice.fast:
                self._status.report(path.name, f"no memory was free to check {choice.summary()}")
            return choice.plain

    def _try_out(self, choice: Choice, paths: list[Path]) -> str:
        trial = Trial(self._gpu, self._link, choice)
        right = [path for path in paths if self._agrees(trial, choice, path)]
        if not right:
            return PLAIN
        name = right[0].name if choice.is_forced else self._fastest_of(trial, choice, right)
        self._status.count_choice(name)
        return name

    def _agrees(self, trial: Trial, choice: Choice, path: Path) -> bool:
        with self._status.trying(path.name, f"{choice.summary()} failed", remembers_faults=True):
            if (mismatch := trial.mismatch(path)) is None:
                self._status.count_check(path.name)
                return True
            report: Callable[[str, str], None] = self._status.disable
            if choice.amplifies_rounding:
                report = self._status.report
            report(path.name, f"for {choice.summary()}, {mismatch}")
        return False

    def _fastest_of(self, trial: Trial, choice: Choice, fast: list[Path]) -> str:
        versions = [(each.name, self._status.versions.get(each.name)) for each in fast]
        entry = f"choice-{self._gpu.card}-{short_digest((choice.timing_class(), versions))}"

        def time_all() -> bytes:
            return min((*fast, choice.plain), key=trial.seconds).name.encode()

        if entry not in self._fastest:
            name = load_or_compile(self._gpu.cache, entry, time_all).decode()
            _remember(self._fastest, entry, name)
        return self._fastest[entry]


def _launches_for(launch: Launch, path: Path, plain: Path) -> list[Launch]:
    """The path's launches in place of a choice's. The plain path stands by for a library's call."""
    storages = [each.storage for each in launch.pointers]
    own = path.on(storages, launch.origin)
    for at, each in enumerate(own):
        if isinstance(each.function, LibraryCall):
            fallback = Fallback(path.name, own[at:], plain.on(storages, launch.origin))
            return [*own[:at], Launch(fallback, None, (), (), launch.origin)]
    return own


def _remember(names: dict[Any, str], key: Hashable, name: str) -> None:
    if len(names) >= _MOST_REMEMBERED:
        names.clear()
    names[key] = name
