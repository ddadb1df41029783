"""The programs that are loaded on one GPU."""

from typing import Any

from .compiler import Compiler, Program
from .context import Context

_MOST_GENERATED = 1024


class Modules:
    """Any thread may use it. If two miss at once, each loads the program, which is harmless."""

    def __init__(self, cuda: Any, context: Context, compiler: Compiler) -> None:
        self._cuda, self._context, self._compiler = cuda, context, compiler
        # Each program's module, and the functions that have been looked up in it.
        self._loaded: dict[Program, tuple[Any, dict[str, Any]]] = {}

    def has_loaded(self, program: Program) -> bool:
        return program in self._loaded

    def load(self, program: Program) -> tuple[Any, dict[str, Any]]:
        """Compile the program and load it onto the GPU, unless that has been done."""
        if (loaded := self._loaded.get(program)) is None:
            code, module = self._compiler.code(program), self._cuda.Module()
            with self._context:
                module.load(code)
                # A function keeps its module loaded, so plans that use one of these go on working.
                for old in [each for each in [*self._loaded] if each.generated][:-_MOST_GENERATED]:
                    self._loaded.pop(old, None)
            loaded = self._loaded[program] = module, {}
        return loaded

    def function(self, program: Program, name: str) -> Any:
        """CuPy's `Function`. Looking it up loads its code, which must not happen in a capture."""
        module, functions = self.load(program)
        if name not in functions:
            with self._context:
                functions[name] = module.get_function(name)
        return functions[name]
