"""Each pass of the planner, on small graphs. tests/compile/test_programs.py checks their values."""

import numpy as np
import pytest

from support.cpu_device import needs_cpu_device
from support.programs import factors, random_view
from teletensor.spec.dtypes import float32
from teletensor.spec.graph import Graph, Node, Placeholder
from teletensor.spec.layout import Layout, View, as_array
from teletensor.spec.ops import OPS
from teletensor.spec.value import Value
from teletensor_service.planner.dataflow import Folded
from teletensor_service.planner.passes.constants import fold_constants
from teletensor_service.planner.passes.copies import composed, remove_copies
from teletensor_service.planner.passes.expand import expand_composites, separate_outputs
from teletensor_service.planner.passes.fuse import FusedNode, fuse
from teletensor_service.planner.passes.inputs import InputAssumptions, specialize_inputs
from teletensor_service.planner.passes.siblings import join_sibling_products
from teletensor_service.planner.passes.simplify import (
    merge_common_nodes,
    remove_dead_nodes,
    remove_overwrites,
)
from teletensor_service.planner.plan import plan_graph

SQUARE = Layout.row_major((8, 8))


def graph_of(function, **assumptions):
    """The graph of a function whose arguments are 8 x 8 float32 tensors."""
    nodes = []

    class Recorded(Value):
        @staticmethod
        def _function(name):
            def call(*args, **kwargs):
                op = OPS[name]
                given = op.by_name(args, kwargs)
                _, parsed, meta = op.bind({k: getattr(v, "_view", v) for k, v in given.items()})
                operands = [parsed.get(each) for each in op.operand_names(parsed)]
                operands = [each if type(each) is View else None for each in operands]
                made = [View(dtype, at, Placeholder(size)) for dtype, at, size in meta.outputs]
                nodes.append(Node(op, meta, operands, operands[:1] if op.in_place else made))
                return Recorded(nodes[-1].results[0])

            return call

        def __getattr__(self, name):
            return lambda *args, **kwargs: self._function(name)(self, *args, **kwargs)

    inputs = [View(float32, SQUARE, Placeholder(64)) for _ in range(function.__code__.co_argcount)]
    returned = function(*map(Recorded, inputs))
    outputs = [each._view for each in (returned if type(returned) is tuple else [returned])]
    return specialize_inputs(Graph(inputs, nodes, outputs), InputAssumptions(**assumptions))


def ops(nodes):
    """A fused node's are joined by +."""
    members = (each.members if type(each) is FusedNode else [each] for each in nodes)
    return " ".join("+".join(node.op.name for node in each) for each in members)


@pytest.fixture
def kernels(engine):
    return engine.devices.cpu.target.kernels


@needs_cpu_device
def test_a_composite_becomes_its_parts(kernels):
    expanded = ops(expand_composites(graph_of(lambda x: x.rms_norm(8).neg()), kernels).nodes)
    assert "rsqrt" in expanded
    assert "rms_norm" not in expanded


def test_an_output_that_is_an_input_a_view_or_a_repeat_is_copied():
    graph = separate_outputs(graph_of(lambda x: (x, (y := x.neg()), y, x.abs().T)))
    assert ops(graph.nodes) == "neg abs copy copy copy"
    assert len({each.storage for each in (*graph.inputs, *graph.outputs)}) == 5


def test_a_source_that_may_overlap_the_target_is_copied_first():
    assert ops(graph_of(lambda x, y: x.copy_(y)).nodes) == "copy_"
    assert ops(graph_of(lambda x, y: x.copy_(y), aliases=((0, 0), (1, 0))).nodes) == "copy copy_"


def test_only_a_write_over_a_whole_intermediate_becomes_a_new_value():
    def writes(x):
        whole, part = x.neg(), x.abs()
        return whole.copy_(x[0]), part[1:].copy_(x[0]), x.copy_(whole)

    assert ops(remove_overwrites(graph_of(writes)).nodes) == "neg abs copy copy_ copy_"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x * 2).exp() + (x * 2).exp(), "mul exp add"),
        (lambda x: x * 2 + x * 3, "mul mul add"),
        (lambda x: x * 0.0 + x * -0.0, "mul mul add"),
        (lambda x: x.neg() + x.T.neg(), "neg neg add"),
        (lambda x: x.neg() + x.clamp_(0).neg(), "neg clamp_ neg add"),
        (lambda x: x.neg() + x.neg().clamp_(0), "neg neg clamp_ add"),
    ],
)
def test_equal_calls_on_equal_values_merge(function, expected):
    assert ops(merge_common_nodes(graph_of(function)).nodes) == expected


