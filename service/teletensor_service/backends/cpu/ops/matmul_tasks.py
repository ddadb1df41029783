"""matmul's task functions. Each is compiled for the right operand's dtype.

A right operand of 16-bit floats stays so in memory, packed or not, and is widened as it is loaded.
Every method adds a pass's products in the same order, whether the right is packed ahead or not.
"""

from typing import Annotated, NamedTuple

from teletensor.spec.dtypes import HALVES, float32

from ..iterator import apply_epilogue
from ..native.compiler import inlined, native
from ..native.pointers import Pointer, Words, address_of, item_size, lane_count
from ..native.tasks import Variadic, task_function
from .conv.registers import BLOCK_ROWS, BLOCK_VECTORS
from .products import add_dots, add_rows, fill_run, multiply_panels, pack_panels, stream_panels

# The dtype of all but the right operand.
Wide = Annotated[Pointer, lambda dtype: float32 if dtype in HALVES else dtype]

BY_PANELS, BY_DOTS, BY_ROWS = range(3)
# The rows that meet one panel after another stay in the second-level cache.
_STREAMED_LEFT_BYTES = 200 * 1024


class Product(NamedTuple):
    method: int
    rows: int
    terms: int
    columns: int
    left_row: int
    left_term: int
    right_term: int
    right_column: int
    # The number of batch dimensions. Each has a row in the table: its size, and each side's stride.
    rank: int
    samples: int
    task_samples: int
    task_rows: int
    task_columns: int
    pass_terms: int
    # The whole passes that this launch adds to the result.
    first_term: int
    end_term: int


@task_function(float32)
def pack_panel(
    task: int,
    scratch: Pointer,
    packed: Pointer,
    right: Pointer,
    terms: int,
    columns: int,
    term_step: int,
    column_step: int,
    pass_terms: int,
) -> None:
    width = BLOCK_VECTORS * lane_count(packed)
    column, padded = task * width, columns + -columns % width
    for done in range(0, terms, pass_terms):
        count = min(pass_terms, terms - done)
        source = (right + (done * term_step + column * column_step), term_step, column_step)
        target = packed + (done * padded + column * count)
        pack_panels(target, source, count, min(width, columns - column))


