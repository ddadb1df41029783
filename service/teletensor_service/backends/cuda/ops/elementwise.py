"""Every elementwise op."""

from typing import Any

from teletensor.spec.dtypes import DType, float64
from teletensor.spec.ops.elementwise import ELEMENTWISE, FORMULAS, MOST_OPERANDS

from .compiler import Program
from .copy import Casts
from .dtypes import HOLDERS
from .gpu import DeviceView, address
from .registry import KERNELS, Context
from .structs import DTYPE_NUMBERS, by_value, struct
from .walks import WalkKernel, walk_over

# As `Formula` in formulas.cuh.
FORMULA_NUMBERS = {name: number for number, name in enumerate(FORMULAS)}


@KERNELS.register(*ELEMENTWISE)
class Elementwise:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._dtype, self._casts = dtype, Casts(context)
        # As in elementwise.cu.
        self._lanes = 2 if dtype == float64 else 4
        program = Program("elementwise.cu", HOLDERS[dtype])
        self._kernel = WalkKernel(context.gpu, program, "elementwise")

    def __call__(self, out: DeviceView, *operands_and_params: Any) -> None:
        if 0 in out.shape:
            return
        *given, formula = operands_and_params
        operands = [each and self._casts.readable(self._dtype, each) for each in given]
        operands += [None] * (MOST_OPERANDS - len(operands))
        dtypes = (DTYPE_NUMBERS[(each or out).dtype] for each in (out, *operands))
        self._kernel(
            [each and address(each) for each in (out, *operands)],
            walk_over(self._lanes, out.layout, *(each and each.layout for each in operands)),
            struct(FORMULA_NUMBERS[formula.name], dtypes),
            by_value(formula.numbers.astype(HOLDERS[self._dtype])),
        )
