"""Sequentially consistent operations on int64 pointers, and calls to C functions by address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .pointers import PointerType


def _read_modify_write(operation: str, pointer: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(operation, *args, "seq_cst")

    return types.int64(pointer, types.int64), emit


@intrinsic
def fetch_add(typing: Any, pointer: Any, value: Any) -> Any:
    return _read_modify_write("add", pointer)


@intrinsic
def exchange(typing: Any, pointer: Any, value: Any) -> Any:
    return _read_modify_write("xchg", pointer)


@intrinsic
def fetch_unsigned_min(typing: Any, pointer: Any, value: Any) -> Any:
    return _read_modify_write("umin", pointer)


@intrinsic
def peek(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "seq_cst", 8)

    return types.int64(pointer), emit


@intrinsic
def fence(typing: Any) -> Any:
    """Make every earlier store visible to other threads, streamed ones included."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), emit


@intrinsic(prefer_literal=True)
def stack_words(typing: Any, count: Any) -> Any:
    """A pointer to a constant number of int64 on the caller's stack, for a C function to use."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, ir.IntType(64), size=count.literal_value)

    return PointerType("int64")(count), emit


@intrinsic
def call(typing: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of 64-bit words, ignoring its result."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        words = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        prototype = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(args[0], prototype.as_pointer()), words)

    return types.none(types.int64, arguments), emit
