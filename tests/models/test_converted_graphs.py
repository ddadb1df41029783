"""What the converter makes of a graph. ONNX's reference evaluator computes both sides."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from support.model_files import SEED_MODELS, convert, convert_or_refuse, parse
from teletensor.spec.errors import Error
from teletensor_service.onnx.operators import OPERATORS

X = np.float32([[1, -2, 3], [-4, 5, 6]])


def evaluate(model, **inputs):
    def graph(nodes, outputs):
        described = map(helper.make_empty_tensor_value_info, outputs)
        return helper.make_graph([*map(node_proto, nodes)], "g", [], [*described])

    def node_proto(node):
        attributes = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in node.attributes.items()
        }
        for name, branch in zip(("then_branch", "else_branch"), node.branches, strict=False):
            attributes[name] = graph(*branch)
        return helper.make_node(node.op_type, node.inputs, node.outputs, **attributes)

    whole = graph(model.nodes, [each.name for each in model.outputs])
    evaluator = ReferenceEvaluator(whole, opsets={"": model.opset})
    return evaluator.run(None, {**model.constants, **inputs})


def unary(body, constants="", opset=18, functions=""):
    head = f"g (float[2, 3] x) => (float[?, ?] y) <{constants}>"
    return parse(f"{head} {{ {body} }} {functions}", opset)


def op_types(model):
    return [node.op_type for node in model.nodes]


def refusal(proto, code):
    with pytest.raises(Error) as raised:
        convert(proto)
    assert raised.value.code == code
    return str(raised.value)


def test_free_dimensions_are_a_name_or_none():
    proto = parse("g (float[n, ?, -1, 0, 3] x, int64 k, bool[] b) => (float[] y) { y = Neg(x) }")
    model = convert(proto)
    assert [each.shape for each in model.inputs] == [("n", None, None, 0, 3), (), None]
    assert model.outputs == [("y", np.float32, None)]


def test_nodes_are_sorted_and_those_that_no_output_needs_are_dropped():
    body = "y = Neg(b) unread = local.Unknown(x, w) b = Abs(a) a = Relu(x)"
    model = convert(unary(body, "float[1] w = {1}"))
    assert (op_types(model), model.constants) == (["Relu", "Abs", "Neg"], {})


def test_constants_of_every_form_are_merged_where_they_are_equal():
    body = """
        a = Constant<value_floats = [0.0, 2.0, 0.0]>()
        b = Constant<value = float[3] {0, 2, 0}>()
        c = Constant<value_float = 4.0>()
        s = Constant<value_ints = [3, 2]>()
        t = Sum(x, a, b, c, w, sparse, by_coordinates)
        y = Reshape(t, s)"""
    proto = unary(body, "float[3] w = {0, 2, 0}")
    for name, indices in (("sparse", [1]), ("by_coordinates", [[1]])):
        values = numpy_helper.from_array(np.float32([2]), name)
        positions = numpy_helper.from_array(np.int64(indices))
        proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, [3]))
    model = convert(proto)
    assert (op_types(model), len(model.constants)) == (["Sum", "Reshape"], 3)
    expected = (X + np.float32([4, 14, 4])).reshape(3, 2)
    np.testing.assert_array_equal(evaluate(model, x=X)[0], expected)


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16", "BOOL", "INT8", "UINT32", "DOUBLE"])
def test_a_tensor_may_list_its_elements_one_by_one(dtype):
    proto = parse("g () => (float[] y) { y = Cast<to = 1>(w) }")
    proto.graph.initializer.append(
        helper.make_tensor("w", getattr(TensorProto, dtype), [2], [1, 0])
    )
    assert convert(proto).constants["w"].tolist() == [1, 0]


def test_an_initializer_that_is_also_an_input_is_a_constant():
    model = convert(parse("g (float x, float w = {2}) => (float y) { y = Mul(x, w) }"))
    assert ([each.name for each in model.inputs], list(model.constants)) == (["x"], ["w"])


def test_an_output_may_be_an_input_a_constant_or_another_output():
    model = convert_or_refuse(
        parse("""
        g (float x) => (float x, float w, float v, float a, float a, float b, float c)
        <float w = {2}, float v = {2}> { a = Neg(x) b = local.same(a) c = local.same(x) }
        FUNCTION same (p) => (p) {}""")
    )
    assert [each.name for each in model.outputs] == ["x", "w", "v", "a", "b", "c"]
    assert evaluate(model, x=np.array(3, np.float32)) == [3, 2, 2, -3, -3, 3]


def test_functions_are_inlined_with_their_attributes_and_optional_inputs():
    functions = """
        FUNCTION outer <by> (x, top) => (y, unread) {
            t = local.inner<slope: float = @by>(x)
            y = Clip(t, , top)
            unread = local.Unknown(x)
        }
        FUNCTION inner <slope: float = 0.5> (x) => (t) { t = LeakyRelu<alpha: float = @slope>(x) }
    """
    body = "t = local.outer<by = 3.0>(x, four) y = local.outer(t)"
    model = convert_or_refuse(unary(body, "float four = {4}", functions=functions))
    np.testing.assert_array_equal(evaluate(model, x=X)[0], [[1, -3, 3], [-6, 4, 4]])


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("HardSigmoid", "y = HardSigmoid<beta = 0.25>(x)"),
        ("LayerNormalization", "a = Neg(x) y = LayerNormalization(a, w)"),
    ],
)
def test_an_operator_that_the_table_lacks_runs_by_its_function_body(monkeypatch, name, body):
    monkeypatch.delitem(OPERATORS, name)
    proto = unary(body, "float[3] w = {1, 2, 3}")
    model = convert_or_refuse(proto)
    assert name not in op_types(model)
    expected = ReferenceEvaluator(proto).run(None, {"x": X})
    np.testing.assert_allclose(evaluate(model, x=X), expected, rtol=1e-5)


@pytest.mark.parametrize(("condition", "expected"), [(True, 2 * -X), (False, 3 + X)])
def test_branches_keep_their_own_values_and_see_the_outer_ones(condition, expected):
    model = convert_or_refuse(
        parse("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
            y = If(c) <
                then_branch = t () => (float[] r) <float k = {2}> { r = Mul(late, k) },
                else_branch = e () => (float[] r) <float k = {3}> { r = Add(x, k) }>
            late = Neg(x)
        }""")
    )
    np.testing.assert_array_equal(evaluate(model, x=X, c=np.array(condition))[0], expected)