def test_what_no_output_and_no_input_depends_on_is_removed():
    def function(x):
        x.exp().sin().clamp_(0)
        x.copy_(x.neg())
        return x.abs()

    assert ops(remove_dead_nodes(graph_of(function)).nodes) == "neg copy_ abs"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.T.contiguous() @ x, "matmul"),
        (lambda x: x[:, :4].contiguous().softmax(1), "softmax"),
        (lambda x: x.T.contiguous().softmax(1), "copy softmax"),
        (lambda x: x.T.reshape(64).neg(), "copy neg"),
        (lambda x: x.clone() + x.clamp_(0), "copy clamp_ add"),
        (lambda x: x.clone(), "copy"),
    ],
)
def test_a_copy_is_left_out_where_its_readers_can_use_the_view(function, expected):
    assert ops(remove_copies(graph_of(function)).nodes) == expected


def test_a_composed_layout_shows_the_same_elements():
    rng, found = np.random.default_rng(0), 0
    for _ in range(500):
        elements = np.arange(120)
        whole = Value(View(elements.dtype, Layout.row_major((4, 5, 6)), elements))
        source = random_view(rng, whole, as_array(whole._view))[0]
        copy = as_array(source._view).copy().ravel()
        shape = factors(rng, copy.size)
        view = Value(View(copy.dtype, Layout.row_major(shape), copy))
        view, expected = random_view(rng, view, copy.reshape(shape))
        if (layout := composed(view._view.layout, source._view.layout)) and expected.size:
            found += 1
            assert np.array_equal(as_array(View(copy.dtype, layout, elements)), expected)
    assert found > 150


@needs_cpu_device
def test_what_follows_from_constants_alone_is_folded(kernels):
    graph = fold_constants(graph_of(lambda x, w: x @ (w * 2).exp(), constant={1}), kernels)
    folded = graph.nodes[0].operands[1].storage
    assert (ops(graph.nodes), type(folded), ops(folded.graph.nodes)) == (
        "matmul",
        Folded,
        "mul exp",
    )
    unfolded = fold_constants(graph_of(lambda x, w: x @ w.exp(), captured={1}), kernels)
    assert ops(unfolded.nodes) == "exp matmul"


def test_products_of_one_input_with_captured_weights_are_joined():
    def attention(x, q, k, v):
        return x.linear(q, q[0]), x.linear(k), x @ v

    joined = join_sibling_products(graph_of(attention, captured={1, 2, 3}))
    assert (ops(joined.nodes), joined.nodes[0].results[0].shape) == (
        "linear copy copy copy",
        (8, 24),
    )
    assert ops(join_sibling_products(graph_of(attention)).nodes) == "linear linear matmul"
    written = graph_of(lambda x, q, k: (x @ q, x.clamp_(0) @ k), captured={1, 2})
    assert join_sibling_products(written) is written


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b, c: a.silu() * b + c[0], "silu+mul+add"),
        (lambda x: (x * 2).to_dtype("f16").exp().clamp(0, 1), "mul+to_dtype+exp+clamp"),
        (lambda x, w: (x.linear(w) + w[0]).gelu() + x, "linear+add+gelu+add"),
        (lambda x, w: x.conv1d(w[..., None]).relu(), "conv1d+relu"),
        (lambda x: (x * x).sum(1), "mul+sum"),
        (lambda x, y: x.copy_(x + y), "add+copy_"),
        (lambda x: x.copy_(x.T + 1), "add copy_"),
        (lambda x: ((y := x.exp()), y + 1), "exp add"),
        (lambda x: x[0].exp() + x, "exp add"),
        (lambda x: x.exp() + x.clamp_(0), "exp clamp_ add"),
    ],
)
@needs_cpu_device
def test_elementwise_nodes_fuse_unless_work_would_repeat_or_values_change(
    kernels, function, expected
):
    assert ops(fuse(graph_of(function), kernels)) == expected


@needs_cpu_device
def test_a_long_chain_needs_an_arena_of_two_tensors(engine):
    def chain(x):
        for _ in range(50):
            x = x.softmax(1)
        return x

    plan = plan_graph(graph_of(chain), engine.devices.cpu.target, InputAssumptions())
    assert (len(plan.launches), plan.arena_bytes) == (50, 2 * 64 * 4)
