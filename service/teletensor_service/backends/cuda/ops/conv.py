"""conv1d."""

from teletensor.spec.dtypes import DType, is_float, uint32
from teletensor.spec.ops import conv as ops
from teletensor.spec.ops.conv import ConvGeometry

from ..dims import BITS, ceil_div
from . import conv_plan
from .compiler import FAST_DTYPES, Program
from .copy import Copy
from .gpu import DeviceView, address
from .registry import KERNELS, Context

_FINISH_THREADS = 256


@KERNELS.register(ops.conv1d)
class Conv1d:
    def __init__(self, context: Context, dtype: DType) -> None:
        self._gpu, self._copy = context.gpu, Copy(context, dtype)
        # Sums that wrap have the same bits, signed or not.
        program = Program("conv.cu", dtype if is_float(dtype) else BITS[dtype.itemsize])
        self._sum_bits = BITS[max(dtype.itemsize, uint32.itemsize)]
        # Those that it chooses from. The self-test narrows them, to check and time each.
        self.algorithms = conv_plan.ALGORITHMS if dtype in FAST_DTYPES else conv_plan.GENERAL
        self._launches = {each: self._gpu.function(program, each) for each in self.algorithms}
        self._finish = self._gpu.function(program, "finish")

    def __call__(
        self,
        out: DeviceView,
        input: DeviceView,
        kernel: DeviceView,
        bias: DeviceView | None,
        g: ConvGeometry,
    ) -> None:
        if 0 in out.shape:
            return
        kernel = self._copy.row_major(kernel)
        # An empty input may have any strides.
        sample, channel, element = (0, *input.layout.strides)[-3:] if g.length else (0, 0, 0)
        steps = conv_plan.Steps(sample, channel, element, bias.layout.strides[0] if bias else 0)
        plan = conv_plan.plan(g, steps, self.algorithms, self._gpu.processors)
        outputs, partials = out.storage.size, None
        if plan.slices > 1 or len(plan.launch_terms) > 1:
            partials = self._gpu.allocate(self._sum_bits, plan.slices * outputs).pointer
        pointers = address(out), partials, address(input), address(kernel), bias and address(bias)
        launch, grid = self._launches[plan.algorithm], (plan.blocks, plan.slices)
        for first in plan.launch_terms:
            launch(grid, plan.threads, *pointers, plan.conv, plan.grid, first)
        if partials is not None:
            blocks = (ceil_div(outputs, _FINISH_THREADS),)
            self._finish(blocks, _FINISH_THREADS, address(out), partials, outputs, plan.slices)
