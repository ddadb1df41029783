"""From ONNX's `ModelProto` to our `Model`."""

from collections import ChainMap
from collections.abc import Sequence

import onnx

from ..model import Branch, Model, OnnxNode, TensorType
from ..operators.values import DTYPES
from . import opsets, rewrites, structure, types
from .nodes import NodeConverter, Scope
from .refusals import Missing, invalid, quoted, unsupported
from .tensors import ReadFile, TensorReader, no_files
from .values import Values


def model_from_proto(
    proto: onnx.ModelProto,
    version: str = "",
    *,
    read_file: ReadFile = no_files,
    most_bytes: int = 2**32,
    most_nodes: int = 2**16,
) -> Model:
    """Raises `invalid_model`, `unsupported_model` or `too_large`. `proto` is not changed."""
    # A file that is cut between two fields still parses.
    if not proto.HasField("graph") or not proto.opset_import:
        lacking = "opset" if proto.HasField("graph") else "graph"
        raise invalid(f"it has no {lacking}, so it may be truncated")
    if not proto.graph.output:
        raise invalid("its graph has no outputs")
    functions = {(each.domain, each.name, each.overload): each for each in proto.functions}
    structure.Survey(functions, most_nodes).count_graph(proto.graph)
    declared = opsets.declared_opset(proto.opset_import) or opsets.OLDEST_OPSET
    opset = max(declared, opsets.OLDEST_OPSET)
    if declared < opset:
        proto = _upgraded(proto, declared)

    missing = Missing()
    initializers = set(structure.initializer_names(proto.graph))
    inputs = [value for value in proto.graph.input if value.name not in initializers]
    outputs = proto.graph.output
    reserved = [value.name for value in (*inputs, *outputs)]
    values = Values(TensorReader(read_file, most_bytes), missing, reserved)
    _declare_inputs(inputs, values, missing)
    scope = Scope(ChainMap({value.name: value.name for value in inputs}), opset, [])
    converter = NodeConverter(opset, functions, values, missing, most_nodes)
    results = converter.convert_graph(proto.graph, scope)
    for value in outputs:
        types.check_type(value.type, f"the output {quoted(value.name)}", missing)
    if declared == 10:
        _check_old_resizes(scope.nodes, values, missing)
    if missing:
        raise missing.error()

    input_types = [_tensor_type(value, value.type) for value in inputs]
    output_types = {
        value.name: _tensor_type(value, values.type_of(result))
        for value, result in zip(outputs, results, strict=True)
    }
    graph = rewrites.without_unneeded(Branch(scope.nodes, tuple(results)), set())
    graph = rewrites.fold_batch_norms(graph, values, rewrites.count_reads(graph))
    graph = _with_output_names(graph, [value.name for value in outputs], values)
    read = rewrites.count_reads(graph)
    constants = {name: array for name, array in values.constants.items() if name in read}
    return Model(version, opset, input_types, list(output_types.values()), graph.nodes, constants)


def _upgraded(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    # A fault in the structure is named here, since ONNX's converter would only fail on it.
    graph = proto.graph
    given = {value.name for value in graph.input}.union(structure.initializer_names(graph))
    structure.needed_in_order(graph.node, given, (), [value.name for value in graph.output])
    if upgraded := opsets.upgraded(proto, opset):
        return upgraded
    raise unsupported(
        f"opset {opset}, from which this model cannot be converted; "
        f"export it with opset {opsets.OLDEST_OPSET} or later"
    )


def _check_old_resizes(nodes: Sequence[OnnxNode], values: Values, missing: Missing) -> None:
    """Where opset 10 shrinks, it rounds up to the nearest element. ONNX's converter rounds down."""
    for node in rewrites.all_nodes(nodes):
        if node.op_type == "Resize" and node.attributes.get("mode", "nearest") == "nearest":
            scales = values.constants.get(node.inputs[-1])
            if scales is None or (scales < 1).any():
                missing.attributes.add("Resize of opset 10 with mode='nearest', if it may shrink")


def _declare_inputs(
    inputs: Sequence[onnx.ValueInfoProto], values: Values, missing: Missing
) -> None:
    for value in inputs:
        what = f"the input {quoted(value.name)}"
        if not value.name:
            raise invalid("an input has no name")
        if value.name in values.types:
            raise invalid(f"{what} is declared twice")
        if not types.is_known(value.type):
            raise invalid(f"{what} has no type")
        types.check_type(value.type, what, missing)
        values.types[value.name] = types.declared_type(value)


def _tensor_type(value: onnx.ValueInfoProto, inferred: onnx.TypeProto) -> TensorType:
    declared = value.type.tensor_type.elem_type
    number = inferred.tensor_type.elem_type or declared
    if not number or not value.name:
        raise invalid(f"the output {quoted(value.name)} needs a name and a type")
    if declared not in (0, number):
        raise invalid(
            f"the output {quoted(value.name)} is declared as {types.dtype_name(declared)}, "
            f"but its node gives {types.dtype_name(number)}"
        )
    return TensorType(value.name, DTYPES[number], types.declared_shape(value))


def _with_output_names(graph: Branch, names: Sequence[str], values: Values) -> Branch:
    """The graph with its outputs under the names that the model declares."""
    computed = {name for node in graph.nodes for name in node.outputs}
    new_names: dict[str, str] = {}
    copies = []
    for name, result in dict(zip(names, graph.outputs, strict=True)).items():
        if result in values.constants:
            values.constants[name] = values.constants[result]
        elif result in computed and result not in new_names:
            new_names[result] = name
        elif result != name:
            copies.append(OnnxNode("Identity", "", (result,), (name,), {}))
    nodes = rewrites.renamed(Branch([*graph.nodes, *copies], ()), new_names).nodes
    return Branch(nodes, tuple(names))
