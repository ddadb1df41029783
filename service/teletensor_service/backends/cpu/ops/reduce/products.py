"""prod. As for sums, the running products have 64 bits."""

from teletensor.spec.dtypes import float32, int64, is_float
from teletensor.spec.layout import Shape
from teletensor.spec.ops import reduce as ops

from ....builder import Builder, reshaped
from ....launches import Tensor
from ...native.compiler import reassociated
from ...native.pointers import Pointer, Words, address_of
from ...native.tasks import Variadic, task_function
from ..registry import KERNELS
from .passes import ReductionTiling, first_pass, in_memory_order, load_tile, locate, tiles_of
from .sums import Totals, total_dtype


@KERNELS.register(ops.prod, takes_prologue=True)
def prod(b: Builder, out: Tensor, input: Tensor, dims: Shape) -> None:
    # A product of integers wraps to the same bits whether its factors or its result are cast.
    wide = total_dtype(out.dtype) if is_float(out.dtype) else int64
    input = b.cast(input, out.dtype)
    input = b.cast(input, float32 if is_float(out.dtype) and out.dtype != wide else wide)
    while True:
        (tasks, _, tiling, parts), sources = first_pass(b, in_memory_order(input), dims)
        function = product_tiles[input.dtype]
        if parts == 1 and out.dtype == input.dtype:
            b.launch(function, tasks, (out, None, *sources), *tiling)
            return
        input, dims = b.temporary(wide, (parts, out.layout.numel())), (0,)
        b.launch(function, tasks, (None, input, *sources), *tiling)
        if parts == 1:
            b.copy(out, reshaped(input, *out.shape))
            return


@task_function()
def product_tiles(
    task: int,
    scratch: Totals,
    rounded: Pointer,
    totals: Totals,
    input: Pointer,
    table: Words,
    copier: Words,
    t: ReductionTiling,
    prologue: Variadic,
) -> None:
    """It writes either `rounded`, in the input's dtype, or `totals`. The other is null."""
    for tile in tiles_of(task, t):
        start, at, _, terms, columns = locate(tile, table, t)
        first, pitch = load_tile(input, (copier, prologue), scratch, (start, terms, columns), t)
        for column in range(columns):
            scratch[column] = 1
        if t.is_by_columns:
            for row in range(terms):
                for column in range(columns):
                    scratch[column] *= first[row * pitch + column]
        else:
            for column in range(columns):
                scratch[column] = _product_of(scratch[column], first + column * pitch, terms)
        if address_of(totals):
            for column in range(columns):
                totals[at + column * t.out_step] = scratch[column]
        else:
            for column in range(columns):
                rounded[at + column * t.out_step] = scratch[column]


@reassociated
def _product_of(product: float, run: Pointer, count: int) -> float:
    for i in range(count):
        product *= run[i]
    return product
