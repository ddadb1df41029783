"""A model in memory: its program, its weights, and the plans that it has needed lately."""

from teletensor.spec.errors import shown
from teletensor.spec.graph import Graph, Placeholder
from teletensor.spec.value import Value

from ...onnx.model import Model
from ...onnx.program import prepare
from ..garbage import collection_paused
from ..limits import Limits
from ..memory.storage import Weight, stored_bytes
from .segments import SegmentCache

# Measured with tracemalloc, and rounded up.
_BYTES_PER_INSTRUCTION = 1024


class LoadedModel:
    def __init__(self, model: Model, limits: Limits) -> None:
        """It takes up to a second for thousands of nodes, and touches no device."""
        with collection_paused():
            self.program = program = prepare(model, limits.max_model_nodes)
        # The program has all that is needed of the nodes and the constants.
        self.model = model._replace(nodes=(), constants={})
        self.inputs = {each.name: each for each in model.inputs}
        self.weights: dict[Placeholder, Weight] = {
            storage: Weight(elements) for storage, elements in program.weights.items()
        }
        # Until this graph has run, `weights` lacks the constants that it computes.
        self.setup: Graph | None = program.setup if program.setup.outputs else None
        self.segments = SegmentCache()

        for name, value in program.constants.items():
            if isinstance(value, Value) and value._view.storage not in self.weights:
                what = f"the constant {shown(name)}, of shape {list(value.shape)},"
                limits.check("max_tensor_bytes", value.numel() * value.dtype.itemsize, what)
        self.mapped_bytes = sum(each.nbytes for each in program.weights.values())
        computed = sum(map(stored_bytes, program.setup.outputs))
        what = "with its constants folded, the model"
        limits.check("max_weights_bytes", self.mapped_bytes + computed, what)
        instructions = len(program.code) + len(program.constants)
        self.own_bytes = computed + _BYTES_PER_INSTRUCTION * instructions
