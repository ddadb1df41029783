"""Running a fusion's loop over views of any layouts, as PyTorch's TensorIterator does.

`_map_span` computes any range of the result. It is a C function, so that the same compiled code
serves the elementwise ops, a product's epilogue and a reduction's prologue. A launch gets it, and
all that it needs, as its variadic arguments.
"""

from typing import Any

from teletensor.spec.dtypes import bool_, uint8
from teletensor.spec.layout import Shape, View
from teletensor.spec.views import permute

from ..builder import Builder, reshaped
from ..dims import ceil_div
from ..fusion import MOST_FUSED_TENSORS, Fusion
from ..launches import Tensor
from .blocks import (
    BLOCK,
    BLOCK_STEP,
    HEAD_WORDS,
    ITEM_SIZE,
    LANES,
    LINE,
    MOST_STAGED,
    OFFSETS,
    OUT_ITEM_SIZE,
    OUTER,
    RECORD_WORDS,
    RUN,
    STEP,
    WALKED,
    block_table,
)
from .formulas import FusedFormula, cost_of
from .native.atomics import call, stack_words
from .native.compiler import inlined
from .native.loops import Loaded, find_loop
from .native.pointers import Pointer, Words, address_of, item_size, lanes_of, pointer_to
from .native.target import CACHE_LINE_BYTES
from .native.tasks import TASK_BYTES, Variadic, c_function, task_function
from .native.vectors import TRANSPOSE_SIDE
from .staging import gather_evenly, gather_runs

# The variadic arguments. The operands of rank 0 come after the others.
FUNCTION, LOOP, TABLE, OUT, OPERANDS = range(5)
# What a launch with no fusion has for its variadic arguments.
NO_FUSION = (None,)

# What is not whole vectors side by side passes through a stage on the stack. There is one for the
# result and one for each operand, with room for a vector past the last element.
_STAGE_BYTES = 8 * MOST_STAGED + 2 * CACHE_LINE_BYTES
_STAGE_WORDS = (1 + MOST_FUSED_TENSORS) * _STAGE_BYTES // 8
# What a stage holds: the runs from FIRST up to END of the block that starts at SOURCE.
SOURCE, FIRST, END, CONTENTS_WORDS = range(4)
_ALL_CONTENTS_WORDS = CONTENTS_WORDS * MOST_FUSED_TENSORS
_LOOP_WORDS = 2 * MOST_FUSED_TENSORS
# A transposed operand with more elements than this is first copied, in tiles.
_MOST_GATHERED = 2**14
_MOST_COST = 16


def map_elements(b: Builder, out: Tensor, fusion: Fusion) -> None:
    """`out` is row-major. It may also be an operand, with the same layout."""
    elements = out.layout.numel()
    if elements > _MOST_GATHERED and (order := _transposed_order(out, fusion)):
        operands = [_permuted(each, fusion.shape, order) for each in fusion.operands]
        target = _permuted(reshaped(out, *fusion.shape), fusion.shape, order)
        result = b.temporary(out.dtype, target.shape)
        map_elements(b, result, Fusion(fusion.steps, operands, target.shape))
        b.copy(target, result)
        return
    widest = max(each.dtype.itemsize for each in (out, *fusion.operands))
    per_task = TASK_BYTES // widest // min(cost_of(fusion.steps), _MOST_COST)
    pointers = fusion_arguments(b, fusion, out)
    b.launch(map_range[uint8], ceil_div(elements, per_task), pointers, elements, per_task)


def _transposed_order(out: Tensor, fusion: Fusion) -> Shape | None:
    """The order of the dimensions in the operands, if it is less work to transpose the result."""
    whole = [each for each in fusion.operands if each.layout.numel() == out.layout.numel()]
    if sum(each.dtype.itemsize for each in whole) <= out.dtype.itemsize:
        return None
    strides, *others = {each.layout.broadcast_to(fusion.shape).strides for each in whole}
    if others or not _is_large_transpose(whole[0]):
        return None
    order = tuple(sorted(range(len(strides)), key=lambda dim: -abs(strides[dim])))
    return None if order == tuple(range(len(strides))) else order


def _permuted(tensor: Tensor, shape: Shape, order: Shape) -> Tensor:
    """It is first broadcast to `shape`, unless it has rank 0."""
    if not tensor.ndim:
        return tensor
    return View(tensor.dtype, permute(tensor.layout.broadcast_to(shape), order), tensor.storage)


