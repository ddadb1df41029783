"""Recurrent layers: the cells of LSTM, GRU and RNN. `recurrent_steps.py` runs them over time."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from teletensor.spec.errors import ArgumentError
from teletensor.spec.value import Value

from .recurrent_steps import Cell, Direction, States, checked, checked_layer, product, unrolled
from .registry import operator

ActivationName = Literal[
    "Affine",
    "Elu",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "ScaledTanh",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
]

# For each: the defaults of those of alpha and beta that it takes, and its function.
_ACTIVATIONS: dict[ActivationName, tuple[tuple[float, ...], Callable[..., Value]]] = {
    "Affine": ((1.0, 0.0), lambda x, alpha, beta: x * alpha + beta),
    "Elu": ((1.0,), lambda x, alpha: x.elu(alpha)),
    "HardSigmoid": ((0.2, 0.5), lambda x, alpha, beta: (x * alpha + beta).clamp(0, 1)),
    "LeakyRelu": ((0.01,), lambda x, alpha: x.leaky_relu(alpha)),
    "Relu": ((), lambda x: x.relu()),
    "ScaledTanh": ((1.0, 1.0), lambda x, alpha, beta: (x * beta).tanh() * alpha),
    "Sigmoid": ((), lambda x: x.sigmoid()),
    "Softplus": ((), lambda x: x.softplus()),
    "Softsign": ((), lambda x: x.softsign()),
    "Tanh": ((), lambda x: x.tanh()),
    "ThresholdedRelu": ((1.0,), lambda x, alpha: x.threshold(alpha, 0)),
}


class _Activation(NamedTuple):
    name: ActivationName
    parameters: tuple[float, ...]
    # The bound on the input's magnitude.
    clip: float

    def __call__(self, x: Value) -> Value:
        x = x if self.clip == math.inf else x.clamp(-self.clip, self.clip)
        return _ACTIVATIONS[self.name][1](x, *self.parameters)


def _activations(
    names: tuple[ActivationName, ...] | None,
    defaults: tuple[ActivationName, ...],
    alphas: tuple[float, ...],
    betas: tuple[float, ...],
    clip: float,
    directions: int,
) -> list[list[_Activation]]:
    """Those of each direction. Each takes the next alpha and beta, if it has a use for them."""
    count, names = len(defaults), names or defaults * directions
    if len(names) < count * directions:
        raise ArgumentError(f"expected {count * directions} activations; got {len(names)}")
    if not clip > 0:
        raise ArgumentError(f"clip must be above 0; got {clip}")
    given = iter(alphas), iter(betas)
    chosen = [
        _Activation(name, tuple(map(next, given, _ACTIVATIONS[name][0])), clip)
        for name in names[: count * directions]
    ]
    return [chosen[start : start + count] for start in range(0, len(chosen), count)]


def _laid_out(results: list[Value], like: Value, layout: int) -> list[Value]:
    """With `layout` 1, the batch is the first dimension."""
    return [(each.movedim(-2, 0) if layout else each).to_dtype(like.dtype) for each in results]


@operator("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    peepholes: Value | None = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[ActivationName, ...] | None = None,
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
) -> list[Value]:
    """The gates lie in the order input, output, forget, and then the candidate for the memory."""
    initial = initial_h, initial_c
    layer = checked_layer(x, w, r, b, sequence_lens, initial, 4, direction, hidden_size, layout)
    count, _, hidden = layer.r.shape
    functions = _activations(
        activations, ("Sigmoid", "Tanh", "Tanh"), activation_alpha, activation_beta, clip, count
    )
    if peepholes is not None:
        peepholes = checked("P", peepholes, (count, 3 * hidden)).unflatten(1, (3, 1, hidden))

    def cell_of(part: slice) -> Cell:
        (gate, candidate, output), weight = functions[part][0], layer.r[part]
        # As in ONNX Runtime, the memory is not clipped.
        output = output._replace(clip=math.inf)
        peeps = () if peepholes is None else peepholes[part].unbind(1)

        def cell(given: Value, states: States) -> States:
            h, c = states
            sums = product(h, weight, given)
            if peeps:
                i, o, f = _parts(sums, hidden, 3)
                i, f = gate(i.addcmul(peeps[0], c)), gate(f.addcmul(peeps[2], c))
            else:
                i, o, f = _parts(gate(sums.narrow(2, 0, 3 * hidden)), hidden, 3)
            new = candidate(sums.narrow(2, 3 * hidden, hidden))
            c = c.lerp(new, i) if input_forget else (f * c).addcmul(i, new)
            o = gate(o.addcmul(peeps[1], c)) if peeps else o
            return o * output(c), c

        return cell

    bias = None if layer.biases is None else layer.biases.sum(1)
    return _laid_out(unrolled(layer, bias, cell_of, functions[0] == functions[-1]), x, layout)


def _parts(gates: Value, hidden: int, count: int) -> list[Value]:
    return [gates.narrow(2, number * hidden, hidden) for number in range(count)]


@operator("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[ActivationName, ...] | None = None,
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    """The gates lie in the order update, reset, and then the candidate for the state."""
    layer = checked_layer(x, w, r, b, sequence_lens, [initial_h], 3, direction, hidden_size, layout)
    (count, _, hidden), biases = layer.r.shape, layer.biases
    functions = _activations(
        activations, ("Sigmoid", "Tanh"), activation_alpha, activation_beta, clip, count
    )

    def cell_of(part: slice) -> Cell:
        (gate, candidate), weight = functions[part][0], layer.r[part]
        of_gates, of_candidate = weight[:, : 2 * hidden], weight[:, 2 * hidden :]
        own_bias = None if biases is None else biases[part, 1:]

        def reset_first(given: Value, states: States) -> States:
            (h,) = states
            gates = gate(product(h, of_gates, given.narrow(2, 0, 2 * hidden)))
            update, reset = _parts(gates, hidden, 2)
            new = candidate(product(reset * h, of_candidate, given.narrow(2, 2 * hidden, hidden)))
            return (new.lerp(h, update),)

        def product_first(given: Value, states: States) -> States:
            (h,) = states
            sums = product(h, weight, own_bias)
            gates = gate(given.narrow(2, 0, 2 * hidden) + sums.narrow(2, 0, 2 * hidden))
            update, reset = _parts(gates, hidden, 2)
            given, sums = given.narrow(2, 2 * hidden, hidden), sums.narrow(2, 2 * hidden, hidden)
            return (candidate(given.addcmul(reset, sums)).lerp(h, update),)

        return product_first if linear_before_reset else reset_first

    bias = None if biases is None else biases[:, 0] if linear_before_reset else biases.sum(1)
    return _laid_out(unrolled(layer, bias, cell_of, functions[0] == functions[-1]), x, layout)


@operator("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    *,
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    activations: tuple[ActivationName, ...] | None = None,
    clip: float = math.inf,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
) -> list[Value]:
    layer = checked_layer(x, w, r, b, sequence_lens, [initial_h], 1, direction, hidden_size, layout)
    functions = _activations(
        activations, ("Tanh",), activation_alpha, activation_beta, clip, len(layer.r)
    )

    def cell_of(part: slice) -> Cell:
        (activation,), weight = functions[part][0], layer.r[part]
        return lambda given, states: (activation(product(states[0], weight, given)),)

    bias = None if layer.biases is None else layer.biases.sum(1)
    return _laid_out(unrolled(layer, bias, cell_of, functions[0] == functions[-1]), x, layout)
