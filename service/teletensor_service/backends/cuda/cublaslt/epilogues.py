"""Which fusions cuBLASLt can compute as it stores a product.

Its ReLU is never used, since nothing promises that it keeps a NaN. Its GELU is the tanh
approximation, to no stated accuracy, so it serves only 16-bit floats.
"""

from typing import NamedTuple

from teletensor.spec import views
from teletensor.spec.dtypes import HALVES
from teletensor.spec.layout import View

from ...fusion import Fusion
from ...launches import Tensor


class LibraryEpilogue(NamedTuple):
    # They have the product's shape.
    addends: tuple[Tensor, ...]
    has_gelu: bool


def parse_epilogue(fusion: Fusion, out: Tensor, most_addends: int) -> LibraryEpilogue | None:
    """The fusion as tensors that are added to the product `out`, and then perhaps a GELU."""
    in_place = [~n for n, each in enumerate(fusion.operands) if each.storage is out.storage]
    if len(in_place) != 1 or any(each.dtype != out.dtype for each in fusion.operands):
        return None
    value, addends, has_gelu = in_place[0], list[Tensor](), False
    for number, (formula, dtype, arguments) in enumerate(fusion.steps):
        # Each step must read the one before it once, and besides that only loaded tensors.
        others = [each for each, _ in arguments if each != value]
        is_chained = len(others) == len(arguments) - 1 and not set(others) & {*in_place}
        if has_gelu or dtype != out.dtype or not is_chained or any(each >= 0 for each in others):
            return None
        if formula == "add" and len(addends) < most_addends:
            addend = fusion.operands[~others[0]]
            layout = views.reshape(addend.layout.broadcast_to(fusion.shape), out.shape)
            if layout is None:
                return None
            addends.append(View(dtype, layout, addend.storage))
        elif formula == "gelu_tanh" and dtype in HALVES:
            has_gelu = True
        else:
            return None
        value = number
    return LibraryEpilogue(tuple(addends), has_gelu)
