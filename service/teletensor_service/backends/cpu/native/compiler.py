"""Compiling Python functions with Numba, for exactly the types that they are annotated with.

The object code is cached, under a hash of its sources, in a folder for the processor. Numba's
own cache would miss edits to helpers in other files, depend on where the package is installed, and
set up the whole compiler before it loads anything.
"""

import ctypes
import functools
import hashlib
import inspect
import sys
import typing
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

import llvmlite.binding
import numba
from numba import types
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from teletensor.spec.dtypes import NAMES, DType, int64

from ...cache import load_or_compile, usable_folder
from . import jit
from .pointers import Pointer, PointerType
from .sources import sources_digest
from .target import CPU_FEATURES, CPU_NAME, VECTOR_UNIT

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing and trust their arguments: no reference counts, no zero-division checks.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
# Numba optimises a helper again inside each caller. Unrolling its loops each time doubles the time
# to compile, and slows the short loops down.
llvmlite.binding.set_option("teletensor", "-unroll-runtime=false")
# Our loops that store zeros are a vector or two long: less than the call to memset would cost.
llvmlite.binding.set_option("teletensor", "-disable-loop-idiom-memset")

_cache_folder: Path | None = None
# What Numba has compiled stays loaded until the process ends.
_loaded: list[jit.Code] = []


def native(function: Function) -> Function:
    """Let compiled code call this function."""
    register_jitable(**_OPTIONS)(function)
    return function


def inlined(function: Function) -> Function:
    """As `native`, for a function whose call would cost as much as its body."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def reassociated(function: Function) -> Function:
    """As `native`, but LLVM may reorder its sums, to vectorise them."""
    register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function)
    return function


def parameter_types(function: Callable[..., Any], dtype: DType) -> list[Any]:
    """Numba's types for parameters annotated as int, as a pointer or as a named tuple of ints."""

    def numba_type(annotation: Any) -> Any:
        if annotation is int:
            return types.int64
        if annotation is Pointer:
            return PointerType(NAMES[dtype])
        if typing.get_origin(annotation) is typing.Annotated:
            chosen, *_ = annotation.__metadata__
            return PointerType(NAMES[chosen(dtype) if callable(chosen) else chosen])
        return types.NamedUniTuple(types.int64, len(annotation._fields), annotation)

    return [numba_type(each.annotation) for each in inspect.signature(function).parameters.values()]


def compile_c_function(function: Callable[..., Any], signature: Any, name: str) -> int:
    """The address of a C function. `name` only makes its file in the cache easy to find."""

    def symbol_and_code() -> bytes:
        compiled = numba.cfunc(signature, **_OPTIONS)(function)
        library = compiled._library
        # Such code would hold addresses of this process.
        assert not library.has_dynamic_globals, name
        _, _, (code, _) = library.serialize_using_object_code()
        return b"%s\0%s" % (compiled.native_name.encode(), code)

    digest = hashlib.sha256(repr((str(signature), _identity(function))).encode()).hexdigest()
    entry = load_or_compile(_cache_folder, f"{name}-{digest[:16]}.code", symbol_and_code)
    symbol, _, code = entry.partition(b"\0")
    # Making the context tells LLVM where Numba's C helpers are, which the code refers to.
    _ = cpu_target.target_context
    _loaded.append(loaded := jit.load(symbol.decode(), object_code=code))
    return loaded.address


def compile_for_python(function: Callable[..., Any], returns: Any = None) -> Callable[..., Any]:
    """A ctypes function, which releases the GIL. `returns` is None or `ctypes.c_int64`."""
    parameters = parameter_types(function, int64)
    signature = (types.int64 if returns else types.none)(*parameters)
    address = compile_c_function(function, signature, function.__name__.lstrip("_"))
    return ctypes.CFUNCTYPE(returns, *[ctypes.c_void_p] * len(parameters))(address)


def _identity(value: object) -> object:
    """What tells two functions of one name apart: their place, their code and what they enclose."""
    if isinstance(value, FunctionType):
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        enclosed += value.__defaults__ or ()
        place = value.__module__, sources_digest(value.__module__), value.__qualname__
        return place, [*map(_identity, (value.__code__, *enclosed))]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [*map(_identity, value.co_consts)]
    return value


def use_cache(preferred: Path) -> None:
    """Keep compiled code under `preferred`, else under the temporary folder, else nowhere."""
    global _cache_folder
    _cache_folder = usable_folder(preferred, folder_name())


@functools.cache
def folder_name() -> str:
    compilers = sys.version_info[:2], numba.__version__, llvmlite.__version__
    target = llvmlite.binding.get_process_triple(), CPU_NAME, CPU_FEATURES, VECTOR_UNIT
    digest = hashlib.sha256(repr((compilers, target, sources_digest(__name__))).encode())
    return f"cpu-{digest.hexdigest()[:16]}"
