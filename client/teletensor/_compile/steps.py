"""Recording the ops that a function calls, and the storages that they use."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._lazy.state import ClientState, RemoteStorage, RemoteView
from .._lazy.steps import Failure, StorageRecord
from .._tensor.calls import users_line
from .._tensor.tensor import Tensor
from ..spec.codec import Message
from ..spec.dtypes import DType, float64, int64
from ..spec.errors import ArgumentError, DeviceError
from ..spec.layout import Layout, View
from ..spec.ops import Call

# No two traces share an id, since a tensor that has escaped from one may be used in another.
_ids = itertools.count()


def stored_operands(call: Call) -> dict[str, RemoteView]:
    """The call's Tensors by name, without its arrays and numbers."""
    views = {name: each for name, each in call.arguments.items() if type(each) is View}
    return {name: each for name, each in views.items() if type(each.storage) is RemoteStorage}


class RecordedStep(NamedTuple):
    call: Call
    # The wire form of the call's arguments, before the references to placeholders are rebased.
    args: Message
    results: list[RemoteView]
    site: tuple[str, int]


class Argument:
    """A tensor that each call passes, and the placeholder that stands for it in the trace."""

    def __init__(self, position: int, placeholder: Tensor, given: RemoteStorage | None) -> None:
        self.position, self.placeholder = position, placeholder
        # The storage that was passed for the trace.
        self.given = given
        # Whether `as_strided` has reached past its view, or an offset has been read or named.
        # The graph then takes the whole storage, and the trace holds for that offset alone.
        self.needs_whole_storage = False


class StepRecorder:
    """A trace's ops. Each storage is an argument's placeholder, a step's result, or captured."""

    def __init__(self, name: str) -> None:
        self.recorded: list[RecordedStep] = []
        self.arguments: dict[RemoteStorage, Argument] = {}
        self.traced: set[RemoteStorage] = set()
        self.captured: dict[RemoteStorage, DType] = {}
        # The arguments and captured storages that are written.
        self.written: set[RemoteStorage] = set()
        self._versions_before: dict[RemoteStorage, int] = {}
        self.state: ClientState | None = None
        self.device = ""
        # What computes the numbers that each call passes, and the storage that they are read from.
        self.scalar_callbacks: list[Callable[[], Sequence[float]]] = []
        self.numbers: RemoteStorage | None = None
        self._name = name
        self._escaped = Failure(
            ArgumentError(
                f"this tensor was made while {name} was traced, and has no value outside it; "
                "return it, or copy_ it into a tensor that was made before"
            )
        )

    def add_storage(self, storage: RemoteStorage) -> StorageRecord:
        record = StorageRecord(storage)
        record.id, record.failure, record.is_resident = f"v{next(_ids)}", self._escaped, False
        self.traced.add(storage)
        return record

    def add_argument(self, like: RemoteView, *, is_given: bool = True) -> Argument:
        """Without `is_given`, the view's storage only says which client and device."""
        given, layout = like.storage, like.layout
        size = given.size if is_given else layout.numel()
        storage = RemoteStorage(given.client_state, given.device, Layout.row_major((size,)), size)
        placeholder = Tensor(View(like.dtype, layout, storage))
        argument = Argument(len(self.arguments), placeholder, given if is_given else None)
        self.arguments[storage] = argument
        return argument

    def add_step(self, call: Call, args: Message, results: list[RemoteView], device: str) -> None:
        self._check_device(call, state := results[0].storage.client_state, device)
        for each in stored_operands(call).values():
            storage = each.storage
            given = self.arguments[storage].given if storage in self.arguments else storage
            if given is not None and given.record is not None:
                self._check_device(call, state, given.device)
            if storage.record is not None and storage not in self.traced:
                self.captured[storage] = each.dtype
        if call.op.in_place:
            self._note_write(results[0].storage)
        self.recorded.append(RecordedStep(call, args, results, users_line()))

    def _check_device(self, call: Call, state: ClientState, device: str) -> None:
        if self.state is not None and (self.state, self.device) != (state, device):
            where = f"{self.device} and {device}" if self.state is state else "two clients"
            raise DeviceError(
                f"{call.op.name}: {self._name} has tensors on {where}, but a compiled function "
                "runs on one device; move them outside it",
                "device_mismatch",
            )
        self.state, self.device = state, device

    def _note_write(self, target: RemoteStorage) -> None:
        """Count the write against each storage that is one with the target at this call."""
        aliases = {target}
        if target in self.arguments or target in self.captured:
            self.written.add(target)
            given = self.arguments[target].given if target in self.arguments else target
            if given is not None:
                aliases |= {given, *(s for s, e in self.arguments.items() if e.given is given)}
        for storage in aliases:
            self._versions_before.setdefault(storage, storage.version)
            storage.version += 1

    def undo(self) -> None:
        """Nothing has been written yet: only a call does that."""
        for storage, version in self._versions_before.items():
            storage.version = version

    def note_storage_use(self, view: View[Any], uses_offset: bool) -> None:
        if (argument := self.arguments.get(view.storage)) is not None:
            (low, high), (start, end) = view.layout.span(), argument.placeholder._view.layout.span()
            argument.needs_whole_storage |= uses_offset or low < start or high > end

    def add_numbers(
        self, compute: Callable[[], Sequence[float]], count: int, like: Tensor
    ) -> list[Tensor]:
        beside = like._view.storage
        return self._add_numbers(compute, count, beside.client_state, beside.device)

    def add_seed(self, state: ClientState, device: str) -> Tensor:
        """Each call takes the client's next seeds, in the order that eager ops would."""
        generator = state.generator
        (number,) = self._add_numbers(lambda: [generator.next_seed()], 1, state, device)
        return number.to_dtype(int64)

    def _add_numbers(
        self, compute: Callable[[], Sequence[float]], count: int, state: ClientState, device: str
    ) -> list[Tensor]:
        if self.numbers is None:
            self.numbers = RemoteStorage(state, device, Layout((0,), (1,)), 0)
        self.scalar_callbacks.append(compute)
        first = self.numbers.size
        self.numbers.size += count
        layouts = (Layout((), (), offset) for offset in range(first, first + count))
        return [Tensor(View(float64, layout, self.numbers)) for layout in layouts]
