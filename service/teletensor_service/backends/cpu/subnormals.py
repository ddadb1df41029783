"""Flushing subnormal numbers to zero inside products, where they can be 100 times slower.

Flushing is a mode of the thread, so each task of a product turns it on and off again. A fused
epilogue is no part of the product, and runs without it. So does packing, whose results plans of
every precision share.
"""

import functools
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from teletensor.spec.dtypes import float64
from teletensor.spec.precision import HIGHEST

from ..builder import Builder, Kernels
from ..launches import Launch, Tensor
from .native import jit
from .native.loops import Loop

_PRODUCTS = (
    "matmul",
    "linear",
    "conv1d",
    "conv2d",
    "conv1d_weight",
    "conv2d_weight",
    "conv_transpose1d",
    "conv_transpose2d",
    "scaled_dot_product_attention",
)
_WORD, _HALF_WORD, _VOID = ir.IntType(64), ir.IntType(32), ir.VoidType()
# Task functions take three words and loops four, all in registers, so one type serves both.
_FUNCTION = ir.FunctionType(_VOID, [_WORD] * 4)


class _Mxcsr:
    """x86's control register."""

    # FTZ flushes results, and DAZ operands.
    flush_bits = 1 << 15 | 1 << 6

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder, self._slot = builder, builder.alloca(_HALF_WORD)

    def read(self) -> Any:
        _call(self._builder, "llvm.x86.sse.stmxcsr", _VOID, self._slot)
        return self._builder.load(self._slot)

    def write(self, value: Any) -> None:
        self._builder.store(value, self._slot)
        _call(self._builder, "llvm.x86.sse.ldmxcsr", _VOID, self._slot)


class _Fpcr:
    """Arm's control register."""

    flush_bits = 1 << 24

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder

    def read(self) -> Any:
        return _call(self._builder, "llvm.aarch64.get.fpcr", _WORD)

    def write(self, value: Any) -> None:
        _call(self._builder, "llvm.aarch64.set.fpcr", _VOID, value)


_REGISTERS: dict[str, type[_Mxcsr | _Fpcr]] = {"x86_64": _Mxcsr, "aarch64": _Fpcr, "arm64": _Fpcr}
_REGISTER = _REGISTERS.get(platform.machine())


def _call(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [each.type for each in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


class WithFlushMode:
    """Stands for a task function or a loop, and calls it with flushing on or off."""

    def __init__(self, function: Any, flushes: bool) -> None:
        self.function, self._flushes, self.address = function, flushes, 0
        # Two threads may each have compiled it.
        self._code: list[jit.Code] = []

    def __repr__(self) -> str:
        return repr(self.function)

    @property
    def arguments(self) -> int:
        count: int = self.function.arguments
        return count

    def compile(self) -> int:
        if not self.address:
            module = self._module(self.function.compile())
            self._code.append(code := jit.load("with_flush_mode", assembly=str(module)))
            self.address = code.address
        return self.address

    def _module(self, address: int) -> ir.Module:
        assert _REGISTER is not None
        function = ir.Function(module := ir.Module(), _FUNCTION, "with_flush_mode")
        builder = ir.IRBuilder(function.append_basic_block())
        register = _REGISTER(builder)
        before = register.read()
        bits = before.type(register.flush_bits)
        flushing = builder.or_(before, bits)
        register.write(flushing if self._flushes else builder.xor(flushing, bits))
        builder.call(builder.inttoptr(_WORD(address), _FUNCTION.as_pointer()), function.args)
        register.write(before)
        builder.ret_void()
        return module


_with_flush_mode = functools.lru_cache(maxsize=1024)(WithFlushMode)


def with_flushing(kernels: Kernels, *, always: bool) -> Kernels:
    """The kernels, with products that flush below the highest precision, or else `always`."""
    changed = Kernels(kernels)
    changed.fused = kernels.fused
    for name in _PRODUCTS if _REGISTER is not None else ():
        changed[name] = kernels[name]._replace(describe=_flushing(kernels[name].describe, always))
    return changed


def _flushing(describe: Callable[..., None], always: bool) -> Callable[..., None]:
    @functools.wraps(describe)
    def kernel(b: Builder, out: Tensor, *operands: Any, **fused: Any) -> None:
        first = len(b.launches)
        describe(b, out, *operands, **fused)
        if always or (b.target.precision != HIGHEST and out.dtype != float64):
            b.launches[first:] = map(_flushed, b.launches[first:])

    return kernel


def _flushed(launch: Launch) -> Launch:
    if type(launch.function) is WithFlushMode:
        return launch
    pointers = [
        _with_flush_mode(each, False) if type(each) is Loop else each for each in launch.pointers
    ]
    return launch._replace(function=_with_flush_mode(launch.function, True), pointers=pointers)
