"""Fusions, each with a shader generated for it. Clamp, copies and casts are fusions too."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from teletensor.spec.dtypes import DType, float32, float64
from teletensor.spec.layout import Layout, Shape, View
from teletensor.spec.ops import clamp as clamp_ops
from teletensor.spec.ops import copy as copy_ops

from ...builder import Builder, element
from ...fusion import FusedStep, Fusion, cast_step
from ...launches import Tensor
from ..elements import PACK_LENGTH, VALUE_TYPES, as_bits, wide_dtype
from ..formulas import fusion_function
from ..shaders import MOST_STORAGE_BINDINGS, Walk
from ..walks import element_count, launch_each, walk_over
from .registry import KERNELS

# A smaller tensor takes no longer an element at a time, which saves compiling a second shader.
_LEAST_PACKED = 4096
_NARROW = "fn each(at: Offsets) { store_out(at.out, narrowed_double(load_input(at.input))); }"


class _Operand(NamedTuple):
    dtype: DType
    # The name of its binding, which is `out` if the fusion works in place. A constant has none.
    tensor: str | None
    is_packed: bool


@KERNELS.register(clamp_ops.clamp, clamp_ops.clamp_)
def clamp(
    b: Builder,
    out: Tensor,
    input: Tensor,
    low: Tensor | None,
    high: Tensor | None,
    numbers: Tensor,
    params: None,
) -> None:
    """WGSL's own `clamp` may turn NaN into a bound."""
    dtype = numbers.dtype
    raised = FusedStep("maximum", dtype, ((~0, dtype), (~1, dtype)))
    lowered = FusedStep("minimum", out.dtype, ((0, dtype), (~2, dtype)))
    operands = input, low or element(numbers, 0), high or element(numbers, 1)
    fused(b, out, Fusion((raised, lowered), operands, out.shape))


@KERNELS.register(copy_ops.to_dtype)
def to_dtype(b: Builder, out: Tensor, input: Tensor, params: None) -> None:
    if input.dtype == out.dtype and not _is_constant(input):
        out, input = as_bits(out), as_bits(input)
    fused(b, out, Fusion((cast_step(~0, out.dtype),), (input,), out.shape))


def fused(b: Builder, out: Tensor, fusion: Fusion) -> None:
    """`out` may have any layout."""
    fusion = fusion._replace(operands=[_without_float64(b, each) for each in fusion.operands])
    names, reads, values = list[str | None](), dict[str, Tensor](), dict[str, float]()
    for number, each in enumerate(fusion.operands):
        names.append(None if _is_constant(each) else "out" if _is_same(each, out) else f"x{number}")
        if names[-1] is None:
            values |= {f"x{number}_{n}": word for n, word in enumerate(_words(each))}
        elif names[-1] != "out":
            reads[f"x{number}"] = View(
                each.dtype, each.layout.broadcast_to(out.shape), each.storage
            )
    if len(reads) >= MOST_STORAGE_BINDINGS:
        _step_by_step(b, out, fusion)
        return
    for walk, tensors, packed in _parts({"out": out, **reads}):
        pairs = zip(fusion.operands, names, strict=True)
        operands = tuple(_Operand(each.dtype, name, name in packed) for each, name in pairs)
        steps = {
            f"{view}_step": step // PACK_LENGTH for view, step in _first_strides(walk) if packed
        }
        body, writes = _body(fusion.steps, operands, bool(packed)), {"out": tensors.pop("out")}
        launch_each(b, body, walk, values | steps, writes=writes, reads=tensors, packed=packed)


KERNELS.fused = fused


def _without_float64(b: Builder, operand: Tensor) -> Tensor:
    """The planner lets float64 through only where the formula would first round it to float32."""
    if operand.dtype != float64:
        return operand
    out = b.temporary(float32, operand.shape)
    walk = walk_over(out.shape, out=out.layout.strides, input=operand.layout.strides)
    launch_each(b, _NARROW, walk, {}, writes={"out": out}, reads={"input": as_bits(operand)})
    return out


