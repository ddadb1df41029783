"""The elementwise ops. Each formula becomes a loop, which also casts its operands."""

from typing import Any

from teletensor.spec.dtypes import bool_
from teletensor.spec.ops import ELEMENTWISE
from teletensor.spec.ops import elementwise as ops

from ...builder import Builder, element
from ...launches import Tensor
from ..formulas import FORMULAS
from ..iterator import map_elements
from ..native.loops import Loaded, find_loop
from ..native.pointers import lanes_of
from .registry import KERNELS


@KERNELS.register(*ELEMENTWISE)
def elementwise(b: Builder, out: Tensor, *operands_and_params: Any) -> None:
    *given, numbers, (name, dtype) = operands_and_params
    row = ops.FORMULAS[name]
    operands, loads = [], []
    for index in range(row.operands):
        tensor = given[index] if index < len(given) else None
        cast_to = numbers.dtype if tensor is None else dtype
        operands.append(tensor := tensor or element(numbers, index))
        loads.append(Loaded(tensor.dtype, bool_ if name == "where" and not index else cast_to))
    loop = find_loop(FORMULAS[name], lanes_of(dtype), out.dtype, tuple(loads))
    map_elements(b, loop, out, operands, row.cost)
