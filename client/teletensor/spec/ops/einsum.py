"""`einsum`, as a series of sums and matrix products."""

import itertools
import math
import re
from collections import Counter
from typing import Annotated, NamedTuple

from ..composite import composite
from ..declare.kinds import Kind, check_same_dtype
from ..dtypes import NUMBERS, bool_
from ..errors import ArgumentError, DTypeError, ShapeError, shown
from ..gradients import widened
from ..value import Value

# A letter, or for a dimension under `...`, how far it lies from the end of those.
Label = str | int

_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")
# Choosing the order looks at every pair of operands again for each product.
_MOST_OPERANDS, _MOST_CHARACTERS = 32, 2048


def _parse_equation(value: object) -> str:
    text = value.replace(" ", "") if type(value) is str and len(value) <= _MOST_CHARACTERS else "?"
    if not _EQUATION.fullmatch(text):
        raise ArgumentError(f"expected subscripts such as 'ij,jk->ik'; got {shown(value)}")
    return text


class _Factor(NamedTuple):
    """Each label is there once, and has its full size: a dimension that broadcasts is left out."""

    value: Value
    labels: list[Label]

    def arranged(self, *groups: list[Label]) -> Value:
        """With one dimension for each group of labels."""
        sizes = dict(zip(self.labels, self.value.shape, strict=True))
        ordered = self.value.permute([self.labels.index(e) for group in groups for e in group])
        return ordered.reshape([math.prod(sizes[each] for each in group) for group in groups])

    def summed_but(self, kept: set[Label]) -> "_Factor":
        dims = [dim for dim, label in enumerate(self.labels) if label not in kept]
        value = self.value.sum(dims, dtype=self.value.dtype) if dims else self.value
        return _Factor(value, [label for label in self.labels if label in kept])


@composite(example={"equation": "ij,j->i", "operands": [[[1, 2], [3, 4]], [1, 10]]}, dtypes=NUMBERS)
def einsum(
    equation: Annotated[str, Kind("equation", _parse_equation, {"type": "string"})],
    operands: list[Value],
) -> Value:
    """The sum of products that the subscripts describe, as in `"bij,bjk->bik"`.

    `...` stands for dimensions that broadcast. Without `->`, the result has those, and then the
    letters that appear once, in alphabetical order. `tt.einsum` also takes the operands one by one.
    """
    terms, arrow, result = equation.partition("->")
    if len(terms.split(",")) != len(operands) or len(operands) > _MOST_OPERANDS:
        raise ArgumentError(
            f"{equation!r} must have a term for each of at most {_MOST_OPERANDS} operands; "
            f"got {len(operands)}"
        )
    check_same_dtype(**{f"operands[{n}]": each._view for n, each in enumerate(operands)})
    if operands[0].dtype == bool_:
        raise DTypeError("the operands may not be bool")
    labels = [_labels(term, e.ndim) for term, e in zip(terms.split(","), operands, strict=True)]
    sizes = _sizes(labels, operands)
    spread = sum(type(each) is int for each in sizes)
    if not arrow:
        once = (letter for letter, n in Counter(terms).items() if n == 1 and letter.isalpha())
        result = "..." + "".join(sorted(once))
    wanted = _labels(result, len(result.replace("...", "")) + spread * ("..." in result))
    if len(set(wanted)) < len(wanted) or not sizes.keys() >= set(wanted):
        raise ArgumentError(f"the result of {equation!r} repeats a letter, or has a new one")
    # Only a lone product of 16-bit floats is rounded once without a cast.
    is_one_product = len(operands) == 2 and all(
        each in wanted or all(each in own for own in labels) for each in sizes
    )
    values = operands if is_one_product else [*map(widened, operands)]
    factors = [_factor(*each, sizes) for each in zip(values, labels, strict=True)]
    while len(factors) > 1:
        _multiply_cheapest_pair(factors, wanted, sizes)
    last = factors[0].summed_but(set(wanted))
    return last.arranged(*([each] for each in wanted)).to_dtype(operands[0].dtype)


def _labels(term: str, rank: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    spread = rank - len(before + after)
    if spread < 0 or (spread and not ellipsis):
        raise ShapeError(f"the subscripts {term!r} do not suit a tensor of {rank} dimensions")
    return [*before, *range(spread, 0, -1), *after]


def _sizes(labels: list[list[Label]], operands: list[Value]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for own, operand in zip(labels, operands, strict=True):
        for label, size in zip(own, operand.shape, strict=True):
            known = sizes.setdefault(label, size)
            if size != operand.shape[own.index(label)] or (1 != known != size != 1):
                name = repr(label) if type(label) is str else "'...'"
                raise ShapeError(f"{name} has the sizes {known} and {size}")
            sizes[label] = size if known == 1 else known
    return sizes


def _factor(value: Value, labels: list[Label], sizes: dict[Label, int]) -> _Factor:
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            first, second, *_ = (dim for dim, each in enumerate(labels) if each == label)
            value = value.diagonal(0, first, second)
            labels = [*(e for d, e in enumerate(labels) if d not in (first, second)), label]
    kept = [each for each, size in zip(labels, value.shape, strict=True) if size == sizes[each]]
    return _Factor(value.view([sizes[each] for each in kept]), kept)


def _multiply_cheapest_pair(
    factors: list[_Factor], wanted: list[Label], sizes: dict[Label, int]
) -> None:
    """Replace by their product the two factors for which that takes the fewest multiplications."""

    def cost(pair: tuple[int, int]) -> int:
        return math.prod(sizes[each] for each in {*factors[pair[0]][1], *factors[pair[1]][1]})

    first, second = min(itertools.combinations(range(len(factors)), 2), key=cost)
    b, a = factors.pop(second), factors.pop(first)
    needed = {*wanted, *(label for each in factors for label in each.labels)}
    a, b = a.summed_but(needed | set(b.labels)), b.summed_but(needed | set(a.labels))
    batch = [each for each in a.labels if each in b.labels and each in needed]
    summed = [each for each in a.labels if each in b.labels and each not in needed]
    rows = [each for each in a.labels if each not in b.labels]
    columns = [each for each in b.labels if each not in a.labels]
    # Batch dimensions stay apart, since a product takes them with any strides.
    apart = [[each] for each in batch]
    left, right = a.arranged(*apart, rows, summed), b.arranged(*apart, summed, columns)
    if not summed:
        product = left * right
    elif rows or columns or left.dtype.itemsize == 2:
        product = left @ right
    else:
        product = (left * right.mT).sum(-1, dtype=left.dtype)
    labels = [*batch, *rows, *columns]
    factors.insert(first, _Factor(product.reshape([sizes[each] for each in labels]), labels))
