"""Which source files a compiled function may depend on."""

import ast
import functools
import hashlib
import importlib.util
import re
import sys
from pathlib import Path

_BACKEND = __name__.rsplit(".", 2)[0]
# Kernels read the constants and named tuples of these packages, but run none of their code.
_DECLARATIONS = ("teletensor.spec.ops.", _BACKEND.rpartition(".")[0])
_IMPORT = re.compile(r"^from \S+ import (?:\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def sources_digest(module: str) -> str:
    """It changes with the module, the CPU modules that it imports, and their declarations."""
    found = [module]
    for name in found:
        if name == module or name.startswith(_BACKEND):
            found += [each for each in _imports(name) if each not in found]
    return hashlib.sha256("".join(map(_source, found)).encode()).hexdigest()


@functools.cache
def _imports(module: str) -> list[str]:
    names: dict[str, None] = {}
    for statement in ast.parse("\n".join(_IMPORT.findall(_source(module)))).body:
        assert isinstance(statement, ast.ImportFrom)
        relative = "." * statement.level + (statement.module or "")
        parent = importlib.util.resolve_name(relative, sys.modules[module].__package__)
        for alias in statement.names:
            child = f"{parent}.{alias.name}"
            names[child if child in sys.modules else parent] = None
    return [name for name in names if name.startswith(_DECLARATIONS)]


@functools.cache
def _source(module: str) -> str:
    """It is empty for a module that has no file."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_text(encoding="utf-8") if file else ""
