"""What a launch names on a GPU: a `__global__` function of one file, for one element type."""

from collections.abc import Callable
from typing import NamedTuple

from teletensor.spec.dtypes import DType, float32

from .compiler import Program


class Function(NamedTuple):
    program: Program
    name: str
    # The number of threads in each block.
    threads: int


# A launch of this function is the driver's own copy. Its pointers are the target and the source,
# and its one value is the number of bytes.
MEMCPY = "cudaMemcpyAsync"

# The tests compile every program that is listed here.
PROGRAMS: list[Program] = []
# These are compiled when the server starts, so that the main float32 ops never wait for NVRTC.
FOR_FLOAT32: list[Program] = []


def programs(
    file: str,
    dtypes: tuple[DType, ...],
    element: Callable[[DType], DType] = lambda dtype: dtype,
    for_float32: tuple[DType, ...] = (float32,),
) -> dict[DType, Program]:
    """Declare a `.cu` file. Each of `dtypes` maps to the program whose `Element` serves it."""
    declared = {dtype: Program(file, element(dtype)) for dtype in dtypes}
    PROGRAMS.extend(dict.fromkeys(declared.values()))
    FOR_FLOAT32.extend(declared[dtype] for dtype in for_float32)
    return declared
