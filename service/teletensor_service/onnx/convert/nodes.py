"""One pass over a model's nodes, which checks each, infers its types, and inlines functions."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx
from onnx.defs import OpSchema

from ..model import Branch, OnnxNode
from ..operators import find_operator
from . import attributes, opsets, structure, types
from .refusals import Missing, SchemaViolation, describe, invalid, quoted
from .structure import FunctionKey
from .values import Values


class Scope(NamedTuple):
    """The graph or the function in which a node lies."""

    # From the file's names to the unique ones.
    names: ChainMap[str, str]
    opset: int
    # Where the converted nodes go.
    nodes: list[OnnxNode]
    # The attributes with which the enclosing function was called.
    arguments: Mapping[str, onnx.AttributeProto] = {}
    # The operator whose body this is, if it is one of ONNX's own.
    within: str = ""
    depth: int = 0


class NodeConverter:
    def __init__(
        self,
        opset: int,
        functions: Mapping[FunctionKey, onnx.FunctionProto],
        values: Values,
        missing: Missing,
        most_nodes: int,
    ) -> None:
        self._opset, self._functions = opset, functions
        self._values, self._missing = values, missing
        self._most_nodes, self._count = most_nodes, 0

    def convert_graph(self, graph: onnx.GraphProto, scope: Scope) -> list[str]:
        """The unique names of the graph's outputs. Its inputs are in the scope already."""
        initializers = structure.initializer_names(graph)
        outputs = [value.name for value in graph.output]
        given = {*scope.names.maps[0], *initializers}
        nodes, read = structure.needed_in_order(graph.node, given, scope.names, outputs)
        tensors: list[onnx.TensorProto | onnx.SparseTensorProto]
        tensors = [*graph.initializer, *graph.sparse_initializer]
        for name, tensor in zip(initializers, tensors, strict=True):
            if name in read:
                scope.names[name] = self._values.add_constant(tensor, name)
        self._convert_nodes(nodes, scope)
        return [scope.names[name] for name in outputs]

    def _convert_nodes(self, nodes: Sequence[onnx.NodeProto], scope: Scope) -> None:
        self._count += len(nodes)
        if self._count > self._most_nodes:
            raise structure.too_many_nodes(self._most_nodes)
        if scope.depth > structure.MOST_NESTING:
            raise structure.too_deep()
        for node in nodes:
            results = self._convert(attributes.resolve_references(node, scope.arguments), scope)
            pairs = zip(node.output, results, strict=False)
            scope.names.update((name, result) for name, result in pairs if name)

    def _convert(self, node: onnx.NodeProto, scope: Scope) -> Sequence[str]:
        """The unique names of the node's outputs."""
        inputs = [name and scope.names[name] for name in node.input]
        if function := self._functions.get(structure.function_key(node)):
            return self._inline(function, node, inputs, scope)
        is_standard = node.domain in opsets.ONNX_DOMAINS
        if is_standard and node.op_type == "Constant":
            return [self._values.add_constant(attributes.constant_tensor(node), node.output[0])]
        if is_standard and node.op_type == "If":
            return self._convert_if(node, inputs, scope)
        schema = opsets.find_schema(node.op_type, scope.opset) if is_standard else None
        if schema is None or any(True for _ in structure.subgraphs(node)):
            return self._note_missing(node, scope)
        try:
            return self._convert_operator(node, schema, inputs, scope)
        except SchemaViolation as error:
            raise invalid(f"{describe(node)}: {error}") from None

    def _convert_operator(
        self, node: onnx.NodeProto, schema: OpSchema, inputs: list[str], scope: Scope
    ) -> Sequence[str]:
        values = self._values
        outputs = self._name_outputs(node)
        if _is_variadic(schema.inputs) and "" in inputs:
            raise invalid(f"{describe(node)} has an input with no name")
        if _is_variadic(schema.outputs):
            outputs = [name or values.new_name("unused") for name in outputs]
        attributes.check_dtype_attributes(node, self._missing)
        self._infer(node, schema, _trimmed(inputs), _trimmed(outputs), scope)
        operator = find_operator(node.op_type, self._opset)
        # A `Model` has one opset, so a function's nodes must mean the same in that as in theirs.
        if operator and operator is find_operator(node.op_type, scope.opset):
            plain = attributes.plain_attributes(node, values.tensors, self._missing)
            self._missing.attributes.update(operator.unsupported(plain))
            scope.nodes.append(
                OnnxNode(node.op_type, node.name, _trimmed(inputs), _trimmed(outputs), plain)
            )
            return outputs
        if opsets.has_body(schema, scope.opset):
            input_types = [values.type_of(name) for name in inputs]
            is_typed = all(types.is_known(values.type_of(name)) for name in inputs if name)
            if self._missing and not is_typed:
                # What hides the types is listed already, and this operator may well work.
                return outputs
            if body := opsets.function_body(schema, scope.opset, node, input_types):
                within = scope._replace(within=scope.within or node.op_type)
                results = self._inline(body, node, inputs, within)
                # The schema often tells more of a shape than the body's own arithmetic does.
                for name, result in zip(outputs, results, strict=False):
                    if name in values.types and result not in values.constants:
                        values.types[result] = values.types[name]
                return results
        self._note_missing(node, scope)
        return outputs

    def _infer(
        self,
        node: onnx.NodeProto,
        schema: OpSchema,
        inputs: Sequence[str],
        outputs: Sequence[str],
        scope: Scope,
    ) -> None:
        values = self._values
        renamed = onnx.NodeProto(
            op_type=node.op_type,
            name=node.name,
            input=inputs,
            output=outputs,
            attribute=node.attribute,
        )
        given = {name: values.type_of(name) for name in inputs if name}
        inferred = types.check_and_infer(renamed, schema, scope.opset, given, values.elements)
        for name in filter(None, outputs):
            if name in inferred:
                values.types[name] = inferred[name]
                types.check_type(inferred[name], quoted(name), self._missing)

    def _inline(
        self, function: onnx.FunctionProto, call: onnx.NodeProto, inputs: list[str], scope: Scope
    ) -> list[str]:
        if len(inputs) > len(function.input) or len(call.output) > len(function.output):
            raise invalid(f"{describe(call)} has more inputs or outputs than its function")
        names = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        pairs = list(zip(call.output, function.output, strict=False))
        wanted = [inner for outer, inner in pairs if outer]
        nodes, _ = structure.needed_in_order(function.node, names, (), wanted)
        body = scope._replace(
            names=ChainMap(names),
            opset=opsets.declared_opset(function.opset_import) or scope.opset,
            arguments={each.name: each for each in (*function.attribute_proto, *call.attribute)},
            depth=scope.depth + 1,
        )
        self._convert_nodes(nodes, body)
        if not all(names.get(inner) for inner in wanted):
            raise invalid(f"{describe(call)} has an output that its function does not give")
        return [outer and names[inner] for outer, inner in pairs]

    def _convert_if(self, node: onnx.NodeProto, inputs: list[str], scope: Scope) -> Sequence[str]:
        values = self._values
        graphs = {each.name: each.g for each in node.attribute if each.HasField("g")}
        if sorted(graphs) != ["else_branch", "then_branch"] or len(inputs) != 1 or not inputs[0]:
            raise invalid(f"{describe(node)} needs a condition, a then_branch and an else_branch")
        if any(graph.input or len(graph.output) != len(node.output) for graph in graphs.values()):
            raise invalid(f"each branch of {describe(node)} must have its outputs, and no input")
        if values.type_of(inputs[0]).tensor_type.elem_type not in (0, onnx.TensorProto.BOOL):
            raise invalid(f"the condition of {describe(node)} is not of bools")
        branches = [self._branch(graphs[name], scope) for name in ("then_branch", "else_branch")]
        outputs = tuple(values.new_name(name) for name in node.output)
        for name, *results in zip(outputs, *(each.outputs for each in branches), strict=True):
            first, second = map(values.type_of, results)
            if "" in results:
                raise invalid(f"a branch of {describe(node)} gives an input that was left out")
            if len({each.tensor_type.elem_type for each in (first, second)} - {0}) > 1:
                raise invalid(f"the branches of {describe(node)} give different dtypes")
            known = first if types.is_known(first) else second
            values.types[name] = first if first == second else types.without_shape(known)
        scope.nodes.append(OnnxNode("If", node.name, tuple(inputs), outputs, {}, tuple(branches)))
        return outputs

    def _branch(self, graph: onnx.GraphProto, scope: Scope) -> Branch:
        names = {value.name: self._values.new_name(value.name) for value in graph.input}
        inner = scope._replace(names=scope.names.new_child(names), nodes=[], depth=scope.depth + 1)
        outputs = self.convert_graph(graph, inner)
        return Branch(inner.nodes, tuple(outputs))

    def _note_missing(self, node: onnx.NodeProto, scope: Scope) -> list[str]:
        is_standard = node.domain in opsets.ONNX_DOMAINS
        name = quoted(f"{'ai.onnx' if is_standard else node.domain}.{node.op_type}")[1:-1]
        if is_standard and not opsets.find_schema(node.op_type, scope.opset):
            name += f" (which opset {scope.opset} does not have)"
        self._missing.operators.add(f"{name} (for {scope.within})" if scope.within else name)
        # A loop's body may lack more.
        for graph in structure.subgraphs(node):
            self._branch(graph, scope)
        return self._name_outputs(node)

    def _name_outputs(self, node: onnx.NodeProto) -> list[str]:
        return [name and self._values.new_name(name) for name in node.output]


def _is_variadic(parameters: Iterable[OpSchema.FormalParameter]) -> bool:
    return any(each.option == OpSchema.FormalParameterOption.Variadic for each in parameters)


def _trimmed(names: list[str]) -> tuple[str, ...]:
    """Without the optional ones at the end that are left out."""
    count = max((index + 1 for index, name in enumerate(names) if name), default=0)
    return tuple(names[:count])
