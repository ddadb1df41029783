"""What a trace has assumed, beyond the signature of its arguments. Each call checks it."""

from collections.abc import Callable, Hashable
from typing import Any

from .._autograd.tape import Leaf
from .._tensor.tensor import Tensor
from .._tracing import Cell
from .cells import CellRecorder
from .steps import Argument, StepRecorder
from .tape import TapeRecorder, current_root, gradient_source, unmarked_leaf
from .trees import signature

# It takes the call's tensors, and says whether the trace is right for them.
Guard = Callable[[list[Tensor]], bool]
# A cell itself, or the position of the argument whose `grad` it is.
CellSource = Cell[Any] | int


def cell_at(source: CellSource, tensors: list[Any]) -> Cell[Any]:
    if not isinstance(source, int):
        return source
    tensor: Tensor = tensors[source]
    tensor._leaf = tensor._leaf or unmarked_leaf()
    return tensor._leaf.grad


def cell_sources(steps: StepRecorder, cells: CellRecorder) -> dict[Cell[Any], CellSource]:
    """Where a call finds each cell that the trace has used."""
    leaves = {each.position: each.placeholder._leaf for each in steps.arguments.values()}
    positions = {leaf.grad: position for position, leaf in leaves.items() if leaf is not None}
    used = [*(each.cell for each in cells.reads), *cells.written]
    return {cell: positions.get(cell, cell) for cell in used}


def guards_of(
    steps: StepRecorder, tape: TapeRecorder, sources: dict[Cell[Any], CellSource]
) -> list[Guard]:
    arguments = [*steps.arguments.values()]
    guards = [_same_place_in_storage(each) for each in arguments if each.needs_whole_storage]
    if tape.captured:
        guards.append(_same_gradient_sources(tape))
    if steps.written and steps.state and steps.state.has_gradients:
        # Whether a write spoils a tensor that is saved for `backward` depends on the aliasing.
        guards.append(_same_captured_aliases(steps))
    nodes = (*(each._leaf for each in tape.captured), *map(tape.before.get, tape.captured))
    captured = {each.grad for each in nodes if type(each) is Leaf}
    for cell, source in sources.items():
        if isinstance(source, int):
            is_marked = type(tape.before[arguments[source].placeholder]) is Leaf
            guards.append(
                _same_grad(source, is_marked, cell if cell in captured else None, captured)
            )
    return guards


def _same_place_in_storage(argument: Argument) -> Guard:
    def position_in_storage(tensor: Tensor) -> tuple[int, int]:
        return tensor.offset, tensor._view.storage.size

    position, traced = argument.position, position_in_storage(argument.placeholder)
    return lambda tensors: (
        tensors[position] is None or position_in_storage(tensors[position]) == traced
    )


def _same_gradient_sources(tape: TapeRecorder) -> Guard:
    """Each captured tensor still requires gradients, or still does not."""
    traced = [(e, gradient_source(current_root(e), tape.before[e])) for e in tape.captured]
    states = {each._view.storage.client_state for each in tape.captured}

    def guard(_: list[Tensor]) -> bool:
        for state in states:
            if state.has_gradients:
                break
        else:
            return True
        for tensor, source in traced:
            root = tensor._root or tensor._view.storage.root
            node = root and root.node
            if node is not source and gradient_source(root, node) is not source:
                return False
        return True

    return guard


def _same_grad(
    position: int, is_marked: bool, same: Cell[Any] | None, captured: set[Cell[Any]]
) -> Guard:
    """The argument is marked if it was, and is a captured tensor only if it was that one."""

    def guard(tensors: list[Tensor]) -> bool:
        tensor, cell = tensors[position], cell_at(position, tensors)
        is_like = is_marked == (tensor.requires_grad and tensor.is_leaf)
        return is_like and (cell is same if same else cell not in captured)

    return guard


def _same_captured_aliases(steps: StepRecorder) -> Guard:
    """Each argument shares a storage with the captured tensor that it did, if any."""
    captured = set(steps.captured)
    given = (each.given for each in steps.arguments.values())
    traced = [each if each in captured else None for each in given]

    def guard(tensors: list[Tensor]) -> bool:
        storages = (each if each is None else each._view.storage for each in tensors)
        return traced == [each if each in captured else None for each in storages]

    return guard


def add_cell_tensors(reads: list[tuple[CellSource, Hashable, bool]], tensors: list[Any]) -> bool:
    """Append the tensors that the cells hold, and None for zeros. False if a cell does not fit."""
    for source, traced, none_is_zeros in reads:
        value = cell_at(source, tensors).value
        if value is None and none_is_zeros:
            tensors.append(None)
        elif signature(value, tensors) != traced:
            return False
    return True
