"""What ONNX's node tests leave out, for the operators on shapes, elements and indices."""

import tracemalloc

import numpy as np
import pytest
from onnx import ValueInfoProto, helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from support.engines import make_engine
from support.models import make_model, run_onnx
from teletensor.spec.errors import Error
from teletensor_service.onnx.operators import OPERATORS, find_operator

LEAST, MOST = -(2**63), 2**63 - 1
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4) % 7 - 2.5
MATRIX, VECTOR, EMPTY = CUBE[0], CUBE[0, 0], np.zeros((2, 0, 3), np.float32)


@pytest.fixture(scope="module")
def engine():
    return make_engine("cpu")


class Node:
    """One operator with its inputs. An input of None is left out."""

    def __init__(self, op_type, *inputs, opset=28, outputs=1, **attributes):
        self.op_type, self.opset, self.attributes = op_type, opset, attributes
        self.names = ["" if each is None else f"x{n}" for n, each in enumerate(inputs)]
        self.inputs = {n: np.array(a) for n, a in zip(self.names, inputs, strict=True) if n}
        self.outputs = [f"y{n}" for n in range(outputs)]

    def __repr__(self):
        return f"{self.op_type}-{self.opset}{self.attributes or ''}"

    def model(self, *, is_constant=False):
        """Its inputs are the call's, which only the device sees, or else constants."""
        node = helper.make_node(self.op_type, self.names, self.outputs, **self.attributes)
        # With free sizes, the operator's own checks meet the inputs, and not ONNX's.
        types = {name: (each.dtype, [None] * each.ndim) for name, each in self.inputs.items()}
        model = make_model([node], types, {}, opset=self.opset)
        model.graph.output.extend(ValueInfoProto(name=name) for name in self.outputs)
        inferred = shape_inference.infer_shapes(model).graph
        found = {
            e.name: e.type.tensor_type.elem_type for e in (*inferred.output, *inferred.value_info)
        }
        first = helper.np_dtype_to_tensor_dtype(next(iter(self.inputs.values())).dtype)
        for each in model.graph.output:
            each.type.tensor_type.elem_type = found.get(each.name) or first
        if is_constant:
            del model.graph.input[:]
            tensors = (numpy_helper.from_array(a, name) for name, a in self.inputs.items())
            model.graph.initializer.extend(tensors)
        return model

    def run(self, engine, *, is_constant=False):
        model = self.model(is_constant=is_constant)
        return list(run_onnx(engine, model, {} if is_constant else self.inputs).values())


def assert_gives(engine, node, expected):
    for is_constant in (False, True):
        for got, due in zip(node.run(engine, is_constant=is_constant), expected, strict=True):
            np.testing.assert_allclose(got, due, 1e-5, 1e-6, strict=True)


def ints(*numbers):
    return np.array(numbers, np.int64)


def floats(*numbers):
    return np.array(numbers, np.float32)


REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp".split()  # noqa: SIM905
OLD_FORMS = [
    Node("Squeeze", CUBE[:1, :, None], axes=[0, -2], opset=11),
    Node("Squeeze", CUBE[:1, :, None], opset=11),
    Node("Unsqueeze", MATRIX, axes=[0, 3], opset=11),
    Node("Split", CUBE, split=[1, 3], axis=-1, outputs=2, opset=11),
    Node("Split", CUBE, axis=1, outputs=3, opset=11),
    Node("ArgMax", CUBE, axis=-2, keepdims=0, opset=11),
    Node("Clip", CUBE, None, np.float32(1), opset=11),
    *(Node(f"Reduce{name}", CUBE, axes=[0, -1], keepdims=0, opset=11) for name in REDUCTIONS),
    *(Node(f"Reduce{name}", CUBE, opset=12) for name in REDUCTIONS),
]
EMPTIES = [
    Node("Add", EMPTY, floats(1)),
    Node("Concat", EMPTY, CUBE[:, :, :3], EMPTY, axis=1),
    Node("Gather", CUBE, ints(), axis=1),
    Node("Gather", EMPTY, ints(-1, 0), axis=2),
    Node("Flatten", EMPTY, axis=1),
    Node("Reshape", EMPTY, ints(0, 3, 0), allowzero=1),
    Node("Expand", MATRIX[:1], ints(0, 1)),
    Node("Tile", MATRIX, ints(0, 2)),
    Node("Pad", EMPTY, ints(0, 1, 0, 0, 1, 0), np.float32(7)),
    Node("Range", 3, 3, 1),
    Node("Range", 3, 0, 1),
    Node("NonZero", MATRIX * 0),
    Node("Compress", MATRIX, [False, False], axis=1),
    Node("ScatterND", MATRIX, np.zeros((0, 2), np.int64), floats()),
    Node("CumSum", EMPTY, 1),
    Node("ReduceSum", EMPTY, ints(1)),
    Node("Split", VECTOR, ints(0, 4, 0), outputs=3),
]
FROM_THE_END = [
    Node("Slice", CUBE, ints(-1, MOST), ints(LEAST, 0), ints(0, -1), ints(-1, -2)),
    Node("Slice", CUBE, ints(LEAST), ints(MOST), ints(1), ints(MOST)),
    Node("Slice", CUBE, ints(2), ints(1), ints(-1)),
    Node("Gather", CUBE, -1, axis=-2),
    Node("Gather", CUBE, [[-3]], axis=1),
    Node("Gather", CUBE, np.array([[-4, 3], [0, -1]], np.int32), axis=2),
    Node("GatherElements", MATRIX, [[-1, 0], [2, -4], [1, 1]], axis=-1),
    Node("GatherND", CUBE, [[[-1, -2]], [[0, 3]]], batch_dims=1),
    Node("ScatterND", MATRIX, [[-1], [2], [0]], MATRIX * 2, reduction="mul"),
    Node("ScatterElements", MATRIX, [[-1, -3]], [floats(8, 9)], axis=1),
    Node("Pad", MATRIX, ints(-1, 2, 1, -2), mode="edge"),
    Node("Range", 90, -5, -2),
    Node("Range", np.float32(9), np.float32(-5), np.float32(-0.25)),
    Node("OneHot", [-1, -3, -4, 3], 3, floats(0, 5), axis=0),
    Node("Div", ints(-7, 7, -7, 6), ints(2, -2, -2, -3)),
]


@pytest.mark.parametrize("node", OLD_FORMS + EMPTIES + FROM_THE_END, ids=repr)
def test_an_operator_agrees_with_onnx_s_reference(engine, node):
    assert_gives(engine, node, ReferenceEvaluator(node.model()).run(None, node.inputs))


def test_before_opset_13_softmax_joins_the_axes_from_its_own_on(engine):
    shares = np.exp(CUBE) / np.exp(CUBE).sum((1, 2), keepdims=True)
    assert_gives(engine, Node("Softmax", CUBE, opset=11), [shares])
    assert_gives(engine, Node("LogSoftmax", CUBE, axis=-2, opset=12), [np.log(shares)])
    first_peaks = np.eye(12, dtype=np.float32)[CUBE.reshape(2, 12).argmax(1)]
    assert_gives(engine, Node("Hardmax", CUBE, opset=11), [first_peaks.reshape(CUBE.shape)])


def test_a_backward_slice_from_before_the_start_has_the_first_element(engine):
    node = Node("Slice", VECTOR, ints(-9), ints(-9), ints(0), ints(-1))
    assert_gives(engine, node, [VECTOR[:1]])


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_padding_may_be_longer_than_the_input_along_any_axis(engine, mode):
    x, amounts = CUBE.reshape(2, 3, 1, 4), [(1, 3), (7, 0), (1, 1), (2, 9)]
    node = Node("Pad", x, np.transpose(amounts).ravel(), mode=mode)
    assert_gives(engine, node, [np.pad(x, amounts, mode)])


@pytest.mark.parametrize("depth", [0, 258, 259, 1537, 4500])
@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 0), (np.int8, 0), (np.int8, -128)])
def test_a_product_of_bytes_is_exact_where_its_sums_are_largest(engine, depth, dtype, zero_point):
    random, top = np.random.default_rng(depth), np.iinfo(dtype).max
    a = 255 - random.integers(0, 2, (2, 3, depth), np.uint8)
    b = (top - random.integers(0, 2, (depth, 5))).astype(dtype)
    node = Node("MatMulInteger", a, b, np.uint8(0), np.full(5, zero_point, dtype))
    expected = a.astype(np.int32) @ (b.astype(np.int32) - zero_point)
    for is_constant in (False, True):
        np.testing.assert_array_equal(
            *node.run(engine, is_constant=is_constant), expected, strict=True
        )


def test_zeros_quantize_dynamically_with_the_scale_1(engine):
    expected = [np.zeros(4, np.uint8), np.float32(1), np.uint8(0)]
    assert_gives(engine, Node("DynamicQuantizeLinear", VECTOR * 0, outputs=3), expected)


# Shape arithmetic


