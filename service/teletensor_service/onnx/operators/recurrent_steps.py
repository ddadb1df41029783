"""Running a recurrent layer's cell over time, unrolled. `recurrent.py` has the cells.

Planning takes time for each op, so all that can be done for the whole sequence is done only once.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from teletensor.spec.composite import created
from teletensor.spec.declare.list_op import MOST_LISTED_TENSORS
from teletensor.spec.errors import ShapeError
from teletensor.spec.gradients import filled, widened
from teletensor.spec.layout import Shape
from teletensor.spec.value import Value

Direction = Literal["forward", "reverse", "bidirectional"]
# Each is `[directions, batch, hidden]`. The first is the hidden state, which is a step's output.
States = tuple[Value, ...]
# It takes one step's share of the projected input, `[directions, batch, gates * hidden]`.
Cell = Callable[[Value, States], States]

# A larger batch needs each direction's weight packed, which only a product of its own can keep.
_MOST_JOINT_BATCH = 3


class Layer(NamedTuple):
    """One call of a layer. 16-bit floats have been widened, and time is the first dimension."""

    x: Value
    w: Value
    r: Value
    # Those of `w` and of `r`, as `[directions, 2, gates * hidden]`.
    biases: Value | None
    sequence_lens: Value | None
    initial: States
    direction: Direction


def checked(name: str, given: Value, shape: Shape) -> Value:
    if given.shape != shape:
        raise ShapeError(f"{name} must be {list(shape)}; got {list(given.shape)}")
    return widened(given)


def checked_layer(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    sequence_lens: Value | None,
    initial: Sequence[Value | None],
    gates: int,
    direction: Direction,
    hidden_size: int | None,
    layout: int,
) -> Layer:
    if x.ndim != 3 or r.ndim != 3:
        raise ShapeError(f"X and R need 3 dimensions; got {list(x.shape)} and {list(r.shape)}")
    x = widened(x.transpose(0, 1) if layout else x)
    count, hidden = 1 + (direction == "bidirectional"), hidden_size or r.shape[2]
    (_, batch, features), rows = x.shape, gates * hidden
    w, r = checked("W", w, (count, rows, features)), checked("R", r, (count, rows, hidden))
    if b is not None:
        b = checked("B", b, (count, 2 * rows)).unflatten(1, (2, rows))
    if sequence_lens is not None:
        checked("sequence_lens", sequence_lens, (batch,))
    shape = (batch, count, hidden) if layout else (count, batch, hidden)
    states = [
        filled(x, shape, 0) if each is None else checked("an initial state", each, shape)
        for each in initial
    ]
    states = [each.transpose(0, 1) for each in states] if layout else states
    return Layer(x, w, r, b, sequence_lens, tuple(states), direction)


def product(state: Value, weight: Value, addend: Value | None = None) -> Value:
    """`state @ weight.mT + addend`, each with the directions as its first dimension."""
    if len(weight) > 1:
        total = state @ weight.mT
    elif addend is not None and addend.shape[1] == 1:
        return state.linear(weight[0], addend[0, 0])
    else:
        total = state.linear(weight[0])
    return total if addend is None else total + addend


def unrolled(
    layer: Layer, bias: Value | None, cell_of: Callable[[slice], Cell], are_alike: bool
) -> list[Value]:
    """The outputs, `[time, directions, batch, hidden]`, and then the last states.

    `bias` is added to the projected input. `cell_of` gives the cell for a slice of the directions.
    If they `are_alike`, one cell may step through both at once.
    """
    (steps, batch, _), (count, rows, _) = layer.x.shape, layer.w.shape
    if not steps:
        return [layer.initial[0].expand(0, -1, -1, -1), *layer.initial]
    projected = layer.x.linear(layer.w.flatten(0, 1), None if bias is None else bias.flatten())
    projected = projected.unflatten(2, (count, rows)).transpose(1, 2)
    is_running = None
    if layer.sequence_lens is not None:
        is_running = (
            created("arange", start=steps).view(steps, 1, 1, 1) < layer.sequence_lens[:, None]
        )
    projected = _in_step_order(projected, layer.direction)
    masks = None
    if is_running is not None:
        masks = _in_step_order(is_running.expand(steps, count, batch, 1), layer.direction)
    is_joint = count == 1 or (are_alike and batch <= _MOST_JOINT_BATCH)
    runs = [
        _run(
            cell_of(part),
            projected[:, part],
            None if masks is None else masks[:, part],
            tuple(each[part] for each in layer.initial),
        )
        for part in ([slice(count)] if is_joint else [slice(1), slice(1, 2)])
    ]
    outputs, *last = (
        runs[0] if is_joint else [a.cat([a, b], -3) for a, b in zip(*runs, strict=True)]
    )
    outputs = _in_step_order(outputs, layer.direction)
    if is_running is None:
        return [outputs, *last]
    # As in ONNX Runtime, the last state of an empty sequence is zero, and not the initial one.
    return [is_running.where_cond(outputs, 0), *(is_running[0].where_cond(e, 0) for e in last)]


def _in_step_order(x: Value, direction: Direction) -> Value:
    """`[time, directions, ...]`, with time reversed where it runs backward. It undoes itself."""
    if direction == "bidirectional":
        return x.stack([x[:, 0], x[::-1, 1]], 1)
    return x[::-1] if direction == "reverse" else x


def _run(cell: Cell, projected: Value, masks: Value | None, states: States) -> list[Value]:
    outputs = []
    for step, given in enumerate(projected):
        stepped = cell(given, states)
        outputs.append(stepped[0])
        if masks is not None:
            pairs = zip(stepped, states, strict=True)
            stepped = tuple(masks[step].where_cond(new, old) for new, old in pairs)
        states = stepped
    return [_stacked(outputs), *states]


def _stacked(outputs: list[Value]) -> Value:
    first = outputs[0]
    if len(outputs) == 1:
        return first[None]
    starts = range(0, len(outputs), MOST_LISTED_TENSORS)
    parts = [first.stack(outputs[start : start + MOST_LISTED_TENSORS]) for start in starts]
    return parts[0] if len(parts) == 1 else first.cat(parts)
