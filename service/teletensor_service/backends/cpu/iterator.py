"""Running a fusion's loop over views of any layouts, as PyTorch's TensorIterator does.

`_map_span` computes any range of the result. It is a C function, so that the same compiled code
serves the elementwise ops, a product's epilogue and a reduction's prologue. A launch gets it, and
all that it needs, as its variadic arguments.
"""

from typing import Any

import numpy as np

from teletensor.spec.dtypes import bool_, int64, uint8
from teletensor.spec.layout import Layout

from ..builder import Builder
from ..dims import ceil_div, merged_dims
from ..fusion import MOST_FUSED_TENSORS, Fusion
from ..launches import Tensor
from .formulas import Steps, cost_of
from .native.atomics import call, stack_words
from .native.compiler import inlined, native
from .native.loops import Loaded, find_loop
from .native.pointers import Pointer, Words, address_of, item_size, lanes_of, pointer_to
from .native.tasks import TASK_BYTES, Variadic, c_function, task_function

# The variadic arguments. The operands of rank 0 come after the others.
FUNCTION, LOOP, TABLE, OUT, OPERANDS = range(5)
# The table's head. From ITEM_SIZES on it has one for each walked operand, and then a row for each
# dimension, with its size and each of those operands' strides in bytes.
WALKED, LANES, RANK, OUT_ITEM_SIZE, ITEM_SIZES = range(5)
# What a launch with no fusion has for its variadic arguments.
NO_FUSION = (None,)

# What is not whole vectors passes through the stack, this many elements at a time.
_STAGED = 512
_STAGE_BYTES = 8 * _STAGED
_STAGE_WORDS = (1 + MOST_FUSED_TENSORS) * _STAGED
_LOOP_WORDS = 2 * MOST_FUSED_TENSORS
# A transposed operand with more elements than this is first copied, in tiles.
_MOST_GATHERED = 2**14
_MOST_COST = 16


def map_elements(b: Builder, out: Tensor, fusion: Fusion) -> None:
    """`out` is row-major. It may also be an operand, with the same layout."""
    elements = out.layout.numel()
    widest = max(each.dtype.itemsize for each in (out, *fusion.operands))
    per_task = TASK_BYTES // widest // min(cost_of(fusion.steps), _MOST_COST)
    pointers = fusion_arguments(b, fusion, out)
    b.launch(map_range[uint8], ceil_div(elements, per_task), pointers, elements, per_task)


def fusion_arguments(b: Builder, fusion: Fusion | None, out: Tensor | None) -> tuple[Any, ...]:
    """The variadic arguments of a launch that computes the fusion."""
    if fusion is None:
        return NO_FUSION
    steps, operands, shape = fusion
    dtypes = {dtype for step in steps for _, dtype in step.arguments}
    lanes = min(map(lanes_of, dtypes - {bool_} or dtypes))
    loads = tuple([Loaded(each.dtype, not each.ndim) for each in operands])
    loop = find_loop(Steps(steps), lanes, steps[-1].dtype, loads)
    walked = [b.copied(e) if _is_large_transpose(e) else e for e in operands if e.ndim]
    sizes = [each.dtype.itemsize for each in walked]
    strides = [each.layout.broadcast_to(shape).strides for each in walked]
    dims = merged_dims(shape, Layout.row_major(shape).strides, *strides)
    table = [len(walked), lanes, len(dims), steps[-1].dtype.itemsize, *sizes]
    for size, _, *in_elements in dims:
        table += size, *map(int.__mul__, sizes, in_elements)
    scalars = [each for each in operands if not each.ndim]
    return _map_span, loop, np.array(table, int64), out, *walked, *scalars


def _is_large_transpose(tensor: Tensor) -> bool:
    shape, strides, _ = tensor.layout
    if strides[-1] == 1 or 0 in strides or 1 not in strides:
        return False
    return shape[-1] > 1 and tensor.layout.numel() > _MOST_GATHERED


@inlined
def compute_span(fusion: Words, target: int, start: int, count: int) -> None:
    """Put `count` elements of the result, from number `start` on, at the address `target`."""
    call(fusion[FUNCTION], (address_of(fusion), target, start, start + count))


@inlined
def apply_epilogue(fusion: Words, run: Pointer, count: int) -> None:
    """Replace a finished run of a product by its epilogue's result, if there is an epilogue."""
    if fusion[FUNCTION]:
        start = (address_of(run) - fusion[OUT]) // item_size(run)
        compute_span(fusion, address_of(run), start, count)


@task_function(uint8)
def map_range(task: int, scratch: Words, elements: int, per_task: int, fusion: Variadic) -> None:
    start = task * per_task
    target = fusion[OUT] + start * pointer_to("int64", fusion[TABLE])[OUT_ITEM_SIZE]
    compute_span(fusion, target, start, min(per_task, elements - start))


@c_function
def _map_span(fusion: Words, target: int, index: int, end: int) -> None:
    table, starts = pointer_to("int64", fusion[TABLE]), stack_words(MOST_FUSED_TENSORS)
    walked, rank = table[WALKED], table[RANK]
    dims = table + (ITEM_SIZES + walked)
    while index < end:
        for operand in range(walked):
            starts[operand] = fusion[OPERANDS + operand]
        rest = column = index
        for number in range(rank):
            dim, at = dims + number * (1 + walked), rest
            if number < rank - 1:
                at, rest = rest % dim[0], rest // dim[0]
            if number == 0:
                column = at
            for operand in range(walked):
                starts[operand] += at * dim[1 + operand]
        count = min(dims[0] - column, end - index)
        count = _compute_some(fusion, table, target, count, starts, dims + 1)
        index, target = index + count, target + count * table[OUT_ITEM_SIZE]


@inlined
def _compute_some(
    fusion: Words, table: Words, target: int, count: int, starts: Words, steps: Words
) -> int:
    """Returns how many of `count` elements along one row it has done."""
    for_loop, stages = stack_words(_LOOP_WORDS), address_of(stack_words(_STAGE_WORDS))
    walked, lanes, sizes = table[WALKED], table[LANES], table + ITEM_SIZES
    is_short = count < lanes
    if not is_short:
        # The number of lanes is a power of two.
        count &= -lanes
    for operand in range(walked):
        if steps[operand] != 0 and steps[operand] != sizes[operand]:
            count = min(count, _STAGED)
    for operand in range(walked):
        start, step, size = starts[operand], steps[operand], sizes[operand]
        if is_short or step != size:
            stage = stages + (1 + operand) * _STAGE_BYTES
            _gather(stage, start, step, count if step else lanes, size)
            start = stage
        for_loop[2 * operand], for_loop[2 * operand + 1] = start, size * lanes if step else 0
    scalars = address_of(fusion + (OPERANDS + walked))
    call(fusion[LOOP], (count, stages if is_short else target, address_of(for_loop), scalars))
    if is_short:
        _gather(target, stages, table[OUT_ITEM_SIZE], count, table[OUT_ITEM_SIZE])
    return count


@native
def _gather(target: int, source: int, step: int, count: int, size: int) -> None:
    """Addresses and the step are in bytes."""
    for i in range(count):
        if size == 4:
            pointer_to("uint32", target)[i] = pointer_to("uint32", source + i * step)[0]
        elif size == 8:
            pointer_to("uint64", target)[i] = pointer_to("uint64", source + i * step)[0]
        elif size == 2:
            pointer_to("uint16", target)[i] = pointer_to("uint16", source + i * step)[0]
        else:
            pointer_to("uint8", target)[i] = pointer_to("uint8", source + i * step)[0]