@inlined
def start_tile(task: int, scratch: Wide, bias: Wide, bias_step: int, p: Product) -> tuple[int, ...]:
    """(first sample, end sample, row, rows, column, columns). The tile's bias goes to `scratch`."""
    across, down = -(-p.columns // p.task_columns), -(-p.rows // p.task_rows)
    column, row = task % across * p.task_columns, task // across % down * p.task_rows
    first = task // (across * down) * p.task_samples
    rows, columns = min(p.task_rows, p.rows - row), min(p.task_columns, p.columns - column)
    for i in range(columns):
        scratch[i] = bias[(column + i) * bias_step]
    return first, min(first + p.task_samples, p.samples), row, rows, column, columns


@inlined
def operand_offsets(sample: int, row: int, column: int, dims: Words, p: Product) -> tuple[int, int]:
    """Where a sample's tile starts in the left operand, and in the right."""
    left, right, rest = row * p.left_row, column * p.right_column, sample
    for number in range(p.rank):
        dim = dims + 3 * number
        at, rest = rest % dim[0], rest // dim[0]
        left, right = left + at * dim[1], right + at * dim[2]
    return left, right


@task_function(float32)
def multiply_tiles(
    task: int,
    scratch: Wide,
    out: Wide,
    left: Wide,
    right: Pointer,
    packed: Pointer,
    bias: Wide,
    dims: Words,
    bias_step: int,
    p: Product,
    epilogue: Variadic,
) -> None:
    first, end, row, rows, column, columns = start_tile(task, scratch, bias, bias_step, p)
    for sample in range(first, end):
        left_at, right_at = operand_offsets(sample, row, column, dims, p)
        a, b = left + left_at, right + right_at
        c = out + ((sample * p.rows + row) * p.columns + column)
        if address_of(packed):
            _by_packed_panels(c, a, packed, scratch, (rows, column, columns), p, epilogue)
        elif p.method == BY_PANELS:
            _by_panels(c, a, b, scratch, (rows, columns), p, epilogue)
        else:
            _unpacked(c, a, b, scratch, columns, p)
            if p.end_term >= p.terms:
                _finish_rows(epilogue, c, rows, columns, p)


@native
def _finish_rows(epilogue: Words, c: Wide, rows: int, columns: int, p: Product) -> None:
    if columns == p.columns:
        rows, columns = 1, rows * columns
    for row in range(rows):
        apply_epilogue(epilogue, c + row * p.columns, columns)


@native
def _by_packed_panels(
    c: Wide,
    a: Wide,
    all_packed: Pointer,
    bias: Wide,
    tile: tuple[int, int, int],
    p: Product,
    epilogue: Words,
) -> None:
    """`tile` is (rows, the first column, columns). Scratch memory follows the bias."""
    (rows, column, columns), width = tile, BLOCK_VECTORS * lane_count(c)
    stage, padded = bias + p.task_columns, p.columns + -p.columns % width
    parts = -(-rows * p.pass_terms * item_size(a) // _STREAMED_LEFT_BYTES)
    part_rows = -(-rows // (parts * BLOCK_ROWS)) * BLOCK_ROWS
    for done in range(p.first_term, p.end_term, p.pass_terms):
        terms = min(p.pass_terms, p.terms - done)
        later = min(p.pass_terms, p.terms - done - terms)
        packed = all_packed + (done * padded + column * terms)
        following = all_packed + ((done + terms) * padded + column * later)
        for row in range(0, rows, part_rows):
            out = (c + row * p.columns, p.columns)
            added = (out[0] if done else bias, p.columns if done else 0)
            left = (a + (row * p.left_row + done), p.left_row)
            sizes = min(part_rows, rows - row), terms, columns
            stream_panels(out, added, left, packed, sizes, following if later else packed, stage)
            if not later:
                _finish_rows(epilogue, out[0], sizes[0], columns, p)


@native
def _by_panels(
    c: Wide, a: Wide, b: Pointer, bias: Wide, tile: tuple[int, int], p: Product, epilogue: Words
) -> None:
    """`tile` is (rows, columns). Scratch memory follows the bias."""
    (rows, columns), width = tile, BLOCK_VECTORS * lane_count(c)
    stage = bias + p.task_columns
    gathered = stage + BLOCK_ROWS * width
    packed = gathered + BLOCK_ROWS * (p.pass_terms + -p.pass_terms % lane_count(c))
    for done in range(p.first_term, p.end_term, p.pass_terms):
        terms = min(p.pass_terms, p.terms - done)
        pack_panels(packed, (b + done * p.right_term, p.right_term, p.right_column), terms, columns)
        for row in range(0, rows, BLOCK_ROWS):
            out = (c + row * p.columns, p.columns)
            added = (out[0] if done else bias, p.columns if done else 0)
            left = (a + (row * p.left_row + done * p.left_term), p.left_row)
            sizes = min(BLOCK_ROWS, rows - row), terms, columns
            if p.left_term != 1:
                for r in range(sizes[0]):
                    for i in range(terms):
                        gathered[r * terms + i] = left[0][r * p.left_row + i * p.left_term]
                left = (gathered, terms)
            multiply_panels(out, added, left, packed, sizes, stage)
            if done + terms == p.terms:
                _finish_rows(epilogue, out[0], sizes[0], columns, p)


@native
def _unpacked(c: Wide, a: Wide, b: Pointer, bias: Wide, columns: int, p: Product) -> None:
    """Scratch memory follows the bias."""
    sums = bias + p.task_columns
    vector = sums + p.task_columns
    for row in range(p.rows):
        out = c + row * p.columns
        for done in range(p.first_term, p.end_term, p.pass_terms):
            terms = min(p.pass_terms, p.terms - done)
            for i in range(terms):
                vector[i] = a[row * p.left_row + (done + i) * p.left_term]
            fill_run(sums, 0.0, columns)
            if p.method == BY_DOTS:
                add_dots(sums, vector, (b + done, p.right_column), columns, terms)
            else:
                add_rows(sums, vector, (b + done * p.right_term, p.right_term), terms, columns)
            for i in range(columns):
                out[i] = sums[i] + (out[i] if done else bias[i])
