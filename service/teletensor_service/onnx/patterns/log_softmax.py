"""`shifted - log(sum(exp(shifted)))`, where `shifted` is `x - max(x)`."""

from ..instructions import Instruction
from ..operators import find_operator
from .producers import Producers

# The first opset in which LogSoftmax works along one axis.
_OPSET = 13


def match_log_softmax(producers: Producers, last: Instruction) -> Instruction | None:
    shifted, logarithm = last.inputs
    difference, log = producers.find(shifted, "Sub"), producers.find(logarithm, "Log")
    if not difference or not log:
        return None
    (x, peak), (terms, axes) = difference.inputs, producers.reduced(log.inputs[0], "ReduceSum")
    exp, operator = producers.find(terms, "Exp"), find_operator("LogSoftmax", _OPSET)
    is_shifted_by_peak = len(axes) == 1 and producers.reduced(peak, "ReduceMax") == (x, axes)
    if operator and exp and exp.inputs == (shifted,) and is_shifted_by_peak:
        return Instruction(operator, (x,), last.outputs, {"axis": axes[0]}, last.label)
    return None
