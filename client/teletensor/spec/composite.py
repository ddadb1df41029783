"""Composite ops: one function of `Value`s, which needs no kernel and no gradient rule.

A composite's rule runs the function on traced values, and gives the graph of the calls that it
made as its `params`. The server lowers that graph. The client sends the composite as one step,
unless it needs a gradient, and then runs the same function on its own tensors.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from .declare.kinds import Kind
from .declare.meta import Result
from .declare.op import Op, from_wire
from .declare.registry import OPS, op
from .dtypes import ALL, NAMES, DType
from .errors import ArgumentError
from .graph import Graph, Node, Placeholder
from .layout import HostView, Layout, View
from .value import Value

Decomposition = Callable[..., Value | tuple[Value, ...] | dict[str, Value]]

# The nodes of the innermost trace that is running.
_nodes = contextvars.ContextVar[list[Node]]("teletensor_composite")


class _OperandStorage(Placeholder):
    """The storage of one of a composite's operands, which it may not write to."""

    __slots__ = ()


@contextlib.contextmanager
def recording(nodes: list[Node]) -> Iterator[None]:
    """Within it, each op on `Traced` values adds a node to this list."""
    token = _nodes.set(nodes)
    try:
        yield
    finally:
        _nodes.reset(token)


class Traced(Value):
    """A value whose ops are recorded instead of run."""

    __slots__ = ()

    @staticmethod
    def _function(op: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: record_call(OPS[op], OPS[op].by_name(args, kwargs))

    def _new(self, elements: HostView) -> Self:
        copied: Self = record_call(OPS["copy"], {"input": elements})
        return copied

    def __bool__(self) -> NoReturn:
        raise TypeError("a composite cannot branch on a tensor's elements; use where")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]:
            if name not in OPS or OPS[name].is_creation:
                raise AttributeError(f"a composite can use only ops and views; got {name!r}")
            function = self._function(name)
            return function if OPS[name].takes_list else functools.partial(function, self)


def created(op: str, **arguments: Any) -> Value:
    """The result of a creation op, such as `rand`.

    It works only in a trace, so a composite that calls it must declare its gradients.
    """
    result: Value = record_call(OPS[op], arguments)
    return result


def _as_argument(kind: Kind, value: Any) -> Any:
    if isinstance(value, Value):
        return value._view
    if isinstance(value, np.ndarray):
        return View(value.dtype, Layout.row_major(value.shape), value.flatten())
    if isinstance(value, np.dtype):
        return NAMES[value]
    return from_wire(kind, list(value) if isinstance(value, tuple) else value)


def record_call(called: Op, given: dict[str, Any]) -> Any:
    """Add a call to the innermost trace."""
    _, arguments, meta = called.bind(given, _as_argument)
    if "seed" in arguments and given.get("seed") is None:
        raise TypeError(f"{called.name}: a composite must take a seed itself, and pass it on")
    named = map(arguments.get, called.operand_names(arguments))
    operands: list[Any] = [each if type(each) is View else None for each in named]
    for number, each in enumerate(operands):
        if each is not None and type(each.storage) is np.ndarray:
            constant = Placeholder(each.storage.size, each.storage)
            operands[number] = View(each.dtype, each.layout, constant)
    if called.in_place:
        results = [arguments[called.data_names[0]]]
        if type(results[0].storage) is _OperandStorage:
            raise TypeError(f"{called.name}: a composite may not write to its operands")
    elif called.name == "to_dtype" and meta.result.dtype == operands[0].dtype:
        return given["input"]
    else:
        results = [View(dtype, at, Placeholder(n)) for dtype, at, n in meta.outputs]
    _nodes.get().append(Node(called, meta, operands, results))
    return called.returned(meta, [Traced(each) for each in results])


def trace(
    composite: Op, arguments: dict[str, Any], function: Callable[..., Value] | None = None
) -> tuple[Graph, tuple[str, ...]]:
    """The graph of a composite and its outputs' names, for arguments as its rule gets them.

    `function` stands in for the op's own.
    """
    inputs: list[View[Any] | None] = []
    nodes: list[Node] = []

    def traced(argument: Any) -> Any:
        if type(argument) is list:
            return [traced(each) for each in argument]
        if type(argument) is not View:
            inputs.append(None)
            return argument
        storage = _OperandStorage(argument.layout.span()[1])
        inputs.append(view := View(argument.dtype, argument.layout, storage))
        return Traced(view)

    parameters = [composite.parameters[name] for name in composite.tensor_names]
    tensors = {each.name: traced(arguments.get(each.name, each.default)) for each in parameters}
    with recording(nodes):
        given = arguments | tensors
        results = composite.decomposed(given) if function is None else {"out": function(**given)}
    return Graph(inputs, nodes, [each._view for each in results.values()]), tuple(results)


def _summarized(graph: Graph, names: tuple[str, ...]) -> Result:
    first, *others = graph.outputs
    sizes = [each.size * each.dtype.itemsize for node in graph.nodes for each in node.meta.outputs]
    sizes += [node.meta.result.interim * node.meta.result.dtype.itemsize for node in graph.nodes]
    return Result(
        first.dtype,
        first.shape,
        graph,
        interim=-(-max(sizes, default=0) // first.dtype.itemsize),
        others=tuple((each.dtype, each.shape) for each in others),
        parts=tuple(node.meta for node in graph.nodes),
        names=names,
    )


def decomposed_call(
    primitive: Op, function: Callable[..., Value], arguments: dict[str, Any], params: Any
) -> Result:
    """For a primitive's rule: have this call run as `function`. Its gradients get `params`."""
    result = _summarized(*trace(primitive, arguments, function))
    return result._replace(params=params, body=result.params)


def rule_of_composite(function: Decomposition, declared: Callable[[], Op]) -> Callable[..., Result]:
    """`declared` gives the op, which does not exist until it has this rule."""

    @functools.wraps(function)
    def rule(**arguments: Any) -> Result:
        try:
            return _summarized(*trace(declared(), arguments))
        except OverflowError as error:
            # An integer argument may have hundreds of digits.
            raise ArgumentError(f"a number is too large: {error}") from None

    return rule


def composite(
    *,
    example: dict[str, Any],
    dtypes: tuple[DType, ...] = ALL,
    aliases: Mapping[str, str] | None = None,
    results: tuple[str, ...] = (),
    several_if: tuple[str, ...] = (),
) -> Callable[[Decomposition], Op]:
    """Declare an op as a function of other ops. The arguments are those of `op`.

    A tensor parameter is annotated `Value`, `list[Value]` or `Annotated[Value, kind]`. The function
    may check and branch on dtypes and shapes, but never on elements. Its gradient is that of its
    parts, unless it declares rules of its own. It returns a value, a tuple of all its `results`,
    or a dict of some of them.
    """

    def declare(function: Decomposition) -> Op:
        rule = rule_of_composite(function, lambda: declared)
        declared: Op = op(
            example=example, dtypes=dtypes, aliases=aliases, results=results, several_if=several_if
        )(rule)
        declared.decomposition = function
        return declared

    return declare
