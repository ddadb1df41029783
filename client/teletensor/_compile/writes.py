"""The writes that a trace makes to tensors from outside, and when a call must refuse them."""

from typing import Any

from .._autograd.recording import check_recorded_write
from .._lazy.state import RemoteStorage
from .._tensor.tensor import Tensor
from ..spec.errors import ArgumentError
from ..spec.placement import read_only_weight
from .steps import StepRecorder

# What an error calls a write by the function.
_WRITER = "a compiled function"
# A captured storage, or the position of the argument whose storage it is.
Target = RemoteStorage | int


class Writes:
    def __init__(self, steps: StepRecorder, with_gradient: list[Tensor]) -> None:
        """A gradient passes through the writes to the tensors in `with_gradient`."""

        def target(storage: RemoteStorage) -> Target:
            return steps.arguments[storage].position if storage in steps.arguments else storage

        self.targets = [*map(target, steps.written)]
        self._with_gradient = [target(each._view.storage) for each in with_gradient]
        self._captured = set(steps.captured)

    def checked(self, tensors: list[Any]) -> list[RemoteStorage]:
        """The storages that a call on these tensors writes to."""
        written = [*filter(None, (_storage_of(each, tensors) for each in self.targets))]
        for storage in written:
            if storage.record is None:
                raise read_only_weight(_WRITER)
            if storage.narrowed is not None:
                storage.narrowed.check_writable(_WRITER, has_gradient=False)
                # The write reaches the source only after the whole graph has run.
                if self._uses(storage.narrowed.base._view.storage, tensors):
                    raise ArgumentError(
                        f"{_WRITER} cannot write to a result of narrow with a tensor as its start, "
                        "and also use its source; call narrow inside the function"
                    )
        for target in self._with_gradient:
            if isinstance(target, int):
                check_recorded_write(_WRITER, tensors[target])
            reached = _storage_of(target, tensors)
            if self._uses(reached, tensors) > 1 or (reached and reached.narrowed):
                raise ArgumentError(
                    f"{_WRITER} cannot pass a gradient through a write to a tensor that it also "
                    "gets by another argument or closes over; pass a clone()"
                )
        return written

    def _uses(self, storage: RemoteStorage | None, tensors: list[Any]) -> int:
        """In how many ways the graph reaches the storage."""
        passed = sum(each is not None and each._view.storage is storage for each in tensors)
        return passed + (storage in self._captured)


def _storage_of(target: Target, tensors: list[Any]) -> RemoteStorage | None:
    """None for zeros that the graph itself makes."""
    if not isinstance(target, int):
        return target
    return None if tensors[target] is None else tensors[target]._view.storage
