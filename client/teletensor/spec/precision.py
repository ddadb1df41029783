"""`precision`: how far the products in float32 convolutions, matmuls and attention may round."""

from .errors import ArgumentError, unknown

# As in `torch.set_float32_matmul_precision`. Each permits, and never obliges.
PRECISIONS = HIGHEST, HIGH, MEDIUM = "highest", "high", "medium"


def parse_precision(value: object) -> str:
    if not isinstance(value, str) or value not in PRECISIONS:
        raise ArgumentError(unknown("precision", value, PRECISIONS))
    return value