def test_shapes_that_do_not_fit_are_left_for_the_call():
    assert op_types(convert(unary("y = MatMul(x, x)"))) == ["MatMul"]


def conv_and_norm(conv, weight_shape, has_bias=True, outputs="float[] y"):
    proto = parse(f"""g (float[1, 4, 5] x) => ({outputs}) {{
        a = {conv}(x, w{", b" * has_bias})
        y = BatchNormalization<epsilon = 0.25>(a, scale, shift, mean, variance)
    }}""")
    rng = np.random.default_rng(0)
    for name in ("w", "b", "scale", "shift", "mean", "variance"):
        array = rng.random(weight_shape if name == "w" else 6, np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    ("conv", "shape"),
    [("Conv", (6, 4, 3)), ("Conv<group = 2>", (6, 2, 3)), ("ConvTranspose", (4, 6, 3))],
)
def test_batch_norm_folds_into_its_convolution(conv, shape, has_bias):
    proto = conv_and_norm(conv, shape, has_bias)
    model = convert_or_refuse(proto)
    assert (len(model.nodes), len(model.constants)) == (1, 2)
    x = np.random.default_rng(1).random((1, 4, 5), np.float32)
    expected = ReferenceEvaluator(proto).run(None, {"x": x})
    np.testing.assert_allclose(evaluate(model, x=x), expected, atol=1e-5)


