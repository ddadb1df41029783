"""From the `.cu` files to machine code, with NVRTC. It needs no GPU."""

import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from teletensor.spec.dtypes import FLOATS, NAMES, DType, float64

from ..cache import load_or_compile
from .codegen import expressions_header

KERNEL_FOLDER = Path(__file__).parent / "kernels"
# These floats are summed in float32, and their kernels come in more tile sizes.
FAST_DTYPES = tuple(each for each in FLOATS if each != float64)
# Without the second option, NVRTC takes a generic lambda for host code.
_OPTIONS = ("--std=c++17", "--device-as-default-execution-space")


class Program(NamedTuple):
    """One `.cu` file, or generated code, compiled for one element type."""

    file: str
    dtype: DType
    generated: str = ""

    def source(self) -> str:
        return (
            '#include "types.cuh"\n'
            f"using Element = {NAMES[self.dtype]};\n"
            f"#define HAS_FAST_VARIANTS {int(self.dtype in FAST_DTYPES)}\n"
        ) + (self.generated or f'#include "{self.file}"\n')


@functools.cache
def _files() -> dict[bytes, bytes]:
    files = {path.name.encode(): path.read_bytes() for path in sorted(KERNEL_FOLDER.glob("*.cu*"))}
    return files | {b"expressions.cuh": expressions_header().encode()}


def compile_program(nvrtc: Any, program: Program, target: str, *options: str) -> tuple[bytes, str]:
    """Code for `sm_NN`, or PTX for `compute_NN`, and the compiler's log.

    NVRTC's defaults keep denormals, and divide exactly.
    """
    if program.generated:
        # A fusion must round each op's product, or `a * b - a * b` would not be zero.
        options += ("--fmad=false",)
    files = _files()
    handle = nvrtc.createProgram(program.source(), "program.cu", [*files.values()], [*files])
    try:
        try:
            nvrtc.compileProgram(handle, [f"--gpu-architecture={target}", *_OPTIONS, *options])
        except nvrtc.NVRTCError as error:
            error.add_note(
                f"{program.file} for {NAMES[program.dtype]}: {nvrtc.getProgramLog(handle)}"
            )
            raise
        code = nvrtc.getCUBIN(handle) if target.startswith("sm_") else nvrtc.getPTX(handle)
        return code, nvrtc.getProgramLog(handle)
    finally:
        nvrtc.destroyProgram(handle)


class Compiler:
    """NVRTC for one target, with a cache of compiled code in `folder`, which servers may share."""

    def __init__(self, nvrtc: Any, target: str, folder: Path | None) -> None:
        self._nvrtc, self._target, self._folder = nvrtc, target, folder

    def code(self, program: Program) -> bytes:
        name = f"{program.file}-{NAMES[program.dtype]}-{self._target}"
        if program.generated:
            name += f"-{hashlib.sha256(program.generated.encode()).hexdigest()[:32]}"
        return load_or_compile(
            self._folder, name, lambda: compile_program(self._nvrtc, program, self._target)[0]
        )


def fingerprint(nvrtc: Any) -> str:
    """A digest of all that compiled code depends on, other than its program and its target."""
    digest = hashlib.sha256(repr((nvrtc.getVersion(), _files())).encode())
    digest.update(Path(__file__).read_bytes())
    return digest.hexdigest()[:16]
