"""The errors with which a model is refused."""

import onnx

from teletensor.spec.errors import ArgumentError, shown

# The longest name that a message gives whole. Exporters put a module's whole path into a name.
_MOST_NAME_CHARACTERS = 120
# ONNX has fewer operators than this, so only a list of made-up names is ever cut.
_MOST_LISTED = 256
_MOST_CAUSE_CHARACTERS = 400
# What ONNX's C++ raises for a node whose inputs or attributes it cannot make sense of.
INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, ValueError, LookupError, RuntimeError)


class SchemaViolation(Exception):
    """A node does not fit its operator. ONNX's own message may hold any text from the model."""

    def __init__(self, error: Exception) -> None:
        text = " ".join(str(error).split())[:_MOST_CAUSE_CHARACTERS]
        super().__init__("".join(each if each.isprintable() else "?" for each in text))


def invalid(cause: str) -> ArgumentError:
    return ArgumentError(f"not a valid ONNX model: {cause}", "invalid_model")


def quoted(name: str) -> str:
    return repr(name) if len(name) <= _MOST_NAME_CHARACTERS else shown(name)


def describe(node: onnx.NodeProto) -> str:
    """The node, for a message. One without a name is known by its first output."""
    kind = f"the {quoted(node.op_type)} node"
    if node.name:
        return f"{kind} {quoted(node.name)}"
    return f"{kind} that gives {quoted(node.output[0])}" if node.output else kind


class Missing:
    """What a model needs and we lack. It is collected, so that one error can list it all."""

    def __init__(self) -> None:
        self.operators: set[str] = set()
        self.attributes: set[str] = set()
        self.dtypes: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.operators or self.attributes or self.dtypes)

    def error(self) -> ArgumentError:
        kinds = {"operators": self.operators, "attributes": self.attributes, "dtypes": self.dtypes}
        lists = [f"{kind}: {_listed(sorted(names))}" for kind, names in kinds.items() if names]
        if any(each.startswith("com.microsoft.") for each in self.operators):
            lists.append(
                "ONNX Runtime's optimizer and quantizer write com.microsoft operators, "
                "so push the model that they started from"
            )
        return unsupported("; ".join(lists))


def unsupported(needs: str) -> ArgumentError:
    return ArgumentError(f"the model needs what is not supported: {needs}", "unsupported_model")


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {rest} more" * (rest > 0)