def test_batch_norm_scales_each_group_of_a_transposed_convolution():
    proto = conv_and_norm("ConvTranspose<group = 2>", (4, 3, 3))
    given = {each.name: numpy_helper.to_array(each) for each in proto.graph.initializer}
    factors = given["scale"] / np.sqrt(given["variance"] + 0.25)
    model = convert(proto)
    weight = model.constants[model.nodes[0].inputs[1]]
    np.testing.assert_allclose(weight[:2], given["w"][:2] * factors[:3, None], rtol=1e-6)
    np.testing.assert_allclose(weight[2:], given["w"][2:] * factors[3:, None], rtol=1e-6)


def test_batch_norm_stays_if_something_else_reads_the_convolution():
    proto = conv_and_norm("Conv", (6, 4, 3), outputs="float[] y, float[] a")
    assert op_types(convert(proto)) == ["Conv", "BatchNormalization"]


def test_an_old_opset_is_upgraded():
    assert convert(unary("y = Sin(x)", opset=7)).opset == 11
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 4)
    powers = np.exp(x[..., :3].repeat(2, axis=2))
    expected = powers / powers.sum(axis=2, keepdims=True)
    np.testing.assert_allclose(evaluate(convert(SEED_MODELS[3]), x=x)[0], expected, rtol=1e-5)


def test_an_opset_that_would_be_misread_is_refused():
    newer = onnx.defs.onnx_opset_version() + 1
    assert f"opset {newer}" in refusal(unary("y = Neg(x)", opset=newer), "unsupported_model")
    shrinking = unary("y = Resize(x, s)", "float[2] s = {1, 0.7}", opset=10)
    assert "Resize of opset 10" in refusal(shrinking, "unsupported_model")


def test_all_that_is_missing_is_listed_at_once():
    proto = parse(
        """
        g (float[1, 1, 2, 2] x, string[1] text, seq(float[1]) many, int64 n)
        => (float[] a, float[] b, float[] c, float[] d, complex64[] e, float[] f) {
            first = local.First(x)
            a = local.Second(first)
            b = Pad<mode = "spiral">(x, pads)
            pads = Constant<value_ints = [0, 0, 0, 0, 0, 0, 0, 0]>()
            small = Cast<to = 17>(x)
            c = Cast<to = 1>(small)
            d = Loop(n, , x) <body = l (int64 i, bool go, float[] v) => (bool go, float[] u) {
                u = local.InLoop(v)
            }>
            e = local.First(nibbles)
            f = Gelu(x)
        }""",
        opset=19,
    )
    proto.graph.initializer.append(helper.make_tensor("nibbles", TensorProto.INT4, [2], [1, 2]))
    assert refusal(proto, "unsupported_model") == (
        "the model needs what is not supported: operators: "
        "ai.onnx.Gelu (which opset 19 does not have), ai.onnx.Loop, "
        "local.First, local.InLoop, local.Second; attributes: Pad with mode='spiral'; "
        "dtypes: complex64, float8e4m3fn, int4, sequence, string"
    )


