"""Putting machine code into this process."""

import sys
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .target import CPU_FEATURES, CPU_NAME


class Code(NamedTuple):
    """A function, which may be called for as long as this tuple lives."""

    address: int
    owner: Any


def load(symbol: str, *, assembly: str = "", object_code: bytes = b"") -> Code:
    """A function from LLVM's assembly or from an object file."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(CPU_NAME, CPU_FEATURES, opt=3, jit=True)
    context = llvm.create_context()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly, context), machine)
    if object_code:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return Code(int(engine.get_function_address(symbol)), _Engine(engine, context))


class _Engine:
    def __init__(self, engine: Any, context: Any) -> None:
        self._engine, self._context = engine, context

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        # The engine's module belongs to the context, so the engine must go first. At the
        # interpreter's end, the modules that closing needs may be gone already.
        if not is_finalizing():
            self._engine.close()