def _is_constant(operand: Tensor) -> bool:
    """It is passed by value, and so needs no binding."""
    return not operand.ndim and isinstance(operand.storage, np.ndarray)


def _is_same(operand: Tensor, out: Tensor) -> bool:
    return operand.storage is out.storage and operand.layout == out.layout


def _words(constant: Tensor) -> list[int]:
    number = constant.storage[constant.layout.offset :][:1].astype(wide_dtype(constant.dtype))
    words: list[int] = number.view(np.int32).tolist()
    return words


def _first_strides(walk: Walk) -> list[tuple[str, int]]:
    return [*zip(walk.views, walk.dims[0][1:], strict=True)]


def _parts(tensors: dict[str, Tensor]) -> list[tuple[Walk, dict[str, Tensor], set[str]]]:
    """Each launch's walk, its tensors, and the names of those that it takes in packs."""
    shape = tensors["out"].shape
    walk = walk_over(shape, **{name: each.layout.strides for name, each in tensors.items()})
    (size, *steps), *outer = walk.dims
    packed = {
        name
        for view, (name, each) in enumerate(tensors.items(), 1)
        if walk.dims[0][view] == 1
        and each.dtype.itemsize <= 4
        and not any(n % PACK_LENGTH for n in (each.layout.offset, *(dim[view] for dim in outer)))
    }
    if "out" not in packed or size < PACK_LENGTH or element_count(walk) < _LEAST_PACKED:
        return [(walk, tensors, set())]
    packs, left = divmod(size, PACK_LENGTH)
    first: Shape = packs, *(PACK_LENGTH * step for step in steps)
    parts = [(Walk(walk.views, [first, *outer]), dict(tensors), packed)]
    if left:
        rest = Walk(walk.views, [(left, *steps), *outer])
        sizes, *strides = zip(*rest.dims, strict=True)
        for (name, each), own in zip(tensors.items(), strides, strict=True):
            layout = Layout(sizes, own, each.layout.offset + (size - left) * own[0])
            tensors[name] = View(each.dtype, layout, each.storage)
        parts.append((rest, tensors, set()))
    return parts


def _step_by_step(b: Builder, out: Tensor, fusion: Fusion) -> None:
    """For a fusion with more tensors than a shader can bind."""
    values = {~number: each for number, each in enumerate(fusion.operands)}
    for number, step in enumerate(fusion.steps):
        is_last = number == len(fusion.steps) - 1
        values[number] = out if is_last else b.temporary(step.dtype, out.shape)
        alone = step._replace(arguments=tuple((~n, to) for n, (_, to) in enumerate(step.arguments)))
        operands = [values[value] for value, _ in step.arguments]
        fused(b, values[number], Fusion((alone,), operands, out.shape))


@functools.lru_cache(maxsize=1024)
def _body(steps: Sequence[FusedStep], operands: Sequence[_Operand], is_packed: bool) -> str:
    places = range(PACK_LENGTH if is_packed else 1)
    lines, arguments = [], [list[str]() for _ in places]
    for number, (dtype, tensor, has_packs) in enumerate(operands):
        if has_packs:
            lines.append(f"let x{number} = load_{tensor}(at.{tensor});")
        for place in places:
            if tensor is None:
                value = _constant(f"p.x{number}", VALUE_TYPES[dtype])
            elif has_packs:
                value = f"x{number}[{place}]"
            else:
                further = f" + {place} * p.{tensor}_step" if place else ""
                value = f"load_{tensor}(at.{tensor}{further})"
            arguments[place].append(value)
    results = ", ".join(f"compute({', '.join(each)})" for each in arguments)
    lines.append(f"store_out(at.out, {f'vec4({results})' if is_packed else results});")
    compute = fusion_function(steps, [each.dtype for each in operands])
    return compute + "fn each(at: Offsets) {\n  " + "\n  ".join(lines) + "\n}\n"


def _constant(field: str, kind: str) -> str:
    if kind in ("i32", "f32"):
        return f"bitcast<{kind}>({field}_0)"
    return f"bitcast<{kind}>((i64({field}_1) << 32u) | decode_uint32(bitcast<u32>({field}_0)))"
