"""`MatMul` by a weight, then `Add` of a bias."""

from teletensor.spec.value import Value

from ..instructions import Instruction
from ..operators import Operator
from .producers import Producers, both_orders


def _linear(input: Value, weight: Value, bias: Value) -> Value:
    return input.linear(weight.T, bias)


_LINEAR = Operator("linear", _linear)


def match_linear(producers: Producers, add: Instruction) -> Instruction | None:
    for name, bias_name in both_orders(add):
        if product := producers.find_single_use(name, "MatMul"):
            weight, bias = map(producers.constants.get, (product.inputs[1], bias_name))
            if weight is None or bias is None:
                continue
            if weight.ndim == 2 and bias.shape == weight.shape[1:]:
                inputs = *product.inputs, bias_name
                return Instruction(_LINEAR, inputs, add.outputs, {}, product.label)
    return None
