"""Kernels that any backend gets by calling its others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array, DType
from teletensor.spec.layout import MAX_COUNT, Layout, Shape, View
from teletensor.spec.ops import OPS

from . import Kernel

Tensor = View[Any]


class Toolbox:
    """Runs one backend's ops on its own storage."""

    def __init__(
        self,
        build: Callable[[str, DType], Kernel],
        allocate: Callable[[DType, int], Any],
        upload: Callable[[Array], Any],
    ) -> None:
        self._build, self._allocate, self._upload = build, allocate, upload
        self._kernels: dict[tuple[str, DType], Kernel] = {}

    def prepare(self, dtype: DType, *ops: str) -> None:
        """Before any call that needs them."""
        for op in ("to_dtype", *ops):
            self._kernels[op, dtype] = self._build(op, dtype)

    def kernel(self, op: str, dtype: DType) -> Kernel:
        return self._kernels[op, dtype]

    def call(self, op: str, out: Tensor | None = None, **arguments: Any) -> Tensor:
        """`out`, if given, is row-major and as large as the result."""
        declared, parsed, plan = OPS[op].bind(arguments)
        dtype = plan.result.dtype
        result = View(
            dtype,
            plan.outputs[0].layout,
            out.storage if out else self._allocate(dtype, plan.outputs[0].size),
        )
        operands = (parsed.get(name) for name in declared.tensor_names)
        tensors = [each if type(each) is View else None for each in operands]
        self._kernels[op, dtype](result, *tensors, plan.result.params)
        return result

    def empty(self, dtype: DType, shape: Shape) -> Tensor:
        layout = Layout.row_major(shape)
        return View(dtype, layout, self._allocate(dtype, layout.numel()))

    def zero(self, dtype: DType) -> Tensor:
        return View(dtype, Layout((), ()), self._upload(np.zeros(1, dtype)))

    def write(self, target: Tensor, source: Tensor) -> Tensor:
        """`source` broadcasts, and is cast."""
        spread = View(source.dtype, source.layout.broadcast_to(target.shape), source.storage)
        self._kernels["to_dtype", target.dtype](target, spread, None)
        return target

    def copied(self, source: Tensor, dtype: DType | None = None) -> Tensor:
        """Row-major."""
        return self.write(
            self.empty(source.dtype if dtype is None else dtype, source.shape), source
        )


def strided(view: Tensor, dims: list[tuple[int, int]], skipped: int = 0) -> Tensor:
    """Of the same storage, with these sizes and strides, from `skipped` elements further on."""
    shape = tuple(size for size, _ in dims)
    # A step that is never taken may be a product of vast ones, which no kernel's integer holds.
    strides = tuple(step if abs(step) <= MAX_COUNT else 0 for _, step in dims)
    return View(view.dtype, Layout(shape, strides, view.layout.offset + skipped), view.storage)


def reshaped(row_major: Tensor, *shape: int) -> Tensor:
    return View(
        row_major.dtype, Layout.row_major(shape, row_major.layout.offset), row_major.storage
    )
