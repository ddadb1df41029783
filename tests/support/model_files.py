"""Small ONNX files, and random changes to them, for the tests of the converter."""

import io
import tempfile
import zipfile

import onnx
import onnx.parser
from onnx import AttributeProto, helper

from teletensor.spec.errors import Error
from teletensor_service.onnx.conversion import ConversionLimits
from teletensor_service.onnx.convert.upload import model_from_upload
from teletensor_service.onnx.model import ModelOptions
from teletensor_service.onnx.operators import OPERATORS
from teletensor_service.onnx.stored import read_model, write_model

from .patience import PATIENCE_SECONDS

LIMITS = ConversionLimits(2**22, 1000, 2**30, PATIENCE_SECONDS)


def parse(text, opset=18):
    """A model from ONNX's text form. Its own functions are in the domain `local`."""
    imports = f'"": {opset}, "local": 1'
    text = text.replace("FUNCTION", f'<domain: "local", opset_import: [{imports}]>')
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """`files` has bytes or a model, by a name or a `ZipInfo`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name) if isinstance(name, str) else name
            archive.writestr(entry, as_bytes(content), method)
    return buffer.getvalue()


def as_bytes(body):
    return body if isinstance(body, bytes) else body.SerializeToString()


def with_external_data(location, **fields):
    """A model that adds to its input the four floats at `location`."""
    proto = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
    tensor = proto.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    return proto


def convert(body, limits=LIMITS, **options):
    """What the child process does, but in this one. It gives the model as it is read back."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as target:
        source.write(as_bytes(body))
        source.flush()
        model = model_from_upload(source, "", ModelOptions(**options), limits)
        write_model(model, target, limits.most_bytes)
        return read_model(target)


def convert_or_refuse(body):
    """The model, or None if it is refused in one of the ways that a push may be."""
    try:
        model = convert(body)
    except Error as error:
        if error.code not in ("invalid_model", "unsupported_model", "too_large"):
            raise
        if not str(error).isprintable():
            raise
        return None
    defined = [*(each.name for each in model.inputs), *model.constants]
    _check_names(model.nodes, [each.name for each in model.outputs], {"", *defined}, defined)
    assert len(defined) == len(set(defined))
    return model


def _check_names(nodes, outputs, visible, defined):
    for node in nodes:
        assert visible.issuperset(node.inputs)
        assert "" not in (*node.inputs[-1:], node.outputs[-1])
        for branch in node.branches:
            _check_names(branch.nodes, branch.outputs, set(visible), defined)
        visible.update(node.outputs)
        defined.extend(filter(None, node.outputs))
    assert all(name and name in visible for name in outputs)


SEED_MODELS = [
    parse("""
        g (float[n, 2, 4] x) => (float[n, 2] y)
        <float[2, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] s = {1, 2}> {
            a = Conv<pads = [1, 1], strides = [1], group = 1>(x, w)
            b = BatchNormalization<epsilon = 0.1>(a, s, s, s, s)
            c = MaxPool<kernel_shape = [2]>(b)
            axes = Constant<value_ints = [2]>()
            y = ReduceSum<keepdims = 0>(c, axes)
        }"""),
    parse("""
        g (float[n, 3] x, bool c) => (float[?, ?] y, int64[2] s) {
            s = Shape(x)
            y = If(c) <
                then_branch = t () => (float[?, ?] a) { a = local.scale<by = 2.0>(x) },
                else_branch = e () => (float[?, ?] b) {
                    k = ConstantOfShape<value = float[1] {3}>(s)
                    b = Concat<axis = 0>(x, k)
                }>
        }
        FUNCTION scale <by> (p) => (q) { k = Constant<value_float: float = @by>() q = Mul(p, k) }
        """),
    parse("""
        g (float[2, n] x, int64[2] i) => (float[?, ?] y, int32[?, ?] z)
        <int64[2] shape = {-1, 2}, float[2] s = {1, 2}, bool[2] m = {1, 0}> {
            a = Gather<axis = 1>(x, i)
            b = Reshape(a, shape)
            c = LayerNormalization<axis = -1>(b, s)
            d, e = Split<axis = 0, num_outputs = 2>(c)
            f = Transpose<perm = [1, 0]>(d)
            h = MatMul(f, e)
            y = Where(m, h, s)
            z = Cast<to = 6>(e)
        }"""),
    parse(
        """g (float[1, 2, 4] x) => (float[?, ?, ?] y) <float[3] s = {1, 1, 2}> {
            a = Pad<pads = [0, 0, 1, 0, 0, 1], mode = "edge">(x)
            b = Slice<starts = [1], ends = [4], axes = [2]>(a)
            c = Upsample(b, s)
            y = Softmax<axis = 2>(c)
        }""",
        opset=9,
    ),
]
SEED_FILES = [
    *map(as_bytes, SEED_MODELS),
    *(
        zipped({"a/m.onnx": with_external_data("w", offset=4), "a/w": bytes(20)}, method)
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    ),
]
_INTEGERS = (0, 1, 2, 3, -1, -2, 5, 7, 9, 11, 16, 2**31 - 1, 2**62, -(2**63))


def mutated(proto, rng):
    """A copy with a few fields changed, which unlike changed bytes always parses."""
    proto = onnx.ModelProto.FromString(proto.SerializeToString())
    for _ in range(rng.choice((1, 1, 2, 3))):
        fields = list(_fields(proto))
        texts = [each for _, _, value in fields for each in _listed(value) if isinstance(each, str)]
        message, field, value = rng.choice(fields)
        if field.name == "op_type":
            message.op_type = rng.choice(sorted(OPERATORS))
        elif rng.random() < 0.1:
            message.ClearField(field.name)
        elif field.name == "attribute" and field.message_type and rng.random() < 0.5:
            value.append(helper.make_attribute(rng.choice(texts), rng.choice(_INTEGERS)))
        elif field.is_repeated:
            _change_list(value, rng, texts, field)
        elif field.message_type is None and field.enum_type is None:
            setattr(message, field.name, _another(value, rng, texts, field))
        elif isinstance(message, AttributeProto):
            message.type = rng.choice(AttributeProto.AttributeType.values())
    return proto


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for each in value if field.is_repeated else [value]:
                yield from _fields(each)


def _listed(value):
    return value if hasattr(value, "append") else [value]


def _change_list(values, rng, texts, field):
    at, chance = rng.randrange(len(values)), rng.random()
    if chance < 0.2:
        del values[at]
    elif chance < 0.4 or hasattr(values[at], "ListFields"):
        values.insert(rng.randrange(len(values)), values[at])
    else:
        values[at] = _another(values[at], rng, texts, field)


def _another(value, rng, texts, field):
    if isinstance(value, str):
        return rng.choice(["", "\n<b>", *texts])
    if isinstance(value, bytes):
        return rng.choice([b"", b"\xff", b"reflect"])
    if isinstance(value, float):
        return rng.choice([0.0, -1.0, 1e30, float("inf"), float("nan")])
    is_wide = field.type == field.TYPE_INT64
    return rng.choice(_INTEGERS if is_wide else _INTEGERS[:-2])