def fusion_arguments(b: Builder, fusion: Fusion | None, out: Tensor | None) -> tuple[Any, ...]:
    """The variadic arguments of a launch that computes the fusion."""
    if fusion is None:
        return NO_FUSION
    steps, operands, shape = fusion
    dtypes = {dtype for step in steps for _, dtype in step.arguments}
    lanes = min(map(lanes_of, dtypes - {bool_} or dtypes))
    loads = tuple([Loaded(each.dtype, not each.ndim) for each in operands])
    loop = find_loop(FusedFormula(steps), lanes, steps[-1].dtype, loads)
    walked = [b.copied(e) if _is_large_transpose(e) else e for e in operands if e.ndim]
    sizes = tuple([each.dtype.itemsize for each in walked])
    strides = tuple([each.layout.broadcast_to(shape).strides for each in walked])
    table = block_table(shape, strides, sizes, lanes, steps[-1].dtype.itemsize)
    scalars = [each for each in operands if not each.ndim]
    return _map_span, loop, table, out, *walked, *scalars


def _is_large_transpose(tensor: Tensor) -> bool:
    shape, strides, _ = tensor.layout
    if strides[-1] == 1 or 0 in strides or 1 not in strides:
        return False
    fills_a_square = min(shape[-1], shape[strides.index(1)]) >= TRANSPOSE_SIDE
    return fills_a_square and tensor.layout.numel() > _MOST_GATHERED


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
    contents, walked = stack_words(_ALL_CONTENTS_WORDS), table[WALKED]
    records = table + HEAD_WORDS
    for operand in range(walked):
        contents[operand * CONTENTS_WORDS + SOURCE] = 0
    while index < end:
        rest, in_line = _divided(index, table[LINE])
        block, in_block = _divided(in_line, table[BLOCK])
        for operand in range(walked):
            block_step = records[operand * RECORD_WORDS + BLOCK_STEP]
            starts[operand] = fusion[OPERANDS + operand] + block * block_step
        for number in range(table[OUTER]):
            dim = records + (walked * RECORD_WORDS + number * (1 + walked))
            rest, at = _divided(rest, dim[0])
            for operand in range(walked):
                starts[operand] += at * dim[1 + operand]
        count = min(table[BLOCK] - in_block, table[LINE] - in_line, end - index)
        count = _compute_some(fusion, table, target, in_block, count, starts, contents)
        index, target = index + count, target + count * table[OUT_ITEM_SIZE]


@inlined
def _divided(number: int, by: int) -> tuple[int, int]:
    """The quotient and the rest. Most quotients here are zero, and need no division."""
    quotient = 0 if number < by else number // by
    return quotient, number - quotient * by


@inlined
def _compute_some(
    fusion: Words, table: Words, target: int, first: int, count: int, starts: Words, contents: Words
) -> int:
    """Returns how many of a block's `count` elements, from number `first` on, it has done."""
    for_loop, stages = stack_words(_LOOP_WORDS), address_of(stack_words(_STAGE_WORDS))
    stages += -stages & (CACHE_LINE_BYTES - 1)
    walked, lanes, records = table[WALKED], table[LANES], table + HEAD_WORDS
    is_short = count < lanes
    if not is_short:
        # The number of lanes is a power of two.
        count &= -lanes
    for operand in range(walked):
        record = records + operand * RECORD_WORDS
        if record[STEP] != 0 and record[STEP] != record[ITEM_SIZE]:
            count = min(count, MOST_STAGED)
    for operand in range(walked):
        record, held = records + operand * RECORD_WORDS, contents + operand * CONTENTS_WORDS
        step, size, offsets = record[STEP], record[ITEM_SIZE], table + record[OFFSETS]
        stage = stages + (1 + operand) * _STAGE_BYTES
        run, column = _divided(first, record[RUN])
        if column + count > record[RUN]:
            end = (first + count - 1) // record[RUN] + 1
            # An operand that is broadcast over the blocks is staged only once.
            if held[SOURCE] != starts[operand] or run < held[FIRST] or end > held[END]:
                at = stage + run * record[RUN] * size
                gather_runs(at, starts[operand], offsets + run, end - run, record)
                held[SOURCE], held[FIRST], held[END] = starts[operand], run, end
            start, step = stage + first * size, size
        else:
            start = starts[operand] + offsets[run] + column * step
            if is_short or step != size:
                gather_evenly(stage, start, step, count if step else lanes, size)
                start, held[SOURCE] = stage, 0
        for_loop[2 * operand], for_loop[2 * operand + 1] = start, size * lanes if step else 0
    scalars = address_of(fusion + (OPERANDS + walked))
    call(fusion[LOOP], (count, stages if is_short else target, address_of(for_loop), scalars))
    if is_short:
        gather_evenly(target, stages, table[OUT_ITEM_SIZE], count, table[OUT_ITEM_SIZE])
    return count