def test_the_operators_of_onnx_runtime_are_refused_with_their_origin():
    proto = unary("y = com.microsoft.FastGelu(x)")
    assert "FastGelu; ONNX Runtime's optimizer" in refusal(proto, "unsupported_model")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Neg(b) a = Add(x, b) b = Neg(a)", "has a cycle, through the '(Add|Neg)' node"),
        ("y = Add(x, y)", "has a cycle"),
        ("y = Add(x, absent)", "reads 'absent', which is not defined"),
        ("z = Neg(x)", "the output 'y' is not defined"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("y = Add(x)", "'Add' node that gives 'y'.*input size 1"),
        ('y = Concat<axis = 0>(x, "", x)', "an input with no name"),
        ("y = Concat(x, x)", "Required attribute 'axis'"),
        ("y = Softmax<axis = 1.5>(x)", "Mismatched attribute type"),
        ("y = Softmax<axes = 1>(x)", "Unrecognized attribute: axes"),
        ("s = Shape(x) y = Add(x, s)", "inconsistent type"),
        ("y = Cast<to = 99>(x)", "dtype number 99"),
        ("y = Shape(x)", "declared as float32, but its node gives int64"),
        ("y = Constant()", "one attribute"),
        ("y = If(x)", "needs a condition, a then_branch and an else_branch"),
        ("y = local.ping(x)", "the function 'ping' is recursive"),
    ],
)
def test_a_broken_graph_is_refused_with_its_cause(body, cause):
    functions = """FUNCTION ping (p) => (q) { q = local.pong(p) }
        FUNCTION pong (p) => (q) { q = local.ping(p) }"""
    with pytest.raises(Error, match=cause) as raised:
        convert(unary(body, functions=functions))
    assert raised.value.code == "invalid_model"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "needs 12 bytes but has 8"),
        ({"dims": [2**40], "float_data": [1]}, f"needs {2**40} elements but has 1"),
        ({"dims": [-1]}, "must not be negative"),
        ({"dims": [2**62, 4]}, "overflow"),
        ({"dims": [1] * 33, "float_data": [1]}, "at most 32 dimensions"),
        ({"data_type": TensorProto.BOOL, "raw_data": b"\2"}, "neither 0 nor 1"),
        ({"data_type": TensorProto.BOOL, "int32_data": [256]}, "neither 0 nor 1"),
    ],
)
def test_a_tensor_that_does_not_match_its_data_is_refused(fields, cause):
    proto = unary("y = Cast<to = 1>(w)")
    proto.graph.initializer.add(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})
    assert cause in refusal(proto, "invalid_model")


def test_a_sparse_tensor_counts_as_dense_against_the_quota():
    proto = unary("y = Neg(w)")
    values, indices = numpy_helper.from_array(X[0], "w"), numpy_helper.from_array(np.arange(3))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**50]))
    assert "disk quota" in refusal(proto, "too_large")


def function_chain(length, body):
    functions = [
        f"FUNCTION f{n} (p) => (q) {{ {body.replace('NEXT', f'local.f{n + 1}')} }}"
        for n in range(length)
    ]
    functions.append(f"FUNCTION f{length} (p) => (q) {{ q = Neg(p) }}")
    return unary("y = local.f0(x)", functions=" ".join(functions))


def nested_ifs(depth):
    proto = unary("y = Neg(x)", "bool c = {1}")
    graph = proto.graph
    for _ in range(depth):
        del graph.node[:]
        node = graph.node.add(op_type="If", input=["c"], output=["y"])
        for name, output in (("else_branch", "x"), ("then_branch", "y")):
            graph = node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            graph.output.add(name=output)
    graph.output[0].name = "x"
    return proto


def test_nodes_and_nesting_have_a_stated_limit():
    assert "more than 1000 nodes" in refusal(
        function_chain(20, "t = NEXT(p) u = NEXT(t) q = NEXT(u)"), "too_large"
    )
    assert op_types(convert(function_chain(23, "q = NEXT(p)"))) == ["Neg"]
    assert op_types(convert(nested_ifs(24))) == ["If"]
    for proto in (function_chain(24, "q = NEXT(p)"), nested_ifs(25), nested_ifs(200)):
        assert "more than 24 deep" in refusal(proto, "too_large")


@pytest.mark.parametrize("name", [b"rows", b"given", b"between", b"Softmax", b"axis"])
def test_a_name_must_be_utf_8(name):
    proto = parse("""g (float[rows] given) => (float[] y) {
        between = Softmax<axis = 0>(given) y = Neg(between) }""")
    body = proto.SerializeToString().replace(name, b"\xff" + name[1:])
    assert "not valid UTF-8" in refusal(body, "invalid_model")


def test_names_in_a_message_are_cut_and_escaped():
    proto = unary("y = Neg(x, x)")
    proto.graph.node[0].name = "\x1b[2J\n" * 10_000
    message = refusal(proto, "invalid_model")
    assert message.isprintable()
    assert len(message) < 1000
