"""Casting a vector from one dtype to another. Values in range convert as in PyTorch."""

from typing import Any

from llvmlite import ir

from teletensor.spec.dtypes import HALVES, NAMES, DType, bool_, is_float, uint32, uint64

from . import halves


def loaded_type(dtype: DType, lanes: int) -> ir.Type:
    """The vector that holds such elements in a register. Both 16-bit floats become float32."""
    real = ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    return ir.VectorType(real if is_float(dtype) else ir.IntType(8 * dtype.itemsize), lanes)


def cast(builder: ir.IRBuilder, value: Any, source: DType, target: DType) -> Any:
    """Floats round to the nearest, integers wrap, and whatever is not zero is true."""
    wanted = loaded_type(target, value.type.count)
    if source == target:
        return value
    if target == bool_:
        compare = builder.fcmp_unordered if is_float(source) else builder.icmp_unsigned
        return builder.zext(compare("!=", value, value.type(None)), wanted)
    if not is_float(target):
        if is_float(source):
            return _truncated(builder, value, target)
        return _resized(builder, value, wanted, is_signed=source.kind == "i")
    if not is_float(source):
        value = (builder.sitofp if source.kind == "i" else builder.uitofp)(value, wanted)
    elif value.type != wanted:
        value = (builder.fpext if target.itemsize == 8 else builder.fptrunc)(value, wanted)
    if target in HALVES:
        value = halves.widen(builder, NAMES[target], halves.narrow(builder, NAMES[target], value))
    return value


def _resized(builder: ir.IRBuilder, value: Any, wanted: ir.Type, *, is_signed: bool) -> Any:
    if value.type.element.width > wanted.element.width:
        return builder.trunc(value, wanted)
    return (builder.sext if is_signed else builder.zext)(value, wanted)


def _truncated(builder: ir.IRBuilder, value: Any, target: DType) -> Any:
    """Toward zero. It goes through a signed integer, so that a small negative number wraps."""
    lanes, bits = value.type.count, 64 if target.itemsize == 8 or target == uint32 else 32
    signed = builder.fptosi(value, ir.VectorType(ir.IntType(bits), lanes))
    if target != uint64:
        return _resized(builder, signed, loaded_type(target, lanes), is_signed=True)
    is_positive = builder.fcmp_ordered(">", value, value.type(None))
    return builder.select(is_positive, builder.fptoui(value, signed.type), signed)
