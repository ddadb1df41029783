"""A model in memory: its program, its weights, and the plans that it has needed lately."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from teletensor.spec.dtypes import Array
from teletensor.spec.errors import shown
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.value import Value

from ...onnx.model import Model
from ...onnx.program import prepare
from ...onnx.recording import Argument
from ..garbage import collection_paused
from ..limits import Limits
from ..memory.storage import PackingAllowance, Weight, stored_bytes
from .model_plans import ModelPlans

# Measured with tracemalloc, and rounded up.
_BYTES_PER_INSTRUCTION = 1280
_MOST_TRACED_VALUES = 4
# What one model's plans may take, however many input shapes it meets: of segments, of whole calls.
_MOST_SEGMENT_BYTES, _MOST_WHOLE_CALL_BYTES = 24 * 2**20, 8 * 2**20
# Concatenating a call's plans costs about as much as it then saves in this many calls.
_CALLS_BEFORE_WHOLE, _MOST_COUNTED_SHAPES = 4, 1024
# Winograd's packings are up to four times their weights. Those that do not fit in this share of the
# file, or in these bytes, are made again at each call, which costs a few percent.
_PACKING_GROWTH, _LEAST_GROWTH = 0.25, 4 * 2**20


class LoadedModel:
    def __init__(self, model: Model, limits: Limits) -> None:
        """It takes a tenth of a second for thousands of nodes, and touches no device."""
        with collection_paused():
            self.program = program = prepare(model, limits.max_model_nodes)
        # The program has all that is needed of the nodes and the constants.
        self.model = model._replace(nodes=(), constants={})
        self.inputs = {each.name: each for each in model.inputs}
        self.mapped_bytes = sum(each.nbytes for each in program.arrays.values())
        allowance = PackingAllowance(max(int(self.mapped_bytes * _PACKING_GROWTH), _LEAST_GROWTH))
        # The tensors in the model's file, each as a vector.
        self.stored = {
            name: View(each.dtype, Layout.row_major(each.shape), Weight(each, allowance))
            for name, each in program.arrays.items()
        }
        # It is None until the program's setup has run.
        self.weights: dict[str, View[Any]] | None = None
        if not program.setup.outputs:
            self.finish_setup(())
        self.segments = ModelPlans(_MOST_SEGMENT_BYTES)
        self.whole_calls = ModelPlans(_MOST_WHOLE_CALL_BYTES)
        self._unwhole_calls: dict[Hashable, int] = {}
        # The lines of `engine/models/batching.py`, by what their calls have in common.
        self.waiting_calls: dict[Hashable, list[Any]] = {}
        self._traced_values: dict[str, set[int]] = {name: set() for name in program.shaping_inputs}

        functions = {each.function for each in program.calls}
        for name, value in (pair for each in functions for pair in each.constants.items()):
            # A view may repeat a few elements over any shape, as that of `ConstantOfShape` does.
            if isinstance(value, Value) and value.numel() > value._view.storage.size:
                what = f"the constant {shown(name)}, of shape {list(value.shape)},"
                limits.check("max_tensor_bytes", value.numel() * value.dtype.itemsize, what)
        computed = sum(map(stored_bytes, program.setup.outputs))
        what = "with its constants folded, the model"
        limits.check("max_weights_bytes", self.mapped_bytes + computed, what)
        entries = sum(len(each.code) for each in functions) + len(program.weights)
        self.own_bytes = computed + _BYTES_PER_INSTRUCTION * entries

    def as_argument(self, name: str, view: View[Any]) -> View[Any] | Array:
        """The elements of an input that only decides shapes and branches, and else its view.

        Each value then needs plans of its own, so an input that keeps changing stays a view.
        """
        values = self._traced_values.get(name)
        if values is None or type(view.storage) is not np.ndarray:
            return view
        array = np.array(as_array(view))
        if len(values) < _MOST_TRACED_VALUES:
            values.add(array.item())
        return array if array.item() in values else view

    def count_call(self, key: Hashable) -> bool:
        """Whether enough calls were like this one to earn a whole plan. The count then restarts."""
        counts = self._unwhole_calls
        if (count := counts.pop(key, 0) + 1) < _CALLS_BEFORE_WHOLE:
            if len(counts) >= _MOST_COUNTED_SHAPES:
                counts.clear()
            counts[key] = count
        return count >= _CALLS_BEFORE_WHOLE

    def finish_setup(self, results: Sequence[Array]) -> None:
        """They are kept on the host, as stored weights are, so that every device can use them."""
        pairs = zip(self.program.setup.outputs, results, strict=True)
        computed = {output.storage: Weight(elements) for output, elements in pairs}

        def found(storage: Any) -> Weight:
            return (
                self.stored[storage.name].storage
                if type(storage) is Argument
                else computed[storage]
            )

        weights = self.program.weights.items()
        self.weights = {name: View(e.dtype, e.layout, found(e.storage)) for name, e in weights}
