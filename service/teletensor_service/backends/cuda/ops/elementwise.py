"""Every elementwise op, in two programs. As a fusion, each would wait for NVRTC on first use."""

from typing import Any

from teletensor.spec.declare.formulas import FORMULAS, MOST_TENSORS
from teletensor.spec.dtypes import ALL, bool_, float32, float64
from teletensor.spec.ops import ELEMENTWISE

from ...builder import Builder, layout_of
from ...launches import Tensor
from ..codegen import COMMON_FORMULAS
from ..dtypes import COMPUTE_DTYPES, cast_if_needed
from ..functions import programs
from ..structs import DTYPE_NUMBERS, ByValue, struct
from ..walks import launch_walk, walk_over
from .registry import KERNELS

# The logical ops compute in bool, whatever their operands are.
_COMMON = programs("elementwise.cu", ALL, COMPUTE_DTYPES.__getitem__, for_float32=(float32, bool_))
_RARE = programs("elementwise_rare.cu", ALL, COMPUTE_DTYPES.__getitem__, for_float32=())
# codegen.py numbers the formulas in the same order.
_FORMULA_NUMBERS = {name: number for number, name in enumerate(FORMULAS)}


@KERNELS.register(*ELEMENTWISE)
def elementwise(b: Builder, out: Tensor, *operands_and_params: Any) -> None:
    *given, numbers, (name, dtype) = operands_and_params
    operands = [each and cast_if_needed(b, each, dtype) for each in given]
    operands += [None] * (MOST_TENSORS - len(operands))
    # This is `PACKED_LANES` in elementwise.cuh.
    lanes = 2 if dtype == float64 else 4
    walk = walk_over(lanes, out.layout, *map(layout_of, operands))
    dtypes = (DTYPE_NUMBERS[(each or out).dtype] for each in (out, *operands))
    values = struct(_FORMULA_NUMBERS[name], dtypes), ByValue(numbers, COMPUTE_DTYPES[dtype])
    program = (_COMMON if name in COMMON_FORMULAS else _RARE)[dtype]
    launch_walk(b, program, "elementwise", walk, (out, *operands), *values)