def draw(random, dtype, shape):
    """Small numbers, with the dtype's special ones among them."""
    if dtype is bool:
        return random.random(shape) < 0.5
    if np.dtype(dtype).kind == "f":
        special, small = [0.0, -0.0, 0.5, 2.5, np.inf, -np.inf, np.nan], random.normal(0, 9, 14)
    else:
        limits = np.iinfo(dtype)
        special, small = [limits.min, limits.max, 0, 1], random.integers(-9, 10, 8)
    return np.array(
        random.choice(np.array(special, dtype).tolist() + small.tolist(), shape)
    ).astype(dtype)


def shape_arithmetic(random):
    """Nodes for every operator that has an `on_host`, with operands of rank 0 among them."""
    shape = [(), (5,), (2, 3)][random.integers(3)]

    def some(dtype, count=1):
        shapes = [shape, *(shape[random.integers(3) :] for _ in range(count - 1))]
        return [draw(random, dtype, each) for each in shapes]

    for dtype in (np.int64, np.int32, np.float32):
        for name in ("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal"):
            yield Node(name, *some(dtype, 2))
        for name in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
            yield Node(name, *some(dtype, 2))
        yield from (
            Node(name, *some(dtype)) for name in ("Abs", "Neg", "Identity", "Shape", "Size")
        )
        yield from (Node("Pow", *some(dtype), dtype(exponent)) for exponent in (0.5, 1, 2, 3))
        yield Node("Mod", *some(dtype, 2), fmod=1)
        yield Node("Where", *some(bool), *some(dtype, 2))
        yield Node("Clip", *some(dtype), draw(random, dtype, ()), draw(random, dtype, ()))
        yield Node("Cast", *some(dtype), to=int(random.choice([1, 9, 10, 11, 16])))
    yield Node("Pow", *some(np.int64), random.integers(0, 70, shape))
    yield Node("CastLike", random.normal(0, 99, shape), 0)
    yield Node("Cast", *some(np.int64), to=6)
    for name in ("Sqrt", "Reciprocal", "Floor", "Ceil", "Round"):
        yield Node(name, *some(np.float32))
    yield from (Node(name, *some(bool, 2)) for name in ("And", "Or", "Xor", "Equal"))
    yield Node("Not", *some(bool))
    for name in REDUCTIONS[:1] + REDUCTIONS[2:5]:
        yield Node(f"Reduce{name}", *some(np.int32), keepdims=int(random.integers(2)))
    x, axis = draw(random, np.int64, (2, 1, 4)), int(random.integers(-3, 3))
    start, end, step = *random.integers(-6, 7, (2, 1)), random.choice([-3, -1, 1, 2], 1)
    yield Node("Slice", x, start, end, ints(axis), step)
    yield Node("Gather", x, random.integers(-x.shape[axis], x.shape[axis], shape), axis=axis)
    yield Node("Concat", x, x + 1, axis=axis)
    yield Node("Split", x, axis=-1, num_outputs=2, outputs=2)
    yield Node("Flatten", x, axis=axis)
    yield Node("Reshape", x, ints(0, -1))
    yield Node("Squeeze", x[:1, :, :1])
    yield Node("Unsqueeze", *some(np.int64), ints(-1, 0))
    yield Node("Transpose", x, perm=random.permutation(3).tolist())
    yield Node("Expand", *some(np.int64), ints(2, 1, 1))
    yield Node("Tile", x, ints(1, 2, 2))
    yield Node("ConstantOfShape", ints(*shape), value=numpy_helper.from_array(x[0, 0, :1]))


@pytest.mark.parametrize("seed", range(6))
def test_shape_arithmetic_on_the_host_gives_the_same_bits_as_the_device(engine, seed, monkeypatch):
    nodes = list(shape_arithmetic(np.random.default_rng(seed)))
    on_host = {name for name, forms in OPERATORS.items() if any(each.on_host for each in forms)}
    assert on_host <= {node.op_type for node in nodes}
    on_host = [node.run(engine, is_constant=True) for node in nodes]
    for node, results in zip(nodes, on_host, strict=True):
        monkeypatch.setattr(find_operator(node.op_type, node.opset), "on_host", None)
        # Only a known exponent becomes a product or a root, and `pow` rounds otherwise.
        on_device = node.run(engine, is_constant=node.op_type == "Pow")
        for got, due in zip(results, on_device, strict=True):
            assert (got.dtype, got.shape) == (due.dtype, due.shape), node
            # As text, the two zeros differ, and all NaNs are equal.
            assert repr(got.tolist()) == repr(due.tolist()), (node, node.inputs)


# Bad models

