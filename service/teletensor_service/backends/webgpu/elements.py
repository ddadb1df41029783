"""How a shader holds each dtype, and the WGSL that loads, stores and converts elements.

WGSL's storage has no type narrower than 32 bits without optional features. So narrower elements
lie in 32-bit words, and wgsl/library/dtypes.wgsl decodes and encodes them.
"""

from typing import NamedTuple

from teletensor.spec import dtypes
from teletensor.spec.dtypes import HALVES, NAMES, DType, bool_, is_float
from teletensor.spec.layout import View

from ..launches import Tensor

# The WGSL type that computes with each dtype. Metal has none for float64.
VALUE_TYPES = {
    **dict.fromkeys((bool_, dtypes.int8, dtypes.int16, dtypes.int32), "i32"),
    dtypes.int64: "i64",
    **dict.fromkeys((dtypes.uint8, dtypes.uint16), "i32"),
    dtypes.uint32: "i64",
    dtypes.uint64: "u64",
    **dict.fromkeys((*HALVES, dtypes.float32), "f32"),
}
# The dtype that holds all the values of each of those types.
WIDE_DTYPES = {
    "i32": dtypes.int32,
    "i64": dtypes.int64,
    "u64": dtypes.uint64,
    "f32": dtypes.float32,
}
# The elements of a pack, which one instruction loads or stores.
PACK_LENGTH = 4
_BITS = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.int32, 8: dtypes.int64}
_PACK_TYPES = {1: "u32", 2: "vec2<u32>", 4: "vec4<u32>"}
_BETWEEN_TYPES = {
    ("i32", "i64"): "widened({})",
    ("i32", "u64"): "bitcast<u64>(widened({}))",
    ("i64", "u64"): "bitcast<u64>({})",
    ("u64", "i64"): "bitcast<i64>({})",
    ("u64", "i32"): "i32(bitcast<i64>({}))",
    ("f32", "i32"): "i32(i64({}))",
    ("f32", "u64"): "unsigned_from_float({})",
}


class Binding(NamedTuple):
    """A tensor, as a shader sees it."""

    name: str
    dtype: DType
    is_written: bool
    # Whether it is loaded and stored in packs. Its elements then have at most 32 bits.
    is_packed: bool


def as_bits(tensor: Tensor) -> Tensor:
    """The same memory as integers. Moving those keeps each NaN's payload."""
    return View(_BITS[tensor.dtype.itemsize], tensor.layout, tensor.storage)


def wide_dtype(dtype: DType) -> DType:
    return WIDE_DTYPES[VALUE_TYPES[dtype]]


def converted(value: str, source: DType, target: DType) -> str:
    """As in PyTorch: floats round to even or truncate to integers, and integers wrap."""
    if source == target:
        return value
    old, new = VALUE_TYPES[source], VALUE_TYPES[target]
    if target == bool_:
        return f"i32({is_true(value, source)})"
    if old != new:
        value = _BETWEEN_TYPES.get((old, new), new + "({})").format(value)
    if target == wide_dtype(target):
        return value
    return f"decode_{NAMES[target]}(encode_{NAMES[target]}({value}))"


def is_true(value: str, dtype: DType) -> str:
    return f"(magnitude_bits({value}) != 0u)" if is_float(dtype) else f"({value} != 0)"


def accessors(number: int, binding: Binding) -> str:
    """Its declaration, with `load_NAME(at)`, and `store_NAME(at, value)` if it is written.

    `at` counts elements from the view's first. For a packed tensor it is the start of a pack.
    """
    name, kind = binding.name, VALUE_TYPES[binding.dtype]
    unit, loaded, stored = (_of_packs if binding.is_packed else _of_elements)(binding)
    kind = f"vec4<{kind}>" if binding.is_packed else kind
    place = f"let i = u32(p.{name}_start + at);"
    lines = [
        f"@group(0) @binding({number}) var<storage, read_write> {name}_data: array<{unit}>;",
        f"fn load_{name}(at: i32) -> {kind} {{ {place} {loaded} }}",
    ]
    if binding.is_written:
        lines.append(f"fn store_{name}(at: i32, value: {kind}) {{ {place} {stored} }}")
    return "\n".join(lines)


def _of_elements(binding: Binding) -> tuple[str, str, str]:
    """The array's type of element, and the statements that load and store element `i`."""
    data, dtype, bits = f"{binding.name}_data", NAMES[binding.dtype], 8 * binding.dtype.itemsize
    if bits == 64:
        return VALUE_TYPES[binding.dtype], f"return {data}[i];", f"{data}[i] = value;"
    if bits == 32:
        return "u32", f"return decode_{dtype}({data}[i]);", f"{data}[i] = encode_{dtype}(value);"
    word, shift = f"{data}[i / {32 // bits}u]", f"(i % {32 // bits}u * {bits}u)"
    if not binding.is_written:
        return "u32", f"return decode_{dtype}({word} >> {shift});", ""
    # Other threads write the rest of the word, so only the bits that differ are flipped.
    old = f"(atomicLoad(&{word}) >> {shift})"
    changed = f"(({old} ^ encode_{dtype}(value)) & {2**bits - 1}u) << {shift}"
    return "atomic<u32>", f"return decode_{dtype}{old};", f"atomicXor(&{word}, {changed});"


def _of_packs(binding: Binding) -> tuple[str, str, str]:
    """As `_of_elements`, for the pack that starts at element `i`."""
    pack, dtype, size = f"{binding.name}_data[i / 4u]", NAMES[binding.dtype], binding.dtype.itemsize
    words = ["pack"] if size == 1 else [f"pack[{number}]" for number in range(size)]
    decoded, encoded = [], [list[str]() for _ in words]
    for n in range(PACK_LENGTH):
        word, shift = divmod(8 * size * n, 32)
        decoded.append(f"decode_{dtype}({words[word]} >> {shift}u)")
        encoded[word].append(f"(encode_{dtype}(value[{n}]) << {shift}u)")
    unit = _PACK_TYPES[size]
    stored = f"{pack} = {unit}({', '.join(map(' | '.join, encoded))});"
    return unit, f"let pack = {pack}; return vec4({', '.join(decoded)});", stored
