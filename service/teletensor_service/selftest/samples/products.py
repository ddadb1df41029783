"""The products that are made of `matmul` and `mul`, and `einsum`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import ALL, NUMBERS, Array, int64, is_float

from .draw import Draw
from .entry import PYTORCH_DTYPES, PYTORCH_NUMBERS, Arguments, Samples
from .values import not_negative

_EQUATIONS = [
    *("ij,jk->ik", "bij,bkj->bik", "ij,jk,kl->li", "bi,bi->b", "i,j", "ii->i", "iji->j", "ab->"),
    *("...ij,...j->...i", "bhqd,bkhd->bqhk", "ij,kj", "abc,cd->d", "i,i,i->i", "ba"),
]


def _operands(**shapes: str) -> Callable[[Draw], Arguments]:
    """Each letter of a shape stands for one size."""

    def arguments(draw: Draw) -> Arguments:
        sizes = {letter: draw.size(20) for letter in sorted(set("".join(shapes.values())))}
        shaped = {name: [sizes[letter] for letter in each] for name, each in shapes.items()}
        return {name: draw.tensor(shape, not_negative) for name, shape in shaped.items()}

    return arguments


def _scaled(**shapes: str) -> Callable[[Draw], Arguments]:
    return lambda draw: (
        _operands(**shapes)(draw) | {n: draw.pick(1, 1, 2, 0) for n in ("beta", "alpha")}
    )


def _added(input: Array, beta: int, alpha: int, **factors: Array) -> Any:
    first, second = factors.values()
    return input * beta + (first @ second) * alpha


def _draw_cross(draw: Draw) -> Arguments:
    shape = [draw.size(5), draw.size(5)]
    shape.insert(dim := draw.integer(0, 2), 3)
    return {"input": draw.tensor(shape), "other": draw.tensor(shape), "dim": dim}


def _draw_einsum(draw: Draw) -> Arguments:
    equation = draw.pick(*_EQUATIONS)
    terms = equation.partition("->")[0].replace("...", "XY").split(",")
    operands = _operands(**{str(n): term for n, term in enumerate(terms)})(draw)
    return {"operands": [*operands.values()], "equation": equation}


def _product(
    reference: Callable[..., Any], *draws: Any, takes_bools: bool = False, **rest: Any
) -> Samples:
    dtypes, in_pytorch = (ALL, PYTORCH_DTYPES) if takes_bools else (NUMBERS, PYTORCH_NUMBERS)
    rest = {"count": 2, "float32_count": 8, **rest}
    return Samples(reference, draws, dtypes=dtypes, pytorch_dtypes=in_pytorch, **rest)


def _on_both(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda **operands: function(*operands.values())


SAMPLES = {
    "mm": _product(_on_both(np.matmul), _operands(input="mk", mat2="kn")),
    "bmm": _product(_on_both(np.matmul), _operands(input="bmk", mat2="bkn")),
    "mv": _product(_on_both(np.matmul), _operands(input="mk", vec="k")),
    "dot": _product(_on_both(np.matmul), _operands(input="k", tensor="k")),
    "inner": _product(_on_both(np.inner), _operands(input="mk", other="bnk")),
    "outer": _product(_on_both(np.outer), _operands(input="m", vec2="n"), takes_bools=True),
    "kron": _product(_on_both(np.kron), _operands(input="ab", other="c"), takes_bools=True),
    "addmm": _product(_added, *(_scaled(input=e, mat1="mk", mat2="kn") for e in ("n", "mn"))),
    "addmv": _product(_added, _scaled(input="m", mat="mk", vec="k")),
    "baddbmm": _product(_added, _scaled(input="mn", batch1="bmk", batch2="bkn")),
    "cross": _product(lambda input, other, dim: np.cross(input, other, axis=dim), _draw_cross),
    "trace": _product(
        lambda input: np.trace(input, dtype=None if is_float(input.dtype) else int64),
        _operands(input="mn"),
        takes_bools=True,
        pytorch=lambda torch, input: input.diagonal().sum(),
    ),
    "einsum": _product(
        lambda operands, equation: np.einsum(equation, *operands),
        _draw_einsum,
        count=4,
        float32_count=60,
        pytorch=lambda torch, operands, equation: torch.einsum(equation, *operands).to(
            operands[0].dtype
        ),
    ),
}
