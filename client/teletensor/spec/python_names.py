"""The further names and forms that ops have in Python, as in PyTorch. The server knows none."""

from .ops import ELEMENTWISE, OPS

_WITHOUT_IN_PLACE_FORM = {
    *("where", "maximum", "minimum", "fmax", "fmin", "positive", "rsub", "logaddexp", "logaddexp2"),
    *("isclose", "isnan", "isinf", "isposinf", "isneginf", "isfinite", "signbit", "softplus"),
    *("logsigmoid", "softsign", "hardshrink", "softshrink", "tanhshrink"),
}
# The methods that write an op's result to its first operand, and are no ops themselves.
IN_PLACE_FORMS = {f"{op.name}_": op for op in ELEMENTWISE if op.name not in _WITHOUT_IN_PLACE_FORM}

# These take `inplace` after their own arguments.
TAKES_INPLACE = {
    *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "silu", "mish", "threshold"),
    *("hardtanh", "hardsigmoid", "hardswish"),
}

# Each is a function and a method, and stands for the op of the other name.
ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": "abs",
    "clip": "clamp",
    "divide": "div",
    "fix": "trunc",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "sgn": "sign",
    "subtract": "sub",
    "true_divide": "div",
}
# These are only methods.
IN_PLACE_ALIASES = {
    f"{alias}_": f"{name}_"
    for alias, name in ALIASES.items()
    if f"{name}_" in IN_PLACE_FORMS or f"{name}_" in OPS
}
