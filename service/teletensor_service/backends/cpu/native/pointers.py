"""Typed pointers for kernels.

They assume no alignment, since a msgpack tensor lands at any address. Numba has no 16-bit floats,
so a pointer to them reads and writes float32, converting as it goes.
"""

import ctypes
import operator
from typing import Annotated, Any

from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from teletensor.spec.dtypes import HALVES, Array, DType, int64, parse_dtype

from . import halves
from .target import VECTOR_BYTES


class Pointer:
    """How a task function annotates a pointer to its dtype.

    `Annotated[Pointer, dtype]` fixes another dtype, and `Annotated[Pointer, function]` derives one.
    """

    def __getitem__(self, index: int) -> Any: ...

    def __setitem__(self, index: int, value: Any) -> None: ...

    def __add__(self, elements: int) -> "Pointer":
        raise NotImplementedError("pointers exist only in compiled code")


Words = Annotated[Pointer, int64]

# NumPy's ABI puts the address of an array's data right after the object's header.
ARRAY_DATA_AT = object.__basicsize__


def array_address(array: Array) -> int:
    """`array.ctypes.data` at a fifth of the cost."""
    return ctypes.c_size_t.from_address(id(array) + ARRAY_DATA_AT).value


def lanes_of(dtype: DType) -> int:
    """The elements in one vector register, once loaded."""
    return VECTOR_BYTES // (4 if dtype in HALVES else dtype.itemsize)


class PointerType(types.Type):
    def __init__(self, dtype_name: str) -> None:
        dtype = parse_dtype(dtype_name)
        self.element = dtype_name
        self.itemsize = dtype.itemsize
        self.lanes = lanes_of(dtype)
        self.stored = types.uint16 if dtype in HALVES else from_dtype(dtype)
        self.loaded = types.float32 if dtype in HALVES else self.stored
        super().__init__(f"Pointer[{dtype_name}]")


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, manager.lookup(kind.stored).get_value_type().as_pointer())


def read(builder: ir.IRBuilder, kind: PointerType, address: Any, lanes: int | None = None) -> Any:
    """Emit a load of one element, or of a vector of them."""
    if lanes is not None:
        address = builder.bitcast(address, ir.VectorType(address.type.pointee, lanes).as_pointer())
    return halves.widen(builder, kind.element, builder.load(address, align=1))


def write(builder: ir.IRBuilder, kind: PointerType, address: Any, value: Any) -> Any:
    """Emit a store of one element or of a vector, and return the instruction."""
    stored = halves.narrow(builder, kind.element, value)
    return builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=1)


@type_callable(operator.add)
def _type_add(context: Any) -> Any:
    return lambda pointer, elements: pointer if isinstance(pointer, PointerType) else None


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda pointer, index: pointer.loaded if isinstance(pointer, PointerType) else None


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda pointer, index, value: types.none if isinstance(pointer, PointerType) else None


@lower_builtin(operator.add, PointerType, types.Integer)
def _advance(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.int64)])


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _getitem(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    return read(builder, signature.args[0], _advance(context, builder, signature, args))


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Number)
def _setitem(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    value = context.cast(builder, args[2], signature.args[2], kind.loaded)
    write(builder, kind, _advance(context, builder, signature, args), value)
    return context.get_dummy_value()


@intrinsic
def address_of(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], ir.IntType(64))

    return types.int64(pointer), emit


@intrinsic(prefer_literal=True)
def pointer_to(typing: Any, dtype_name: Any, address: Any) -> Any:
    if not isinstance(dtype_name, types.StringLiteral):
        return None
    pointer = PointerType(dtype_name.literal_value)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], context.get_value_type(pointer))

    return pointer(dtype_name, types.int64), emit


@intrinsic
def pointer_like(typing: Any, model: Any, address: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], args[0].type)

    return model(model, types.int64), emit


@intrinsic
def as_float(typing: Any, word: Any) -> Any:
    """The number that `tasks.float_word` made this argument from."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), emit


@intrinsic
def item_size(typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, *_: ir.IntType(64)(pointer.itemsize)


@intrinsic
def lane_count(typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, *_: ir.IntType(64)(pointer.lanes)


def emit_prefetch(builder: ir.IRBuilder, address: Any) -> None:
    byte_pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    function = builder.module.declare_intrinsic(
        "llvm.prefetch.p0", fnty=ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
    )
    for_reading, every_level, data_cache = word(0), word(3), word(1)
    address = builder.bitcast(address, byte_pointer)
    builder.call(function, [address, for_reading, every_level, data_cache])


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start fetching a cache line. Any address will do: it never faults."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        emit_prefetch(builder, args[0])

    return types.none(pointer), emit
