"""cumsum and cumprod. A thread scans a chunk of a line, from the total of the chunks before it."""

import functools

from teletensor.spec.dtypes import DType
from teletensor.spec.ops import scans as ops

from ...builder import Builder, reshaped, strided
from ...dims import around, ceil_div
from ...launches import Tensor
from ..elements import VALUE_TYPES, converted, wide_dtype
from ..walks import launch_each, walk_over
from .reduce import total
from .registry import KERNELS

_CHUNK = 64
_SCAN = """
fn each(at: Offsets) {{
  var total = {T}({identity});
  {carry}
  for (var k = at.first; k < min(at.first + p.chunk, p.terms); k++) {{
    total = {join}_{T}(total, {term});
    store_out(at.line + k * p.step, total);
  }}
}}
"""
_CARRY = "if at.first > 0 { total = load_carried(at.carried - p.step); }"


def _scan(
    b: Builder, out: Tensor, input: Tensor, dim: int, *, join: str, term_dtype: DType | None = None
) -> None:
    before, terms, after = around(input.shape, dim)
    input, wide = reshaped(b.row_major(input), before, terms, after), wide_dtype(out.dtype)
    chunks, reads = ceil_div(terms, _CHUNK), {"input": input}
    term_dtype = out.dtype if term_dtype is None else term_dtype
    if chunks > 1:
        # No chunk follows the last, which may be short.
        dims = (before, terms * after), (chunks - 1, _CHUNK * after), (_CHUNK, after), (after, 1)
        totals, reads["carried"] = (b.temporary(wide, (before, chunks - 1, after)) for _ in "ab")
        total(b, totals, strided(input, dims), (2,), join=join, term_dtype=term_dtype)
        _scan(b, reads["carried"], totals, 1, join=join)
    body = _SCAN.format(
        T=VALUE_TYPES[wide],
        identity=int(join == "mul"),
        carry=_CARRY if chunks > 1 else "",
        join=join,
        term=converted("load_input(at.line + k * p.step)", input.dtype, term_dtype),
    )
    walk = walk_over(
        (before, chunks, after),
        order=(chunks * after, after, 1),
        line=(terms * after, 0, 1),
        carried=((chunks - 1) * after, after, 1),
        first=(0, _CHUNK, 0),
    )
    values = {"chunk": _CHUNK, "terms": terms, "step": after}
    launch_each(b, body, walk, values, writes={"out": out}, reads=reads)


KERNELS.register(ops.cumsum)(functools.partial(_scan, join="add"))
KERNELS.register(ops.cumprod)(functools.partial(_scan, join="mul"))
