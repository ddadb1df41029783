"""`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + eps)`, with a weight and a bias after it."""

from teletensor.spec.layout import Shape, dimension
from teletensor.spec.value import Value

from ..instructions import Instruction
from ..operators import Operator
from .producers import Producers, both_orders


def _layer_norm(
    input: Value, weight: Value | None = None, bias: Value | None = None, *, axes: Shape, eps: float
) -> Value:
    dims = sorted({dimension(input.shape, axis) for axis in axes})
    last = [*range(input.ndim - len(dims), input.ndim)]
    shape = tuple(input.shape[dim] for dim in dims)
    if dims != last:
        normed = input.movedim(dims, last).layer_norm(shape, eps=eps).movedim(last, dims)
    elif all(each is None or each.shape == shape for each in (weight, bias)):
        return input.layer_norm(shape, weight, bias, eps)
    else:
        normed = input.layer_norm(shape, eps=eps)
    normed = normed if weight is None else normed * weight
    return normed if bias is None else normed + bias


_LAYER_NORM = Operator("layer_norm", _layer_norm)


def match_layer_norm(producers: Producers, quotient: Instruction) -> Instruction | None:
    centred, deviation = quotient.inputs
    difference, root = producers.find(centred, "Sub"), producers.find(deviation, "Sqrt")
    if not difference or not root:
        return None
    x, mean = difference.inputs
    averaged, axes = producers.reduced(mean, "ReduceMean")
    for variance, added in producers.operands(root.inputs[0], "Add"):
        square, variance_axes = producers.reduced(variance, "ReduceMean")
        eps = producers.number(added)
        is_variance = variance_axes == axes and producers.base(square, 2) == centred
        if averaged == x and is_variance and eps is not None and 0 <= eps < 1e30:
            attributes = {"axes": axes, "eps": eps}
            return Instruction(_LAYER_NORM, (x,), quotient.outputs, attributes, quotient.label)
    return None


def match_norm_affine(producers: Producers, last: Instruction) -> Instruction | None:
    """A constant factor becomes the weight of the norm before it, and then a term its bias."""
    position = 1 if last.operator.name == "Mul" else 2
    for name, operand in both_orders(last):
        norm = producers.find_single_use(name, _LAYER_NORM.name)
        if norm and len(norm.inputs) <= position and operand in producers.constants:
            inputs = *(*norm.inputs, "")[:position], operand
            return norm._replace(inputs=inputs, outputs=last.outputs)
    return None
