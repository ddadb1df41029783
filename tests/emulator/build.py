"""Compiling the machine, and kernels for it, with g++."""

import ctypes
import fcntl
import functools
import hashlib
import platform
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
_CACHE = HERE.parents[1] / ".cache" / "emulator"
_COMMON = ["g++", "-std=c++17", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-exceptions"]
_FOR_HALVES = ["-mf16c"] if platform.machine() == "x86_64" else []
_FOR_KERNELS = [
    *_FOR_HALVES,
    *("-O1", "-fno-strict-aliasing", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-plt"),
    "-fsanitize=kernel-address,alignment,bounds,signed-integer-overflow,integer-divide-by-zero",
    *("--param=asan-stack=0", "--param=asan-globals=0"),
    "--param=asan-instrumentation-with-call-threshold=0",
    # The machine handles the sanitizers' reports, so their own libraries are left out.
    "-nodefaultlibs",
]
_DESCRIPTION = """
extern "C" __attribute__((visibility("default"))) const Kernel {name}_description = {{
    emulator::Entry<{name}>::run, emulator::Entry<{name}>::kinds, emulator::Entry<{name}>::sizes,
    {threads}, __bss_start, _end}};
"""


class CompileError(Exception):
    pass


@functools.cache
def fingerprint():
    sources = [HERE / "build.py", HERE / "ptx.cuh", *sorted(HERE.glob("*.h"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _run(command, source):
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    if result.returncode:
        raise CompileError(result.stderr)
    return result.stdout


def _library(source, options):
    """Test processes that need the same one wait for each other."""
    name = hashlib.sha256(repr((source, options, fingerprint())).encode()).hexdigest()[:20]
    _CACHE.mkdir(parents=True, exist_ok=True)
    path, draft = _CACHE / f"{name}.so", _CACHE / f"{name}.draft"
    with open(_CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            _run([*_COMMON, *options, "-xc++", "-", "-o", draft, "-lm", "-lc", "-lgcc"], source)
            draft.rename(path)
    return path


@functools.cache
def machine():
    options = [f"-I{HERE}", *_FOR_HALVES, "-O2", "-fno-semantic-interposition"]
    path = _library((HERE / "machine.cpp").read_text(), options)
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    word, number = ctypes.c_size_t, ctypes.c_int
    library.add_allocation.argtypes = library.is_allocated.argtypes = word, word, number
    library.remove_allocation.argtypes = (word,)
    library.is_allocated.restype, library.last_report.restype = ctypes.c_bool, ctypes.c_char_p
    library.launch.argtypes = word, number, number, number, number, word, word
    return library


def module(source, headers):
    """The bytes of a library that describes each kernel. Our own headers hide those given."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in headers.items():
            if not (HERE / name).exists():
                Path(folder, name).write_bytes(text)
        command = ["g++", "-std=c++17", "-E", f"-I{HERE}", f"-I{folder}", "-xc++", "-"]
        expanded = _run(command, f'#include "prelude.h"\n{source}')
    expanded = expanded.replace(f"{folder}/", "")
    bounds = re.compile(r"__launch_bounds__\((\w+)[^)]*\)(\s*(?:#.*\s*)*)(\w+)")
    descriptions = [
        _DESCRIPTION.format(name=name, threads=threads)
        for threads, _, name in bounds.findall(expanded)
    ]
    expanded = bounds.sub(r"\2\3", expanded)
    return _library("\n".join([expanded, *descriptions]), _FOR_KERNELS).read_bytes()
