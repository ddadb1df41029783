"""Checking a call's inputs against those that the model declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from teletensor.spec.declare.kinds import TENSOR
from teletensor.spec.dtypes import NAMES, RANGES, DType, bfloat16, float32, is_float
from teletensor.spec.errors import ArgumentError, DTypeError, Error, ShapeError, shown, unknown
from teletensor.spec.layout import HostView, Layout, Shape, View, as_array
from teletensor.spec.numbers import NumberList

from ...onnx.model import TensorType
from ..engine import Convert
from ..limits import Limits
from ..memory.storage import Operand


def check_inputs(
    declared: Mapping[str, TensorType],
    given: Mapping[str, Any],
    convert: Convert,
    limits: Limits,
) -> list[Operand]:
    """The tensors in the model's order. An inline one may still have another dtype."""
    if given.keys() != declared.keys():
        for name in given.keys() - declared.keys():
            raise ArgumentError(unknown("input", name, declared))
        missing = next(each for each in declared.values() if each.name not in given)
        raise ArgumentError(f"the input {missing.name!r} is missing; it is {_spelled(missing)}")
    views = []
    for name, expected in declared.items():
        try:
            views.append(view := _tensor(convert, given[name], expected.dtype))
            _check_type(expected, view)
            size = view.layout.numel() * max(view.dtype.itemsize, expected.dtype.itemsize)
            limits.check("max_tensor_bytes", size, "it")
        except Error as error:
            error.prefix(f"input {name[:256]!r}")
            raise
    return views


def _tensor(convert: Convert, value: object, dtype: DType) -> Operand:
    """A bare list or a number takes the input's dtype."""
    found: Any = convert(TENSOR, value)
    if type(found) in (int, float, bool):
        found = NumberList((), [found], {type(found)})
    if type(found) is NumberList:
        return View(dtype, Layout.row_major(found.shape), found.to_array(dtype))
    view: Operand = found if type(found) is View else TENSOR.parse_plain(found)
    return view


def _check_type(expected: TensorType, view: Operand) -> None:
    if view.dtype != expected.dtype:
        is_inline = isinstance(view.storage, np.ndarray)
        if not (is_inline and _can_cast(view.dtype, expected.dtype)):
            raise DTypeError(_mismatch(expected, view))
        _check_range(view, expected.dtype)  # type: ignore[arg-type]
    if expected.shape is not None and not _fits(view.shape, expected.shape):
        raise ShapeError(_mismatch(expected, view))


def _can_cast(source: DType, target: DType) -> bool:
    """NumPy's `same_kind`, with bfloat16 as one of the floats."""
    source, target = (float32 if each == bfloat16 else each for each in (source, target))
    return np.can_cast(source, target, "same_kind")


def _check_range(view: HostView, dtype: DType) -> None:
    if not is_float(dtype) and view.layout.numel():
        array, (least, most) = as_array(view), RANGES[dtype]
        for number in (int(array.min()), int(array.max())):
            if not least <= number <= most:
                raise DTypeError(f"{number} does not fit {NAMES[dtype]}, which the model expects")


def _fits(shape: Shape, declared: tuple[int | str | None, ...]) -> bool:
    """Exporters give unrelated dimensions one name, so a name binds nothing, as in ONNX Runtime."""
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(type(b) is not int or a == b for a, b in pairs)


def _mismatch(expected: TensorType, view: Operand) -> str:
    return f"expected {_spelled(expected)}; got {NAMES[view.dtype]} {list(view.shape)}"


def _spelled(tensor: TensorType) -> str:
    if tensor.shape is None:
        return NAMES[tensor.dtype]
    sizes = ("any" if each is None else shown(each) for each in tensor.shape)
    return f"{NAMES[tensor.dtype]} [{', '.join(sizes)}]"
