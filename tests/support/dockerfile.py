"""Follows the Dockerfile without Docker: its absolute paths lead into a folder."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .deployment import ROOT, run

_IMAGE_PATH = re.compile(r"(?<![\w./])/(?=(?:opt|src|data|cache)\b)")
_IS_ROOT = os.geteuid() == 0


def stages():
    """Each stage's parent, and its instructions."""
    text = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    found = {}
    for keyword, argument in re.findall(r"^(\w+) (.*)", text, re.MULTILINE):
        if keyword == "FROM":
            parent, _, name = argument.split()
            found[name] = parent, (instructions := [])
        else:
            instructions.append((keyword, argument))
    return found


def _link(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--link", "--no-target-directory", source, target)


class Builder:
    """A virtual environment names its own path, so every stage takes its turn in `root`."""

    def __init__(self, folder):
        self._folder, self.root, self._built = folder, folder / "root", {}
        # What the base image brings.
        programs = folder / "bin"
        programs.mkdir()
        (programs / "python").symlink_to("/usr/bin/python3")
        (programs / "pip").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pip "$@"\n')
        (programs / "pip").chmod(0o755)
        self._base = {"ENV": {"PATH": f"{programs}:/usr/bin:/bin"}, "WORKDIR": self.root}
        # What .dockerignore lets through.
        for line in (ROOT / ".dockerignore").read_text().splitlines():
            if line.startswith("!"):
                self._copy(ROOT / line[1:], folder / "context" / line[1:])

    def enter(self, name):
        """Put the stage's files in `root`, and return its settings by their keywords."""
        settings = self._build(name)
        shutil.rmtree(self.root, ignore_errors=True)
        _link(self._folder / "stages" / name, self.root)
        return settings

    def _build(self, name):
        if name in self._built:
            return self._built[name]
        parent, instructions = stages()[name]
        for _, argument in instructions:
            if other := re.match(r"--from=(\S+)", argument):
                self._build(other[1])
        if parent in stages():
            settings = dict(self.enter(parent))
        else:
            settings = dict(self._base)
            self.root.mkdir()
        for keyword, argument in instructions:
            self._follow(keyword, _IMAGE_PATH.sub(f"{self.root}/", argument), settings)
        _link(self.root, self._folder / "stages" / name)
        self._built[name] = settings
        return settings

    def _follow(self, keyword, argument, settings):
        env, cwd = settings["ENV"], settings["WORKDIR"]
        match keyword:
            case "RUN":
                if not _IS_ROOT:
                    argument = re.sub(r" -[og] \d+", "", argument)
                # Ours holds the way to the package index. Bytecode would take half a minute.
                run("sh", "-c", argument, cwd=cwd, env={**os.environ, **env, "PIP_COMPILE": "0"})
            case "COPY" if argument.startswith("--from="):
                option, source, target = argument.split()
                stage = self._folder / "stages" / option.partition("=")[2]
                _link(stage / Path(source).relative_to(self.root), Path(target))
            case "COPY":
                *sources, target = argument.split()
                for source in sources:
                    is_into = target.endswith("/")
                    self._copy(self._folder / "context" / source, cwd / target / (source * is_into))
            case "LABEL":
                settings[keyword] = dict(pair.split("=", 1) for pair in shlex.split(argument))
            case "ENV":
                pairs = shlex.split(argument.replace("$PATH", env["PATH"]))
                settings["ENV"] = env | dict(pair.split("=", 1) for pair in pairs)
            case "WORKDIR":
                settings[keyword] = Path(argument)
                settings[keyword].mkdir()
            case "USER":
                user, group = map(int, argument.split(":"))
                as_user = {"user": user, "group": group, "extra_groups": []}
                settings[keyword] = as_user if _IS_ROOT else {}
            case "ENTRYPOINT" | "CMD" | "HEALTHCHECK" | "VOLUME":
                settings[keyword] = json.loads(argument[argument.index("[") :])
            case _:
                assert keyword == "EXPOSE", f"{keyword} is not followed here"

    @staticmethod
    def _copy(source, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, target)
