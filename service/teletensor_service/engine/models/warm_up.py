"""A trial call of a model that is being pushed, which compiles the kernels that it needs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from teletensor.spec.declare.op import from_wire
from teletensor.spec.errors import ArgumentError, Error
from teletensor.spec.layout import Layout, View

from ...onnx.functions import Jump
from ...onnx.model import TensorType
from ..engine import Engine
from ..scheduling.context import RequestContext
from ..scheduling.flow import Flow
from ..stores.loaded_model import LoadedModel
from .call import ModelCall

# The sizes that are tried in turn for free dimensions: enough for text, images, and sound.
_SIZES = (16, 224, 4096)
_MOST_ELEMENTS = 2**22


def warm_up(engine: Engine, context: RequestContext, loaded: LoadedModel) -> Flow[None]:
    """Its inputs are a guess, so a failure refuses the model only if no input could avoid it."""
    reserved = context.reservation.snapshot()
    for inputs in _trial_inputs(loaded):
        call = ModelCall(engine, from_wire, loaded, {"inputs": inputs})
        try:
            yield from call.run(context)
            return
        except Error as error:
            is_in_setup = loaded.weights is None
            if is_in_setup and error.status == 422:
                raise ArgumentError(str(error), "invalid_model") from None
            if is_in_setup or (error.code == "unsupported_model" and not _has_branches(loaded)):
                raise
        finally:
            context.reservation.release(reserved)


def _has_branches(loaded: LoadedModel) -> bool:
    return any(type(each) is Jump for call in loaded.program.calls for each in call.function.code)


def _trial_inputs(loaded: LoadedModel) -> Iterator[dict[str, View[Any]]]:
    """Ones are valid as ids, masks, lengths and scales."""
    declared = loaded.model.inputs
    for shapes in dict.fromkeys(tuple(_shape(each, size) for each in declared) for size in _SIZES):
        if sum(map(math.prod, shapes)) <= _MOST_ELEMENTS:
            yield {
                each.name: View(
                    each.dtype, Layout.row_major(shape), np.ones(math.prod(shape), each.dtype)
                )
                for each, shape in zip(declared, shapes, strict=True)
            }


def _shape(declared: TensorType, size: int) -> tuple[int, ...]:
    """A free dimension 0 is taken for the batch."""
    sizes = enumerate((None, None) if declared.shape is None else declared.shape)
    return tuple(each if type(each) is int else size if dim else 1 for dim, each in sizes)
