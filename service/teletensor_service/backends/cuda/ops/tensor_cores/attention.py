"""Attention on tensor cores: see mma_attention.cu."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from teletensor.spec.dtypes import NAMES, float32
from teletensor.spec.layout import Layout
from teletensor.spec.ops.attention import Attention

from ....builder import Builder, Target
from ....dims import ceil_div, merged_dims
from ....fusion import Fusion
from ....launches import Tensor
from ...factors import batch_walk, zero_unused_strides
from ...fast_paths import Describe
from ...functions import Function
from ...split_k import Split, cheapest_split
from ...structs import divisor, struct
from ..fused import apply_epilogue
from .epilogue import in_kernel, unfused
from .operands import (
    POINT,
    OperandType,
    PackedAxis,
    PackedOperand,
    is_worth_packing,
    operand_type,
    pack,
    program,
)


class _Block(NamedTuple):
    # Each warp takes this many tiles of 16 queries. With two, it reads shared memory half as often.
    row_tiles: int
    # The numbers of warps to choose from. One more may save a second, nearly empty wave of blocks.
    warps: tuple[int, ...]
    # A wider head, or a mask where it takes none, would spill registers.
    most_width: int
    takes_mask: bool


_BLOCKS = {
    "mma_attention_16": _Block(1, (4, 5, 6), 128, takes_mask=True),
    "mma_attention_32": _Block(2, (4,), 64, takes_mask=False),
}
ATTENTION_PATHS = tuple(_BLOCKS)

_WARP, _WIDTHS = 32, (32, 64, 96, 128)
# A tile of keys has at most this many keys, and this many chunks.
_MOST_TILE_KEYS, _MOST_TILE_CHUNKS = 64, 768
# The kernel folds the scale into each exponent, which needs it to be positive and of usual size.
_LEAST_SCALE, _MOST_SCALE = 1e-20, 1e20
# A multiprocessor's registers, the most for one thread, and enough for a narrow head with no mask.
_REGISTERS, _MOST_THREAD_REGISTERS, _FEW_THREAD_REGISTERS = 2**16, 256, 168
# A warp's ldmatrix takes this many cycles for each chunk, and its start and end take the others.
_CHUNK_CYCLES, _WARP_CYCLES = 1 / 8, 300


class _Call(NamedTuple):
    out: Tensor
    query: Tensor
    mask: Tensor | None
    a: Attention
    epilogue: Fusion | None
    operand: OperandType
    width: int
    tile_keys: int
    keys: PackedOperand
    values: PackedOperand
    # The layout of the packed keys, and of the packed values, as `[*batch, 1, 1]`.
    packed: Layout
    merge: Callable[[Builder, Tensor], None]


def attention_paths(
    target: Target,
    out: Tensor,
    operands: tuple[Tensor, Tensor, Tensor, Tensor | None],
    a: Attention,
    epilogue: Fusion | None,
    merge: Callable[[Builder, Tensor], None],
) -> dict[str, Describe]:
    """The paths that suit a call. `merge(b, partials)` joins ranges of keys into `out`."""
    (query, key, value, mask), operand = operands, operand_type(target, out.dtype)
    width = next((each for each in _WIDTHS if each >= max(a.width, a.value_width)), None)
    seen = min(a.keys, a.queries) if a.is_causal else a.keys
    if not (operand and width and seen and a.width and _LEAST_SCALE < a.scale < _MOST_SCALE):
        return {}
    # The kernel stores pairs of elements.
    if a.value_width % 2 or out.layout.offset % 2:
        return {}
    chunks = width // operand.chunk_terms
    tile_keys = min(2 ** int(math.log2(_MOST_TILE_CHUNKS // chunks)), _MOST_TILE_KEYS)
    padded = ceil_div(seen, tile_keys) * tile_keys

    # Heads that share their keys and values also share the packed ones.
    k, v = (zero_unused_strides(a.per_key(each.layout)).strides for each in (key, value))
    batch = tuple(size if k[n] or v[n] else 1 for n, size in enumerate(a.batch))
    dims = merged_dims(batch, Layout.row_major(batch).strides, k[:-2], v[:-2])
    if len(dims) > 2:
        return {}
    (inner, _, k_inner, v_inner), (outer, _, k_outer, v_outer) = (*dims, (1, 0, 0, 0))[:2]
    # A key's terms lie along the width, and those of a value's column along the keys.
    key_steps, value_steps = (
        (k_inner, k_outer, k[-1], 0, k[-2]),
        (v_inner, v_outer, v[-2], 0, v[-1]),
    )
    lines, columns = PackedAxis(padded, seen), PackedAxis(width, a.value_width)
    keys = PackedOperand(key, key_steps, inner, outer, a.width, chunks, POINT, lines)
    key_chunks = padded // operand.chunk_terms
    values = PackedOperand(value, value_steps, inner, outer, seen, key_chunks, POINT, columns)
    if not is_worth_packing(out, keys, values):
        return {}
    packed = Layout.row_major((*batch, 1, chunks * padded))
    packed = Layout((*batch, 1, 1), packed.strides).broadcast_to((*a.batch, 1, 1))
    call = _Call(
        out, query, mask, a, epilogue, operand, width, tile_keys, keys, values, packed, merge
    )
    return {
        name: functools.partial(_launch, call, name)
        for name, block in _BLOCKS.items()
        if width <= block.most_width and (block.takes_mask or mask is None)
    }


def _split(call: _Call, row_tiles: int, warps: int, processors: int) -> Split:
    a, tile_chunks = call.a, call.keys.chunks * call.tile_keys
    return cheapest_split(
        math.prod(a.batch) * ceil_div(a.queries, 16 * row_tiles * warps),
        call.keys.x.places // call.tile_keys,
        processors,
        step_cycles=warps * (1 + row_tiles) * tile_chunks * _CHUNK_CYCLES,
        block_cycles=warps * row_tiles * _WARP_CYCLES,
        result_bytes=call.out.layout.numel() * float32.itemsize,
    )


def _launch(call: _Call, name: str, b: Builder) -> None:
    (out, query, mask, a, *_), block = call, _BLOCKS[name]
    split, warps = min(
        (_split(call, block.row_tiles, each, b.target.processors), each) for each in block.warps
    )
    samples, down = math.prod(a.batch), ceil_div(a.queries, 16 * block.row_tiles * warps)
    queries = zero_unused_strides(a.per_query(query.layout, a.width))
    masks = zero_unused_strides(a.per_query(mask.layout if mask else Layout((), ()), a.keys))
    fields = struct(
        (batch_walk(queries, call.packed, masks), divisor(down)),
        (a.queries, call.keys.x.length, call.keys.x.places, a.width, a.value_width, a.is_causal),
        (split.ranges, split.steps * call.tile_keys, queries.strides[-2:], masks.strides[-2:]),
    )
    partials, epilogue = None, in_kernel(call.epilogue, out, (samples, a.queries, a.value_width))
    if split.ranges > 1:
        partials = b.temporary(float32, (samples * a.queries, split.ranges, a.value_width + 2))
        epilogue = unfused(call.epilogue)
    is_light = block.row_tiles == 1 and call.width <= 64 and mask is None
    registers = _FEW_THREAD_REGISTERS if is_light else _MOST_THREAD_REGISTERS
    prefix = f"#define KERNEL {name}\nusing Mask = {NAMES[mask.dtype] if mask else 'void'};\n"
    code = program(
        "mma_attention.cu",
        out.dtype,
        call.operand,
        prefix + epilogue.source,
        WIDTH=call.width,
        KEYS=call.tile_keys,
        WARPS=warps,
        ROW_TILES=block.row_tiles,
        BLOCKS=_REGISTERS // (registers * warps * _WARP),
    )
    packed = pack(b, call.operand, call.keys, call.values)
    b.launch(
        Function(code, name, warps * _WARP),
        (samples * down, split.ranges),
        (out, partials, query, *packed, mask, *epilogue.pointers),
        *(fields, a.scale, *epilogue.values),
    )
    if partials:
        call.merge(b, partials)
    apply_epilogue(b, out, epilogue.remaining)