BYTES = MATRIX.astype(np.int8)
NONSENSE = [
    (Node("Gather", MATRIX, 3), "index 3"),
    (Node("Gather", MATRIX, [0, -4]), "index -4"),
    (Node("Gather", MATRIX, [0, 3]), "index 3"),
    (Node("GatherElements", MATRIX, [[-5]], axis=1), "index -5"),
    (Node("GatherND", MATRIX, [[0, 4]]), "index 4"),
    (Node("ScatterND", MATRIX, [[0, 4]], floats(1), reduction="max"), "index 4"),
    (Node("ScatterND", MATRIX, [[0]], [floats(1)]), "updates must be"),
    (Node("Compress", VECTOR, [False] * 4 + [True]), "index 4"),
    (Node("ReverseSequence", MATRIX, ints(1, 1, 1, 4)), "index 3"),
    (Node("ReverseSequence", MATRIX, ints(1, 1, 1, -1)), "index -2"),
    (Node("TensorScatter", CUBE, CUBE[:, :2], ints(0, 2)), "index 3"),
    (Node("Split", VECTOR, ints(-1, 5), outputs=2), "add up to 4"),
    (Node("Split", VECTOR, outputs=3, opset=13), "3 equal parts"),
    (Node("Split", VECTOR, num_outputs=2**60, outputs=2), "num_outputs"),
    (Node("Transpose", CUBE, perm=[0, 0, 1]), "perm"),
    (Node("Reshape", CUBE, ints(-2, 12)), "at least -1"),
    (Node("Reshape", CUBE, ints(-1, -1)), "[-1, -1]"),
    (Node("Reshape", CUBE, ints(5, 5)), "[5, 5]"),
    (Node("Reshape", VECTOR, ints(4, 0)), "no size"),
    (Node("Reshape", VECTOR, ints(4, *[1] * 999)), "dimensions"),
    (Node("Squeeze", CUBE, ints(0)), "size 1"),
    (Node("Unsqueeze", CUBE, ints(1, -4)), "twice"),
    (Node("Slice", CUBE, ints(0), ints(1), ints(0), ints(0)), "step"),
    (Node("Slice", CUBE, ints(0, 0), ints(1, 1), ints(0, -3)), "twice"),
    (Node("Expand", MATRIX[:1], ints(-1, 4)), "negative"),
    (Node("Expand", VECTOR, ints(2**40, 4)), "limit"),
    (Node("Tile", VECTOR, ints(-1)), "repeats"),
    (Node("Tile", VECTOR, ints(2**40)), "limit"),
    (Node("Range", 0, 2**40, 1), "limit"),
    (Node("Range", LEAST, MOST, 1), "overflow"),
    (Node("Range", 0, 5, 0), "steps of 0"),
    (Node("Range", 0.0, np.inf, 1.0), "inf"),
    (Node("Range", 0.0, 1e300, 1e-300), "overflow"),
    (Node("ConstantOfShape", ints(2**20, 2**20)), "limit"),
    (Node("ConstantOfShape", ints(-1)), "negative"),
    (Node("OneHot", [1], 2**40, floats(0, 1)), "limit"),
    (Node("OneHot", [1], -2, floats(0, 1)), "positive depth"),
    (Node("Pad", VECTOR, ints(2**40, 0), mode="reflect"), "limit"),
    (Node("Pad", VECTOR, ints(-3, -3)), "too short"),
    (Node("Pad", VECTOR, ints(1)), "2 amounts"),
    (Node("TopK", VECTOR, ints(5), outputs=2), "k must be"),
    (Node("ReduceSum", CUBE, ints(3)), "axis 3"),
    (Node("DepthToSpace", CUBE[None], blocksize=2**40), "cannot arrange"),
    (Node("DequantizeLinear", BYTES, floats(1, 2)), "must be [4]"),
    (Node("DequantizeLinear", BYTES, MATRIX, block_size=2**40), "must be [3, 1]"),
    (Node("MatMulInteger", BYTES, BYTES.T, BYTES[0]), "does not fit"),
]


@pytest.mark.parametrize(("node", "phrase"), NONSENSE, ids=lambda each: str(each)[:40])
@pytest.mark.parametrize("is_constant", [False, True])
def test_nonsense_gives_an_error_and_takes_little_memory(engine, node, phrase, is_constant):
    tracemalloc.start()
    try:
        with pytest.raises(Error) as caught:
            node.run(engine, is_constant=is_constant)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
    # ONNX's own checks may refuse constants first, in their own words.
    assert caught.value.code == "invalid_model" or phrase in str(caught.value)
