"""Batches of matrix products, over operands that a kernel describes in WGSL.

Most go in tiles through workgroup memory. With few rows or columns, each sum is a reduction.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from teletensor.spec.dtypes import int32, int64, uint32, uint64
from teletensor.spec.layout import Shape, View

from ...builder import Builder
from ...dims import ceil_div
from ...launches import Tensor
from ..elements import PACK_LENGTH, VALUE_TYPES, wide_dtype
from ..rows import launch_reduction, share_rows
from ..shaders import Walk, launch, wgsl
from ..walks import dense, element_count, walk_over
from .reduce import total

ALGORITHMS = ("small_tiles", "large_tiles", "dot_products")
# With no more rows or columns than this, most of a tile would be empty.
_MOST_THIN = 4
_SMALL_SIDE, _LARGE_SIDE = 32, 64
_TILES_PER_PROCESSOR = 4
# A sum is split to fill the GPU, into slices of at least the first number of terms. It is always
# split beyond the second, for accuracy, and because Mesa's software driver ends long loops.
_LEAST_SLICE, _MOST_SLICE = 256, 8192
_FINISH = """
fn {name}(at: Offsets, row: i32, column: i32, sum: {T}) {{
  var total = sum;{bias}
  store_out(at.out + row * p.width + column, total);
}}
"""
_BIAS = """
  if at.first == 0 {
    total += load_bias(at.bias + row * p.bias_row + column * p.bias_column);
  }"""
_DOT_PRODUCT = """
alias Total = {T};
fn identity(at: Offsets) -> Total {{ return Total(0); }}
fn term(at: Offsets, k: i32) -> Total {{ return {term}; }}
fn join(a: Total, b: Total) -> Total {{ return a + b; }}
fn finish(at: Offsets, total: Total) {{ store_sum(at, at.row, at.column, total); }}
"""
_TERM = "left(at, at.row, k) * right(at, at.column, k)"
_PACK_OF_TERMS = "dot(left(at, at.row, 4 * k), right(at, at.column, 4 * k))"


class Product(NamedTuple):
    """Its result is row-major, with the shape `[*batch, height, width]`."""

    # It defines `left(at, row, k)` and `right(at, column, k)`, with these tensors and values.
    operands: str
    reads: Mapping[str, Tensor]
    values: Mapping[str, int]
    batch: Shape
    # Along the batch, for the views `left`, `right` and `bias`.
    strides: Mapping[str, Shape]
    height: int
    width: int
    terms: int
    # Whether a line's terms lie closer together than the lines do.
    is_left_along_terms: bool
    is_right_along_terms: bool
    # The strides from row to row and from column to column of the tensor `bias`, if it is read.
    bias_steps: tuple[int, int]
    # The same as `operands` for a pack of terms, if both are floats whose terms lie in packs.
    packed_operands: str | None = None


def signed(tensor: Tensor) -> Tensor:
    """Sums that wrap have the same bits, signed or not."""
    dtype = {uint32: int32, uint64: int64}.get(tensor.dtype, tensor.dtype)
    return View(dtype, tensor.layout, tensor.storage)


def multiply(b: Builder, out: Tensor, product: Product) -> None:
    out, (height, width) = signed(out), (product.height, product.width)
    large_tiles = element_count(_walk(product, _LARGE_SIDE))
    fills_gpu = large_tiles >= b.target.processors * _TILES_PER_PROCESSOR
    algorithm = "large_tiles" if fills_gpu and min(height, width) > _SMALL_SIDE else "small_tiles"
    if b.target.algorithm in ALGORITHMS:
        algorithm = b.target.algorithm
    elif min(height, width) <= _MOST_THIN:
        algorithm = "dot_products"
    if algorithm == "dot_products":
        written = _dot_products(b, out, product)
    else:
        # Large tiles of 64-bit integers would pass WebGPU's least size of workgroup memory.
        is_large = algorithm == "large_tiles" and out.dtype != int64
        written = _tiles(b, out, product, _LARGE_SIDE if is_large else _SMALL_SIDE)
    if written is not out:
        total(b, out, written, (0,), term_dtype=written.dtype)


def _walk(product: Product, side: int, *, is_down_first: bool = False) -> Walk:
    """It has the row and the column of each square of this side, in each matrix."""
    batch, height, width = product.batch, product.height, product.width
    views, dims = walk_over(batch, out=dense((*batch, height, width))[:-2], **product.strides)
    unmoved = (0,) * len(views)
    down = ceil_div(height, side), *unmoved, side, 0
    across = ceil_div(width, side), *unmoved, 0, side
    inner = [down, across] if is_down_first else [across, down]
    outer = [(*dim, 0, 0) for dim in dims]
    return Walk((*views, "row", "column"), [e for e in inner + outer if e[0] > 1] or inner[:1])


def _written(b: Builder, out: Tensor, slices: int) -> Tensor:
    return out if slices == 1 else b.temporary(wide_dtype(out.dtype), (slices, out.layout.numel()))


def _finish(name: str, kind: str, product: Product) -> str:
    bias = _BIAS if "bias" in product.reads else ""
    return product.operands + _FINISH.format(name=name, T=kind, bias=bias)


def _values(product: Product) -> dict[str, int]:
    bias_row, bias_column = product.bias_steps
    sizes = {"height": product.height, "width": product.width}
    return {**product.values, **sizes, "bias_row": bias_row, "bias_column": bias_column}


def _dot_products(b: Builder, out: Tensor, product: Product) -> Tensor:
    """The larger operand decides how threads lie. The few lines of the other stay in the cache."""
    is_wide, kind = product.width >= product.height, VALUE_TYPES[out.dtype]
    is_along = product.is_right_along_terms if is_wide else product.is_left_along_terms
    walk = _walk(product, 1, is_down_first=is_wide == is_along)
    term, packed = _TERM, set[str]()
    if product.packed_operands is not None:
        product = product._replace(
            operands=product.packed_operands, terms=product.terms // PACK_LENGTH
        )
        term, packed = _PACK_OF_TERMS, {"left", "right"}
    rows = share_rows(b, walk, product.terms, is_along_rows=is_along)
    body = _finish("store_sum", kind, product) + _DOT_PRODUCT.format(T=kind, term=term)
    written, rows = _written(b, out, rows.slices), rows.sliced(out=out.layout.numel())
    pointers = {"writes": {"out": written}, "reads": product.reads, "packed": packed}
    launch_reduction(b, body, rows, _values(product), **pointers)
    return written


def _tiles(b: Builder, out: Tensor, product: Product, side: int) -> Tensor:
    walk, terms, kind = _walk(product, side), product.terms, VALUE_TYPES[out.dtype]
    to_fill = b.target.processors * _TILES_PER_PROCESSOR // element_count(walk)
    slices = max(min(to_fill, terms // _LEAST_SLICE), ceil_div(terms, _MOST_SLICE), 1)
    size = max(ceil_div(terms, slices), 1)
    slices = max(ceil_div(terms, size), 1)
    last = slices, out.layout.numel(), *[0] * (len(walk.views) - 1), size
    walk = Walk((*walk.views, "first"), [(*dim, 0) for dim in walk.dims] + [last])
    values = _values(product) | {
        "terms": terms,
        "slice": size,
        "is_left_along_terms": product.is_left_along_terms,
        "is_right_along_terms": product.is_right_along_terms,
    }
    body = _tile_source(side, kind) + _finish("finish", kind, product)
    groups, written = element_count(walk), _written(b, out, slices)
    launch(b, body, groups, walk, writes={"out": written}, reads=product.reads, values=values)
    return written


@functools.cache
def _tile_source(side: int, kind: str) -> str:
    """Each sum has a name of its own, since a driver may keep an array out of the registers."""
    quads = range(side // _SMALL_SIDE)
    sums = {f"sum{i}_{j}": (i, j) for i in range(4 * len(quads)) for j in quads}
    loads = [f"let a{n} = lefts[k + down + {8 * n}];" for n in quads]
    loads += [f"let b{n} = rights[k + across + {8 * n}];" for n in quads]
    products = [f"{name} += a{i // 4}[{i % 4}] * b{j};" for name, (i, j) in sums.items()]
    return wgsl(
        "tiles",
        T=kind,
        quads=side // 4,
        declared=" ".join(f"var {name} = vec4<{kind}>();" for name in sums),
        products="\n      ".join(loads + products),
        listed=", ".join(sums),
    )
